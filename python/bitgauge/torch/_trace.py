"""From a PyTorch module to an ONNX file."""

import inspect
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

#: A module's inputs: one tensor, several by position, or several by name.
Example = Tensor | tuple[Tensor, ...] | list[Tensor] | Mapping[str, Tensor]


def _named_inputs(module: torch.nn.Module, example: Example) -> dict[str, Tensor]:
    """Positional inputs take the names of `forward`'s parameters."""
    if isinstance(example, Mapping):
        named = dict(example)
    else:
        tensors = example if isinstance(example, tuple | list) else (example,)
        parameters = inspect.signature(module.forward).parameters.values()
        names = [each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]
        named = {names[i] if i < len(names) else f"input_{i}": tensor for i, tensor in enumerate(tensors)}
    for name, tensor in named.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"the example input {name!r} must be a tensor, but is {type(tensor).__name__}")
    return named


class _Positional(torch.nn.Module):
    def __init__(self, module: torch.nn.Module, keywords: list[str] | None) -> None:
        super().__init__()
        self.module, self.keywords = module, keywords

    def forward(self, *inputs: Tensor) -> Any:
        if self.keywords is None:
            return self.module(*inputs)
        return self.module(**dict(zip(self.keywords, inputs, strict=True)))

    def train(self, mode: bool = True) -> "_Positional":
        # The exporter sets the mode, which a graph from torch.export refuses to have set.
        self.training = mode
        return self


def trace(module: torch.nn.Module, example: Example, path: Path) -> None:
    """Writes `module` as it stands, so put it in evaluation mode first. Axis 0 of each input is dynamic."""
    inputs = _named_inputs(module, example)
    wrapped = _Positional(module, list(inputs) if isinstance(example, Mapping) else None)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.filterwarnings("ignore", "Constant folding")
        result = wrapped(*inputs.values())
        torch.onnx.export(
            wrapped,
            tuple(inputs.values()),
            str(path),
            input_names=list(inputs),
            output_names=["output"] if isinstance(result, Tensor) and "output" not in inputs else None,
            dynamic_axes={name: {0: "batch"} for name, tensor in inputs.items() if tensor.dim()},
            opset_version=17,
            dynamo=False,
        )
