"""What is done for speed in stock ONNX Runtime. The tests look at the graph that runs, not the clock."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from bench.runtime import optimised_nodes, sqnr
from support import networks
from support.command import bitgauge, quantize_in, refusal, summary_of
from support.graphs import Graph, run

SLOWER = "it would be slower in integers"
ACTIVATIONS = {
    "HardSwish": lambda g, x: g.HardSwish(x),
    "HardSwish, spelled out": lambda g, x: g.Mul(x, g.HardSigmoid(x, alpha=1 / 6)),
    "HardSigmoid": lambda g, x: g.HardSigmoid(x, alpha=0.4, beta=0.3),
    "SiLU": lambda g, x: g.Mul(x, g.Sigmoid(x)),
}
POOLS = {
    "ReduceMean": lambda g, x: g.ReduceMean(x, axes=[-1, 2]),
    "GlobalAveragePool": lambda g, x: g.GlobalAveragePool(x),
}


def block(g, activate, channels=32, pool=None, side=10):
    """A block of MobileNetV3, with a squeeze-and-excitation gate if it has a pool."""
    x = activate(g, g.conv(g.input(["n", 8, side, side]), 8, channels, 1))
    x = activate(g, g.conv(x, channels, channels, group=channels, name="depthwise"))
    if pool:
        gate = g.conv(g.Relu(g.conv(pool(g, x), channels, 8, 1)), 8, channels, 1)
        x = g.Mul(x, g.HardSigmoid(gate))
    return g.conv(x, channels, 8, 1)


def relu(g, x):
    return g.Relu(x)


def depthwise_channels(model):
    (node,) = (node for node in model.graph.node if node.name == "depthwise")
    return onnx.helper.get_node_attr_value(node, "group")


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("pool", [None, *POOLS])
def test_a_block_with_gates_stays_in_integers(quantize, g, activation, pool):
    result = quantize(
        g.model(block(g, ACTIVATIONS[activation], pool=POOLS.get(pool))), g.normal(32, 8, 10, 10)
    )
    # The gate's own few values are rescaled, in float.
    conversions = 2 if pool else 1
    assert (result.kernels["QuantizeLinear"], result.kernels["DequantizeLinear"]) == (
        conversions,
        conversions,
    )
    assert [node["op_type"] for node in result.summary["float_nodes"]] == ["Mul", "HardSigmoid"] * bool(pool)
    assert min(result.sqnr(), result.sqnr(fused=False)) > 25


def test_a_model_with_integer_gates_can_be_quantized_again(quantize, g):
    first = quantize(
        g.model(block(g, ACTIVATIONS["HardSwish"], 24, POOLS["ReduceMean"])), g.normal(32, 8, 10, 10)
    )
    assert quantize(first.model, first.data).sqnr() > 45


@pytest.mark.parametrize("axes", [[1], [2], [1, 2, 3]])
def test_another_mean_is_no_pool(quantize, g, axes):
    x = g.ReduceMean(g.conv(g.input(["n", 8, 8, 8]), 8, 8), axes=axes, name="mean")
    result = quantize(g.model(g.conv(x, 1 if 1 in axes else 8, 8, 1)), g.normal(32, 8, 8, 8))
    assert "mean" in result.reasons
    assert result.sqnr() > 20


@pytest.mark.parametrize("channels", [24, 72])
@pytest.mark.parametrize("flags", [(), ("--exclude", "HardSwish,Mul,ReduceMean")])
def test_depthwise_channels_are_padded_and_change_nothing(quantize, channels, flags):
    def written(also_an_output):
        g = Graph()
        y = block(g, ACTIVATIONS["HardSwish"], channels, POOLS["ReduceMean"])
        # The largest of the channels would notice more of them.
        seen = [g.ReduceMax("depthwise_out", axes=[1])] * also_an_output
        return quantize(g.model(y, *seen), g.normal(32, 8, 10, 10), *flags)

    padded, plain = written(False), written(True)
    assert (depthwise_channels(padded.model), depthwise_channels(plain.model)) == (channels + 8, channels)
    assert padded.sqnr() > plain.sqnr() - 2 > 23
    assert plain.sqnr(1) > 20


def test_a_report_compares_padded_layers(tmp_path, g):
    flags = ("--verify", 8, "--mode", "static", "--report", tmp_path / "report.html")
    result = quantize_in(tmp_path / "run", g.model(block(g, relu, 24)), g.normal(32, 8, 10, 10), *flags)
    assert depthwise_channels(result.model) == 32
    assert "not measured" not in (tmp_path / "report.html").read_text()


def thin_then_wide(g):
    """Thin layers on a large image with a float activation after each, and then wide ones."""
    x = g.input(["n", 4, 128, 128])
    for index in range(3):
        x = g.Tanh(g.conv(x, 4, 4, 1, name=f"thin{index}"))
    x = g.Relu(g.conv(g.AveragePool(x, kernel_shape=[8, 8], strides=[8, 8]), 4, 96))
    for index in range(2):
        x = g.Relu(g.conv(x, 96, 96, name=f"wide{index}"))
    return g.model(x), g.normal(4, 4, 128, 128)


def test_layers_that_integers_would_slow_down_compute_in_float(quantize, g):
    model, data = thin_then_wide(g)
    result = quantize(model, data)
    assert [result.reasons.get(f"thin{index}") for index in range(3)] == [SLOWER] * 3
    assert not {"wide0", "wide1"} & set(result.reasons)
    assert result.sqnr() > 25
    assert quantize(model, data, "--threads", 1).model == result.model
    for flags in (("--mode", "static"), ("--target", "injected")):
        assert SLOWER not in quantize(model, data, *flags).reasons.values()


def test_samples_are_not_blamed_when_speed_leaves_no_layer_in_integers(quantize, g):
    x = g.Tanh(g.conv(g.Tanh(g.conv(g.input(["n", 4, 128, 128]), 4, 4, 1)), 4, 4, 1))
    dead = g.Relu(g.Neg(g.Abs(x)))
    result = quantize(g.model(x, g.conv(dead, 4, 4, 1)), g.normal(4, 4, 128, 128))
    assert "held only zeros" in result.warnings
    assert result.summary["integer_nodes"] == {}


@pytest.mark.parametrize("activation", ["HardSwish", "Clip"])
def test_rescaling_costs_float_layers_no_pass(tmp_path, monkeypatch, g, activation):
    monkeypatch.chdir(tmp_path)
    model, data = networks.separable(g, activation), g.normal(64, 16, 12, 12)
    quantize_in(tmp_path / "run", model, data, "--save-recipe", "recipe.json")
    rescaling = {"input_rescaling": {"range": [0, 1], "factors": list(np.geomspace(0.5, 2, 32))}}
    layers = [{"name": name, "format": "weights"} | rescaling for name in ("depthwise", "project")]
    recipe = json.loads(Path("recipe.json").read_text()) | {
        "layers": [{"name": "expand", "format": "weights"}, *layers]
    }
    Path("recipe.json").write_text(json.dumps(recipe))
    summary_of("quantize", "run/model.onnx", "--recipe", "recipe.json", "-o", "weights.onnx")

    def passes(path):
        return sum(node.op_type in ("Mul", "Min") for node in optimised_nodes(Path(path)))

    assert passes("weights.onnx") == passes("run/model.onnx")
    assert sqnr(run(model, data)[0], run(onnx.load("weights.onnx"), data)[0]) > 35


@pytest.fixture
def encoder(tmp_path, monkeypatch, g):
    monkeypatch.chdir(tmp_path)
    onnx.save(networks.encoder(g, spelled_out=True), "model.onnx")
    np.savez("data.npz", **networks.sentences(g, 64))
    return "quantize", "model.onnx", "--data", "data.npz", "--mode", "static"


def test_fusing_keeps_an_encoders_numbers_and_its_recipe_repeats_it(encoder):
    assert "--fuse would give 1 attention(s)" in bitgauge(*encoder, "-o", "plain.onnx").stdout
    summary = summary_of(*encoder, "--fuse", "-o", "fused.onnx", "--save-recipe", "recipe.json")
    assert summary["fused"]
    assert (summary["encoder_fusions"]["attentions"], summary["encoder_fusions"]["normalisations"]) == (1, 2)

    plain, fused = onnx.load("plain.onnx"), onnx.load("fused.onnx")
    assert not any(node.domain for node in plain.graph.node)
    assert not {"Softmax", "Sqrt"} & {node.op_type for node in fused.graph.node}
    data = networks.sentences(Graph(1), 5, 9)
    assert sqnr(run(plain, data)[0], run(fused, data)[0]) > 50
    summary_of("quantize", "model.onnx", "--recipe", "recipe.json", "-o", "again.onnx")
    assert onnx.load("again.onnx") == fused


def test_an_encoder_in_blocks_is_fused_too(encoder):
    summary = summary_of(*encoder[:4], "--bits", 8, "--fuse", "-o", "fused.onnx")
    assert summary["encoder_fusions"]["attentions"] == 1
    assert {"MultiHeadAttention", "MatMulNBits"} <= {
        node.op_type for node in onnx.load("fused.onnx").graph.node
    }


def test_fusing_is_for_onnx_runtime(encoder):
    assert "--fuse needs --target portable or vnni" in refusal(*encoder, "--fuse", "--target", "openvino")
