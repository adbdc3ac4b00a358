"""From keyword arguments to the library's options, and from its messages back to keywords."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

_FLAG = re.compile(
    r"(?<![^ ])--(samples|batch|workers|size|fit|pad|mean|std|bgr|min-sqnr|max-drop"
    r"|method|percentile|exclude|verify|report|threads|mode|labels|data|target|recipe|save-recipe|output-kind)\b"
)


def without_flags(message: str) -> str:
    """The library's messages name the command's flags, and each has a keyword of the same name here."""
    return _FLAG.sub(lambda flag: flag[1].replace("-", "_").replace("_kind", "_kinds"), message)


@contextmanager
def keyword_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, RuntimeError) as error:
        if len(error.args) == 1 and isinstance(error.args[0], str):
            error.args = (without_flags(error.args[0]),)
        raise


def data_options(
    path: str | os.PathLike[str],
    samples: int | None = None,
    batch: int | None = None,
    workers: int | None = None,
    size: Any = None,
    fit: str | None = None,
    pad: int | None = None,
    mean: Any = None,
    std: Any = None,
    bgr: bool = False,
) -> Any:
    from bitgauge import _onnx

    sides, means, deviations = ([] if each is None else np.ravel(each).tolist() for each in (size, mean, std))
    counts = [("samples", samples), ("batch", batch), ("workers", workers), ("pad", pad)]
    for name, value in counts + [("size", side) for side in sides]:
        if value is not None and not isinstance(value, int | np.integer):
            raise TypeError(f"{name} must be an integer, but is {value!r}")
    return _onnx.DataOptions(Path(path), samples, batch, workers, sides, fit, pad, means, deviations, bgr)
