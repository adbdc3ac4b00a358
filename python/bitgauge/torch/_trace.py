"""From a PyTorch module to an ONNX file."""

import inspect
import io
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

#: A module's inputs: one tensor, several by position, or several by name.
Example = Tensor | tuple[Tensor, ...] | list[Tensor] | Mapping[str, Tensor]
Options = dict[str, Any]
#: For each input, the names of its dynamic axes.
Dynamic = Mapping[str, Mapping[int, str]]

#: An export changes switches of the whole process.
_EXPORTING = threading.RLock()


def forward_parameters(module: torch.nn.Module) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(module.forward).parameters
    except ValueError:  # A compiled method may have no signature.
        return inspect.signature(lambda *inputs: None).parameters


def positional_names(module: torch.nn.Module, at_least: int = 0) -> list[str]:
    """The names of `forward`'s positional parameters, with made-up ones after them."""
    names = [
        name for name, each in forward_parameters(module).items() if each.kind <= each.POSITIONAL_OR_KEYWORD
    ]
    return names + [f"input_{index}" for index in range(len(names), at_least)]


def _named_inputs(module: torch.nn.Module, example: Example) -> dict[str, Tensor]:
    """Positional inputs take the names of `forward`'s parameters."""
    if isinstance(example, Mapping):
        named = dict(example)
    else:
        tensors = example if isinstance(example, tuple | list) else (example,)
        named = dict(zip(positional_names(module, len(tensors)), tensors, strict=False))
    for name, tensor in named.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"the example input {name!r} must be a tensor, but is {type(tensor).__name__}")
    return named


def _tensors_in(result: Any) -> tuple[Tensor, ...]:
    return tuple(leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor))


class _Positional(torch.nn.Module):
    def __init__(self, module: torch.nn.Module, keywords: list[str] | None) -> None:
        super().__init__()
        self.module, self.keywords = module, keywords

    def call(self, *inputs: Tensor) -> Any:
        if self.keywords is None:
            return self.module(*inputs)
        return self.module(**dict(zip(self.keywords, inputs, strict=True)))

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return _tensors_in(self.call(*inputs))

    def train(self, mode: bool = True) -> "_Positional":
        # The exporter sets the mode, which a graph from torch.export refuses to have set.
        self.training = mode
        return self


def _output_names(result: Any, inputs: Mapping[str, Tensor]) -> list[str]:
    """The keys of a flat dict, and otherwise "output", or that with a number."""
    count = len(_tensors_in(result))
    if count == 0:
        raise TypeError(
            f"the module must return tensors, or tuples or dicts of them, but returns {type(result).__name__}"
        )
    names = ["output"] if count == 1 else [f"output_{index}" for index in range(count)]
    if isinstance(result, Mapping):
        keys = [str(key) for key, value in result.items() if isinstance(value, Tensor)]
        names = keys if len(keys) == count else names
    return [f"{name}_out" if name in inputs else name for name in names]


@contextmanager
def _quiet_and_unfused() -> Iterator[None]:
    """PyTorch's fused attention has no ONNX form, and its exporter turns on a log of whole graphs."""
    was_fused, enable_log = torch.backends.mha.get_fastpath_enabled(), torch._C._jit_set_onnx_log_enabled
    was_logging = torch._C._jit_is_onnx_log_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    enable_log(False)
    torch._C._jit_set_onnx_log_enabled = lambda *_: None
    try:
        with torch.no_grad(), warnings.catch_warnings():
            for category in (DeprecationWarning, FutureWarning):
                warnings.simplefilter("ignore", category)
            warnings.filterwarnings("ignore", "Constant folding|.*The axis name|Exporting a model while")
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_fused)
        torch._C._jit_set_onnx_log_enabled = enable_log
        enable_log(was_logging)


def _has_attention(module: torch.nn.Module) -> bool:
    """TorchScript's exporter succeeds with this layer, but bakes the example's length in."""
    return any(isinstance(each, torch.nn.MultiheadAttention) for each in module.modules())


def _begins_with(larger: Tensor, part: Tensor) -> bool:
    corner = larger[tuple(map(slice, part.shape))]
    if corner.shape != part.shape:
        return False
    size = float(part.double().nan_to_num(0, 0, 0).abs().max()) if part.numel() else 0
    return torch.allclose(corner.double(), part.double(), rtol=0, atol=1e-3 * size, equal_nan=True)


def _without_ones(module: _Positional, inputs: Mapping[str, Tensor], dynamic: Dynamic) -> list[Tensor]:
    """The newer exporter fixes an axis whose example is 1, so those are doubled, or else only the batch.

    That must not change the results: an axis of 1 may be there to be broadcast, or choose a Python branch.
    """
    unchanged = [tensor.clone() for tensor in inputs.values()]
    if all(inputs[name].shape[axis] != 1 for name, axes in dynamic.items() for axis in axes):
        return unchanged
    expected = module(*map(Tensor.clone, unchanged))
    is_single = all(tensor.shape[0] == 1 for tensor in inputs.values() if tensor.dim())
    for other_axes in (True, False):
        doubled = []
        for name, tensor in inputs.items():
            axes = [axis for axis in dynamic[name] if (other_axes if axis else is_single)]
            repeats = [2 if size == 1 and axis in axes else 1 for axis, size in enumerate(tensor.shape)]
            doubled.append(tensor.repeat(repeats))
        with suppress(RuntimeError, ValueError, AssertionError, IndexError):
            results = module(*map(Tensor.clone, doubled))
            if all(_begins_with(*pair) for pair in zip(results, expected, strict=True)):
                return doubled
    return unchanged


def _by_torchscript(
    wrapped: _Positional, inputs: Mapping[str, Tensor], dynamic: Dynamic, path: Path, names: Options
) -> None:
    # TorchScript cannot be traced from inside another module, and needs no tracing.
    is_script = isinstance(wrapped.module, torch.jit.ScriptModule) and wrapped.keywords is None
    example = tuple(map(Tensor.clone, inputs.values()))
    options: Options = {"dynamo": False, "opset_version": 17, "dynamic_axes": dynamic}
    torch.onnx.export(wrapped.module if is_script else wrapped, example, str(path), **names | options)


def _by_dynamo(
    wrapped: _Positional, inputs: Mapping[str, Tensor], dynamic: Dynamic, path: Path, names: Options
) -> None:
    dynamic = {name: dynamic[name] for name in inputs}  # This exporter finds the outputs' axes itself.
    example = tuple(_without_ones(wrapped, inputs, dynamic))
    options: Options = {"dynamo": True, "verbose": False, "dynamic_shapes": (tuple(dynamic.values()),)}
    with redirect_stderr(io.StringIO()):  # A failure prints the graph so far.
        torch.onnx.export(wrapped, example, str(path), **names | options)


def _exporters(module: torch.nn.Module, torchscript_only: bool) -> list[Callable[..., None]]:
    """In the order in which to try them. TorchScript's takes a fraction of the time, but knows less."""
    if torchscript_only or isinstance(module, torch.jit.ScriptModule) or not find_spec("onnxscript"):
        return [_by_torchscript]
    return [_by_dynamo, _by_torchscript] if _has_attention(module) else [_by_torchscript, _by_dynamo]


def _first_line(error: BaseException) -> str:
    """Of the innermost cause: the newer exporter wraps it in a page of advice."""
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0]


def trace(
    module: torch.nn.Module,
    example: Example,
    path: Path,
    axes: Mapping[str, Iterable[int]] | None = None,
    torchscript_only: bool = False,
    named_axes: Dynamic | None = None,
    title: str | None = None,
) -> Any:
    """Writes `module` as it stands, so put it in evaluation mode first, and returns its result for `example`.

    Axis 0 of each input is dynamic, and so are its `axes`. The outputs are the result's tensors, in order.
    `named_axes` gives all dynamic axes of some inputs and outputs, with their names. Messages call the
    module by `title`, or else by its class.
    """
    inputs = _named_inputs(module, example)
    wrapped = _Positional(module, list(inputs) if isinstance(example, Mapping) else None)
    dynamic: dict[str, Mapping[int, str]] = {
        name: {axis: f"{name}_{axis}" for axis in (axes or {}).get(name, ())} | {0: "batch"}
        if tensor.dim()
        else {}
        for name, tensor in inputs.items()
    }
    dynamic |= named_axes or {}
    title = title or type(module).__name__
    failures: dict[Callable[..., None], RuntimeError] = {}
    with _EXPORTING, _quiet_and_unfused():
        # A module may write to its inputs, which are the caller's.
        result = wrapped.call(*map(Tensor.clone, inputs.values()))
        names: Options = {"input_names": list(inputs), "output_names": _output_names(result, inputs)}
        for export in _exporters(module, torchscript_only):
            try:
                export(wrapped, inputs, dynamic, path, names)
            except RuntimeError as error:
                failures[export] = error
                continue
            if _by_dynamo in failures:
                warnings.warn(
                    f"PyTorch's newer exporter failed ({_first_line(failures[_by_dynamo])}), so the "
                    f"attention in {title} may take only the length of the first batch",
                    stacklevel=2,
                )
            return result
    failure = failures[_by_torchscript]
    advice = "" if torchscript_only else "; export it yourself, and pass the file's path"
    if advice and not find_spec("onnxscript"):
        advice = "; install onnxscript, which PyTorch's newer exporter needs"
    raise RuntimeError(f"PyTorch cannot export {title} to ONNX ({_first_line(failure)}){advice}") from failure
