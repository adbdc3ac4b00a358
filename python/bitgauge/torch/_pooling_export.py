"""Adaptive average pooling in standard operators, so that an exported model runs without bitgauge."""

from collections.abc import Sequence

import torch


def _averaging_matrix(length: int, size: int, like: torch.Tensor) -> torch.Tensor:
    """Column o holds 1/n for the n inputs that overlap output o.

    Built from tensor operators, it follows a dynamic axis and folds to a constant for a fixed one.
    """
    inputs = torch.arange(length, device=like.device).unsqueeze(1) * size
    outputs = torch.arange(size, device=like.device) * length
    overlaps = ((inputs < outputs + length) & (outputs < inputs + size)).to(like.dtype)
    return overlaps / overlaps.sum(0)


def pool_with_matrices(input: torch.Tensor, sizes: Sequence[int | None]) -> torch.Tensor:
    """One matrix product for each axis that has a size, innermost first."""
    result = input
    for axis in range(-1, -len(sizes) - 1, -1):
        size = sizes[axis]
        if size is None:
            continue
        matrix = _averaging_matrix(input.shape[axis], size, input)
        if axis == -1:
            result = result @ matrix
        elif axis == -2:
            result = matrix.T @ result
        else:
            result = (matrix.T @ result.transpose(-3, -2)).transpose(-3, -2)
    return result
