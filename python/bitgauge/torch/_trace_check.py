"""A trace keeps the Python branches that its example took. This finds out where that is wrong."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from bitgauge._engine import OnnxEngine

Batch = Mapping[str, Tensor]

#: The share of an output's size by which two runtimes may differ. Their rounding stays far below it.
_TOLERANCE = 0.01


def _alike(expected: Tensor, actual: Tensor) -> bool:
    if expected.shape != actual.shape:
        return False
    if not expected.is_floating_point():
        return bool((expected != actual).sum() <= _TOLERANCE * expected.numel())
    theirs, ours = (each.double().nan_to_num(0, 0, 0) for each in (expected, actual))
    return bool((ours - theirs).norm() <= _TOLERANCE * theirs.norm() + 1e-6)


def all_alike(expected: Sequence[Tensor], actual: Sequence[Tensor]) -> bool:
    return len(expected) == len(actual) and all(map(_alike, expected, actual))


def compared(batches: Iterable[Batch], call: Callable[[Batch], Any], traced: OnnxEngine) -> Iterator[Batch]:
    """Passes the batches on, and raises ValueError at the first on which the trace is not the module."""

    def of_module(batch: Batch) -> list[Tensor]:
        with torch.no_grad():
            result = call({name: tensor.clone() for name, tensor in batch.items()})
        return [leaf.clone() for leaf in tree_leaves(result) if isinstance(leaf, Tensor)]

    for number, batch in enumerate(batches):
        try:
            outputs = traced._run((), {name: batch[name] for name in traced.input_names})
        except (KeyError, TypeError, ValueError, RuntimeError):
            yield batch  # Calibration fails on it too, and says why.
            continue
        expected = of_module(batch)
        # A module that draws random numbers differs from itself as well.
        if not all_alike(expected, list(map(torch.as_tensor, outputs))) and all_alike(
            expected, of_module(batch)
        ):
            raise ValueError(
                f"calibration: on batch {number} the module gives another result than its trace of batch 0. "
                "A Python branch or loop probably depends on a tensor's values or size; "
                "write it with torch.where or torch.cond"
            )
        yield batch
