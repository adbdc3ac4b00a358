"""From a PyTorch module to an ONNX file."""

import inspect
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

#: A module's inputs: one tensor, several by position, or several by name.
Example = Tensor | tuple[Tensor, ...] | list[Tensor] | Mapping[str, Tensor]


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


def trace(
    module: torch.nn.Module, example: Example, path: Path, axes: Mapping[str, Iterable[int]] | None = None
) -> Any:
    """Writes `module` as it stands, so put it in evaluation mode first, and returns its result for `example`.

    Axis 0 of each input is dynamic, and so are its `axes`. The outputs are the result's tensors, in order.
    """
    inputs = _named_inputs(module, example)
    wrapped = _Positional(module, list(inputs) if isinstance(example, Mapping) else None)
    dynamic = {
        name: {axis: f"{name}_{axis}" for axis in (axes or {}).get(name, ())} | {0: "batch"}
        for name, tensor in inputs.items()
        if tensor.dim()
    }
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.filterwarnings("ignore", "Constant folding")
        # A module may write to its inputs, which are the caller's.
        result = wrapped.call(*map(Tensor.clone, inputs.values()))
        # TorchScript cannot be traced from inside another module, and needs no tracing.
        is_script = isinstance(module, torch.jit.ScriptModule) and wrapped.keywords is None
        torch.onnx.export(
            module if is_script else wrapped,
            tuple(map(Tensor.clone, inputs.values())),
            str(path),
            input_names=list(inputs),
            output_names=_output_names(result, inputs),
            dynamic_axes=dynamic,
            opset_version=17,
            dynamo=False,
        )
    return result
