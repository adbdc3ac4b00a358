"""Models that ONNX Runtime runs in ways of its own. They are accepted, and the summary says what it runs."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

import bitgauge
from bench.runtime import kernels
from support.command import refusal, summary_of
from support.graphs import FLOAT_LAYERS, parsed, run, stored
from support.measures import divergences, figures
from support.networks import encoder, sentences

MAPS = (32, 16, 9, 9)


def between_convs(g, nodes, opset=17, declared="", **constants):
    graph = (
        f"g (float[n,16,9,9] x) => (float[n,16,h,k] y) {declared} {{ a = Conv(x, w) {nodes} y = Conv(b, v) }}"
    )
    weights = {name: g.normal(16, 16, 1, 1, scale=0.25) for name in "wv"}
    return parsed(graph, opset, **weights, **constants)


def on_rows(g, nodes, opset=17, outputs="float[n,64] y", **constants):
    weights = {name: g.normal(64, 64, scale=0.125) for name in "wv"}
    return parsed(
        f"g (float[n,64] x) => ({outputs}) {{ {nodes} }}", opset, **weights, b=g.normal(64), **constants
    )


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize("declared", ["float[n,16] a", "float a", "float[n,16,9,9,2] b", "float[3,5,7,7] a"])
def test_a_stale_shape_is_ignored(g, quantize, declared, opset):
    result = quantize(between_convs(g, "b = Relu(a)", opset, f"<{declared}>"), g.normal(*MAPS), "--verify", 4)
    assert result.kernels["QLinearConv"] == 2


@pytest.mark.parametrize(
    "nodes",
    [
        "a = Gemm(x, w, b)  r = Relu(a)  t = Sin(r)  y = Gemm(t, v)",
        "a = MatMul(x, w)  s = Add(a, b)  r = Relu(s)  t = Sin(r)  y = Gemm(t, v)",
        "t = Tanh(x)  a = MatMul(x, w)  s = Add(a, t)  r = Sin(s)  y = MatMul(r, v)",
        "t = Tanh(x)  a = Gemm(x, w)  s = Sum(a, t)  r = Sin(s)  y = MatMul(r, v)",
        "a = Gemm(x, w, b)  r = Tanh(a)  s = Gemm(r, v)  y = LeakyRelu(s)",
        "a = MatMul(x, w)  r = Mul(a, half)  t = Sin(r)  s = Div(t, half)  y = MatMul(s, v)",
    ],
)
def test_a_product_is_not_fused_into_a_float_kernel(g, quantize, nodes):
    result = quantize(on_rows(g, nodes, half=np.float32(0.5)), g.normal(64, 64))
    assert not FLOAT_LAYERS & result.kernels.keys()
    assert not [name for name in result.kernels if "Dynamic" in name]
    assert result.sqnr() > 25


@pytest.mark.parametrize("opset", [17, 19])
def test_a_pool_whose_integer_kernel_gives_other_values_stays_float(g, quantize, opset):
    pool = "[pool] b = AveragePool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1, count_include_pad=1>(a)"
    result = quantize(between_convs(g, pool, opset), g.normal(*MAPS))
    assert "pool" in result.reasons
    assert (result.kernels["AveragePool"], result.kernels["QLinearConv"]) == (1, 2)
    assert result.sqnr() > 28


@pytest.mark.parametrize("scale", [0.5, 0.6, 1.7])
@pytest.mark.parametrize(
    ("call", "opset"),
    [
        ('Resize<mode="cubic">(a, , s)', 17),
        ('Resize<mode="cubic", exclude_outside=1>(a, , s)', 17),
        ('Resize<mode="linear", antialias=1>(a, , s)', 18),
        ('Resize<mode="linear">(a, , s)', 17),
        ('Resize<mode="nearest">(a, s)', 10),
        ('Resize<mode="linear">(a, s)', 10),
    ],
)
def test_a_resize_keeps_its_values(g, quantize, call, opset, scale):
    model = between_convs(g, f"b = {call}", opset, s=np.float32([1, 1, scale, scale]))
    result = quantize(model, g.normal(*MAPS), "--verify", 4)
    assert result.kernels["QLinearConv"] == 2
    assert result.sqnr() > 28


def test_scores_in_a_map_are_compared_and_strings_pass_through(g, tmp_path):
    nodes = f"""a = MatMul(x, w)  r = Relu(a)  s = MatMul(r, v)  p = Softmax(s)  echo = Identity(words)
               y = ai.onnx.ml.ZipMap<classlabels_int64s={list(range(64))}>(p)"""
    model = on_rows(g, nodes, outputs="string[n] echo, seq(map(int64, float)) y")
    model.graph.input.append(onnx.helper.make_tensor_value_info("words", onnx.TensorProto.STRING, ["n"]))
    onnx.save(model, tmp_path / "model.onnx")
    feeds = {"x": g.normal(4, 64), "words": np.array(["a", "", "naïve", "日本語"])}
    np.savez(tmp_path / "data.npz", **feeds)
    summary = summary_of("quantize", tmp_path / "model.onnx", "--data", tmp_path / "data.npz")
    (echo, actual), (_, expected) = (
        run(each, feeds) for each in (onnx.load(tmp_path / "model.int8.onnx"), model)
    )
    assert list(echo) == list(feeds["words"])
    (output,) = summary["comparison"]["outputs"]
    scores = (np.array([list(each.values()) for each in maps]) for maps in (expected, actual))
    assert figures(output)["divergence"] == pytest.approx(divergences(*map(np.log, scores)).mean(), rel=0.01)
    assert summary["integer_nodes"]["MatMul"] == 2


@pytest.mark.filterwarnings("ignore:.*slower")
def test_a_string_input_is_fed_from_a_file_and_from_python(g, quantize, tmp_path):
    model = parsed(
        """g (string[n] x) => (float[n,64] y) {
            i = ai.onnx.ml.LabelEncoder<keys_strings=["é", "日本語"], values_int64s=[1, 2],
                                        default_int64=0>(x)
            r = Gather(table, i)  [layer] y = MatMul(r, w) }""",
        table=g.normal(3, 64) * np.float32([[1e-3], [1], [50]]),
        w=g.normal(64, 64),
    )
    words = np.array(["日本語", "é", "other"] * 4)
    result = quantize(model, words, "--method", "minmax")
    assert result.sqnr() > 30
    path, output = tmp_path / "run0/model.onnx", tmp_path / "again.onnx"
    bitgauge.quantize(path, [{"x": [word]} for word in words], output, method="minmax", verify=0)
    assert onnx.load(output) == result.model
    with pytest.raises(TypeError, match="'x' needs strings, but got int64"):
        bitgauge.quantize(path, np.arange(3), output)


@pytest.mark.parametrize("element", ["INT4", "UINT4", "FLOAT8E4M3FN", "INT16"])
def test_a_layer_behind_a_pair_of_another_format_is_kept(g, quantize, element):
    zero = onnx.helper.make_tensor(
        "z", getattr(onnx.TensorProto, element), [], [8 if element == "UINT4" else 0]
    )
    nodes = """q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  [kept] a = MatMul(d, w)
               r = Relu(a)  y = MatMul(r, v)"""
    result = quantize(on_rows(g, nodes, 21, s=np.float32(0.3), z=zero), g.normal(64, 64))
    assert "another format" in result.reasons["kept"]
    assert result.summary["integer_nodes"] == ({} if element.endswith("INT4") else {"MatMul": 1})
    assert stored(result.model, onnx.TensorProto.INT8) >= 64 * 64
    assert result.sqnr() > 28


@pytest.mark.parametrize("element", ["INT4", "INT8"])
def test_a_weight_in_blocks_is_kept(g, quantize, element):
    integers = g.random.integers(-8, 8, 64 * 64)
    blocks = onnx.helper.make_tensor("k", getattr(onnx.TensorProto, element), [64, 64], integers)
    nodes = (
        "d = DequantizeLinear<axis=0, block_size=32>(k, s)  a = MatMul(x, d)  r = Relu(a)  y = MatMul(r, v)"
    )
    model = on_rows(g, nodes, 21, k=blocks, s=np.abs(g.normal(2, 64, scale=0.05)) + np.float32(0.01))
    result = quantize(model, g.normal(64, 64))
    (kept,) = (each for each in result.model.graph.initializer if each.name == "k")
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(kept).ravel(), integers)
    assert result.kernels["MatMulNBits"] == kernels(model.SerializeToString())["MatMulNBits"]
    assert result.sqnr() > 28


@pytest.mark.parametrize("opset", range(22, onnx.defs.onnx_opset_version() + 1))
def test_a_new_operator_set_runs_as_an_old_one_or_the_runtimes_limit_is_named(files, opset):
    model = onnx.load("model.onnx")
    model.opset_import[0].version, model.ir_version = opset, 10
    summary_of("quantize", "model.onnx", "--data", "data.npy", "-o", "old.onnx")
    onnx.save(model, "model.onnx")
    try:
        onnxruntime.InferenceSession("model.onnx")
    except onnxruntime.capi.onnxruntime_pybind11_state.Fail:
        assert "takes operator sets up to" in refusal("quantize", "model.onnx", "--data", "data.npy")
    else:
        summary_of("quantize", "model.onnx", "--data", "data.npy", "-o", "new.onnx")
        assert kernels(files / "new.onnx") == kernels(files / "old.onnx")


def test_a_pool_stays_in_integers_beside_an_operator_of_a_new_set(g, quantize):
    nodes = "p = MaxPool<kernel_shape=[2,2]>(a)  c = Conv(p, w)  b = RMSNormalization(c, gain)"
    result = quantize(between_convs(g, nodes, 23, gain=np.ones(8, np.float32)), g.normal(*MAPS))
    assert result.summary["integer_nodes"] == {"Conv": 3, "MaxPool": 1}
    assert result.kernels["DequantizeLinear"] == 2
    assert result.sqnr() > 25


def test_an_input_with_a_default_and_an_optional_one_stay_inputs(g, quantize):
    model = parsed(
        """g (optional(float[n,64]) extra, float[n,64] x, float gain) => (float[n,64] y, bool given) {
            a = Gemm(x, w)  y = Mul(a, gain)  given = OptionalHasElement(extra) }""",
        18,
        w=g.normal(64, 64),
        gain=np.float32(2),
    )
    result = quantize(model, {"x": g.normal(32, 64)}, "--verify", 4)
    assert result.summary["integer_nodes"] == {"Gemm": 1}
    assert result.sqnr() > 30
    result.data |= {"gain": np.array(-3, np.float32)}
    assert result.sqnr() > 30


@pytest.mark.parametrize("mode", ["static", "dynamic"])
def test_a_bias_with_more_axes_than_the_product_keeps_them(g, quantize, mode):
    graph = "g (float[n,64] x) => (float[1,n,64] y) { a = MatMul(x, w)  y = Add(a, b) }"
    result = quantize(
        parsed(graph, w=g.normal(64, 64), b=g.normal(1, 1, 64)), g.normal(8, 64), "--mode", mode
    )
    assert run(result.model, result.data)[0].shape == (1, 8, 64)


def test_an_early_image_scaler_is_converted(g, quantize):
    model = between_convs(g, f"b = ImageScaler<scale=0.5, bias={[float(c) for c in range(16)]}>(a)", 8)
    assert quantize(model, g.normal(*MAPS), "--verify", 4).sqnr() > 30


def test_quotes_and_accents_in_names_are_shown_as_they_are(files):
    name = 'é "stem" \\ 層'
    model = onnx.load("model.onnx")
    model.graph.node[0].name = name
    onnx.save(model, "model.onnx")
    summary = summary_of("quantize", "model.onnx", "--data", "data.npy", "--exclude", name)
    assert summary["float_nodes"][0]["name"] == name
    summary_of("quantize", "model.onnx", "--data", "data.npy")
    assert json.dumps(name)[:-1] in json.dumps(summary_of("profile", "model.int8.onnx", "--layers"))


def test_one_trained_pair_leaves_the_rules_on_for_the_rest(g, quantize):
    model = encoder(g)
    plain = quantize(model, data := sentences(g))
    last = next(node for node in model.graph.node if model.graph.output[0].name in node.output)
    last.output[0] = "exact"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(0.05), "step"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.uint8(128), "middle"))
    for op_type, source, result in (
        ("QuantizeLinear", "exact", "integers"),
        ("DequantizeLinear", "integers", model.graph.output[0].name),
    ):
        model.graph.node.append(onnx.helper.make_node(op_type, [source, "step", "middle"], [result]))
    trained = quantize(model, data)
    for name in ("masked", "scores", "context", "residual"):
        assert trained.reasons[name] == plain.reasons[name]
