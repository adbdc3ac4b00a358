"""Ways to spoil a quantized model. Each changes it in place, and says whether it could."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from bench.zoo.tasks import Array

BYTES = (TensorProto.INT8, TensorProto.UINT8)


def constants(model: onnx.ModelProto, names: Iterable[str]) -> list[TensorProto]:
    """In the order of `names`, each once."""
    known = {tensor.name: tensor for tensor in model.graph.initializer}
    return [known[name] for name in dict.fromkeys(names) if name in known]


def weights(model: onnx.ModelProto) -> list[TensorProto]:
    used = constants(model, (name for node in model.graph.node for name in node.input))
    return [each for each in used if each.data_type in BYTES and sum(side > 1 for side in each.dims) >= 2]


def biases(model: onnx.ModelProto) -> list[TensorProto]:
    places = {"DequantizeLinear": slice(1), "Add": slice(2), "Conv": slice(2, 3), "Gemm": slice(2, 3)}
    names = (name for node in model.graph.node for name in node.input[places.get(node.op_type, slice(0))])
    return [
        each
        for each in constants(model, names)
        if each.data_type in (TensorProto.INT32, TensorProto.FLOAT)
        and sum(side > 1 for side in each.dims) == 1
    ]


def middle(tensors: list[TensorProto]) -> list[TensorProto]:
    return tensors[len(tensors) // 2 :][:1]


def rewrite(tensors: list[TensorProto], change: Callable[[Array], Array]) -> bool:
    """`change` sees unsigned bytes as signed ones, about 128."""
    for tensor in tensors:
        values, zero = numpy_helper.to_array(tensor), 128 * (tensor.data_type == TensorProto.UINT8)
        changed = change(values.astype(np.float64) - zero) + zero
        if values.dtype.kind in "iu":
            changed = changed.round().clip(np.iinfo(values.dtype).min, np.iinfo(values.dtype).max)
        tensor.CopyFrom(numpy_helper.from_array(np.asarray(changed, values.dtype), tensor.name))
    return bool(tensors)


def coarsen_weights(bits: int, model: onnx.ModelProto) -> bool:
    def coarse(values: Array) -> Array:
        step = max(np.abs(values).max() / (2 ** (bits - 1) - 1), 1)
        return np.asarray(np.round(values / step) * step)

    return rewrite(weights(model), coarse)


def scale_activations(factor: float, model: onnx.ModelProto) -> bool:
    scales = (node.input[1] for node in model.graph.node if node.op_type == "QuantizeLinear")
    return rewrite(constants(model, scales), lambda scale: scale * factor)


def zero_weights(model: onnx.ModelProto) -> bool:
    def thinned(values: Array) -> Array:
        values[::4] = 0
        return values

    return rewrite(middle(weights(model)), thinned)


def shift_bias(model: onnx.ModelProto) -> bool:
    return rewrite(middle(biases(model)), lambda bias: bias + np.abs(bias).max())


DAMAGES: dict[str, Callable[[onnx.ModelProto], bool]] = {
    "6-bit weights": partial(coarsen_weights, 6),
    "4-bit weights": partial(coarsen_weights, 4),
    "activation scales halved": partial(scale_activations, 0.5),
    "activation scales times 8": partial(scale_activations, 8),
    "a quarter of one layer zeroed": zero_weights,
    "one bias shifted": shift_bias,
}
