"""Calls on PyTorch tensors: eagerly, with autograd, and as an operator wherever PyTorch traces.

A derivative is an elementwise function too, so every order takes the same path. Only its results differ:
result k has the shape and type of input `like[k]`, and the kernel sums over the axes that this leaves out.
For the function itself `like` is empty, and the results have the shape and type that the inputs broadcast and
promote to.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

import torch
from torch._C import _to_dlpack as to_dlpack
from torch.compiler import is_dynamo_compiling

from bitgauge._compiler.callee import Callee, Options
from bitgauge._compiler.standard import in_standard_operators, promoted_type
from bitgauge._compiler.transforms import tangent_function, with_leading_batch
from bitgauge._elementwise import Function
from bitgauge.torch._bridge import (
    capsule,
    define_operator,
    eager_apply,
    is_eager,
    is_exporting_onnx,
    is_transformed,
    outside_compiler,
    stream_of,
)
from bitgauge.torch._transforms import is_functionalizing

Input = torch.Tensor | float
_READY = (torch.Tensor, float, torch.SymInt, torch.SymFloat)


def _allocate(function: Function, inputs: Sequence[Input], like: Sequence[int]) -> list[torch.Tensor]:
    tensors = [each for each in inputs if not isinstance(each, float)]
    count = range(function.result_count)
    if len(tensors) == 1:
        return [torch.empty_like(tensors[0]) for _ in count]
    # A tensor without axes may be on the CPU beside others on a GPU. Autograd brings its gradient back.
    device = next((each for each in tensors if not each.is_cpu), tensors[0]).device
    if like:
        return [torch.empty_like(inputs[k], device=device) for k in like]  # type: ignore[arg-type]
    # The rules of Function::result_type, in PyTorch's terms so that they hold for symbolic shapes too.
    shape = torch.broadcast_tensors(*tensors)[0].shape
    dtype = promoted_type(tensors)
    for model in tensors:
        if model.shape == shape:
            return [torch.empty_like(model, dtype=dtype, device=device) for _ in count]
    return [tensors[0].new_empty(shape, dtype=dtype, device=device) for _ in count]


def _evaluate(function: Function, inputs: Sequence[Input], like: Sequence[int]) -> list[torch.Tensor]:
    operands = [each if isinstance(each, float) else capsule(each) for each in inputs]
    try:
        results = _allocate(function, inputs, like)
    except RuntimeError:
        function.result_type(operands)  # Its error names the argument.
        raise
    function.run(operands, list(map(to_dlpack, results)), stream_of(results[0]))
    return results


def _pull_back(
    apply: Callable[[Function, Sequence[Input], Sequence[int]], Sequence[torch.Tensor]],
    function: Function,
    inputs: Sequence[Input],
    needed: Sequence[bool],
    incoming: Sequence[Input | None],
) -> list[torch.Tensor | None]:
    """The gradient of each input, from one kernel that leaves out whatever is not needed or not given."""
    wanted = [k for k, is_needed in enumerate(needed) if is_needed]
    given = {k: gradient for k, gradient in enumerate(incoming) if gradient is not None}
    gradients: list[torch.Tensor | None] = [None] * len(inputs)
    if wanted and given:
        results = apply(function.gradient(wanted, list(given)), [*inputs, *given.values()], wanted)
        for place, k in enumerate(wanted):
            gradients[k] = results[place]
    return gradients


def _is_final(gradient: Any) -> TypeGuard[torch.Tensor]:
    """Whether this is an ordinary gradient, and nothing will differentiate what is made from it."""
    return (
        is_eager(gradient)
        and gradient.layout is torch.strided
        and not (gradient._is_zerotensor() or torch.is_grad_enabled() or is_transformed())
    )


def _keep(ctx: Any, function: Function, inputs: Sequence[Input]) -> list[Any]:
    tensors = [each if isinstance(each, torch.Tensor) else None for each in inputs]
    ctx.function = function
    ctx.numbers = {k: each for k, each in enumerate(inputs) if tensors[k] is None}
    ctx.save_for_backward(*tensors)
    ctx.set_materialize_grads(False)
    return tensors


def _kept(ctx: Any, saved: Sequence[Any]) -> list[Input]:
    return [ctx.numbers.get(k, each) for k, each in enumerate(saved)]


class ElementwiseFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, function: Function, like: Sequence[int], *inputs: Input
    ) -> tuple[torch.Tensor, ...]:
        _keep(ctx, function, inputs)
        return tuple(_evaluate(function, inputs, like))

    @staticmethod
    def backward(ctx: Any, *incoming: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        saved = ctx.saved_tensors
        if len(saved) == len(incoming) == 1 and _is_final(gradient := incoming[0]):
            # A plain activation. The general way below adds a fifth to the time of a small backward pass.
            result = torch.empty_like(saved[0])
            operands = [capsule(saved[0]), capsule(gradient)]
            ctx.function.gradient((0,), (0,)).run(operands, [to_dlpack(result)], stream_of(result))
            return None, None, result
        inputs = _kept(ctx, saved)
        # Some of PyTorch's own derivatives are zeros that have no memory.
        given = [0.0 if each is not None and each._is_zerotensor() else each for each in incoming]
        return None, None, *_pull_back(_apply, ctx.function, inputs, ctx.needs_input_grad[2:], given)


_track: Callable[..., Sequence[torch.Tensor]] = eager_apply(ElementwiseFunction)


class _Transformed(torch.autograd.Function):
    """The same in the slower form that `torch.func` and forward-mode differentiation need."""

    @staticmethod
    def forward(function: Function, like: Sequence[int], *inputs: Input) -> tuple[torch.Tensor, ...]:
        # Zeros without memory occur among tangents too.
        plain = [
            each.clone() if isinstance(each, torch.Tensor) and each._is_zerotensor() else each
            for each in inputs
        ]
        with torch.no_grad():
            return tuple(_apply_plainly(function, plain, like))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
        ctx.like = inputs[1]
        ctx.save_for_forward(*_keep(ctx, inputs[0], inputs[2:]))

    @staticmethod
    def backward(ctx: Any, *incoming: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        return ElementwiseFunction.backward(ctx, *incoming)

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor | None) -> tuple[torch.Tensor, ...]:
        # It is one call and no other arithmetic, since PyTorch would hide that from an outer `jvp`.
        given = {k: each for k, each in enumerate(tangents[2:]) if each is not None}
        function = tangent_function(ctx.function.ir(), tuple(given))
        return tuple(_apply(function, [*_kept(ctx, ctx.saved_tensors), *given.values()], ctx.like))

    @staticmethod
    def vmap(
        info: Any, dims: tuple[Any, ...], function: Function, like: Sequence[int], *inputs: Input
    ) -> tuple[Any, Any]:
        aligned, samples = with_leading_batch(inputs, dims[2:], like, info.batch_size)
        results = tuple(_apply(function, aligned, like))
        if like:
            results = tuple(
                each.reshape(info.batch_size, *samples[k].shape)
                for each, k in zip(results, like, strict=True)
            )
        return results, (0,) * len(results)


def _is_dense(tensor: torch.Tensor) -> bool:
    return (tensor.is_cuda or tensor.is_cpu) and tensor.layout is torch.strided and not tensor.is_nested


def _apply(function: Function, inputs: Sequence[Input], like: Sequence[int]) -> Sequence[torch.Tensor]:
    if is_transformed() and not is_functionalizing():
        return _Transformed.apply(function, like, *inputs)  # type: ignore[no-any-return]
    return _apply_plainly(function, inputs, like)


def _apply_plainly(
    function: Function, inputs: Sequence[Input], like: Sequence[int]
) -> Sequence[torch.Tensor]:
    tracked = False
    for each in inputs:
        if isinstance(each, float):
            continue
        if not is_eager(each):
            return _apply_operator(function, inputs, like)
        if not _is_dense(each):
            raise TypeError(
                f"elementwise: needs dense tensors on the CPU or CUDA, but got {each.layout} on {each.device}"
            )
        tracked = tracked or each.requires_grad
    if tracked and torch.is_grad_enabled():
        return _track(function, like, *inputs)
    return _evaluate(function, inputs, like)


def call(function: Callee, arguments: Sequence[Any], options: Options) -> Any:
    if options and not is_dynamo_compiling():
        function = function._variant(options)
    if len(arguments) == 1 and is_eager(x := arguments[0]) and _is_dense(x) and not is_transformed():
        # A plain activation. On a GPU the general way below would take longer than the kernel.
        compiled = function._lowered()
        if not function._returns_tuple:
            if x.requires_grad and torch.is_grad_enabled():
                return _track(compiled, (), x)[0]
            result = torch.empty_like(x)
            compiled.run([capsule(x)], [to_dlpack(result)], stream_of(x))
            return result
    if not is_dynamo_compiling() and any(isinstance(each, torch.fx.Proxy) for each in arguments):
        return _record(function, arguments)
    if is_dynamo_compiling():
        if is_transformed():
            return outside_compiler(call)(function, arguments, options)
        import bitgauge._compiler.dynamo as dynamo

        ir, returns_tuple = dynamo.describe(function._key, options)
        results = _call_operator(ir, _inputs(function, arguments, (torch.Tensor, float, int)), ())
    else:
        results = _apply(function._lowered(), _inputs(function, arguments, _READY), ())
        returns_tuple = function._returns_tuple
    return tuple(results) if returns_tuple else results[0]


def _record(function: Callee, arguments: Sequence[Any]) -> Any:
    """One node in the graph that FX is tracing. It holds the IR, so that the graph can be pickled."""
    results = call_recorded(function._lowered().ir(), *arguments)
    return (
        tuple(results[k] for k in range(function._lowered().result_count))
        if function._returns_tuple
        else results[0]
    )


def call_recorded(ir: str, *arguments: Any) -> Sequence[torch.Tensor]:
    """Pickled FX graphs import this by its name."""
    for each in arguments:
        if isinstance(each, torch.fx.Proxy):  # Loading a graph traces it again.
            return each.tracer.create_proxy("call_function", call_recorded, (ir, *arguments), {})  # type: ignore[return-value]
    inputs: list[Any] = [each if isinstance(each, _READY) else float(each) for each in arguments]
    return _call_operator(ir, inputs, ()) if is_dynamo_compiling() else _apply(_parse(ir), inputs, ())


def _inputs(function: Callee, arguments: Sequence[Any], ready: tuple[type, ...]) -> list[Any]:
    return [
        each if isinstance(each, ready) else function._number(k, each, "a tensor")
        for k, each in enumerate(arguments)
    ]


# The operator carries its function as IR, so a graph that holds it can be cached and exported. Numbers travel
# as tensors without axes, at the positions in `numbers`, so that a new one needs no new graph.

_parse = functools.lru_cache(maxsize=1024)(Function.parse)


def _call_operator(ir: str, inputs: Sequence[Any], like: Sequence[int]) -> Sequence[torch.Tensor]:
    numbers = [k for k, each in enumerate(inputs) if not isinstance(each, torch.Tensor)]
    tensors = [
        torch.ones((), dtype=torch.float64, device="cpu") * each if k in numbers else each
        for k, each in enumerate(inputs)
    ]
    return _operator(ir, tensors, numbers, list(like))  # type: ignore[no-any-return]


def _apply_operator(
    function: Function, inputs: Sequence[Input], like: Sequence[int]
) -> Sequence[torch.Tensor]:
    if is_exporting_onnx():
        return in_standard_operators(function.ir(), inputs)
    return _call_operator(function.ir(), inputs, like)


def _kernel(ir: str, tensors: list[torch.Tensor], numbers: list[int], like: list[int]) -> list[torch.Tensor]:
    return _evaluate(
        _parse(ir), [float(each) if k in numbers else each for k, each in enumerate(tensors)], like
    )


def _fake(ir: str, tensors: list[torch.Tensor], numbers: list[int], like: list[int]) -> list[torch.Tensor]:
    return _allocate(_parse(ir), [0.0 if k in numbers else each for k, each in enumerate(tensors)], like)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
    ctx.ir, tensors, ctx.numbers, ctx.like = inputs
    ctx.save_for_backward(*tensors)
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, incoming: list[torch.Tensor | None]) -> tuple[Any, ...]:
    def apply(function: Function, inputs: Sequence[Input], like: Sequence[int]) -> Sequence[torch.Tensor]:
        return _operator(function.ir(), inputs, ctx.numbers, like)  # type: ignore[no-any-return]

    gradients = _pull_back(apply, _parse(ctx.ir), ctx.saved_tensors, ctx.needs_input_grad[1], incoming)
    # PyTorch takes an empty list for a list of tensors, and wants a list back.
    return None, gradients, None if ctx.numbers else [], None if ctx.like else []


_operator = define_operator(
    "elementwise(str ir, Tensor[] tensors, int[] numbers, int[] like) -> Tensor[]",
    _kernel,
    _fake,
    differentiable=True,
)
torch.library.register_autograd(_operator, _backward, setup_context=_remember)
