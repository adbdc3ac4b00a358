"""What forward-mode differentiation and `vmap` make of an elementwise call: another elementwise call."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from bitgauge._compiler.standard import promoted_type
from bitgauge._elementwise import Builder, Function


@functools.lru_cache(maxsize=1024)
def tangent_function(ir: str, moving: tuple[int, ...]) -> Function:
    """Takes the function's arguments, then a tangent for each of `moving`, and gives those of its results."""
    function = Function.parse(ir)
    count = function.argument_count
    builder = Builder("tangent", [f"operand{k}" for k in range(count + len(moving))])
    arguments = [builder.argument(k) for k in range(count)]
    results = []
    for result in range(function.result_count):
        # For scalars, a slope times a tangent is what the backward pass computes from a gradient.
        terms = [
            builder.call(function.gradient([k], [result]), [*arguments, builder.argument(count + place)])[0]
            for place, k in enumerate(moving)
        ]
        results.append(functools.reduce(lambda a, b: builder.apply("add", [a, b]), terms))
    return builder.finish(results)


def with_leading_batch(
    inputs: Sequence[Any], dims: Sequence[int | None], like: Sequence[int], size: int
) -> tuple[list[Any], list[torch.Tensor]]:
    """Inputs that broadcast with the mapped axis first, and tensors like one sample of each.

    An input that a gradient is shaped `like` gets that axis too, so that samples are not summed.
    """
    samples = [
        torch.empty([n for axis, n in enumerate(each.shape) if axis != dim], dtype=each.dtype, device="meta")
        if isinstance(each, torch.Tensor)
        else each
        for each, dim in zip(inputs, dims, strict=True)
    ]
    tensors = [each for each in samples if isinstance(each, torch.Tensor)]
    rank, dtype = max(each.dim() for each in tensors), promoted_type(tensors)
    aligned = list(inputs)
    for k, (each, dim) in enumerate(zip(inputs, dims, strict=True)):
        if dim is None and k not in like:
            # Beside mapped tensors it would no longer have its say in the type.
            if isinstance(each, torch.Tensor) and rank == 0 and not like:
                aligned[k] = each.to(dtype).reshape(1)
            continue
        batch = each.expand(size, *each.shape) if dim is None else each.movedim(dim, 0)
        if samples[k].dim() == 0 and not like:
            batch = batch.to(dtype)
        aligned[k] = batch[(slice(None), *[None] * (rank - samples[k].dim()))]
    return aligned, samples
