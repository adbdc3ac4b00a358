"""Files for TensorRT follow its manual. Nothing here runs in TensorRT itself."""

import numpy as np
import pytest

from bench.runtime import sqnr
from support import networks
from support.graphs import run
from support.tensorrt import assert_rules, rounded_inputs


def sums(model):
    return [rounded_inputs(model, node) for node in model.graph.node if node.op_type == "Add"]


def test_only_the_skip_input_of_a_residual_sum_is_rounded(quantize, g):
    x = g.Relu(g.conv(g.input(["N", 3, 8, 8]), 3, 16))
    x = g.Relu(g.Add(g.conv(g.Relu(g.conv(x, 16, 16)), 16, 16), x))
    # Both come from a Conv, and the shorter branch is the skip.
    x = g.Relu(g.Add(g.conv(x, 16, 32, size=1), g.conv(g.Relu(g.conv(x, 16, 32)), 32, 32)))
    result = quantize(
        g.model(g.conv(x, 32, 4)), g.normal(32, 3, 8, 8), "--target", "tensorrt", "--mode", "static"
    )
    assert_rules(result.model)
    assert sums(result.model) == [[False, True], [True, False]]
    assert result.sqnr(fused=False) > 25


def test_a_head_that_is_tied_to_a_table_is_transposed_as_floats(quantize, g):
    table = g.normal(1100, 64)
    hidden = g.Gather(table, g.input(["N", 5], dtype=np.int64))
    model = g.model(g.MatMul(networks.linear(g, hidden, 64, 64), table.T.copy()))
    result = quantize(
        model, g.random.integers(1100, size=(32, 5)), "--target", "tensorrt", "--mode", "static"
    )
    assert_rules(result.model)
    assert sum(list(each.dims) in ([1100, 64], [64, 1100]) for each in result.model.graph.initializer) == 1
    assert result.sqnr(fused=False) > 25


@pytest.mark.parametrize(("highest", "is_exact"), [(100, True), (255, False)])
def test_trained_zero_points_and_narrow_ranges_become_symmetric(quantize, g, highest, is_exact):
    grid = np.float32(4 / highest), np.uint8(highest // 4)
    integers = g.Clip(g.QuantizeLinear(g.input(["N", 16]), *grid), np.uint8(0), np.uint8(highest))
    levels = g.random.integers(highest + 1, size=(16, 8)).astype(np.uint8)
    weight = g.DequantizeLinear(
        levels, np.full(8, 0.01, np.float32), np.arange(20, 28, dtype=np.uint8), axis=1
    )
    model, data = g.model(g.MatMul(g.DequantizeLinear(integers, *grid), weight)), g.normal(64, 16) * 2
    result = quantize(model, data, "--target", "tensorrt", "--mode", "static")
    assert_rules(result.model)
    assert sum("got coarser levels" in each for each in result.summary["warnings"]) == (0 if is_exact else 2)
    assert sqnr(run(model, data, False)[0], run(result.model, data, False)[0]) > (100 if is_exact else 35)


def test_a_pair_that_came_with_the_model_and_breaks_a_rule_is_named(quantize, g):
    grid = np.full(16, 0.05, np.float32), np.full(16, 128, np.uint8)
    x = g.DequantizeLinear(g.QuantizeLinear(g.input(["N", 16]), *grid, name="theirs"), *grid)
    result = quantize(
        g.model(networks.linear(g, g.Tanh(x), 16, 16)), g.normal(32, 16), "--target", "tensorrt"
    )
    assert any(
        "refuse 2 node(s)" in each and '"theirs": its integers are unsigned' in each
        for each in result.summary["warnings"]
    )
