"""The pooling kernel with its derivatives, for eager calls and as an operator for `torch.compile`.

Pooling is linear and its backward pass is its transpose, so one function with a `backward` flag is closed
under differentiation to any order.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from bitgauge import _core
from bitgauge.torch._bridge import capsule, define_operator, eager_apply, is_eager, is_transformed, stream_of

# The result's shape and type, the number of pooled axes, whether the result is channels-last, and `backward`.
Plan = tuple[Sequence[int], torch.dtype, int, bool, bool]

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def is_channels_last(tensor: torch.Tensor, axes: int) -> bool:
    """Whether a batch has its channels innermost, as a slice of a channels-last tensor also has."""
    if axes == 1 or tensor.dim() != axes + 2:
        return False
    strides = tensor.stride()
    return bool(strides[1] == 1 and strides[-1] > 1)


def _empty_result(
    source: torch.Tensor,
    shape: Sequence[int],
    dtype: torch.dtype,
    axes: int,
    channels_last: bool,
    backward: bool,
) -> torch.Tensor:
    if channels_last:
        return torch.empty(shape, dtype=dtype, device=source.device, memory_format=_CHANNELS_LAST[len(shape)])
    return source.new_empty(size=shape, dtype=dtype)


def _kernel(source: torch.Tensor, *plan: Any) -> torch.Tensor:
    result = _empty_result(source, *plan)
    _core.adaptive_average_pool(capsule(source), capsule(result), plan[2], plan[4], stream_of(source))
    return result


def _transpose(source: torch.Tensor, plan: Plan) -> Plan:
    _, _, axes, channels_last, backward = plan
    return tuple(source.shape), source.dtype, axes, channels_last, not backward


def _remember(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
    ctx.transpose = _transpose(inputs[0], inputs[1:])


_operator = define_operator(
    "adaptive_average_pool(Tensor source, SymInt[] shape, ScalarType dtype, int axes, bool channels_last, "
    "bool backward) -> Tensor",
    _kernel,
    _empty_result,
    differentiable=True,
)
torch.library.register_autograd(
    _operator, lambda ctx, gradient: (pool(gradient, ctx.transpose), *[None] * 5), setup_context=_remember
)


class _AdaptiveAveragePool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, source: torch.Tensor, plan: Plan) -> torch.Tensor:
        ctx.plan, ctx.transpose = plan, _transpose(source, plan)
        return _kernel(source, *plan)

    @staticmethod
    def jvp(ctx: Any, tangent: torch.Tensor, _: None) -> torch.Tensor:
        return pool(tangent, ctx.plan)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return pool(gradient, ctx.transpose), None


_apply: Callable[..., torch.Tensor] = eager_apply(_AdaptiveAveragePool)


def pool(source: torch.Tensor, plan: Plan) -> torch.Tensor:
    # The batched gradients of `jacobian(vectorize=True)` look ordinary, but have no storage.
    if not (is_eager(source) and torch._C._has_storage(source)):
        traced: torch.Tensor = _operator(source, *plan)
        return traced
    if (source.requires_grad and torch.is_grad_enabled()) or is_transformed():
        return _apply(source, plan)
    return _kernel(source, *plan)
