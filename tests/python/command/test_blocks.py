"""Weights in blocks, against NumPy and the float model in stock ONNX Runtime."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto

from bench.runtime import kernels, sqnr
from support.blocks import formats, nearest, products, weight_of
from support.command import bitgauge, refusal, summary_of
from support.graphs import Graph, parsed, run, stored

DATA = ("--data", "data.npy")


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def quantized(model, *flags, data=None):
    onnx.save(model, "model.onnx")
    if data is not None:
        np.save("data.npy", data)
    summary = summary_of("quantize", "model.onnx", "-o", "out.onnx", *flags, *(() if data is None else DATA))
    written = onnx.load("out.onnx")
    onnx.checker.check_model(written, full_check=True)
    return written, summary


def layer(g, weight):
    return g.model(g.MatMul(g.input(["n", "rows", len(weight)]), weight, name="layer"))


def correlated(g, *shape, rank=12):
    """As a layer's inputs are: a few strong directions, and a little of every other."""
    return g.normal(*shape[:-1], rank) @ g.normal(rank, shape[-1], scale=rank**-0.5) + g.normal(
        *shape, scale=0.2
    )


def chain(g, depth, width=128, gains=None):
    x = g.input(["n", "rows", width])
    for at in range(depth):
        weight = g.normal(width, width, scale=(gains[at] if gains else 1) * width**-0.5)
        x = g.Add(x, g.MatMul(g.Tanh(x), weight, name=f"layer{at}"))
    return g.model(x)


@pytest.mark.parametrize("seed", range(12))
def test_the_runtime_multiplies_by_what_was_stored(seed):
    g = Graph(seed)
    inputs, outputs = int(g.random.integers(16, 300)), int(g.random.integers(40, 300))
    bits, block = (4, 8)[seed % 2], 16 << seed % 5
    weight = g.normal(inputs, outputs, scale=10.0 ** g.random.integers(-9, 9))
    written, _ = quantized(layer(g, weight), "--bits", bits, "--block", block)
    kept = weight_of(written, "layer")
    assert formats(written) == {"layer": (bits, min(block, 1 << (inputs - 1).bit_length()))}
    assert sqnr(weight, kept) > (18 if bits == 4 else 41)
    # One row and many take different kernels.
    for rows in (1, 37):
        x = g.normal(2 if rows > 1 else 1, rows, inputs)
        assert sqnr(x @ kept, run(written, x)[0]) > 38


@pytest.mark.parametrize("bits", [4, 8])
def test_zeros_constants_and_outliers_are_kept(g, bits):
    weight = g.normal(64, 48, scale=0.02)
    weight[:, 0], weight[:, 1], weight[:32, 2], weight[5, 3] = 0, 0.5, 0, -300
    kept = weight_of(quantized(layer(g, weight), "--bits", bits)[0], "layer")
    assert not kept[:, 0].any() and not kept[:32, 2].any()
    np.testing.assert_allclose([*kept[:, 1], kept[5, 3]], [*weight[:, 1], -300], rtol=0.02)
    assert sqnr(weight[:, 4:], kept[:, 4:]) > (20 if bits == 4 else 43)


def test_searched_ranges_beat_the_nearest_and_data_beats_both(g):
    weight, x = g.normal(128, 96), correlated(g, 48, 32, 128)
    model = layer(g, weight)
    plain, summary = quantized(model, "--bits", 4)
    assert "no --data" in summary["warnings"][0]
    guided, summary = quantized(model, "--bits", 4, data=x[:32])
    assert summary["blocks"]["compensated"]
    assert sqnr(weight, weight_of(plain, "layer")) > sqnr(weight, nearest(weight)) + 0.3
    searched, compensated = (
        sqnr(x[32:] @ weight, x[32:] @ weight_of(each, "layer")) for each in (plain, guided)
    )
    assert compensated > searched + 3
    assert summary["blocks"]["layers"][0]["sqnr_db"] == pytest.approx(compensated, abs=2)


@pytest.mark.parametrize("fault", ["one row", "dead channels", "all zero", "nan"])
def test_samples_that_tell_little_do_no_harm(g, fault):
    weight, x = g.normal(64, 48), g.normal(*((1, 1, 64) if fault == "one row" else (8, 32, 64)))
    if fault != "one row":
        x[..., : 64 if fault == "all zero" else 20] = np.nan if fault == "nan" else 0
    written, _ = quantized(layer(g, weight), "--bits", 4, "--verify", 0, data=x)
    assert sqnr(weight, weight_of(written, "layer")) > 17


def test_later_layers_make_up_for_earlier_ones(g):
    model, x = chain(g, 6), correlated(g, 80, 64, 128)
    written, _ = quantized(model, "--bits", 4, data=x[:64])
    ours = sqnr(run(model, x[64:])[0], run(written, x[64:])[0])

    # The same rounder, given each layer alone with the float model's inputs.
    alone, exact, rounded = [], x[:64], x[64:]
    for tensor in model.graph.initializer:
        weight = onnx.numpy_helper.to_array(tensor)
        alone.append(
            weight_of(quantized(layer(Graph(), weight), "--bits", 4, data=np.tanh(exact))[0], "layer")
        )
        exact, rounded = exact + np.tanh(exact) @ weight, rounded + np.tanh(rounded) @ alone[-1]
    assert ours > sqnr(run(model, x[64:])[0], rounded) + 0.5


def test_threads_change_no_byte(g):
    model, x = chain(g, 3, 300), correlated(g, 24, 50, 300)
    results = [
        quantized(model, *flags, "--threads", threads, data=x)[0].SerializeToString()
        for flags in (("--bits", 4), ("--max-size", "220kB"))
        for threads in (1, 2, 5)
    ]
    assert [len(set(results[:3])), len(set(results[3:]))] == [1, 1]


@pytest.mark.parametrize("bits", [4, 8])
def test_every_kind_of_layer_takes_blocks(g, bits):
    words = g.Gather(g.normal(5000, 40), g.input(["n", 6], dtype=np.int64), name="table")
    x = g.Conv(words, g.normal(600, 6, 17, scale=0.1), g.normal(600), name="conv")
    x = g.Gemm(g.Reshape(x, np.int64([-1, 600])), g.normal(70, 600), g.normal(70), transB=1, name="gemm")
    model = g.model(g.MatMul(g.Tanh(g.Mul(x, np.float32(0.02))), g.normal(70, 50), name="product"))
    ids = g.random.integers(-5000, 5000, (40, 6))
    written, summary = quantized(model, "--bits", bits, data=ids)
    assert {each["name"]: each["bits"] for each in summary["blocks"]["layers"]} == dict.fromkeys(
        ["table", "conv", "gemm", "product"], bits
    )
    assert kernels(written.SerializeToString())["MatMulNBits"] == 2
    assert stored(written, TensorProto.FLOAT) < 2000
    assert sqnr(run(model, ids)[0], run(written, ids)[0]) > (13 if bits == 4 else 33)


def test_layers_in_a_branch_and_in_a_loop_take_blocks(g):
    model = parsed(
        """g (float[n, 64] x) => (float[n, 64] y) {
            sum = ReduceSum<keepdims = 0>(x)
            is_positive = Greater(sum, zero)
            z = If(is_positive) <
                then_branch = a () => (float[n, 64] p) { p = MatMul(x, first) },
                else_branch = b () => (float[n, 64] q) { q = MatMul(x, second) }>
            y = Loop(twice, , z) <
                body = c (int64 i, bool on, float[n, 64] v) => (bool still, float[n, 64] w) {
                still = Identity(on)
                w = MatMul(v, third)
            }>
        }""",
        zero=np.float32(0),
        twice=np.int64(2),
        **{name: g.normal(64, 64, scale=0.125) for name in ("first", "second", "third")},
    )
    x = g.normal(64, 64)
    written, summary = quantized(model, "--bits", 4, data=x)
    assert len(products(written)) == 3
    assert "could not be followed to 1 layer(s)" in summary["warnings"][0]
    for rows in (np.abs(x), -np.abs(x)):
        assert sqnr(run(model, rows)[0], run(written, rows)[0]) > 15


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_BASIC"])
def test_blocks_are_right_with_less_optimisation(g, bits, level):
    weight, x = g.normal(64, 48), g.normal(2, 5, 64)
    written, _ = quantized(layer(g, weight), "--bits", bits)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    (actual,) = onnxruntime.InferenceSession("out.onnx", options).run(None, {written.graph.input[0].name: x})
    assert sqnr(x @ weight_of(written, "layer"), actual) > 38


@pytest.mark.parametrize("target", ["portable", "injected"])
@pytest.mark.parametrize("has_data", [True, False])
def test_huge_channels_do_not_wipe_out_their_neighbours(g, has_data, target):
    gains, weight, x = np.ones(128, np.float32), g.normal(128, 300), g.normal(16, 32, 128)
    gains[[5, 70]], weight[[5, 70]] = 500, 0
    normal = g.LayerNormalization(g.input(["n", "rows", 128]), gains)
    model = g.model(g.MatMul(normal, weight))
    flags = ("--bits", 8, "--target", target, "--save-recipe", "recipe.json")
    written, _ = quantized(model, *flags, data=x if has_data else None)
    assert sqnr(run(model, x)[0], run(written, x)[0]) > 38

    recipe = json.loads(Path("recipe.json").read_text())
    (entry,) = (each for each in recipe["layers"] if each["format"] == "blocks")
    assert entry["float_inputs"] == [5, 70]
    again = ("quantize", "model.onnx", "--recipe", "recipe.json", "-o", "again.onnx")
    summary_of(*again)
    assert Path("again.onnx").read_bytes() == Path("out.onnx").read_bytes()
    Path("recipe.json").write_text(json.dumps(recipe | {"layers": [entry | {"float_inputs": []}]}))
    summary_of(*again)
    assert sqnr(run(model, x)[0], run(onnx.load("again.onnx"), x)[0]) < 15
    Path("recipe.json").write_text(json.dumps(recipe | {"layers": [entry | {"float_inputs": [128]}]}))
    assert 'has 128 inputs, but "float_inputs" names 128' in refusal(*again)


def test_float_inputs_keep_their_weights(g):
    weight, x = g.normal(64, 48), g.normal(16, 32, 64)
    x[..., 9] += 1000
    written, _ = quantized(layer(g, weight), "--bits", 4, data=x)
    offset = 1000 * weight[9]
    assert sqnr(np.float64(x) @ weight - offset, run(written, x)[0] - offset) > 20


def test_layers_that_read_one_tensor_share_a_product(g):
    x = g.input(["n", 64])
    layers = [(g.normal(64, width), g.normal(width)) for width in (48, 21, 300)]
    model = g.model(*(g.Gemm(x, *each) for each in layers))
    written, _ = quantized(model, "--bits", 4)
    rows = g.normal(9, 64)
    assert len(products(written)) == 1
    assert min(map(sqnr, run(model, rows), run(written, rows))) > 20


def test_a_float16_model_keeps_its_inputs_and_outputs(g):
    weight, x = np.float16(g.normal(64, 80)), np.float16(g.normal(16, 8, 64))
    model = g.model(g.MatMul(g.input(["n", 8, 64], dtype=np.float16), weight, name="layer"))
    written, _ = quantized(model, "--bits", 4, data=x)
    (actual,) = run(written, x)
    assert (actual.dtype, formats(written)) == (np.float16, {"layer": (4, 32)})
    assert sqnr(np.float64(x) @ weight, actual) > 19


def test_excluded_layers_stay_float(g):
    written, _ = quantized(chain(g, 3), "--bits", 4, "--exclude", "layer1")
    assert list(products(written)) == ["layer0", "layer2"]
    assert stored(written, TensorProto.FLOAT) == 128 * 128


def test_max_size_spends_its_bytes_where_the_harm_is(g):
    model, x = chain(g, 6, gains=[0.05, 1, 0.05, 0.05, 1, 0.05]), g.normal(32, 32, 128)
    written, summary = quantized(model, "--max-size", "78kB", data=x)
    assert Path("out.onnx").stat().st_size == summary["int8_model"]["bytes"] <= 78_000
    assert [name for name, (bits, _) in formats(written).items() if bits == 8] == ["layer1", "layer4"]


def test_a_size_that_cannot_be_reached_names_one_that_can(g):
    onnx.save(chain(g, 6), "model.onnx")
    message = refusal("quantize", "model.onnx", "--max-size", "10kB")
    assert "--max-size is 10000 bytes" in message and list(Path().iterdir()) == [Path("model.onnx")]
    smallest = message.split()[-1]
    summary = summary_of("quantize", "model.onnx", "--max-size", smallest)
    assert (
        6 * 128 * 128 / 2
        < Path("model.small.onnx").stat().st_size
        <= 1e3 * float(smallest.removesuffix("kB"))
    )
    assert summary["blocks"]["mean_bits"] == 4


def test_with_room_for_it_a_network_gets_the_faster_int8(files):
    summary = summary_of("quantize", "model.onnx", *DATA, "--max-size", "1MB")
    summary_of("quantize", "model.onnx", *DATA)
    assert summary["blocks"] is None
    assert Path("model.small.onnx").read_bytes() == Path("model.int8.onnx").read_bytes()


def test_a_chosen_size_is_not_undone_but_a_broken_model_fails(g):
    x, weight = g.normal(32, 16, 64), g.normal(64, 64)
    _, summary = quantized(chain(g, 12, 64, gains=[1.5] * 12), "--bits", 4, data=x)
    assert (summary["verdict"]["status"], summary["comparison"]["size_was_chosen"]) == ("passed", True)
    assert summary["comparison"]["outputs"][0]["sqnr_db"] < 20
    assert summary_of("evaluate", "model.onnx", "out.onnx", *DATA)["verdict"]["status"] == "passed"

    # The answer is the small difference between two products, which rounding swamps.
    h = Graph()
    given = h.input(["n", 16, 64])
    twins = (h.MatMul(given, each) for each in (weight, weight + g.normal(64, 64, scale=0.02)))
    onnx.save(h.model(h.Sub(*twins)), "model.onnx")
    assert "at this size the model is broken" in refusal("quantize", "model.onnx", *DATA, "--bits", 4)
    assert not Path("model.int4.onnx").exists()


def test_a_recipe_gives_the_same_bytes_and_can_be_edited(g):
    first, _ = quantized(
        chain(g, 3), "--bits", 4, "--save-recipe", "recipe.json", data=correlated(g, 16, 32, 128)
    )
    again = ("quantize", "model.onnx", "--recipe", "recipe.json", "-o", "again.onnx")
    summary_of(*again)
    assert Path("again.onnx").read_bytes() == Path("out.onnx").read_bytes()

    recipe = json.loads(Path("recipe.json").read_text())
    entries = {each["name"]: each for each in recipe["layers"]}
    entries["layer0"] |= {"bits": 8, "block": 64}
    entries["layer1"]["format"] = "float"
    Path("recipe.json").write_text(json.dumps(recipe))
    summary_of(*again)
    edited = onnx.load("again.onnx")
    assert formats(edited) == {"layer0": (8, 64), "layer2": (4, 32)}
    np.testing.assert_array_equal(weight_of(edited, "layer2"), weight_of(first, "layer2"))

    for change, cause in [({"bits": 5}, "4 or 8"), ({"block": 48}, "16, 32, 64, 128 or 256")]:
        Path("recipe.json").write_text(json.dumps(recipe | {"layers": [entries["layer2"] | change]}))
        assert cause in refusal(*again)


def test_the_summary_says_how_the_weights_are_stored(g):
    quantized(chain(g, 2), "--bits", 4, data=g.normal(16, 32, 128))
    text = bitgauge("quantize", "model.onnx", *DATA, "--bits", 4).stdout
    assert "checked only for being broken" in text.splitlines()[0]
    assert "4 bits for 2 layer(s), with 100.0% of the weights, in blocks of 32" in text


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--bits", 3), "--bits must be 4 or 8, but is 3"),
        (("--block", 24), "--block must be 16, 32, 64, 128 or 256, but is 24"),
        (("--bits", 4, "--max-size", "1MB"), "takes no --bits"),
        (("--bits", 4, "--mode", "static"), "takes no --mode"),
        (("--bits", 4, "--recipe", "model.onnx"), "takes no --bits"),
        *(
            (("--max-size", size), "must be a size such as")
            for size in ("big", "0", "5 parsecs", "nanMB", "1e30")
        ),
    ],
)
def test_bad_flags_are_refused(files, flags, cause):
    assert cause in refusal("quantize", "model.onnx", *DATA, *flags)


def test_a_model_with_only_short_filters_is_refused(g):
    onnx.save(layer(g, g.normal(8, 600)), "model.onnx")
    assert "no weight that can be cut into blocks" in refusal("quantize", "model.onnx", "--bits", 4)


def test_a_size_gets_blocks_if_no_model_with_ranges_passes(g):
    product = g.MatMul(g.input(["n", 128]), g.normal(128, 128, scale=128**-0.5))
    model, data = g.model(g.Sin(g.Mul(product, np.float32(60)))), g.normal(64, 128)
    _, summary = quantized(model, "--max-size", "1MB", data=data)
    assert [each["bits"] for each in summary["blocks"]["layers"]] == [8]
    assert "no quantized model passes" in refusal("quantize", "model.onnx", *DATA)


def test_layers_that_share_a_weight_are_listed_with_their_own_bits(g):
    x = g.MatMul(g.input(["n", 128]), g.normal(128, 128), name="first")
    model = g.model(g.MatMul(g.Tanh(x), g.initializers[0].name, name="second"))
    quantized(model, "--bits", 4, "--save-recipe", "recipe.json")
    recipe = json.loads(Path("recipe.json").read_text())
    next(each for each in recipe["layers"] if each["name"] == "second")["bits"] = 8
    Path("recipe.json").write_text(json.dumps(recipe))
    _, summary = quantized(model, "--recipe", "recipe.json")
    assert [(each["name"], each["bits"]) for each in summary["blocks"]["layers"]] == [
        ("first", 4),
        ("second", 8),
    ]


def test_blocks_come_with_no_advice_to_inject(g):
    onnx.save(layer(g, g.normal(128, 128)), "model.onnx")
    done = bitgauge("quantize", "model.onnx", "--bits", 4, "--target", "injected")
    assert (done.returncode, "bitgauge inject" in done.stdout) == (0, False)
