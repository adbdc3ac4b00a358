"""The requests that fetch a model from the Hub."""

from __future__ import annotations

import functools
import glob
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from worker import call


@call
def repository(name: str) -> dict[str, Any]:
    from huggingface_hub import constants, list_repo_files, snapshot_download

    if not constants.HF_HUB_OFFLINE:
        return {"files": list_repo_files(name)}
    folder = Path(snapshot_download(name))
    return {"files": [str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file()]}


@functools.cache
def start_download(name: str, files: tuple[str, ...]) -> Future[Any]:
    from huggingface_hub import snapshot_download

    patterns = [glob.escape(file) for file in files]
    return ThreadPoolExecutor().submit(snapshot_download, name, allow_patterns=patterns)


@call
def download(name: str, files: list[str]) -> dict[str, Any]:
    """Answers after a moment even if it is not done, so that the caller can give up."""
    future = start_download(name, tuple(files))
    return {"folder": future.result()} if wait([future], timeout=0.2).done else {}
