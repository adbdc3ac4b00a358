"""Reading weights in blocks back from a file, by ONNX Runtime's description of MatMulNBits."""

import numpy as np
from onnx import helper, numpy_helper

from bench.runtime import nodes_of


def products(model):
    return {node.name: node for node in nodes_of(model.graph) if node.op_type == "MatMulNBits"}


def settings(node):
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def formats(model):
    """The bits and the block of each product."""
    return {
        name: (settings(node)["bits"], settings(node)["block_size"]) for name, node in products(model).items()
    }


def _nibbles(packed):
    return np.stack([packed & 15, packed >> 4], -1).reshape(*packed.shape[:-1], -1)


def weight_of(model, name):
    """Of shape [inputs, outputs], in float64."""
    known = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Identity" and node.input[0] in known:
            known[node.output[0]] = known[node.input[0]]
        if node.op_type in ("Cast", "Mul") and all(each in known for each in node.input):
            known[node.output[0]] = np.prod(
                np.broadcast_arrays(*(np.float64(known[x]) for x in node.input)), 0
            )
    node = products(model)[name]
    integers, scales, *zeros = (known[each] for each in node.input[1:])
    levels = np.float64(_nibbles(integers) if settings(node)["bits"] == 4 else integers)
    levels -= _nibbles(zeros[0])[:, : levels.shape[1], None] if zeros else 128
    return (levels * scales[..., None]).reshape(len(levels), -1)[:, : settings(node)["K"]].T


def nearest(weight, block=32):
    """Four bits over the whole range of each block, as most quantizers round."""
    blocks = np.float64(weight).reshape(-1, block, weight.shape[1])
    low, high = np.minimum(blocks.min(1, keepdims=True), 0), np.maximum(blocks.max(1, keepdims=True), 0)
    scale = (high - low) / 15
    zero = np.rint(-low / scale)
    return ((np.clip(np.rint(blocks / scale) + zero, 0, 15) - zero) * scale).reshape(weight.shape)
