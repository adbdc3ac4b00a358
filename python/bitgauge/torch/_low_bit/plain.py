"""The rounding with its derivatives in PyTorch's own operators, which any transform can take apart.

The kernels still give the values and the slopes, with each value as a group of its own.
"""

import torch
from torch import Tensor

from bitgauge.torch._low_bit import kernels
from bitgauge.torch._low_bit.scheme import FLOAT8, GIVEN, MAGNITUDE, Scheme, with_given_range
from bitgauge.torch._transforms import without_derivative


def trained_range(groups: Tensor, scheme: Scheme) -> tuple[Tensor, Tensor]:
    """For a scheme that `trains_range`: the scale and the zero of each row, in a column."""
    if scheme.range == MAGNITUDE:
        span = groups.abs().amax(-1, keepdim=True).clamp(scheme.least_span, scheme.greatest_span)
        scale = (span / scheme.divisor).clamp(min=scheme.least_scale).float()
        return scale, torch.zeros_like(scale)
    wide = groups.float()
    low = wide.amin(-1, keepdim=True)
    return (wide.amax(-1, keepdim=True) - low).clamp(min=scheme.least_span) / scheme.divisor, low


def rounded(
    x: Tensor, scale: Tensor | None, zero: Tensor | None, size: int, scheme: Scheme
) -> tuple[Tensor, Tensor, Tensor]:
    """The values, the scales and the zeros."""
    groups = x.reshape(-1, size)

    def choose(values: Tensor) -> tuple[Tensor, ...]:
        return tuple(
            each.view(*values.shape[:-1], 1) for each in kernels.values(values, None, None, size, scheme)[1:3]
        )

    if scale is not None and zero is not None and scheme.range == GIVEN:
        scale, zero = scale.reshape(-1, 1), zero.reshape(-1, 1)
    elif scheme.trains_range:
        scale, zero = trained_range(groups, scheme)
    else:
        scale, zero = without_derivative(choose, groups, -1)
    # A slope cannot hold the rounding of a gradient.
    single = with_given_range(scheme)._replace(has_habit=int(scheme.has_habit and scheme.rounding != FLOAT8))

    def differentiate(stacked: Tensor) -> tuple[Tensor, ...]:
        values, scales, zeros = stacked.unbind(-1)
        values = values.to(x.dtype)
        slopes = kernels.gradients(torch.ones_like(values), values, scales, zeros, True, single)
        return kernels.values(values, scales, zeros, 1, single)[0], torch.stack(
            [each.float() for each in slopes], -1
        )

    operands = torch.stack(torch.broadcast_tensors(groups.float(), scale, zero), -1)
    result, slopes = without_derivative(differentiate, operands, -1)
    moves = torch.where(operands.isfinite(), operands - operands.detach(), 0)
    return (result + (slopes * moves).sum(-1).to(x.dtype)).reshape(x.shape), scale.detach(), zero.detach()
