"""From what a user has of text or tokens to the data that `quantize` takes for a decoder."""

import itertools
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset
from transformers import AutoTokenizer

from bitgauge._keywords import check_integers
from bitgauge.torch._language.decoder import Layout, check_tokens

#: As for a file of text.
_USUAL_LENGTH = 512
_ARRAY_FILES = (".npy", ".npz", ".pb")


def _is_array(value: Any) -> bool:
    return isinstance(value, Tensor | np.ndarray) and value.ndim > 0


def _is_text(item: Any) -> bool:
    """A string, a batch of them, a row of a table, or the messages of a chat."""
    if isinstance(item, Mapping):
        return "input_ids" not in item and not any(map(_is_array, item.values()))
    return isinstance(item, str) or (isinstance(item, list | tuple) and bool(item) and _is_text(item[0]))


def _records(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        if not _is_text(item):
            raise TypeError(f"calibration begins with text, but then has a {type(item).__name__}")
        yield from item if isinstance(item, list | tuple) and isinstance(item[0], str) else [item]


def _has_mask(batch: Any) -> bool:
    """Whether it is a tuple of tokens and their mask, and not of tokens and labels, or of more tokens."""
    if not isinstance(batch, tuple | list) or len(batch) < 2 or not all(map(_is_array, batch[:2])):
        return False
    return batch[0].shape == batch[1].shape and bool(((batch[1] == 0) | (batch[1] == 1)).all())


def _items(data: Any) -> Iterator[Any]:
    is_row = isinstance(data, list) and bool(data) and isinstance(data[0], int)
    if is_row or isinstance(data, Mapping) or _is_array(data) or _has_mask(data):
        return iter([data])
    if isinstance(data, Dataset) and not isinstance(data, IterableDataset):
        return (data[index] for index in range(len(data)))  # type: ignore[arg-type]
    if not isinstance(data, Iterable):
        raise TypeError(f"calibration must be tokens, strings or a path, but is {type(data).__name__}")
    return iter(data)


def _rows(batch: Any) -> Iterator[Tensor]:
    """The tokens of each sample, without padding. Rows may differ in length."""
    ids, mask = batch, None
    if isinstance(batch, Mapping):
        if "input_ids" not in batch:
            raise ValueError(f"calibration: a batch needs input_ids, but has {list(batch)}")
        ids, mask = batch["input_ids"], batch.get("attention_mask")
    elif isinstance(batch, tuple | list) and batch and _is_array(batch[0]):
        ids, mask = batch[0], batch[1] if _has_mask(batch) else None
    try:
        if len(ids) and not (_is_array(ids[0]) or isinstance(ids[0], list | tuple)):
            ids, mask = [ids], None if mask is None else [mask]
        rows = [torch.as_tensor(row, device="cpu") for row in ids]
        if mask is not None:
            rows = [
                row[torch.as_tensor(real, device="cpu") != 0] for row, real in zip(rows, mask, strict=True)
            ]
    except (TypeError, ValueError, IndexError, RuntimeError) as error:
        raise TypeError(
            f"calibration: a batch must be tokens, with a mask of their shape if it has one ({error})"
        ) from None
    for row in filter(Tensor.numel, rows):
        if row.is_floating_point() or row.dim() != 1:
            raise TypeError(
                f"calibration: a sample must be a row of integers, but is {row.dtype} {list(row.shape)}"
            )
        yield row.long()


def _holds_only_arrays(path: Path) -> bool:
    files = filter(Path.is_file, path.rglob("[!.]*")) if path.is_dir() else [path]
    return all(each.suffix in _ARRAY_FILES for each in files)


def _save_tokenizer(module: Any, given: Any, folder: Path) -> None:
    tokenizer = given or module.config.name_or_path
    if not tokenizer:
        raise ValueError("calibration: text needs tokenizer=, as the model has no name to find one by")
    if isinstance(tokenizer, str | os.PathLike):
        name = os.fspath(tokenizer)
        try:
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            # Of a folder with only a configuration, transformers makes one that knows no word.
            if len(tokenizer) <= len(tokenizer.all_special_ids):
                raise ValueError("it has no vocabulary")
        except (OSError, ValueError, TypeError) as error:
            raise ValueError(f"calibration: text needs tokenizer=, as {name!r} has none") from error
    tokenizer.save_pretrained(folder)
    module.config.to_json_file(folder / "config.json", use_diff=False)


def samples_for(module: Any, layout: Layout, data: Any, folder: Path, options: dict[str, Any]) -> Any:
    """Text is left to `quantize`, which finds its tokenizer in `folder`. Takes its own `options` out."""
    if data is None:
        return None
    check_integers([("max_length", options.get("max_length")), ("samples", options.get("samples"))])
    for name in ("max_length", "samples"):
        if options.get(name) is not None and options[name] < 1:
            raise ValueError(f"{name} must be at least 1, but is {options[name]}")
    tokenizer = options.pop("tokenizer", None)
    if isinstance(data, str | os.PathLike):
        if not os.path.exists(data):
            raise ValueError(f"calibration: there is no file {str(data)[:100]!r}; put text itself in a list")
        if not _holds_only_arrays(Path(data)):
            _save_tokenizer(module, tokenizer, folder)
        return data

    items = _items(data)
    first = list(itertools.islice(items, 1))
    items = itertools.chain(first, items)
    if first and _is_text(first[0]):
        _save_tokenizer(module, tokenizer, folder)
        with open(folder / "calibration.jsonl", "w", encoding="utf-8") as file:
            file.writelines(f"{json.dumps(each, default=str)}\n" for each in _records(items))
        return file.name

    positions = getattr(module.config.get_text_config(decoder=True), "max_position_embeddings", None)
    limits = _USUAL_LENGTH, positions, layout.original_length
    length = options.pop("max_length", None) or min(filter(None, limits))
    windows = (window for item in items for row in _rows(item) for window in row.split(length))
    samples = [{"input_ids": each[None]} for each in itertools.islice(windows, options.get("samples"))]
    if not samples:
        raise ValueError("calibration gave no tokens; an iterator can be used only once")
    for sample in samples:
        check_tokens("calibration", sample["input_ids"], layout.vocabulary)
    return samples
