"""The calls into C++ that observers and fake quantizers make, each also as an operator for compilers."""

from typing import Any, cast

import torch
from torch import Tensor
from torch._C import _to_dlpack as to_dlpack

from bitgauge import _core
from bitgauge.torch._bridge import (
    capsule,
    define_operator,
    eager_apply,
    is_eager,
    is_transformed,
    on_host,
    outside_compiler,
    stream_of,
)
from bitgauge.torch._transforms import straight_through, without_derivative

#: quant_min, quant_max, a `_core.Scheme`, and the zero point if that is symmetric.
Rule = tuple[int, int, int, int]

_RANGE = "Tensor(a!) min_val, Tensor(b!) max_val, Tensor(c!) non_finite"
_SCHEMES = tuple(_core.Scheme)
_FUSED = (_core.Scheme.fused_affine, _core.Scheme.fused_symmetric)


def nothing(*_: Any) -> None:
    """The fake kernel of an operator that only writes to its arguments."""


def detached(x: Any) -> Tensor:
    """The input for an operator that has no gradient."""
    if not isinstance(x, Tensor | torch.fx.Proxy):
        raise TypeError(f"needs a torch.Tensor, but got {type(x).__name__}")
    return cast(Tensor, x).detach()


def observe_min_max(
    x: Tensor, min_val: Tensor, max_val: Tensor, non_finite: Tensor, axis: int | None, averaging: float | None
) -> None:
    _core.observe_min_max(
        capsule(x),
        to_dlpack(min_val),
        to_dlpack(max_val),
        to_dlpack(non_finite),
        axis,
        averaging,
        stream_of(x),
    )


def observe_histogram(
    x: Tensor, min_val: Tensor, max_val: Tensor, non_finite: Tensor, histogram: Tensor, upsample_rate: int
) -> None:
    state = to_dlpack(min_val), to_dlpack(max_val), to_dlpack(non_finite), to_dlpack(histogram)
    _core.observe_histogram(capsule(x), *state, upsample_rate, stream_of(x))


def write_qparams(
    min_val: Tensor, max_val: Tensor, scale: Tensor, zero_point: Tensor, eps: float, rule: Rule
) -> int:
    """Returns how many channels were never observed, and so waits for a GPU."""
    settings = eps, rule[0], rule[1], _SCHEMES[rule[2]], rule[3]
    if stream_of(min_val) is None:
        tensors = to_dlpack(min_val), to_dlpack(max_val), to_dlpack(scale), to_dlpack(zero_point)
        return _core.write_qparams(*(*tensors, *settings))
    with on_host(scale, zero_point) as (scales, zero_points):
        return _core.write_qparams(
            capsule(min_val.cpu()), capsule(max_val.cpu()), scales, zero_points, *settings
        )


def refresh(
    min_val: Tensor,
    max_val: Tensor,
    non_finite: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    eps: Tensor,
    rule: Rule,
) -> None:
    """`write_qparams` for a caller that wants no answer, and so need not wait."""
    if stream := stream_of(min_val):
        tensors = min_val.new_empty(0), min_val, max_val, non_finite, scale, zero_point, eps
        settings = None, None, rule[0], rule[1], _SCHEMES[rule[2]], rule[3]
        _core.track(*(*map(to_dlpack, tensors), None, None, *settings, stream))
    else:
        write_qparams(min_val, max_val, scale, zero_point, eps.item(), rule)


def track(
    x: Tensor,
    min_val: Tensor,
    max_val: Tensor,
    non_finite: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    eps: Tensor,
    observing: Tensor,
    quantizing: Tensor,
    axis: int | None,
    averaging: float | None,
    rule: Rule,
) -> None:
    """A fake quantizer's first half: observes, and refreshes the parameters, as far as its switches say."""
    if stream := stream_of(x):
        # The kernels read the switches, so that the host does not wait for them.
        state = to_dlpack(min_val), to_dlpack(max_val), to_dlpack(non_finite)
        grid = to_dlpack(scale), to_dlpack(zero_point), to_dlpack(eps)
        switches = to_dlpack(observing), to_dlpack(quantizing)
        settings = axis, averaging, rule[0], rule[1], _SCHEMES[rule[2]], rule[3]
        _core.track(*(capsule(x), *state, *grid, *switches, *settings, stream))
        return
    is_due = observing.item()
    if is_due:
        observe_min_max(x, min_val, max_val, non_finite, axis, averaging)
    if rule[2] in _FUSED:
        is_due = quantizing.item()
    if is_due and min_val.numel():
        write_qparams(min_val, max_val, scale, zero_point, eps.item(), rule)


def _quantize(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    enabled: Tensor,
    axis: int | None,
    low: int,
    high: int,
    inside: Tensor | None,
) -> Tensor:
    y = torch.empty_like(x)
    flags = None if inside is None else to_dlpack(inside)
    stream = stream_of(x)
    switch = to_dlpack(enabled) if stream else None
    _core.fake_quantize(
        capsule(x),
        to_dlpack(scale),
        to_dlpack(zero_point),
        axis,
        low,
        high,
        to_dlpack(y),
        flags,
        switch,
        stream,
    )
    return y


def _is_off(enabled: Tensor, x: Tensor) -> bool:
    """Never for a GPU, whose kernel reads the switch itself and copies the input while it is off."""
    return stream_of(x) is None and not enabled.item()


class _FakeQuantize(torch.autograd.Function):
    """Keeps a byte for each value, which is less than the input and safe from later changes to it."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, grid: tuple[Tensor, Tensor, Tensor, int | None, int, int]) -> Tensor:
        inside = torch.empty_like(x, dtype=torch.bool)
        ctx.save_for_backward(inside)
        return _quantize(x, *grid, inside)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _pass_inside(gradient, ctx.saved_tensors[0]), None


_quantize_for_autograd = eager_apply(_FakeQuantize)


def _pass_inside(gradient: Tensor, inside: Tensor) -> Tensor:
    if (
        torch.is_grad_enabled()
        or is_transformed()
        or not (is_eager(gradient) and torch._C._has_storage(gradient))
    ):
        return torch.where(inside, gradient, 0)
    result = torch.empty_like(inside, dtype=gradient.dtype)
    _core.pass_inside(capsule(gradient), to_dlpack(inside), to_dlpack(result), stream_of(gradient))
    return result


def _quantize_if(
    x: Tensor, scale: Tensor, zero_point: Tensor, enabled: Tensor, axis: int | None, low: int, high: int
) -> tuple[Tensor, Tensor]:
    inside = torch.empty_like(x, dtype=torch.bool)
    if _is_off(enabled, x):
        return torch.empty_like(x).copy_(x), inside.fill_(True)
    return _quantize(x, scale, zero_point, enabled, axis, low, high, inside), inside


def _quantize_transformed(x: Tensor, *grid: Any) -> Tensor:
    def work(values: Tensor) -> tuple[Tensor, Tensor]:
        quantize: Any = _quantize_if if is_eager(values) else _fake_quantize_op
        results: tuple[Tensor, Tensor] = quantize(values, *grid)
        return results

    return straight_through(x, *without_derivative(work, x, grid[3]))


def fake_quantize(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    enabled: Tensor,
    axis: int | None,
    low: int,
    high: int,
    eager: bool,
) -> Tensor:
    """A fake quantizer's second half. `eager` is `is_eager(x)`."""
    result: Tensor
    if is_transformed():
        result = outside_compiler(_quantize_transformed)(x, scale, zero_point, enabled, axis, low, high)
    elif not eager:
        result = _fake_quantize_op(x, scale, zero_point, enabled, axis, low, high)[0]
    elif _is_off(enabled, x):
        result = x
    elif x.requires_grad and torch.is_grad_enabled():
        result = _quantize_for_autograd(x, (scale, zero_point, enabled, axis, low, high))
    else:
        result = _quantize(x, scale, zero_point, enabled, axis, low, high, None)
    return result


observe_min_max_op = define_operator(
    f"observe_min_max(Tensor x, {_RANGE}, int? axis, float? averaging) -> ()", observe_min_max, nothing
)
observe_histogram_op = define_operator(
    f"observe_histogram(Tensor x, {_RANGE}, Tensor(d!) histogram, int upsample_rate) -> ()",
    observe_histogram,
    nothing,
)
track_op = define_operator(
    f"track(Tensor x, {_RANGE}, Tensor(d!) scale, Tensor(e!) zero_point, Tensor eps, Tensor observing, "
    "Tensor quantizing, int? axis, float? averaging, int[] rule) -> ()",
    track,
    nothing,
)
_fake_quantize_op = define_operator(
    "fake_quantize(Tensor x, Tensor scale, Tensor zero_point, Tensor enabled, int? axis, int quant_min, "
    "int quant_max) -> (Tensor, Tensor)",
    _quantize_if,
    lambda x, *_: (torch.empty_like(x), torch.empty_like(x, dtype=torch.bool)),
    differentiable=True,
)
torch.library.register_autograd(
    _fake_quantize_op,
    lambda ctx, gradient, _: (_pass_inside(gradient, ctx.saved_tensors[0]), *[None] * 6),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(output[1]),
)
