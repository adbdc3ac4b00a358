"""Weights, biases and targets."""

import numpy as np
import pytest

from bench.runtime import sqnr
from support.graphs import operands, residual_network, run
from support.measures import about_the_mean


@pytest.mark.parametrize(
    ("inputs", "outputs", "group", "size"),
    [
        (16, 16, 1, 1),
        (1, 1, 1, 3),
        (1, 8, 1, 3),
        (16, 16, 16, 3),
        (5, 5, 5, 3),
        (32, 32, 32, 5),
        (8, 16, 8, 3),
        (16, 16, 8, 3),
    ],
)
def test_the_largest_inputs_and_weights_do_not_saturate(g, quantize, inputs, outputs, group, size):
    weight = np.ones((outputs, inputs // group, size, size), np.float32)
    y = g.Conv(g.input(["n", inputs, 8, 8]), weight, group=group)
    result = quantize(g.model(y), np.ones((2, inputs, 8, 8), np.float32))
    assert result.kernels["QLinearConv"] == 1
    np.testing.assert_allclose(run(result.model, result.data)[0], weight[0].size, rtol=0.01)


@pytest.mark.parametrize(("target", "limit"), [("portable", 64), ("vnni", 127), ("tensorrt", 127)])
def test_each_target_has_its_weight_range_and_types(g, quantize, target, limit):
    result = quantize(residual_network(g), g.normal(16, 3, 16, 16), "--target", target, "--verify", 16)
    integers, scales, zeros = operands(result.model, "middle", 1)
    assert (integers.dtype, np.abs(integers).max(), scales.shape) == (np.int8, limit, (16,))
    assert not zeros.any()
    _, input_scale, input_zero = operands(result.model, "middle", 0)
    if target == "tensorrt":
        assert (input_zero.dtype, input_zero) == (np.int8, 0)
        assert operands(result.model, "middle", 2) is None
        assert result.summary["integer_nodes"] == {"Add": 1, "Conv": 3, "Gemm": 1}
    else:
        bias, bias_scales, _ = operands(result.model, "middle", 2)
        assert (input_zero.dtype, bias.dtype) == (np.uint8, np.int32)
        np.testing.assert_array_equal(bias_scales, input_scale * scales)
    # This CPU's saturation, if it has any, must not show in a model meant for another.
    reported = result.summary["comparison"]["outputs"][0]["sqnr_db"]
    expected, actual = run(result.original, result.data)[0], run(result.model, result.data, False)[0]
    assert 20 < reported == pytest.approx(about_the_mean(expected, actual), abs=1.5)


def test_a_bias_survives_tiny_weights_and_dead_filters(g, quantize):
    weight = g.normal(5, 4, 3, 3, scale=0.2)
    weight[0] *= 1e-6
    weight[1:3] = 0
    bias = np.float32([5, -4, 0, 0.1, 0.2])
    result = quantize(
        g.model(g.Conv(g.input(["n", 4, 8, 8]), weight, bias, name="conv")), g.normal(16, 4, 8, 8)
    )
    assert result.kernels["QLinearConv"] == 1
    (actual,) = run(result.model, result.data)
    np.testing.assert_allclose(actual[:, :3], np.broadcast_to(bias[:3, None, None], (16, 3, 6, 6)), atol=0.05)
    assert result.sqnr() > 35


def test_layers_that_share_a_bias_and_a_weight(g, quantize):
    weight, bias = g.constant(g.normal(4, 4, 1, 1)), g.constant(g.normal(4, scale=20))
    first = g.Conv(g.input(["n", 4, 8, 8]), weight, bias, name="first")
    result = quantize(g.model(g.Conv(first, weight, bias, name="second")), g.normal(16, 4, 8, 8))
    assert (operands(result.model, "first", 2)[1] != operands(result.model, "second", 2)[1]).all()
    assert sum(list(tensor.dims) == [4, 4, 1, 1] for tensor in result.model.graph.initializer) == 1
    assert result.sqnr() > 33


def test_each_channel_has_its_own_scale(g, quantize):
    weight = g.normal(32, 8) * np.logspace(-6, 3, 8, dtype=np.float32)
    result = quantize(g.model(g.MatMul(g.input(["n", 32]), weight)), g.normal(64, 32))
    (actual,) = run(result.model, result.data)
    assert min(sqnr(result.data @ weight[:, c], actual[:, c]) for c in range(8)) > 33


@pytest.mark.parametrize("outputs", [4, 400])  # A large tensor is kept outside the graph.
@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_weight_that_is_not_finite_stays_float(g, quantize, outputs, value):
    weight = g.normal(4, outputs)
    weight[-1, -1] = value
    y = g.MatMul(g.input(["n", 4]), weight, name="layer")
    assert (
        "NaN or infinity"
        in quantize(g.model(y, g.MatMul("x", g.normal(4, 4))), g.normal(4, 4)).reasons["layer"]
    )


def test_rounding_errors_cancel_within_each_filter(g, quantize):
    weight = g.normal(8, 32, 3, 3)
    result = quantize(g.model(g.Conv(g.input(["n", 32, 4, 4]), weight, name="conv")), g.normal(2, 32, 4, 4))
    integers, scales, _ = operands(result.model, "conv", 1)
    errors = integers - weight / scales[:, None, None, None]
    assert np.abs(errors).max() < 1
    assert np.abs(errors.sum((1, 2, 3))).max() < 1
    # Rounding to nearest would give 0.29 for a weight, and three times that for a kernel.
    assert errors.std() < 0.32
    assert errors.sum((2, 3)).std() < 0.45
