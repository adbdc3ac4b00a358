"""What 8 bits would ruin stays float by rule, and the rest of a hard model runs on integer kernels."""

import numpy as np
import onnx
import pytest

from bench.runtime import sqnr
from support.graphs import FLOAT_LAYERS, Graph, input_range, operands, run, stored
from support.networks import WIDTH, WORDS, encoder, linear, sentences

INTEGER_PRODUCTS = ("MatMulIntegerToFloat", "QLinearMatMul", "QGemm", "DynamicQuantizeMatMul")


def real_sqnr(result):
    real = result.data["attention_mask"] == 1
    return sqnr(run(result.original, result.data)[0][real], run(result.model, result.data)[0][real])


@pytest.mark.parametrize("fill", [-10000, -3.4e38, -np.inf])
def test_an_attention_mask_sets_no_scale(g, quantize, fill):
    result = quantize(encoder(g, fill=fill), sentences(g))
    assert "Softmax" in result.reasons["masked"]
    assert result.reasons["scores"] == result.reasons["context"] == "it is part of attention"
    assert "normalised" in result.reasons["residual"]
    assert result.summary["warnings"] == []
    assert real_sqnr(result) > 29


@pytest.mark.parametrize("mode", ["static", "dynamic"])
@pytest.mark.parametrize("shape", [("n", "t"), (16, 12)])
@pytest.mark.parametrize("spelled_out", [False, True])
def test_every_weight_of_a_transformer_meets_an_integer_kernel(g, quantize, shape, spelled_out, mode):
    ran = quantize(encoder(g, shape, spelled_out=spelled_out), sentences(g), "--mode", mode).kernels
    assert sum(ran[name] for name in INTEGER_PRODUCTS) == 7
    assert sum(ran[name] for name in FLOAT_LAYERS) == 2


def test_a_conv_that_gives_the_input_of_a_softmax_stays_float(g, quantize):
    x = g.Relu(g.conv(g.input(["n", 3, 8, 8]), 3, 16))
    result = quantize(g.model(g.Softmax(g.conv(x, 16, 5, name="classes"), axis=1)), g.normal(8, 3, 8, 8))
    assert "Softmax" in result.reasons["classes"]
    assert result.kernels["QLinearConv"] == 1


def detector(g, shared):
    x = g.conv(g.input(["n", 3, 16, 16]), 3, 16)
    x = g.Relu(g.conv(g.Mul(x, g.Sigmoid(x)), 16, 16))
    if shared:
        boxes, scores = g.Split(g.conv(x, 16, 8, name="boxes"), axis=1, output=["b", "s"])
    else:
        boxes, scores = g.conv(x, 16, 4, name="boxes"), g.conv(x, 16, 4, name="scores")
    joined = g.Concat(g.Mul(g.Sigmoid(boxes), np.float32(640)), g.Sigmoid(scores), axis=1)
    return g.model(g.Reshape(joined, np.int64([0, 8, -1])))


@pytest.mark.parametrize("shared", [False, True])
def test_scores_survive_beside_boxes(g, quantize, shared):
    result = quantize(detector(g, shared), g.normal(16, 3, 16, 16))
    assert result.reasons["boxes"] == "it is the head of a detector"
    assert result.kernels["QLinearConv"] == 2
    (expected,), (actual,) = run(result.original, result.data), run(result.model, result.data)
    assert np.abs(expected - actual)[:, 4:].max() < 0.02


def test_a_classifier_that_ends_in_a_sigmoid_is_no_detector(g, quantize):
    y = g.Sigmoid(linear(g, g.Relu(linear(g, g.input(["n", 16]), 16, 32)), 32, 4))
    assert not FLOAT_LAYERS & quantize(g.model(y), g.normal(32, 16)).kernels.keys()


@pytest.mark.parametrize("flags", [(), ("--mode", "dynamic"), ("--target", "tensorrt")])
@pytest.mark.parametrize("spelling", ["Gemm", "Transpose", "copy"])
def test_a_tied_embedding_is_stored_once_in_int8(g, quantize, spelling, flags):
    values = g.normal(200, 32)
    table = g.constant(values, "table")
    x = g.Tanh(g.Gather(table, g.input(["n"], dtype=np.int64)))
    if spelling == "Gemm":
        y = g.Gemm(x, table, transB=1)
    else:
        y = g.MatMul(x, g.Transpose(table) if spelling == "Transpose" else values.T.copy())
    result = quantize(g.model(y), np.arange(200), *flags)
    assert stored(result.model, onnx.TensorProto.FLOAT) < values.size / 8
    assert values.size <= stored(result.model, onnx.TensorProto.INT8) < 1.2 * values.size
    assert "tensorrt" in flags or not FLOAT_LAYERS & result.kernels.keys()
    assert result.sqnr(fused="tensorrt" not in flags) > 32


def test_a_table_that_a_float_layer_reads_is_not_stored_twice(g, quantize):
    table = g.constant(g.normal(WORDS, WIDTH), "table")
    x = linear(g, g.Gather(table, g.input(["n"], dtype=np.int64), name="lookup"), WIDTH, WIDTH)
    result = quantize(g.model(g.Gemm(x, table, transB=1)), np.arange(50), "--exclude", "Gemm")
    assert "float node" in result.reasons["lookup"]
    assert stored(result.model, onnx.TensorProto.INT8) < 2 * WIDTH * WIDTH


def test_a_large_table_has_a_scale_for_each_row(g, quantize):
    table = g.normal(WORDS, WIDTH) * np.geomspace(1e-4, 1e4, WORDS, dtype=np.float32)[:, None]
    words = np.arange(-WORDS, WORDS).reshape(-1, 4)
    result = quantize(g.model(g.Gather(table, g.input(["n", 4], dtype=np.int64))), words)
    assert stored(result.model, onnx.TensorProto.FLOAT) == WORDS
    (rows,) = run(result.model, words)
    assert np.all(np.abs(rows - table[words]) <= np.abs(table[words]).max(-1, keepdims=True) / 127)


@pytest.mark.parametrize("opset", [11, 17])
def test_a_float16_model_near_its_limit_gets_finite_scales(quantize, opset):
    g = Graph(opset=opset)
    weight = (np.eye(8) * 0.9 + g.normal(8, 8, scale=0.01)).astype(np.float16)
    x = g.Relu(g.Conv(g.input(["n", 8, 4, 4], dtype=np.float16), weight[:, :, None, None], name="first"))
    y = g.Conv(g.Mul(x, np.float16(0.5)), weight[:, :, None, None], np.full(8, 100, np.float16))
    result = quantize(g.model(y, x), g.random.uniform(-55000, 55000, (32, 8, 4, 4)).astype(np.float16))
    assert result.kernels["QLinearConv"] == 2
    assert np.isfinite(operands(result.model, "first", 0)[1])
    np.testing.assert_allclose(input_range(result.model, "first"), (-55000, 55000), rtol=0.02)
    assert [each.type for each in result.model.graph.input] == [each.type for each in g.inputs]
    assert all(output.dtype == np.float16 for output in run(result.model, result.data))
    assert min(result.sqnr(0), result.sqnr(1)) > 33


@pytest.mark.parametrize("readers", [1, 2])
def test_a_table_of_masks_stays_float(g, quantize, readers):
    table = np.where(g.random.random((256, 256)) < 0.5, -10000, g.normal(256, 256)).astype(np.float32)
    mask = g.Gather(table, g.input(["n"], "rows", np.int64), name="mask")
    x = g.input(["n", 16])
    outputs = [
        g.Softmax(g.Max(g.Add(g.MatMul(x, g.normal(16, 256, scale=0.25)), mask), np.float32(-1e4)))
        for _ in range(readers)
    ]
    result = quantize(g.model(*outputs), {"rows": np.arange(32), "x": g.normal(32, 16)})
    assert "Softmax" in result.reasons["mask"]
    assert result.sqnr() > 30
