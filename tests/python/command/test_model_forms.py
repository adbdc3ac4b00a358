"""A model gives the same result however its exporter spelled it."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support.command import summary_of
from support.graphs import Graph, residual_network, run


def weights_in_constant_nodes(model):
    nodes = [helper.make_node("Constant", [], [each.name], value=each) for each in model.graph.initializer]
    nodes += model.graph.node
    model.graph.CopyFrom(helper.make_graph(nodes, "test", model.graph.input, model.graph.output))


def initializers_as_inputs(model):
    model.graph.input.extend(
        helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in model.graph.initializer
    )


def typed_lists(model):
    for tensor in model.graph.initializer:
        tensor.float_data.extend(numpy_helper.to_array(tensor).ravel())
        tensor.ClearField("raw_data")


def unnamed_and_unsorted(model):
    model.graph.node.reverse()
    for node in model.graph.node:
        node.name = ""


def weights_behind_operators(model):
    for tensor in list(model.graph.initializer):
        name, values = tensor.name, numpy_helper.to_array(tensor)
        tensor.CopyFrom(numpy_helper.from_array(values.T.ravel().astype(np.float64), f"{name}_0"))
        model.graph.initializer.append(
            numpy_helper.from_array(np.int64([-1, *values.T.shape[1:]]), f"{name}_shape")
        )
        model.graph.node.extend(
            [
                helper.make_node("Cast", [f"{name}_0"], [f"{name}_1"], to=onnx.TensorProto.FLOAT),
                helper.make_node("Reshape", [f"{name}_1", f"{name}_shape"], [f"{name}_2"]),
                helper.make_node("Transpose", [f"{name}_2"], [f"{name}_3"]),
                helper.make_node("Identity", [f"{name}_3"], [name]),
            ]
        )


def relu_as_a_local_function(model):
    body = [helper.make_node("Relu", ["a"], ["b"])]
    model.functions.append(helper.make_function("local", "Act", ["a"], ["b"], body, model.opset_import))
    model.opset_import.append(helper.make_opsetid("local", 1))
    for node in model.graph.node:
        if node.op_type == "Relu":
            node.op_type, node.domain = "Act", "local"


def opset_7(model):
    initializers_as_inputs(model)
    model.opset_import[0].version, model.ir_version = 7, 3


def opset_11(model):
    model.opset_import[0].version, model.ir_version = 11, 6


@pytest.mark.parametrize(
    "respell",
    [
        weights_in_constant_nodes,
        initializers_as_inputs,
        typed_lists,
        unnamed_and_unsorted,
        weights_behind_operators,
        relu_as_a_local_function,
        opset_7,
        opset_11,
    ],
)
def test_another_spelling_gives_the_same_int8_results(g, quantize, respell):
    model, data = residual_network(g), g.normal(8, 3, 16, 16)
    (expected,) = run(quantize(model, data).model, data)
    respell(model)
    result = quantize(model, data)
    assert [each.name for each in result.model.graph.input] == ["x"]
    assert result.model.opset_import[0].version >= 13
    np.testing.assert_array_equal(run(result.model, data)[0], expected)


def test_external_data_is_read(files):
    onnx.save(onnx.load("model.onnx"), "split.onnx", save_as_external_data=True, size_threshold=0)
    for name in ("model", "split"):
        summary = summary_of("quantize", f"{name}.onnx", "--data", "data.npy", "--verify", 0)
        assert summary["float_model"]["bytes"] > 20_000
    assert (files / "split.int8.onnx").read_bytes() == (files / "model.int8.onnx").read_bytes()


@pytest.mark.parametrize("opset", [9, 10, 11, 12])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_an_old_opset_keeps_the_meaning_of_operators_that_changed(quantize, opset, mode):
    g = Graph(opset=opset)
    x, scales = g.input(["n", 3, 6, 6]), np.float32([1, 1, 3, 1.5])
    roi = [np.float32([])] if opset > 10 else []
    resized = g.Upsample(x, scales, mode=mode) if opset == 9 else g.Resize(x, *roi, scales, mode=mode)
    y = g.Softmax(g.Squeeze(g.Unsqueeze(resized, axes=[1]), axes=[1]), axis=1)
    result = quantize(g.model(y, g.conv(x, 3, 4)), g.normal(4, 3, 6, 6))
    assert result.sqnr() > 100
    assert result.kernels["QLinearConv"] == 1


def test_batch_normalization_and_constant_shifts_fold_into_their_layer(g, quantize):
    def normalize(x, channels):
        variance = g.random.uniform(0.5, 2, channels).astype(np.float32)
        return g.BatchNormalization(
            x, g.normal(channels), g.normal(channels), g.normal(channels), variance, epsilon=0.1
        )

    x = g.Conv(g.input(["n", 3, 6, 6]), g.normal(8, 3, 3, 3, scale=0.2))
    x = g.Relu(g.Dropout(g.Add(g.normal(1, 8, 1, 1), g.Div(normalize(x, 8), np.float32(2)))))
    y = normalize(g.Gemm(g.Flatten(x), g.normal(128, 5, scale=0.1)), 5)
    result = quantize(g.model(y), g.normal(32, 3, 6, 6))
    assert result.summary["integer_nodes"] == {"Conv": 1, "Relu": 1, "Flatten": 1, "Gemm": 1}
    assert result.reasons == {}
    assert result.sqnr() > 30


def test_a_shift_along_another_axis_is_not_folded(g, quantize):
    y = g.Add(g.conv(g.input(["n", 3, 8, 8]), 3, 8), g.normal(8), name="shift")
    result = quantize(g.model(y), g.normal(8, 3, 8, 8))
    assert "shift" in result.reasons
    assert result.sqnr() > 30


def test_new_names_are_unique_in_every_scope(g, quantize):
    x = g.conv(g.input([1, 4, 8, 8]), 4, 4, output="x_quantized")
    x = g.conv(x, 4, 4, output="x_scale")
    weight = g.constant(g.normal(4, 4, 1, 1))

    def branch(name):
        node = helper.make_node("Conv", [x, weight], [name])
        output = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 4, 8, 8])
        return helper.make_graph([node], name, [], [output])

    condition = g.Greater(g.ReduceSum("x", keepdims=0), np.float32(0))
    y = g.If(
        condition, then_branch=branch("x_zero_point"), else_branch=branch("x_dequantized"), name="choice"
    )
    result = quantize(g.model(y, g.Conv(x, weight)), [g.normal(1, 4, 8, 8) for _ in range(8)])
    assert result.summary["integer_nodes"]["Conv"] == 5
    assert min(result.sqnr(0), result.sqnr(1)) > 28


def test_an_embedding_takes_integer_input(g, quantize):
    y = g.MatMul(g.Gather(g.normal(50, 16), g.input(["n", "t"], "ids", np.int64)), g.normal(16, 4))
    assert quantize(g.model(y), {"ids": g.random.integers(50, size=(20, 7))}).sqnr() > 30
