"""Smoothing, equalisation, bias correction and narrower weight ranges, each only where it helps."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from bench.runtime import sqnr
from support.command import summary_of
from support.graphs import Graph, operands, residual_network, run
from support.networks import WIDTH, encoder, linear, outliers, sentences, separable


def unseen_sqnr(result, data):
    return sqnr(run(result.original, data)[0], run(result.model, data)[0])


def multiplications(model):
    return sum(node.op_type == "Mul" for node in model.graph.node)


@pytest.mark.parametrize("spelled_out", [False, True])
def test_outliers_after_a_normalisation_move_into_the_weights_at_no_cost(quantize, spelled_out):
    data = sentences(Graph(), 64)
    plain, hard = (quantize(encoder(Graph(), size=size, spelled_out=spelled_out), data) for size in (1, 60))
    assert plain.summary["repairs"]["smoothed_tensors"] == 0
    assert not plain.summary["repairs"]["second_pass"]
    assert hard.summary["repairs"]["smoothed_tensors"] == 2
    assert hard.summary["repairs"]["second_pass"]
    assert multiplications(hard.model) == multiplications(plain.model)
    unseen = {"input_ids": np.arange(1, 241).reshape(20, 12), "attention_mask": np.ones((20, 12), np.int64)}
    assert unseen_sqnr(hard, unseen) > unseen_sqnr(plain, unseen) - 3


@pytest.mark.parametrize("target", ["portable", "tensorrt"])
def test_outliers_that_others_read_too_are_smoothed_for_the_layers_alone(g, quantize, target):
    x = g.Mul(g.input(["n", 5, WIDTH]), outliers(), output="shared")
    result = quantize(
        g.model(linear(g, x, WIDTH, 16, rows=1 / outliers()), x), g.normal(64, 5, WIDTH), "--target", target
    )
    assert result.summary["repairs"]["smoothed_tensors"] == 1
    assert result.sqnr(0, fused=target == "portable") > 32
    assert result.sqnr(1) > 200


@pytest.mark.parametrize("channels", [24, 32])
@pytest.mark.parametrize("activation", ["Relu", "Clip", "HardSwish", "SiLU"])
def test_uneven_channels_between_convs_are_equalized(g, quantize, activation, channels):
    result = quantize(separable(g, activation, channels), g.normal(64, 16, 12, 12))
    assert result.summary["repairs"]["equalized_tensors"] >= 1
    assert result.kernels["QLinearConv"] == 3
    assert activation in ("HardSwish", "SiLU") or multiplications(result.model) == 0
    assert unseen_sqnr(result, g.normal(16, 16, 12, 12)) > 27


def test_an_even_network_is_not_rescaled(g, quantize):
    repairs = quantize(residual_network(g), g.normal(16, 3, 16, 16)).summary["repairs"]
    assert (repairs["smoothed_tensors"], repairs["equalized_tensors"], repairs["second_pass"]) == (
        0,
        0,
        False,
    )


@pytest.mark.parametrize("channels", [5, 16, 32])
@pytest.mark.parametrize("kind", ["Conv", "grouped", "Gemm", "MatMul"])
def test_the_bias_takes_up_the_mean_error_of_the_weights(g, quantize, kind, channels):
    """The first Conv is float, so that the runtime lays the second's input out in blocks."""
    means = g.normal(2 * channels, scale=3)
    if kind in ("Conv", "grouped"):
        x = g.Conv(
            g.input(["n", 16, 6, 6]), g.normal(2 * channels, 16, 1, 1, scale=0.1), means, name="before"
        )
        group = 2 if kind == "grouped" else 1
        y = g.Conv(x, g.normal(16, 2 * channels // group, 3, 3), group=group, name="layer")
        data = g.normal(512, 16, 6, 6)
    else:
        x = g.Gemm(g.input(["n", 16]), g.normal(16, 2 * channels, scale=0.1), means, name="before")
        weight = g.normal(2 * channels, 16)
        y = g.Gemm(x, weight, name="layer") if kind == "Gemm" else linear(g, x, 2 * channels, 16, "layer")
        data = g.normal(8192, 16)
    result = quantize(g.model(y), data, "--exclude", "before", "--method", "minmax", "--batch", 256)
    assert result.summary["repairs"]["corrected_biases"] == 1
    error = np.moveaxis(run(result.model, data)[0] - run(result.original, data)[0], 1, 0).reshape(16, -1)
    assert np.sqrt(np.mean(error.mean(1) ** 2)) < 0.05 * error.std(1).mean()


def test_a_bias_is_left_alone_where_the_input_has_no_mean(g, quantize):
    data = g.normal(64, 32)
    result = quantize(g.model(linear(g, g.input(["n", 32]), 32, 8)), np.concatenate([data, -data]))
    assert result.summary["repairs"]["corrected_biases"] == 0


@pytest.mark.parametrize("inputs", [16, 16384])
def test_a_large_weight_is_clipped_only_where_enough_others_gain(g, quantize, inputs):
    weight = g.random.uniform(-0.1, 0.1, (inputs, 4)).astype(np.float32)
    weight[0] = 0.3
    data = g.random.uniform(-1, 1, (64, inputs)).astype(np.float32)
    result = quantize(g.model(g.MatMul(g.input(["n", inputs]), weight, name="layer")), data)
    integers, scales, _ = operands(result.model, "layer", 1)
    assert (
        np.all(integers[0] * scales < 0.29) == result.summary["repairs"]["narrowed_weights"] == (inputs > 16)
    )


@pytest.fixture
def hard(tmp_path, monkeypatch):
    g = Graph()
    onnx.save(encoder(g, size=60), tmp_path / "model.onnx")
    np.savez(tmp_path / "data.npz", **sentences(g, 40))
    np.savez(tmp_path / "other.npz", **sentences(g, 8))
    monkeypatch.chdir(tmp_path)


def written(*flags):
    summary = summary_of("quantize", "model.onnx", "-o", "out.onnx", *flags)
    return Path("out.onnx").read_bytes(), summary


def shards(count):
    for index in range(count):
        summary_of(
            "calibrate",
            "model.onnx",
            "--data",
            "data.npz",
            "--shard",
            f"{index}/{count}",
            "-o",
            f"{index}.stats",
        )
    return [f"{index}.stats" for index in reversed(range(count))]


@pytest.mark.usefixtures("hard")
def test_shards_with_their_data_give_the_bytes_of_one_process():
    expected, _ = written("--data", "data.npz")
    shutil.copy("data.npz", "moved.npz")
    for count in (1, 3):
        assert written("--stats", *shards(count), "--data", "moved.npz")[0] == expected


@pytest.mark.usefixtures("hard")
def test_statistics_alone_take_rescaled_ranges_from_the_extremes_of_channels():
    model, summary = written("--stats", *shards(1), "--data", "other.npz")
    assert (summary["repairs"]["smoothed_tensors"], summary["repairs"]["second_pass"]) == (2, False)
    assert summary["comparison"]["outputs"][0]["sqnr_db"] > 27
    for count in (2, 5):
        assert written("--stats", *shards(count), "--mode", "static")[0] == model


@pytest.mark.parametrize("pool", ["GlobalAveragePool", "ReduceMean"])
def test_uneven_channels_before_a_gate_are_equalized(g, quantize, pool):
    sizes = np.geomspace(1, 100, 16, dtype=np.float32)[:, None, None, None]
    x = g.Relu(g.Conv(g.input(["n", 16, 8, 8]), g.normal(16, 16, 1, 1, scale=0.25) * sizes))
    mean = g.ReduceMean(x, axes=[2, 3]) if pool == "ReduceMean" else g.GlobalAveragePool(x)
    evened = g.normal(16, 16, 1, 1, scale=0.25) / sizes.reshape(1, 16, 1, 1)
    gated = g.Mul(x, g.HardSigmoid(g.Conv(mean, evened)))
    result = quantize(g.model(g.Conv(gated, evened[::-1].copy())), g.normal(64, 16, 8, 8))
    assert result.kernels["QLinearConv"] == 3
    assert unseen_sqnr(result, g.normal(16, 16, 8, 8)) > 28


def test_positions_are_not_taken_for_the_channels_of_a_gated_tensor(g, quantize):
    x = g.Relu(g.Conv(g.input(["n", 16, 16]), g.normal(16, 16, 1, scale=0.25)))
    gated = g.Mul(x, g.HardSigmoid(g.Conv(g.ReduceMean(x, axes=[2]), g.normal(16, 16, 1, scale=0.001))))
    growing = np.geomspace(1, 100, 16, dtype=np.float32)
    model = g.model(gated, g.MatMul(x, g.normal(16, 4), name="product"))
    assert quantize(model, g.normal(64, 16, 16) * growing, "--exclude", "product").sqnr() > 25


def test_a_product_gets_no_bias_from_the_channels_that_a_conv_reads(g, quantize):
    """Smoothing puts a Mul before the Conv, so the product is then the only layer that reads the input."""
    x = g.input(["n", WIDTH, WIDTH])
    sizes = outliers()[:, None]
    convolved = g.Conv(x, g.normal(16, WIDTH, 1) / sizes)
    product = linear(g, x, WIDTH, 16, "product")
    # Channels have large means that cancel, so that each position has none.
    means = np.linspace(-20, 20, WIDTH, dtype=np.float32)[:, None]
    data = g.normal(64, WIDTH, WIDTH)
    data = np.concatenate([data, -data]) * sizes + means
    result = quantize(g.model(product, convolved), data, "--method", "minmax")
    assert result.summary["repairs"]["smoothed_tensors"] == 1
    bias = next(
        numpy_helper.to_array(each) for each in result.original.graph.initializer if each.dims == [16]
    )
    zeros = np.zeros((1, WIDTH, WIDTH), np.float32)
    np.testing.assert_allclose(run(result.model, zeros)[0][0, 0], bias, atol=0.02)
