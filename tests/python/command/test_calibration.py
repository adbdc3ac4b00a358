"""The ranges that calibration finds."""

import numpy as np
import onnx
import pytest

from bench.process import measure
from support.command import FEW_THREADS
from support.graphs import Graph, input_range, residual_network, run

METHODS = ["mse", "minmax", "percentile", "entropy"]


def one_layer(g, shape=("n", 64)):
    return g.model(g.MatMul(g.input(shape), g.normal(shape[-1], 4), name="layer"))


@pytest.mark.parametrize("channels", [3, 8, 12, 16, 20, 32])
def test_observers_inside_the_graph_see_exactly_each_tensor(quantize, channels):
    """Channel counts that the blocked layout pads, behind an activation that makes the padding nonzero."""
    g = Graph(channels)
    first = g.Relu(g.conv(g.input(["n", 16, 8, 8]), 16, channels))
    second = g.Sigmoid(
        g.Conv(first, g.normal(channels, channels, 1, 1, scale=0.1), np.full(channels, -3, np.float32))
    )
    third = g.conv(second, channels, channels, name="third")
    y = g.conv(g.Add(third, first, name="add"), channels, 4, name="last")
    data = g.normal(64, 16, 8, 8)
    result = quantize(g.model(y), data, "--method", "percentile", "--percentile", 90)
    places = {second: ("third", 0), third: ("add", 0), first: ("add", 1), "add_out": ("last", 0)}
    for place, values in zip(places.values(), run(g.model(*places), data), strict=True):
        low, high = np.percentile(values, [10, 90])
        expected = min(low, 0), max(high, 0)
        np.testing.assert_allclose(input_range(result.model, *place), expected, atol=0.006 * np.ptp(expected))


@pytest.mark.parametrize("method", METHODS)
def test_the_order_of_samples_does_not_matter(g, quantize, method):
    model, data = residual_network(g), g.normal(24, 3, 16, 16)
    data[0] *= 5
    assert (
        quantize(model, data, "--method", method).model
        == quantize(model, data[::-1], "--method", method).model
    )


def test_batches_threads_and_workers_do_not_change_a_range(g, quantize):
    model, data = one_layer(g), g.normal(1001, 64)
    expected = quantize(model, data).model
    assert quantize(model, data, "--batch", 600, "--threads", 3, "--workers", 0).model == expected


@pytest.mark.parametrize("method", METHODS)
def test_samples_of_different_lengths_are_pooled(g, quantize, method):
    model = one_layer(g, ("n", "t", 64))
    short, long = g.normal(1, 5, 64, scale=3), g.normal(1, 9, 64)
    pooled = quantize(model, np.concatenate([short, long], axis=1), "--method", method)
    assert quantize(model, [short, long], "--method", method).model == pooled.model


def test_samples_limits_the_pass(g, quantize):
    data = g.normal(20, 64)
    data[10:] *= 100
    result = quantize(one_layer(g), data, "--samples", 10, "--method", "minmax")
    assert (result.summary["data"]["samples"], result.summary["data"]["available"]) == (10, 20)
    np.testing.assert_allclose(
        input_range(result.model, "layer"), (data[:10].min(), data[:10].max()), atol=0.02
    )


def test_nan_is_skipped_and_counted(g, quantize):
    model, data = one_layer(g), g.normal(8, 64)
    data[3, 3] = 0
    clean = quantize(model, data)
    data[3, 3] = np.nan
    result = quantize(model, data)
    assert result.summary["non_finite"] == {"x": 1}
    assert "skipped 1 NaN" in result.warnings
    assert input_range(result.model, "layer") == input_range(clean.model, "layer")


def test_a_tensor_with_no_finite_value_is_named_and_left_float(g, quantize):
    x = g.input(["n", 4, 8, 8])
    broken = g.conv(g.Log(g.Neg(g.Abs(x)), output="hopeless"), 4, 4, name="broken")
    result = quantize(g.model(g.conv(x, 4, 4), broken), g.normal(4, 4, 8, 8), "--verify", 4)
    assert result.reasons["broken"] == 'tensor "hopeless" held no finite value'
    assert "held no finite value" in result.warnings
    assert result.kernels["QLinearConv"] == 1
    assert result.sqnr() > 30


@pytest.mark.parametrize("method", ["entropy", "percentile"])
@pytest.mark.parametrize("outlier", [50, 1e6])
def test_a_distant_outlier_is_clipped(g, quantize, method, outlier):
    data = g.normal(500, 64)
    data[0, 0] = outlier
    low, high = input_range(quantize(one_layer(g), data, "--method", method).model, "layer")
    assert 2.5 < high < 6
    assert 2.5 < -low < 6


def test_percentile_treats_both_tails_of_lopsided_data(g, quantize):
    data = (g.random.exponential(1, (2000, 64)) * np.where(g.random.random((2000, 64)) < 0.5, 1, -5)).astype(
        np.float32
    )
    result = quantize(one_layer(g), data, "--method", "percentile")
    np.testing.assert_allclose(
        input_range(result.model, "layer"), np.percentile(data, [0.01, 99.99]), atol=0.5
    )


def test_memory_grows_with_neither_samples_nor_depth(tmp_path):
    def peak_mb(depth, size, samples):
        g = Graph()
        x = g.input(["n", 3, size, size])
        for layer in range(depth):
            x = g.Relu(g.conv(x, 32 if layer else 3, 32, size=1))
        onnx.save(g.model(g.GlobalAveragePool(x)), tmp_path / "model.onnx")
        np.save(tmp_path / "data.npy", g.normal(samples, 3, size, size))
        files = [tmp_path / "model.onnx", "--data", tmp_path / "data.npy"]
        return measure(["bitgauge", "quantize", *files, "--verify", 0, *FEW_THREADS]).peak_mb

    assert peak_mb(4, 64, 1000) < peak_mb(4, 64, 10) + 10  # The samples have 49 MB.
    # One activation is 33 MB here, so keeping them all would add 900 MB.
    assert peak_mb(32, 512, 3) < peak_mb(4, 512, 3) + 40
