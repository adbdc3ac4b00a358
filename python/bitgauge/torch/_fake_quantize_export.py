"""A fake quantizer in the operators that `torch.onnx.export` writes as Q and DQ nodes."""

import math
import warnings
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.utils._python_dispatch import _disable_current_modes

#: The only levels that the exporters take, narrowest first.
_EXPORTED_LEVELS = ((0, 127), (0, 255), (-128, 127))


def _values(buffer: Tensor | None) -> list[float] | None:
    """What a buffer holds, unseen by the exporter, or None if that cannot be known."""
    if isinstance(buffer, FakeTensor):
        # The newer exporter has put a tensor without values in its place, and remembers the original.
        converter, fake = buffer.fake_mode.fake_tensor_converter.meta_converter, buffer
        originals = converter.describer.lookup_tensor.items()
        buffer = next((real for real, key in originals if converter.tensor_memo.get(key) is fake), None)
    if buffer is None or isinstance(buffer, FakeTensor):
        return None
    with _disable_current_modes(), torch._C.DisableTorchFunction(), warnings.catch_warnings(action="ignore"):
        values = buffer.tolist()
    return values if isinstance(values, list) else [values]


def _is_unobserved(quantizer: Any) -> bool:
    """A quantizer whose observer is off may have been given its scale by hand."""
    least = _values(getattr(quantizer.activation_post_process, "min_val", None))
    return (
        least is not None
        and not any(map(math.isfinite, least))
        and _values(quantizer.observer_enabled) == [1]
    )


def _exported_levels(quantizer: Any, low: int, high: int) -> tuple[int, int]:
    name = type(quantizer).__name__
    if quantizer.zero_point.is_floating_point():
        raise ValueError(f"{name}: ONNX cannot express the float zero point of {quantizer.qscheme}")
    if _is_unobserved(quantizer):
        raise ValueError(f"{name}: has observed nothing; train or calibrate the model before exporting it")
    for levels in _EXPORTED_LEVELS:
        if levels[0] <= low and high <= levels[1]:
            return levels
    raise ValueError(
        f"{name}: quant_min {low} to quant_max {high} does not fit the 8 bits that ONNX export has"
    )


def _as_onnx_nodes(
    x: Tensor, scale: Tensor, zero_point: Tensor, axis: int | None, levels: tuple[int, int]
) -> Tensor:
    """For the newer exporter, which cannot trace PyTorch's fake quantization with dynamic shapes."""
    dtype = torch.int8 if levels[0] < 0 else torch.uint8
    grid = [each.squeeze() if axis is None else each for each in (scale, zero_point.to(dtype))]
    attributes: dict[str, Any] = {} if axis is None else {"axis": axis}
    integers = torch.onnx.ops.symbolic("QuantizeLinear", (x, *grid), attributes, dtype=dtype, shape=x.shape)
    if levels[1] < torch.iinfo(dtype).max:
        integers = integers.clamp(max=levels[1])
    return torch.onnx.ops.symbolic(
        "DequantizeLinear", (integers, *grid), attributes, dtype=x.dtype, shape=x.shape
    )


def round_for_export(quantizer: Any, x: Tensor) -> Tensor:
    """Rounds with the present scale and zero point. Nothing is observed."""
    enabled = _values(quantizer.fake_quant_enabled)
    if enabled == [0]:
        return x
    low, high = quantizer.activation_post_process.quant_min, quantizer.activation_post_process.quant_max
    levels = _exported_levels(quantizer, low, high)
    scale, zero_point = quantizer.scale, quantizer.zero_point
    values = x if x.dtype == torch.float32 else x.float()
    axis = quantizer.ch_axis % x.dim() if quantizer.is_per_channel else None
    if levels != (low, high):
        shape = [-1 if dim == axis else 1 for dim in range(x.dim())]
        least, greatest = (((level - zero_point) * scale).reshape(shape) for level in (low, high))
        values = torch.minimum(torch.maximum(values, least), greatest)
    if torch.compiler.is_exporting():
        values = _as_onnx_nodes(values, scale, zero_point, axis, levels)
    elif axis is None:
        values = torch.fake_quantize_per_tensor_affine(values, scale, zero_point, *levels)
    else:
        values = torch.fake_quantize_per_channel_affine(values, scale, zero_point, axis, *levels)
    rounded = values if x.dtype == torch.float32 else values.to(x.dtype)
    return rounded if enabled else torch.where(quantizer.fake_quant_enabled[0] != 0, rounded, x)
