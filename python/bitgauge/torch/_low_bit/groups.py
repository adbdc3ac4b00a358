"""Rounding groups of neighbouring values, with autograd and under PyTorch's compilers and transforms."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from bitgauge import _core
from bitgauge.torch._bridge import (
    FLOATS,
    eager_apply,
    is_eager,
    is_exporting_onnx,
    is_transformed,
    outside_compiler,
)
from bitgauge.torch._low_bit import kernels, plain
from bitgauge.torch._low_bit.scheme import Scheme, as_lists, is_masked
from bitgauge.torch._ranks.shard import is_dtensor

_HAS_CUDA = _core.built_with_cuda() and torch.version.hip is None
#: Rows of about this length share out the work where a whole tensor has one scale.
_ROW = 2048


def can_round(x: Any) -> bool:
    """Otherwise the framework's own code serves, or says what is wrong."""
    return (
        isinstance(x, Tensor)
        and x.dtype in FLOATS
        and (x.is_cpu or x.is_meta or (x.is_cuda and _HAS_CUDA))
        and x.layout is torch.strided
        and x.dim() > 0
        and x.numel() > 0
        and not (x.is_nested or is_dtensor(x) or is_exporting_onnx())
    )


def _remember(ctx: Any, inputs: tuple[Any, ...], output: kernels.Results) -> None:
    x, scale, zero, ctx.size, ctx.masks, choices, numbers = inputs
    ctx.scheme, ctx.is_given = Scheme(*choices, *numbers), scale is not None
    ctx.save_for_backward(output[3] if ctx.masks else x, *((scale, zero) if ctx.is_given else output[1:3]))
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)


def _differentiable_gradients(ctx: Any, gradient: Tensor) -> Sequence[Tensor | None]:
    saved, scale, zero = ctx.saved_tensors
    if ctx.masks:
        with torch.no_grad():
            ones = torch.ones(gradient.shape, dtype=gradient.dtype, device=gradient.device)
            slopes = kernels.gradients(ones, saved, scale, zero, False, ctx.scheme)[0]
        return gradient * slopes, None, None
    needed = ctx.needs_input_grad[:3]
    keeps_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views of their own, since a scale may have been made from the input.
        saved, scale, zero = views = [each.view_as(each) for each in (saved, scale, zero)]
        result = plain.rounded(saved, scale, zero, ctx.size, ctx.scheme)[0]
    wanted = [each for each, is_needed in zip(views, needed, strict=True) if is_needed]
    found = iter(torch.autograd.grad(result, wanted, gradient, create_graph=keeps_graph))
    return [next(found) if is_needed else None for is_needed in needed]


def _backward(ctx: Any, gradient: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
    if gradient is None:
        return (None,) * 7
    if torch.is_grad_enabled() or is_transformed() or not torch._C._has_storage(gradient):
        return *_differentiable_gradients(ctx, gradient), None, None, None, None
    learns = ctx.is_given and any(ctx.needs_input_grad[1:3])
    saved, scale, zero = ctx.saved_tensors
    of_input, *others = kernels.gradients(gradient, saved, scale, zero, learns, ctx.scheme)
    return of_input, *(others if learns else (None, None)), None, None, None, None


class _RoundGroups(torch.autograd.Function):
    """Where it can, it keeps a bit for each value, which is safe from later changes to the input."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> kernels.Results:
        results = kernels.forward(*inputs)
        _remember(ctx, inputs, results)
        return results

    backward = staticmethod(_backward)


_track = eager_apply(_RoundGroups)
torch.library.register_autograd(kernels.forward_operator, _backward, setup_context=_remember)


def round_groups(
    x: Tensor, size: int, scheme: Scheme, scale: Tensor | None = None, zero: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The rounded values, and unless they are given, a float32 scale and zero for each `size` values."""
    if x.dtype is torch.float64:
        y, scale, zero = round_groups(x.float(), size, scheme, scale, zero)
        return y.double(), scale, zero
    learns = False
    if scale is not None and zero is not None:
        scale, zero = scale.float(), zero.float()
        learns = scale.requires_grad or zero.requires_grad
    if is_transformed():
        return outside_compiler(plain.rounded)(x, scale, zero, size, scheme)
    is_tracked = torch.is_grad_enabled() and (x.requires_grad or learns)
    masks = is_tracked and not learns and is_masked(scheme)
    run = kernels.forward_operator if not is_eager(x) else _track if is_tracked else kernels.forward
    y, scales, zeros, _ = run(x, scale, zero, size, masks, *as_lists(scheme))
    return y, scales, zeros


def round_channels(x: Tensor, axis: int | None, scheme: Scheme, scale: Tensor, zero: Tensor) -> Tensor:
    """With a given scale and zero for each index along `axis`, or without one, for all values."""
    if (
        x.dim() == 4
        and not x.is_contiguous()
        and not is_dynamo_compiling()
        and x.permute(0, 2, 3, 1).is_contiguous()
    ):
        last = None if axis is None else (0, 3, 1, 2)[axis]
        return round_channels(x.permute(0, 2, 3, 1), last, scheme, scale, zero).permute(0, 3, 1, 2)
    size = 1
    for length in reversed(x.shape if axis is None else x.shape[axis % x.dim() + 1 :]):
        if axis is None and size >= _ROW:
            break
        size *= length
    repeats = x.numel() // size // scale.numel()
    scale, zero = (each.reshape(-1).repeat(repeats) for each in (scale, zero))
    return round_groups(x, size, scheme, scale, zero)[0]
