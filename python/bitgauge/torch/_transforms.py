"""Observing and rounding under `torch.func`, whose tensors are wrappers without memory of their own."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch

from bitgauge.torch._bridge import outside_compiler

#: Takes plain values, and returns tensors of their shape.
Work = Callable[[Tensor], tuple[Tensor, ...]]


def is_wrapping() -> bool:
    """Whether a transform that wraps tensors for derivatives or batches is at work."""
    return torch._C._are_functorch_transforms_active() and not outside_compiler(is_functionalizing)()


def is_functionalizing() -> bool:
    """That transform takes operators, and no autograd function."""
    return any(
        each.key() == _functorch.TransformType.Functionalize
        for each in _functorch.get_interpreter_stack() or ()
    )


class _OnValues(torch.autograd.Function):
    """PyTorch calls `forward` once, with every transform set aside."""

    @staticmethod
    def forward(x: Tensor, axis: int | None, work: Work) -> tuple[Tensor, ...]:
        return work(x)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def vmap(_: Any, dims: tuple[int, ...], x: Tensor, axis: int | None, work: Work) -> tuple[Any, Any]:
        # The mapped axis goes to the end that `axis` does not count from.
        place = 0 if axis is None or axis < 0 else x.dim() - 1
        results = _OnValues.apply(x.movedim(dims[0], place), axis, work)
        return results, (place,) * len(results)


def on_values(work: Work, x: Tensor, axis: int | None) -> tuple[Tensor, ...]:
    """`work` on all samples of a `vmap` at once, with the channels still on `axis`. It has no derivative."""
    if axis is not None and not -x.dim() <= axis < x.dim():
        raise ValueError(f"ch_axis is {axis}, but the tensor has shape {list(x.shape)}")
    results: tuple[Tensor, ...] = _OnValues.apply(x.detach(), axis, work)
    return results


def without_derivative(work: Work, x: Tensor, axis: int | None) -> tuple[Tensor, ...]:
    """`on_values` under any transform. Under `functionalize`, `work` must call operators."""
    return work(x.detach()) if is_functionalizing() else on_values(work, x, axis)


def unwrap_state(module: torch.nn.Module) -> None:
    """Buffers that were arguments of a transformed function, as for `functional_call`, are wrapped too."""
    for owner in module.modules():
        for name, buffer in owner._buffers.items():
            while buffer is not None and _functorch.is_functorch_wrapped_tensor(buffer):
                if _functorch.is_batchedtensor(buffer):
                    raise ValueError(f"{type(owner).__name__}: vmap cannot map over the buffer {name!r}")
                owner._buffers[name] = buffer = _functorch.get_unwrapped(buffer)


def observe_values(
    module: torch.nn.Module, observe: Callable[[Tensor], object], x: Tensor, axis: int | None
) -> None:
    """Calls `observe`, which updates the state of `module`, on the values of `x`."""

    def work(values: Tensor) -> tuple[Tensor, ...]:
        unwrap_state(module)
        observe(values)
        return (values,)

    on_values(work, x, axis)


def straight_through(x: Tensor, rounded: Tensor, passes: Tensor) -> Tensor:
    """`rounded`, with the slope 1 in `x` where `passes` and 0 elsewhere, in any mode and to any order."""
    return rounded - torch.where(passes & x.isfinite(), x.detach() - x, 0)


def one_by_one(function: Callable[..., Any], count: int, dims: tuple[Any, ...], *arguments: Any) -> list[Any]:
    """For a rule of `vmap`: the results of `function` for each of `count` samples."""
    pairs = list(zip(arguments, dims, strict=True))
    return [
        function(*(each if dim is None else each.select(dim, k) for each, dim in pairs)) for k in range(count)
    ]
