"""Writes a fake-quantized model as a QDQ model."""

import copy
import os
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bitgauge.torch._trace import Example, trace


class _Round(torch.autograd.Function):
    """Traces as Q and DQ nodes. Tracing needs the shapes alone, so no value is rounded here."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, frozen: "_Frozen") -> Tensor:
        return x.clone()

    @staticmethod
    def symbolic(graph: Any, x: Any, frozen: "_Frozen") -> Any:
        def constant(value: Any, dtype: torch.dtype = frozen.dtype) -> Any:
            return graph.op("Constant", value_t=torch.as_tensor(value).to(dtype))

        grid = constant(frozen.scale, torch.float32), constant(frozen.zero_point)
        integers = graph.op("QuantizeLinear", x, *grid, axis_i=frozen.axis)
        integers = graph.op("Clip", integers, constant(frozen.lowest), constant(frozen.highest))
        return graph.op("DequantizeLinear", integers, *grid, axis_i=frozen.axis).setType(x.type())


class _Frozen(torch.nn.Module):
    """The grid that a fake quantizer, ours or PyTorch's or torchao's, would use for its next input."""

    def __init__(self, name: str, quantizer: Any) -> None:
        super().__init__()
        observer = quantizer.activation_post_process
        self.lowest, self.highest = int(observer.quant_min), int(observer.quant_max)
        self.dtype = torch.int8 if self.lowest < 0 else torch.uint8
        bounds = torch.iinfo(self.dtype)
        if self.lowest < bounds.min or self.highest > bounds.max:
            raise ValueError(
                f"export: {name!r} rounds to {self.lowest}..{self.highest}, which does not fit 8 bits"
            )
        self.scale, self.zero_point = (
            each.detach().cpu().squeeze() for each in (quantizer.scale, quantizer.zero_point)
        )
        if (self.zero_point != self.zero_point.round()).any():
            raise ValueError(f"export: {name!r} has a fractional zero point, which ONNX cannot express")
        seen = getattr(observer, "min_val", None)
        if seen is not None and not torch.isfinite(seen).any():
            raise ValueError(f"export: {name!r} has observed nothing; train or calibrate the model first")
        self.axis = int(quantizer.ch_axis) if self.scale.dim() else 0

    def forward(self, x: Tensor) -> Tensor:
        rounded: Tensor = _Round.apply(x, self)
        return rounded


def _frozen_copy(model: torch.nn.Module) -> torch.nn.Module:
    replacements: dict[int, Any] = {}
    for name, module in model.named_modules():
        if hasattr(module, "fake_quant_enabled") and hasattr(module, "activation_post_process"):
            replacements[id(module)] = (
                _Frozen(name, module) if module.fake_quant_enabled else torch.nn.Identity()
            )
    if not any(isinstance(each, _Frozen) for each in replacements.values()):
        raise ValueError("export: the model has no enabled fake quantizer; use prepare_qat or prepare_qat_fx")

    # The copy takes the replacements wherever it meets their originals, in hooks too.
    frozen = copy.deepcopy(model, replacements).cpu().float()
    # A graph from torch.export has its mode built in, and says so by overriding `eval`, which a copy forgets.
    if not (isinstance(model, torch.fx.GraphModule) and "eval" in vars(model)):
        return frozen.eval()
    from torchao.quantization.pt2e import move_exported_model_to_eval

    move_exported_model_to_eval(frozen)
    return frozen


def export(
    model: torch.nn.Module, example: Example, path: str | os.PathLike[str], target: str = "portable"
) -> None:
    """Writes a trained, fake-quantized model as a QDQ model with the scales it learned.

    `example` is one input: a tensor, a tuple of them, or a dict by argument name. `target` is as for
    `bitgauge.quantize`. Weights that can saturate there, and layers that stay float, get a warning. `model`
    is not changed.
    """
    from bitgauge import _onnx

    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"export: needs a torch.nn.Module, but got {type(model).__name__}")
    with tempfile.TemporaryDirectory() as folder:
        traced = Path(folder) / "traced.onnx"
        trace(_frozen_copy(model), example, traced, torchscript_only=True)  # The other ignores `symbolic`.
        for message in _onnx.convert_trained(traced, path, target):
            warnings.warn(f"export: {message}", stacklevel=2)
