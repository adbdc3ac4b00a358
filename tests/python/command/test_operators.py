"""Each operator lands on an integer kernel of stock ONNX Runtime, or stays float and is listed."""

import numpy as np
import pytest

from bench.runtime import sqnr
from support.graphs import FLOAT_LAYERS, Graph, operands, residual_network, run


@pytest.mark.parametrize("method", ["mse", "minmax", "percentile", "entropy"])
def test_a_residual_network_runs_wholly_in_integers(g, quantize, method):
    result = quantize(residual_network(g), g.normal(32, 3, 16, 16), "--method", method)
    ran = result.kernels
    assert (ran["QLinearConv"], ran["QLinearAdd"], ran["QLinearGlobalAveragePool"], ran["QGemm"]) == (
        3,
        1,
        1,
        1,
    )
    assert (ran["QuantizeLinear"], ran["DequantizeLinear"], ran["Relu"]) == (1, 0, 0)
    assert result.reasons == {}
    assert result.sqnr() > 33


@pytest.mark.parametrize(("low", "high"), [(0, 6), (0, 0.5), (-1, 1), (0.25, 2), (-3, -0.5)])
def test_a_clip_keeps_its_bounds_and_its_conv_stays_integer(g, quantize, low, high):
    y = g.Clip(g.conv(g.input(["n", 4, 8, 8]), 4, 8), np.float32(low), np.float32(high))
    result = quantize(g.model(y), g.normal(16, 4, 8, 8, scale=3))
    assert result.kernels["QLinearConv"] == 1
    assert low != 0 or result.kernels["Clip"] == 0
    (wild,) = run(result.model, g.normal(4, 4, 8, 8, scale=30))
    np.testing.assert_allclose([wild.min(), wild.max()], [low, high], atol=0.02)
    assert result.sqnr() > 22


def test_concat_and_pools_run_in_integers(g, quantize):
    x = g.Relu(g.conv(g.input(["n", 3, 12, 12]), 3, 8))
    pooled = g.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4)
    y = g.conv(g.Concat(pooled, g.conv(x, 8, 5), axis=1), 13, 4)
    result = quantize(g.model(y), g.normal(16, 3, 12, 12))
    ran = result.kernels
    assert (ran["QLinearConv"], ran["QLinearConcat"], ran["QLinearAveragePool"]) == (3, 1, 1)
    assert result.sqnr() > 28


@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize("count_include_pad", [0, 1])
@pytest.mark.parametrize("dilation", [1, 2])
def test_every_kind_of_average_pool_keeps_its_values(quantize, ceil_mode, count_include_pad, dilation):
    g = Graph(opset=19)
    x = g.Relu(g.conv(g.input(["n", 3, 10, 10]), 3, 8))
    attributes = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad, "dilations": [dilation] * 2}
    y = g.AveragePool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, **attributes)
    assert quantize(g.model(y), g.normal(16, 3, 10, 10)).sqnr() > 32


@pytest.mark.parametrize("shape", [["n", 24], [1, 24], ["n", "t", 24], [1, 5, 24]])
@pytest.mark.parametrize("bias", [True, False])
def test_matmuls_run_in_integers_with_static_and_dynamic_shapes(g, quantize, shape, bias):
    def linear(x, inputs, outputs):
        y = g.MatMul(x, g.normal(inputs, outputs, scale=inputs**-0.5))
        return g.Add(g.normal(outputs), y) if bias else y

    y = linear(g.Tanh(linear(g.Relu(linear(g.input(shape), 24, 32)), 32, 16)), 16, 8)
    data = g.normal(64, *[5] * (len(shape) - 2), 24)
    result = quantize(g.model(y), data)
    assert not FLOAT_LAYERS & result.kernels.keys()
    result.data = data[:1]
    assert result.sqnr() > 27


def test_a_product_of_two_activations_runs_in_integers(g, quantize):
    y = g.MatMul(g.input(["n", 4, 8], "a"), g.input(["n", 8, 4], "b"))
    result = quantize(g.model(y), {"a": g.normal(32, 4, 8), "b": g.normal(32, 8, 4)})
    assert not FLOAT_LAYERS & result.kernels.keys()
    assert result.sqnr() > 34


@pytest.mark.parametrize("trans_b", [0, 1])
@pytest.mark.parametrize("bias_shape", [None, (), (6,), (1, 6)])
@pytest.mark.parametrize(("alpha", "beta"), [(1.0, 1.0), (-0.5, 2.0)])
def test_gemm_in_every_spelling(g, quantize, trans_b, bias_shape, alpha, beta):
    weight = g.normal(20, 6) * np.float32([1e-3, 1, 100, 1, 1, 1])
    bias = [] if bias_shape is None else [np.asarray(g.normal(*bias_shape), np.float32)]
    y = g.Gemm(
        g.input(["n", 20]), weight.T if trans_b else weight, *bias, transB=trans_b, alpha=alpha, beta=beta
    )
    result = quantize(g.model(y), g.normal(64, 20))
    assert result.kernels["QGemm"] == 1
    (expected,), (actual,) = run(result.original, result.data), run(result.model, result.data)
    assert min(sqnr(expected[:, column], actual[:, column]) for column in range(6)) > 32


def test_a_gemm_with_a_bias_for_each_row_stays_float(g, quantize):
    y = g.Gemm(g.input([4, 8]), g.normal(8, 6), g.normal(4, 6), name="gemm")
    assert "bias" in quantize(g.model(y), g.normal(4, 8)).reasons["gemm"]


def test_conv_transpose_computes_in_float_on_cpus_and_has_axis_1_for_tensorrt(g, quantize):
    x = g.Relu(g.conv(g.input(["n", 3, 8, 8]), 3, 3))
    weight = g.normal(3, 64, 2, 2) * np.logspace(-3, 0, 64, dtype=np.float32)[:, None, None]
    model = g.model(g.conv(g.ConvTranspose(x, weight, strides=[2, 2], name="up"), 64, 4))
    data = g.normal(8, 3, 8, 8)
    portable = quantize(model, data)
    # Its channels span a factor of 1,000, so a Mul smooths them for the Conv after it.
    assert portable.reasons == {"up": "no integer kernel", "up_out_rescaled_Mul": "no integer kernel"}
    assert portable.kernels["DequantizeLinear"] == 2
    tensorrt = quantize(model, data, "--target", "tensorrt")
    assert operands(tensorrt.model, "up", 1)[1].shape == (64,)
    assert min(portable.sqnr(), tensorrt.sqnr(fused=False)) > 24


@pytest.mark.parametrize(
    "flags", [("--exclude", "middle"), ("--exclude", "middle,Add,MaxPool"), ("--exclude", "middle", "Gemm")]
)
def test_an_excluded_layer_really_runs_in_float(g, quantize, flags):
    result = quantize(residual_network(g), g.normal(16, 3, 16, 16), *flags)
    assert result.reasons["middle"] == "excluded"
    assert operands(result.model, "middle", 1) is None
    assert result.kernels["QLinearConv"] == 2
    assert result.kernels["QGemm"] == ("Gemm" not in flags)
    assert result.sqnr() > 33


def test_excluding_every_layer_gives_the_float_model_and_a_warning(g, quantize):
    result = quantize(residual_network(g), g.normal(4, 3, 16, 16), "--exclude", "Conv,Gemm,LSTM")
    assert "no node could be quantized" in result.warnings
    assert '"LSTM" has no effect' in result.warnings
    assert result.sqnr() > 100


# In these graphs a Sigmoid follows one of several last layers, which makes them the heads of a detector.
HEADS = {
    2: {"conv0", "conv5", "conv13"},
    12: {"conv6", "conv10"},
    16: {"conv9", "conv14"},
    18: {"conv0", "conv10"},
}
# By seed, the outputs that only heads lead to. Seed 2 has no other layers, so its heads get integer weights.
WHOLLY_FLOAT = {(18, 1), (18, 2)}


@pytest.mark.parametrize("seed", range(25))
def test_random_graphs_agree_with_float_and_with_their_own_unfused_form(quantize, seed):
    g = Graph(seed)
    channels = int(g.random.choice([3, 8, 12, 16, 32]))
    tensors = [g.conv(g.input(["n", 3, 8, 8]), 3, channels)]

    def pick():
        return tensors[g.random.integers(len(tensors))]

    makers = [
        lambda: g.conv(pick(), channels, channels),
        lambda: g.Relu(g.conv(pick(), channels, channels, size=1)),
        lambda: g.conv(pick(), channels, channels, group=channels),
        lambda: g.Relu(g.Add(pick(), pick())),
        lambda: g.Add(pick(), g.GlobalAveragePool(pick())),
        lambda: g.conv(g.Concat(pick(), pick(), axis=1), 2 * channels, channels, size=1),
        lambda: g.MaxPool(pick(), kernel_shape=[3, 3], pads=[1] * 4),
        lambda: g.Transpose(pick(), perm=[0, 1, 3, 2]),
        lambda: g.Sigmoid(pick()),
        lambda: g.Relu(pick()),
        lambda: g.Identity(pick()),
        lambda: g.Mul(pick(), g.normal(channels, 1, 1)),
        lambda: g.MatMul(pick(), g.normal(8, 8, scale=0.35)),
    ]
    for _ in range(10):
        tensors.append(makers[g.random.integers(len(makers))]())
    result = quantize(g.model(*tensors[-3:]), g.normal(16, 3, 8, 8))
    heads = HEADS.get(seed, set())
    layers = (node for node in result.summary["float_nodes"] if node["op_type"] in FLOAT_LAYERS)
    assert {node["name"]: node["reason"] for node in layers} == dict.fromkeys(
        heads, "it is the head of a detector"
    )
    ran = result.kernels
    assert sum(ran[layer] for layer in FLOAT_LAYERS) == len(heads)
    for output in range(3):
        fused, unfused = result.sqnr(output), result.sqnr(output, fused=False)
        if (seed, output) in WHOLLY_FLOAT:
            assert min(fused, unfused) > 120
        else:
            assert 20 < fused == pytest.approx(unfused, abs=0.5)
