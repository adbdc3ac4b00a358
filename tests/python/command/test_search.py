"""By default, a model that fails its check is mended, and one that cannot be is not written."""

import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import bitgauge as package
from support.command import bitgauge, refusal, summary_of
from support.graphs import Graph, input_range, parsed, run, stored
from support.measures import about_the_mean, changes
from support.networks import chain

CHECKED = ("--verify", 32)
pytestmark = pytest.mark.filterwarnings("ignore:quantize. the INT8 model is slower")


def error(result, data, axis=-1):
    """On other samples than any that the command saw."""
    expected, actual = (
        [run(model, row[None])[0][0] for row in data] for model in (result.original, result.model)
    )
    return about_the_mean(expected, actual, axis)


def test_a_model_that_passes_at_once_is_that_of_mode_static(g, quantize):
    model, data = chain(g, 3, ()), g.normal(64, 32)
    result = quantize(model, data, *CHECKED)
    assert (result.summary["mode"], result.summary["search"]) == ("auto", None)
    assert result.summary["comparison"]["unseen_samples"] == 16
    assert result.model == quantize(model, data, *CHECKED, "--mode", "static").model


def test_a_narrow_pass_on_three_unseen_samples_is_checked_on_all(g, quantize):
    model = g.model(g.MatMul(g.input(["n", 48]), g.normal(48, 48)))
    data = g.normal(12, 48).clip(-2, 2) * g.random.uniform(0.3, 1, (12, 1)).astype(np.float32)
    summaries = [
        quantize(model, data, *CHECKED, "--min-sqnr", bar).summary for bar in np.arange(30, 38, 0.25)
    ]
    unmended = [each["comparison"]["samples"] for each in summaries if not each["search"]]
    assert 0 < len(unmended) < len(summaries)
    assert set(unmended) == {12}


def test_a_small_variation_on_a_large_offset_survives(g, quantize):
    y = g.Conv(
        g.input(["n", 16, 9, 9]),
        g.normal(16, 16, 1, 1, scale=0.25),
        np.full(16, 1000, np.float32),
        name="layer",
    )
    model, data = g.model(y), g.normal(32, 16, 9, 9)
    forced = quantize(model, data, *CHECKED, "--mode", "static")
    assert (forced.summary["verdict"]["status"], forced.summary["search"]) == ("failed", None)
    mended = quantize(model, data, *CHECKED)
    assert changes(mended.summary, "weights") == ["layer"]
    assert error(mended, g.normal(8, 16, 9, 9), 0) > 35 > 3 > error(forced, data[:8], 0)


@pytest.mark.parametrize("place", [0, 1], ids=["calibrated", "held out"])
@pytest.mark.parametrize("flags", [(), ("--min-sqnr", 25)])
def test_one_wild_value_ruins_no_other_sample(g, quantize, place, flags):
    y = g.Gemm(g.Gemm(g.input(["n", 48]), g.normal(48, 48, scale=0.1)), g.normal(48, 48, scale=0.02))
    data = g.normal(64, 48)
    data[place, 5] = -9999
    result = quantize(g.model(y), data, *CHECKED, *flags)
    assert error(result, g.normal(32, 48)) > 25
    assert (len(changes(result.summary, "dynamic")), changes(result.summary, "weights", "float")) == (2, [])


@pytest.mark.parametrize("flags", [CHECKED, (), ("--mode", "weights")])
@pytest.mark.parametrize("power", ["cc = Mul(c, c)  ss = Mul(s, s)", "cc = Pow(c, two)  ss = Pow(s, two)"])
def test_a_fourier_transform_before_a_logarithm_keeps_its_precision(g, quantize, flags, power):
    angles = 2 * np.pi * np.outer(np.arange(64), np.arange(128)) / 128
    model = parsed(
        f"""g (float[n,1,1024] x) => (float[n,32,15] y) {{
            c = Conv<strides=[64]>(x, cosines)  s = Conv<strides=[64]>(x, sines)
            {power}  p = Add(cc, ss)  m = Conv(p, bank)  q = Add(m, tiny)  l = Log(q)  y = Conv(l, w) }}""",
        cosines=np.float32(np.cos(angles) * np.hanning(128))[:, None],
        sines=np.float32(np.sin(angles) * np.hanning(128))[:, None],
        bank=np.eye(64, dtype=np.float32)[..., None],
        tiny=np.float32(1e-8),
        two=np.float32(2),
        w=g.normal(32, 64, 1, scale=0.1),
    )
    tones = np.float32(
        np.sin(g.random.uniform(0.1, 3, (48, 1, 1)) * np.arange(1024)) + g.normal(48, 1, 1024, scale=1e-3)
    )
    result = quantize(model, tones[:32], *flags)
    assert error(result, tones[32:], 0) > 25
    assert result.summary["search"] is None


@pytest.mark.parametrize("flags", [CHECKED, (), ("--mode", "weights"), ("--mode", "dynamic")])
@pytest.mark.parametrize(
    "angles",
    [
        "u = Unsqueeze(p, last)  a = MatMul(u, f)",
        "u = Unsqueeze(p, one)  t = MatMul(g2, u)  a = Transpose<perm=[0,2,1]>(t)",
    ],
)
def test_positions_beyond_those_of_calibration_keep_their_angles(g, quantize, flags, angles):
    frequencies = np.float32(1e4 ** -(np.arange(32) / 32))[None]
    model = parsed(
        f"""g (float[n,16,32] x, int64[n,16] positions) => (float[n,16,32] y) {{
            p = Cast<to=1>(positions)  {angles}  c = Cos(a)  q = MatMul(x, w)  y = Mul(q, c) }}""",
        last=np.int64([2]),
        one=np.int64([1]),
        f=frequencies,
        g2=frequencies.T.copy(),
        w=g.normal(32, 32, scale=0.2),
    )
    early = {"x": g.normal(16, 16, 32), "positions": np.tile(np.arange(16), (16, 1))}
    result = quantize(model, early, *flags)
    result.data = early | {"positions": early["positions"] + 5000}
    assert result.sqnr() > 30


def test_of_two_layers_at_fault_the_cheap_one_steps_down(g, quantize):
    """Either alone is within the bar, and the second is a little noisier."""
    x = g.input(["n", 32])
    parts = []
    for name, width, offset in (("small", 32, 40), ("large", 2048, 44)):
        weight = np.tile(np.eye(32, dtype=np.float32), width // 32)
        shifted = g.Sum(x, np.float32(offset))
        y = g.Add(g.MatMul(shifted, weight, name=name), np.full(width, -offset, np.float32))
        parts.append(g.Slice(y, np.int64([0]), np.int64([32]), np.int64([1])))
    result = quantize(g.model(g.Sum(*parts)), g.normal(256, 32), "--min-sqnr", 30)
    assert changes(result.summary, "dynamic", "weights", "float") == ["small"]


def correlated(g, rows=512):
    """A layer whose inputs are nearly of rank 4, and whose output is only what is left beside that."""
    basis = np.linalg.qr(g.normal(96, 96))[0]
    weight = np.float32(basis[:, 4:] @ g.normal(92, 24) + 0.1 * basis[:, :4] @ g.normal(4, 24))
    data = np.float32(g.normal(rows, 4) @ basis[:, :4].T + g.normal(rows, 96, scale=1e-3))
    return g.model(g.MatMul(g.input(["n", 96]), weight, name="layer")), data


@pytest.fixture
def compensated(tmp_path, monkeypatch):
    model, data = correlated(Graph())
    monkeypatch.chdir(tmp_path)
    onnx.save(model, "model.onnx")
    np.save("data.npy", data)
    return "quantize", "model.onnx", "--data", "data.npy", "--min-sqnr", 25


def test_compensated_rounding_does_what_no_other_format_could(g, quantize):
    model, data = correlated(g, 544)
    plain = quantize(model, data[:512], "--mode", "weights")
    mended = quantize(model, data[:512], "--min-sqnr", error(plain, data[512:]) + 10)
    assert changes(mended.summary, "compensated") == ["layer"]
    assert error(mended, data[512:]) > error(plain, data[512:]) + 9
    assert stored(mended.model, onnx.TensorProto.INT8) >= 96 * 24


@pytest.mark.parametrize(("group", "axes"), [(1, 2), (2, 1)])
def test_a_conv_is_compensated_through_its_patches(g, quantize, group, axes):
    """The pictures are nearly flat, and the filters all but ignore what is flat."""
    weight = g.normal(8, 8 // group, *[5] * axes)
    weight -= 0.99 * weight.mean(tuple(range(2, 2 + axes)), keepdims=True)
    model = g.model(
        g.Conv(g.input(["n", 8, *[12] * axes]), weight, group=group, dilations=[2] * axes, name="layer")
    )
    data = g.normal(72, 8, *[1] * axes) * (1 + np.float32(np.arange(12)) / 100) + g.normal(
        72, 8, *[12] * axes, scale=1e-4
    )
    plain = quantize(model, data[:64], "--mode", "weights")
    mended = quantize(model, data[:64], "--min-sqnr", error(plain, data[64:], 0) + 1)
    assert changes(mended.summary, "compensated") == ["layer"]


def test_a_recipe_keeps_the_compensation_and_needs_no_data(compensated):
    assert changes(summary_of(*compensated, "--save-recipe", "recipe.json"), "compensated") == ["layer"]
    again = "quantize", "model.onnx", "--recipe", "recipe.json", "-o", "again.onnx"
    summary_of(*again)
    assert Path("again.onnx").read_bytes() == Path("model.int8.onnx").read_bytes()

    recipe = json.loads(Path("recipe.json").read_text())
    stored_form = recipe["layers"][0]["compensation"]
    for change, words in (
        ({"offsets": stored_form["offsets"][:-4]}, "as bitgauge wrote it"),
        ({"offsets": "zz" + stored_form["offsets"][2:]}, "as bitgauge wrote it"),
        ({"count": 2**31 - 1}, "as bitgauge wrote it"),
        ({"count": 1, "offsets": "789c63000000010001"}, "not one for each weight"),
    ):
        recipe["layers"][0]["compensation"] = stored_form | change
        Path("recipe.json").write_text(json.dumps(recipe))
        assert words in refusal(*again)


def test_the_result_depends_on_neither_threads_nor_shards(compensated):
    def written(*flags):
        assert summary_of(*compensated, *flags)["search"]["trials"] > 0
        return Path("model.int8.onnx").read_bytes()

    for index in range(3):
        summary_of("calibrate", *compensated[1:4], "--shard", f"{index}/3", "-o", f"{index}.stats")
    assert (
        written("--threads", 1)
        == written("--threads", 5)
        == written("--stats", "2.stats", "0.stats", "1.stats")
    )


def test_a_range_is_widened_where_the_answer_rests_on_rare_values(g, quantize):
    y = g.MatMul(g.input(["n", 2048, 8]), np.eye(8, dtype=np.float32), name="layer")
    model, data = g.model(g.ReduceMax(y, axes=[1], keepdims=0)), g.normal(64, 2048, 8)
    flags = *CHECKED, "--method", "percentile", "--percentile", 99.9
    forced, mended = quantize(model, data, *flags, "--mode", "static"), quantize(model, data, *flags)
    assert forced.summary["verdict"]["status"] == "failed"
    assert changes(mended.summary, "range") == ["layer"]
    assert input_range(mended.model, "layer")[1] > 1.3 * input_range(forced.model, "layer")[1]
    assert error(mended, g.normal(32, 2048, 8)) > 18


def test_a_layer_that_a_rule_calls_fragile_gets_integer_weights_where_the_check_allows(g, quantize):
    x = g.Relu(g.conv(g.input(["n", 3, 8, 8]), 3, 8))
    model = g.model(*(g.Sigmoid(g.conv(x, 8, 16)) for _ in range(2)))

    def heads(*flags):
        nodes = quantize(model, g.normal(16, 3, 8, 8), *flags).summary["float_nodes"]
        return [node["integer_weights"] for node in nodes if "detector" in node["reason"]]

    assert (heads(), heads(*CHECKED)) == ([False, False], [True, True])


@pytest.mark.parametrize("target", ["vnni", "tensorrt"])
def test_every_target_is_mended(g, quantize, target):
    result = quantize(chain(g, 3, (1,), 600), g.normal(64, 32), *CHECKED, "--target", target)
    assert changes(result.summary, "weights", "float") == ["layer1"]


@pytest.mark.parametrize(
    "body",
    [
        "y = If<then_branch=t () => (float[] u) { [inner] a = MatMul(s, w)  u = Add(a, b) },"
        " else_branch=e () => (float[] v) { v = Neg(x) }>(yes)",
        "z = Scan<num_scan_inputs=1, body=f (float[32] r) => (float[] u) {"
        " [inner] a = MatMul(r, w)  u = Add(a, b) }>(s)  y = Identity(z)",
    ],
    ids=["If", "Scan"],
)
def test_a_layer_in_a_nested_graph_is_mended(g, quantize, body):
    weight = np.linalg.qr(g.normal(32, 32))[0].astype(np.float32) / 10
    model = parsed(
        f"g (float[n,32] x) => (float[n,32] y) {{ s = Sum(x, offset)  {body} }}",
        offset=np.float32(600),
        w=weight,
        b=-600 * weight.sum(0),
        yes=np.bool_(True),
    )
    result = quantize(model, g.normal(64, 32), *CHECKED)
    assert changes(result.summary, "weights") == ["inner"]
    assert error(result, g.normal(32, 32)) > 30


def test_a_model_that_cannot_be_mended_is_not_written(g, files):
    onnx.save(g.model(g.Sin(g.MatMul(g.input(["n", 16]), g.normal(16, 16, scale=1e4)))), "model.onnx")
    np.save("data.npy", g.normal(32, 16))
    message = refusal("quantize", "model.onnx", "--data", "data.npy")
    assert "no quantized model passes the check" in message
    assert sorted(os.listdir()) == ["data.npy", "model.onnx"]
    with pytest.warns(UserWarning, match="fails its check"):
        summary = package.quantize("model.onnx", "data.npy", "out.onnx", mode="weights")
    assert summary["verdict"]["status"] == "failed"


def test_with_no_data_only_safe_choices_are_made(g, files):
    x = g.MatMul(g.input(["n", 4]), g.normal(4, 256), name="small")
    onnx.save(g.model(g.MatMul(x, g.normal(256, 256), name="large")), "model.onnx")
    np.save("data.npy", g.normal(8, 4))
    summary_of("calibrate", "model.onnx", "--data", "data.npy", "-o", "all.stats")
    for flags in ((), ("--stats", "all.stats")):
        summary = summary_of("quantize", "model.onnx", *flags)
        assert (summary["verdict"]["status"], summary["integer_nodes"]) == ("unchecked", {})
        assert {node["name"]: node["integer_weights"] for node in summary["float_nodes"]} == {
            "small": False,
            "large": True,
        }
    assert bitgauge("quantize", "model.onnx").stdout.startswith("unchecked ")


def test_a_model_with_nothing_to_compare_gets_only_safe_choices(files):
    summary = summary_of("quantize", "model.onnx", "--data", "data.npy", "--output-kind", "y=ignored")
    assert (summary["verdict"]["status"], summary["integer_nodes"]) == ("unchecked", {})


@pytest.mark.parametrize(
    ("flags", "unseen"), [((), 10), (("--samples", 12), 28), (("--mode", "dynamic"), 32)]
)
def test_the_check_takes_unseen_samples_first(files, flags, unseen):
    assert (
        summary_of("quantize", "model.onnx", "--data", "data.npy", *flags)["comparison"]["unseen_samples"]
        == unseen
    )


def test_samples_that_calibration_saw_do_not_make_up_for_unseen_ones(g, quantize):
    data = g.random.uniform(-1, 1, (32, 32)).astype(np.float32)
    data[1::4] *= 1.35
    result = quantize(chain(g, 1, ()), data, *CHECKED, "--mode", "static", "--output-kind", "y=signal")
    assert (result.summary["verdict"]["status"], result.summary["comparison"]["samples"]) == ("failed", 8)
    assert error(result, data) > 20


def test_a_verdict_in_doubt_goes_on_to_the_samples_that_calibration_saw(g, quantize):
    model, data = chain(g, 1, ()), g.normal(160, 32)
    measure = quantize(model, data, "--min-sqnr", 5).summary["comparison"]["outputs"][0]["measures"][0]
    in_doubt = 0.25 * measure["value"] + 0.75 * measure["interval"][0]
    assert quantize(model, data, "--min-sqnr", in_doubt).summary["comparison"]["samples"] > 40


def test_a_search_shows_its_progress(compensated):
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen(["bitgauge", *map(str, compensated)], stdout=subprocess.DEVNULL, stderr=theirs):
        os.close(theirs)
        with pytest.raises(OSError):  # noqa: PT011, PT012: reading fails once the command has ended.
            while True:
                shown += os.read(ours, 4096)
    os.close(ours)
    assert b"finding the layers at fault [" in shown
    assert b"trial 1 [" in shown


def test_the_summary_of_any_model_fits_a_screen(g, files):
    x = g.input(["n", 32])
    outputs = [g.MatMul(g.Sum(x, np.float32(600)), np.eye(32, dtype=np.float32))]
    outputs += [g.MatMul(g.Mul(x, np.float32(0)), g.normal(32, 8)) for _ in range(30)]
    outputs += [g.Div(g.Mul(each, np.float32(0)), np.float32(0)) for each in outputs[:9]]
    onnx.save(g.model(*outputs), "model.onnx")
    np.save("data.npy", g.normal(32, 32))
    for command in (("quantize", "model.onnx"), ("evaluate", "model.onnx", "model.int8.onnx")):
        lines = bitgauge(*command, "--data", "data.npy").stdout.splitlines()
        assert 10 < len(lines) <= 25
        assert lines[0].startswith("passed ")
        assert all(word in lines[0] for word in ("×", "er and ", "; "))
