"""Between PyTorch and the extension modules: tensors as capsules, and functions as operators.

A plain eager call goes straight to C++, because the dispatcher costs more than a small kernel does. Whatever
traces or transforms the call gets a registered operator instead:

    _scale_op = define_operator("scale(Tensor x, float by) -> Tensor", _scale, _fake_scale)

    def scale(x, by):
        return _scale(x, by) if is_eager(x) else _scale_op(x, by)
"""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import torch
from torch._C import _to_dlpack as to_dlpack
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.utils._python_dispatch import _disable_current_modes

_Function = TypeVar("_Function", bound=Callable[..., Any])

#: The types that the kernels and their operators take.
FLOATS = frozenset({torch.float16, torch.bfloat16, torch.float32, torch.float64})

_LIBRARY = torch.library.Library("bitgauge", "FRAGMENT")
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_dispatch_modes = torch._C._len_torch_dispatch_stack
_is_jit_tracing = torch._C._is_tracing
_is_transforming = torch._C._are_functorch_transforms_active


def capsule(tensor: torch.Tensor) -> Any:
    """The tensor's memory for `view_of` in C++. It takes a tensor that requires a gradient as it is."""
    # DLPack cannot express a pending negation, such as that of `z.conj().imag`.
    return to_dlpack(tensor.resolve_neg() if tensor.is_neg() else tensor)


#: For the twins: the blocks and threads of every launch, or 0 for a GPU's, and whether they run backwards.
Twin = tuple[int, int, bool]
#: For `CallExecutor` in C++: the device, the address of its stream, an allocator, and the twin if it is one.
Stream = tuple[int, int, Callable[[int, int], Any], Twin | None]

_twin_stream: Stream | None = None


def _allocate(size: int, device: int) -> Any:
    return to_dlpack(torch.empty(size, dtype=torch.uint8, device="cpu" if device < 0 else device))


def stream_of(tensor: torch.Tensor) -> Stream | None:
    """Where work on the tensor is queued, or None for the CPU's kernels.

    Code chooses its CUDA branch by this, and not by `is_cuda`, so that `host_twins` reaches that branch.
    """
    if not tensor.is_cuda:
        return _twin_stream
    device = tensor.get_device()
    return device, torch._C._cuda_getCurrentRawStream(device), _allocate, None


@contextmanager
def on_host(*buffers: torch.Tensor) -> Iterator[list[Any]]:
    """Capsules for C++ that works on the CPU only. A GPU's buffers are copied out and back, which waits."""
    copies = [each if stream_of(each) is None else each.to("cpu", copy=True) for each in buffers]
    yield [to_dlpack(each) for each in copies]
    for buffer, copy in zip(buffers, copies, strict=True):
        if copy is not buffer:
            # Buffers that were made under inference mode can be changed only there.
            with torch.inference_mode():
                buffer.copy_(copy)


def refuse_capture(tensor: torch.Tensor, caller: object) -> None:
    """Call it before setting up state, which a CUDA graph would set up again at each replay."""
    if tensor.is_cuda and not torch.compiler.is_compiling() and torch.cuda.is_current_stream_capturing():
        raise RuntimeError(
            f"{type(caller).__name__}: the first batch cannot be captured in a CUDA graph; "
            "run one before the capture"
        )


@contextmanager
def host_twins(blocks: int = 0, threads: int = 0, backwards: bool = False) -> Iterator[None]:
    """For tests: tensors on the CPU take the CUDA path, whose kernels run as loops on the host."""
    global _twin_stream
    before, _twin_stream = _twin_stream, (-1, 0, _allocate, (blocks, threads, backwards))
    try:
        yield
    finally:
        _twin_stream = before


def is_eager(tensor: Any) -> bool:
    """Whether `tensor` is an ordinary tensor, and nothing is compiling, tracing or transforming this call."""
    return (
        not is_dynamo_compiling()
        and type(tensor) in _PLAIN
        and not (_dispatch_modes() or _is_jit_tracing() or _is_transforming() or tensor.is_meta)
    )


def is_transformed() -> bool:
    """Whether `torch.func` or forward-mode differentiation is at work, so that an operator will not do."""
    return forward_ad._current_level >= 0 or _is_transforming()


@functools.cache
def clamp_passes_bounds() -> bool:
    """Whether `torch.clamp` has the slope 1 at a bound. PyTorch 2.13 says so, and 2.16 gives 0."""
    with _disable_current_modes(), torch.inference_mode(False), torch.enable_grad():
        x = torch.zeros((), device="cpu", requires_grad=True)
        return bool(torch.autograd.grad(x.clamp(0, 1), x)[0])


def is_exporting_onnx() -> bool:
    return not is_dynamo_compiling() and "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export()


def is_traced_inside_a_model(module: torch.nn.Module, x: object) -> bool:
    """Whether FX is tracing a model that holds `module`, so that the graph can refer to it."""
    root = getattr(x.tracer, "root", module) if isinstance(x, torch.fx.Proxy) else module
    return root is not module and any(each is module for each in root.modules())


def record_call(module: torch.nn.Module, method: str, *arguments: Any) -> Any:
    """One FX node for a call of a method whose first argument is a proxy."""
    return arguments[0].tracer.create_proxy("call_method", method, (module, *arguments), {})


def eager_apply(function: Any) -> Callable[..., Any]:
    """The `apply` of an autograd function, for calls that `is_eager` has passed.

    Both directions skip a layer of PyTorch's Python that costs as much as a small kernel does: on the way in
    the search for function transforms, and on the way back that for `vjp`.
    """
    function._backward_cls.apply = function.backward
    return super(torch.autograd.Function, function).apply  # type: ignore[no-any-return]


def define_operator(
    schema: str, kernel: Callable[..., Any], fake: Callable[..., Any], differentiable: bool = False
) -> Any:
    """Registers `torch.ops.bitgauge.NAME` and returns it.

    `kernel` serves every device. `fake` returns empty results with the same shapes and strides. An argument
    that the kernel writes to is `Tensor(a!)` in the schema. If it is `differentiable`, pass the result to
    `torch.library.register_autograd`.
    """
    name = schema.partition("(")[0]

    def refusing_tangents(*arguments: Any) -> Any:
        # PyTorch has no way to register a forward derivative, and would take it to be 0. Inside an
        # autograd function, which has its own, forward gradients are off.
        if forward_ad._current_level >= 0 and torch._C._is_fwd_grad_enabled():
            raise NotImplementedError(
                f"bitgauge::{name}: a traced or exported graph has no forward-mode derivative; "
                "differentiate the original model"
            )
        return kernel(*arguments)

    _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    _LIBRARY.impl(name, refusing_tangents if differentiable else kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(f"bitgauge::{name}", fake, lib=_LIBRARY)
    return getattr(torch.ops.bitgauge, name).default


def outside_compiler(function: _Function) -> _Function:
    """`function`, made to run between graphs if this call is being compiled: for work that is no operator."""
    return cast(_Function, torch.compiler.disable(function)) if is_dynamo_compiling() else function
