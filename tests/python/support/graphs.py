"""Small ONNX models for tests, and ways to look at what stock ONNX Runtime makes of them."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import helper, numpy_helper

from bench.runtime import nodes_of

FLOAT_LAYERS = {"Conv", "FusedConv", "Gemm", "FusedGemm", "MatMul", "FusedMatMul"}


class Graph:
    """`g.Conv(x, weight, pads=...)` adds a node and returns its output. An array becomes an initializer."""

    def __init__(self, seed=0, opset=17):
        self.random = np.random.default_rng(seed)
        self.opset = opset
        self.nodes, self.inputs, self.initializers = [], [], []

    def input(self, shape, name="x", dtype=np.float32):
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def constant(self, values, name=None):
        name = name or f"c{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def normal(self, *shape, scale=1.0):
        return (self.random.standard_normal(shape) * scale).astype(np.float32)

    def __getattr__(self, op_type):
        def add(*inputs, output=None, name=None, **attributes):
            name = name or f"{op_type.lower()}{len(self.nodes)}"
            names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
            outputs = output if isinstance(output, list) else [output or f"{name}_out"]
            self.nodes.append(helper.make_node(op_type, names, outputs, name, **attributes))
            return output or outputs[0]

        return add

    def conv(self, x, inputs, outputs, size=3, group=1, **attributes):
        weight = self.normal(outputs, inputs // group, size, size, scale=(inputs // group * size**2) ** -0.5)
        bias = self.normal(outputs, scale=0.1)
        return self.Conv(x, weight, bias, pads=[size // 2] * 4, group=group, **attributes)

    def model(self, *outputs):
        values = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, values, self.initializers)
        opsets = [helper.make_opsetid("", self.opset)]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=helper.find_min_ir_version_for(opsets)
        )
        model = onnx.shape_inference.infer_shapes(model)
        del model.graph.value_info[:]
        return model


def parsed(graph, opset=17, **constants):
    """A model from ONNX's textual syntax, with `constants` as its initializers."""
    imports = f'"": {opset}, "ai.onnx.ml": 3, "com.microsoft": 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {graph}")
    for name, value in constants.items():
        tensor = value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(np.asarray(value))
        tensor.name = name
        model.graph.initializer.append(tensor)
    return model


def stored(model, data_type):
    """How many values of this type the initializers of all graphs hold."""
    graphs = [model.graph, *(each.g for node in nodes_of(model.graph) for each in node.attribute)]
    tensors = (tensor for graph in graphs for tensor in graph.initializer)
    return sum(np.prod(each.dims) for each in tensors if each.data_type == data_type)


def residual_network(g, shape=("n", 3, 16, 16)):
    x = g.Relu(g.conv(g.input(shape), 3, 16, name="stem"))
    x = g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    y = g.conv(g.Relu(g.conv(x, 16, 16, name="middle")), 16, 16, name="last")
    x = g.Flatten(g.GlobalAveragePool(g.Relu(g.Add(x, y))))
    return g.model(g.Gemm(x, g.normal(10, 16), g.normal(10), transB=1, name="head", output="y"))


def run(model, feeds, fused=True):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    if not fused:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, feeds if isinstance(feeds, dict) else {session.get_inputs()[0].name: feeds})


def operands(model, node_name, position):
    """(integers or None, scale, zero point) of the DequantizeLinear behind an input, if there is one."""
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    (node,) = (node for node in model.graph.node if node.name == node_name)
    for other in model.graph.node:
        if other.op_type == "DequantizeLinear" and other.output[0] == node.input[position]:
            return tuple(stored.get(name) for name in other.input)
    return None


def input_range(model, node_name, position=0):
    _, scale, zero = operands(model, node_name, position)
    limits = np.iinfo(zero.dtype)
    return (limits.min - int(zero)) * float(scale), (limits.max - int(zero)) * float(scale)
