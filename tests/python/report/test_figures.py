"""The report's figures, against ONNX Runtime and NumPy."""

import numpy as np
import onnx
import pytest

from bench.process import measure
from bench.runtime import sqnr
from support.command import FEW_THREADS
from support.graphs import Graph, input_range, operands, parsed, residual_network, run


def exposed(model, name, feeds):
    """One tensor of a model, from ONNX Runtime's plain operators."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    del copy.graph.output[:]
    copy.graph.output.add(name=name)
    return run(copy, feeds, fused=False)[0]


def products(g, count, shape=("n", 32)):
    """Tanh keeps the layers apart, so that no scale can move from one into the next."""
    x = g.input(shape)
    for index in range(count):
        x = g.Tanh(g.MatMul(x, g.normal(32, 32, scale=0.2), name=f"layer{index}"))
    return g.model(x)


def test_the_error_so_far_is_that_of_each_tensor_in_the_two_models(report):
    g = Graph()
    model, data = products(g, 4), g.normal(8, 32)
    done = report(model, data, "--batch", 3)
    assert (done.page.data["samples"], list(done.page.rows("layers"))) == (8, [f"layer{i}" for i in range(4)])
    for layer in done.page.data["layers"]:
        exact, rounded = (exposed(each, layer["output"], data) for each in (model, done.result.model))
        assert layer["so_far_db"] == pytest.approx(sqnr(exact, rounded), abs=0.1)


def test_the_error_alone_is_that_of_the_layer_on_exact_inputs(report):
    g = Graph()
    model, data = products(g, 4), g.normal(8, 32)
    done = report(model, data)
    # From the output of the layer before, which is where the exact values enter.
    before, after = "layer2_out", "layer3_out"
    inferred = onnx.shape_inference.infer_shapes(done.result.model)
    last = onnx.utils.Extractor(inferred).extract_model([before], [after])
    expected = sqnr(exposed(model, after, data), run(last, exposed(model, before, data), fused=False)[0])
    layer = done.page.rows("layers")["layer3"]
    assert layer["alone_db"] == pytest.approx(expected, abs=0.1)
    assert layer["alone_db"] > layer["so_far_db"] + 2


@pytest.mark.parametrize("layer", ["Conv", "MatMul"])
def test_a_layers_error_leaves_out_padding_and_repeats_but_no_channel(report, layer):
    g = Graph()
    x, mask = g.input([4, 16, 16]), g.input([4, 16], "attention_mask", np.int64)
    real = np.arange(16) < 4
    sizes = np.where(real, 0.1, 1).astype(np.float32)[:, None]
    weight = g.normal(16, 16)
    y = g.Conv(x, (weight * sizes)[..., None]) if layer == "Conv" else g.MatMul(x, weight)
    model, values = g.model(y, g.Identity(mask)), g.normal(8, 16, 16) * (1 if layer == "Conv" else sizes)
    values[4] *= 0.3  # The second batch is this one sample, four times.
    masks = np.tile(np.int64(real), (8, 1))
    done = report(model, {x: values[:5], mask: masks[:5]})
    exact, rounded = (
        np.concatenate([exposed(each, y, {x: half, mask: masks[:4]}) for half in np.split(values, 2)])[:5]
        for each in (model, done.result.model)
    )
    counted = slice(None) if layer == "Conv" else real
    (found,) = done.page.data["layers"]
    assert found["so_far_db"] == pytest.approx(sqnr(exact[:, counted], rounded[:, counted]), abs=0.05)


def test_the_last_layer_of_a_residual_network_has_the_error_of_its_output(report):
    g = Graph()
    done = report(residual_network(g), g.normal(8, 3, 16, 16))
    layers = done.page.data["layers"]
    assert [layer["op_type"] for layer in layers] == ["Conv"] * 3 + ["Add", "GlobalAveragePool", "Gemm"]
    assert layers[-1]["so_far_db"] == pytest.approx(done.result.sqnr(), abs=1)
    assert layers[0]["so_far_db"] == layers[0]["alone_db"]


def test_the_repeats_that_fill_a_fixed_batch_do_not_count(report):
    g = Graph()
    model, data = products(g, 1, (8, 32)), g.normal(3, 32) * np.float32([[1], [0.3], [0.01]])
    done, filled = report(model, data), np.concatenate([data, np.zeros((5, 32), np.float32)])
    exact, rounded = (exposed(each, "layer0_out", filled)[:3] for each in (model, done.result.model))
    assert done.page.rows("layers")["layer0"]["so_far_db"] == pytest.approx(sqnr(exact, rounded), abs=0.01)


def test_padded_positions_do_not_count(report):
    g = Graph()
    mask = g.Unsqueeze(g.Cast(g.input(("n", 6), "attention_mask", np.int64), to=1), np.int64([2]))
    model = g.model(g.Mul(g.MatMul(g.input(("n", 6, 32)), g.normal(32, 32), name="layer"), mask))
    real = np.arange(6) < np.arange(8)[:, None] % 6 + 1
    data = {"attention_mask": real.astype(np.int64), "x": g.normal(8, 6, 32)}
    data["x"][~real] *= 100
    done = report(model, data, "--batch", 8)
    exact, rounded = (exposed(each, "layer_out", data)[real] for each in (model, done.result.model))
    assert done.page.rows("layers")["layer"]["so_far_db"] == pytest.approx(sqnr(exact, rounded), abs=0.1)


def test_dynamic_layers_have_errors_and_no_ranges(report):
    g = Graph()
    model, data = products(g, 2), g.normal(8, 32)
    done = report(model, data, "--mode", "dynamic", "--batch", 8)
    exact, rounded = (exposed(each, "layer1_out", data) for each in (model, done.result.model))
    assert done.page.rows("layers")["layer1"]["so_far_db"] == pytest.approx(sqnr(exact, rounded), abs=0.1)
    assert done.page.data["tensors"] == []


def first_convolution(g):
    return g.model(g.conv(g.input(("n", 1, 32, 32)), 1, 16, name="layer"))


@pytest.mark.parametrize("target", ["portable", "tensorrt"])
def test_a_histogram_and_its_clipped_share_are_numpys(report, target):
    g = Graph()
    data = g.normal(64, 1, 32, 32) + 1
    data[:, :, :8] = 0
    flags = "--method", "percentile", "--percentile", 99, "--target", target, "--verify", 0
    done = report(first_convolution(g), data, *flags)
    tensor = done.page.rows("tensors")["x"]
    seen, (low, high) = tensor["seen"], input_range(done.result.model, "layer")
    step = float(operands(done.result.model, "layer", 0)[1])
    assert (tensor["low"], tensor["high"]) == pytest.approx((low, high))
    assert (seen["values"], seen["zeros"]) == (data.size, data.size // 4)
    assert (seen["min"], seen["max"]) == (data.min(), data.max())
    assert seen["clipped"] == pytest.approx(
        np.mean((data < low - step / 2) | (data > high + step / 2)), rel=0.03
    )
    assert seen["clipped"] > 0.005
    expected = np.histogram(data[data != 0], len(seen["bins"]), (seen["from"], seen["to"]))[0]
    np.testing.assert_allclose(seen["bins"], expected, atol=20)
    assert sum(seen["bins"]) == pytest.approx(expected.sum(), abs=32)


def test_min_max_clips_nothing(report):
    g = Graph()
    done = report(first_convolution(g), g.normal(8, 1, 32, 32), "--method", "minmax", "--verify", 0)
    assert [tensor["seen"]["clipped"] for tensor in done.page.data["tensors"]] == [0, 0]


def test_one_distant_value_does_not_flatten_a_histogram(report):
    g = Graph()
    data = g.normal(64, 1, 32, 32)
    data[0, 0, 0, 0] = -1e30
    done = report(first_convolution(g), data, "--method", "percentile", "--verify", 0)
    seen = done.page.rows("tensors")["x"]["seen"]
    assert (seen["min"], seen["bins"][0]) == (data.min(), 1)
    assert np.count_nonzero(seen["bins"]) > 16


def test_each_kernel_is_timed_under_the_layer_that_it_runs(report):
    g = Graph()
    times = report(residual_network(g), g.normal(8, 3, 16, 16), "--exclude", "head").page.rows("times")
    for name in ("stem", "middle", "last"):
        assert "QLinearConv" in times[name]["kernels"]
        assert None not in (times[name]["float_ms"], times[name]["int8_ms"])
    assert "Gemm" in times["head"]["kernels"].split(", ")
    assert sum("QLinearConv" in row["kernels"] for row in times.values()) == 3


@pytest.mark.parametrize(
    "node",
    [
        "If(c) <then_branch = t () => (float[n,32] o) { [inner] o = MatMul(h, v) },"
        "       else_branch = e () => (float[n,32] q) { q = Neg(h) }>",
        "Loop(twice, , h) <body = b (int64 i, bool k, float[n,32] s) => (bool d, float[n,32] o) {"
        "    d = Identity(k)  t = Tanh(s)  [inner] o = MatMul(t, v) }>",
        "Scan(h, steps) <num_scan_inputs = 1, body = b (float[n,32] s, float e) => (float[n,32] o) {"
        "    t = Tanh(s)  [inner] o = MatMul(t, v) }>",
    ],
    ids=lambda node: node.split("(")[0],
)
def test_the_layers_of_a_nested_graph_are_measured(report, node):
    g = Graph()
    model = parsed(
        f"""g (float[n,32] x) => (float[n,32] y) {{
            m = ReduceMax<keepdims=0>(x)  c = Greater(m, zero)  [first] a = MatMul(x, u)  h = Tanh(a)
            r = {node}  z = Tanh(r)  [last] y = MatMul(z, w) }}""",
        **{name: g.normal(32, 32, scale=0.2) for name in "uvw"},
        zero=np.float32(0),
        twice=np.int64(2),
        steps=g.normal(2),
    )
    done = report(model, g.normal(8, 32))
    layers = done.page.rows("layers")
    assert layers["last"]["so_far_db"] == pytest.approx(done.result.sqnr(), abs=0.5)
    assert layers["last"]["so_far_db"] < layers["inner"]["so_far_db"] < layers["inner"]["alone_db"] < 45
    assert "MatMulInteger" in done.page.rows("times")["inner"]["kernels"]


def test_activations_are_not_all_kept(tmp_path):
    g = Graph()
    x = g.input(("n", 8, 256, 256))
    for _ in range(48):  # 2 MB each, and as much again in the other model.
        x = g.Relu(g.conv(x, 8, 8, size=1))
    onnx.save(g.model(x), tmp_path / "model.onnx")
    np.save(tmp_path / "data.npy", g.normal(1, 8, 256, 256))
    command = ["bitgauge", "quantize", tmp_path / "model.onnx", "--data", tmp_path / "data.npy", *FEW_THREADS]
    command += ["--mode", "static"]
    with_report = measure([*command, "--report", tmp_path / "report.html"])
    assert with_report.peak_mb < measure(command).peak_mb + 50
    assert '"errors_missing":"","times_missing":""' in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("spread", [1, 50])
def test_what_is_clipped_where_the_activation_is_flat_is_no_error(report, spread):
    g = Graph(opset=20)
    sizes = np.geomspace(1, spread, 16, dtype=np.float32)[:, None, None]
    bias = np.resize(np.float32([0, 0, 0, -2000]), 16)
    x = g.Conv(g.input(["n", 16, 32]), g.normal(16, 16, 1, scale=0.25) * sizes, bias)
    done = report(g.model(g.Gelu(x)), g.normal(64, 16, 32))
    assert done.result.summary["repairs"]["equalized_tensors"] == (spread > 1)
    (layer,) = done.page.data["layers"]
    assert 30 < layer["alone_db"] < done.result.sqnr() + 12
