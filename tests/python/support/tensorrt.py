"""The rules of TensorRT's manual for Q/DQ nodes, checked apart from the code that writes them."""

import numpy as np
from onnx import numpy_helper


def assert_rules(model):
    constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    makers = {name: node for node in model.graph.node for name in node.output}
    pairs = [node for node in model.graph.node if node.op_type in ("QuantizeLinear", "DequantizeLinear")]
    assert pairs
    integers = {name for name, values in constants.items() if values.dtype == np.int8}
    for node in pairs:
        scale, zero = constants[node.input[1]], constants[node.input[2]]
        assert zero.dtype == np.int8 and not zero.any() and (scale > 0).all(), node.name
        if node.op_type == "QuantizeLinear":
            integers.add(node.output[0])
        else:
            assert node.input[0] in constants or makers[node.input[0]].op_type == "QuantizeLinear", node.name
    for node in model.graph.node:
        assert node in pairs or not integers & set(node.input), node.name


def rounded_inputs(model, node):
    dequantized = {each.output[0] for each in model.graph.node if each.op_type == "DequantizeLinear"}
    return [name in dequantized for name in node.input]
