"""FP8 and INT4 for TensorRT, against ONNX's reference implementation and NumPy."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from bench.runtime import sqnr
from support import networks, published
from support.command import bitgauge, refusal, summary_of
from support.graphs import parsed, run, stored
from support.tensorrt import assert_rules, inputs_rounded_at, weight_of

ROOT = Path(__file__).parents[3]
FP8 = ("--target", "tensorrt", "--format", "fp8")
INT4 = ("--target", "tensorrt", "--bits", 4)

ROUNDER = """
#include <cstdio>
#include "formats/float8.h"
int main() {
  using namespace bitgauge::formats::float8;
  for (float x = 0; std::fread(&x, sizeof x, 1, stdin) == 1;) {
    const float row[]{nearest(x), static_cast<float>(byte_of(level_of(x))), value_of(level_of(x))};
    std::fwrite(row, sizeof row, 1, stdout);
  }
}
"""


def reference_float8(values):
    zero = helper.make_tensor("zero", TensorProto.FLOAT8E4M3FN, [], [0])
    text = "g (float[N] x) => (float8e4m3fn[N] y) { y = QuantizeLinear(x, one, zero) }"
    model = parsed(text, 19, one=np.float32(1), zero=zero)
    return ReferenceEvaluator(model).run(None, {"x": values})[0]


def test_fp8_rounding_is_that_of_onnx_for_every_float16(tmp_path):
    (tmp_path / "round.cpp").write_text(ROUNDER)
    flags = ["-std=c++20", "-O2", "-ffp-contract=off", f"-I{ROOT / 'src'}", f"-I{ROOT / 'include'}"]
    subprocess.run(["g++", *flags, "round.cpp", "-o", "round"], cwd=tmp_path, check=True)
    values = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
    output = subprocess.run(
        tmp_path / "round", input=values.tobytes(), capture_output=True, check=True
    ).stdout
    nearest, byte, level = np.frombuffer(output, np.float32).reshape(-1, 3).T

    with np.errstate(invalid="ignore"):
        expected = reference_float8(values).astype(np.float32)
    assert np.isnan(expected).sum() == 2046 and (np.abs(expected[np.abs(values) > 448]) == 448).all()
    np.testing.assert_array_equal(nearest, expected)
    np.testing.assert_array_equal(
        byte.astype(np.uint8).view(reference_float8(values[:1]).dtype).astype(np.float32), expected
    )
    np.testing.assert_array_equal(level[~np.isnan(values)], expected[~np.isnan(values)])


def test_fp8_layers_have_the_nearest_weights_and_room_beyond_the_samples(quantize, g):
    weight, data = g.normal(64, 32) * np.geomspace(1e-3, 1, 32, dtype=np.float32), g.normal(64, 64)
    result = quantize(g.model(g.MatMul(g.input(["N", 64]), weight, name="layer")), data, *FP8)
    levels, scales, attributes = weight_of(result.model, "layer")
    np.testing.assert_allclose(scales, np.abs(weight).max(0) / 448, rtol=1e-6)
    np.testing.assert_array_equal(
        levels.ravel(), reference_float8((weight / scales).ravel()).astype(np.float32)
    )
    assert attributes == {"axis": 1}
    assert result.summary["format"] == "fp8"
    assert sqnr(1.9 * data @ weight, run(result.model, 1.9 * data, False)[0]) > 26
    assert_rules(result.model)


def test_convolutions_without_an_fp8_kernel_stay_float(quantize, g):
    x = g.Relu(g.conv(g.input(["N", 3, 8, 8]), 3, 16, name="few"))
    x = g.conv(g.conv(x, 16, 16, size=7, name="wide"), 16, 16, group=16, name="depthwise")
    result = quantize(g.model(g.conv(x, 16, 32, name="plain")), g.normal(16, 3, 8, 8), *FP8)
    assert {name for name, reason in result.reasons.items() if "no FP8 kernel" in reason} == {
        "few",
        "wide",
        "depthwise",
    }
    assert inputs_rounded_at(result.model, "plain") == [True, True, False]
    assert_rules(result.model)


def test_fp8_weights_are_compensated_when_a_budget_needs_it(quantize, g):
    # The inputs span few directions, so the other weights can make up for nearly all of one's error.
    data = g.normal(512, 4) @ g.normal(4, 128)
    model = g.model(g.MatMul(g.input(["N", 128]), g.normal(128, 64), name="layer"))
    plain = quantize(model, data, *FP8)
    mended = quantize(model, data, *FP8, "--min-sqnr", plain.sqnr(fused=False) + 1.5)
    assert inputs_rounded_at(mended.model, "layer") == [True, True]
    assert "compensated" in [change["change"] for change in mended.summary["search"]["changes"]]
    assert mended.sqnr(fused=False) > plain.sqnr(fused=False) + 1.5


@pytest.mark.parametrize(("flags", "suffix"), [(FP8, "fp8"), (INT4, "int4")])
def test_a_recipe_and_a_report_serve_each_format(tmp_path, monkeypatch, g, flags, suffix):
    monkeypatch.chdir(tmp_path)
    onnx.save(networks.encoder(g), "model.onnx")
    np.savez("data.npz", **networks.sentences(g, 64))
    saving = ("--save-recipe", "recipe.json", "--report", "report.html")
    done = bitgauge("quantize", "model.onnx", "--data", "data.npz", *flags, *saving)
    assert done.returncode == 0, done.stderr
    assert ("in FP8" in done.stdout) == (suffix == "fp8")
    assert '"errors_missing":""' in Path("report.html").read_text()
    assert '"times_missing":""' in Path("report.html").read_text()
    summary_of("quantize", "model.onnx", "--recipe", "recipe.json", "-o", "again.onnx")
    assert Path("again.onnx").read_bytes() == Path(f"model.{suffix}.onnx").read_bytes()
    assert (
        summary_of("evaluate", "model.onnx", "again.onnx", "--data", "data.npz")["verdict"]["status"]
        == "passed"
    )
    assert len(summary_of("profile", "again.onnx", "--data", "data.npz", "--runs", 2)["batches"]) == 1


def test_the_check_keeps_a_relu_that_onnx_runtime_would_drop_before_fp8(quantize, g):
    x = g.Relu(g.conv(g.input(["N", 16, 8, 8]), 16, 16))
    result = quantize(
        g.model(g.conv(x, 16, 16)), g.normal(32, 16, 8, 8), *FP8, "--mode", "static", "--verify", 32
    )
    (output,) = result.summary["comparison"]["outputs"]
    assert output["sqnr_db"] == pytest.approx(result.sqnr(fused=False), abs=2)


def test_fp8_from_statistics_is_the_same_file(files):
    summary_of("calibrate", "model.onnx", "--data", "data.npy", "-o", "all.stats")
    summary_of("quantize", "model.onnx", "--data", "data.npy", *FP8, "-o", "direct.onnx")
    summary_of(
        "quantize", "model.onnx", "--data", "data.npy", "--stats", "all.stats", *FP8, "-o", "merged.onnx"
    )
    assert Path("direct.onnx").read_bytes() == Path("merged.onnx").read_bytes()


def plainly_rounded(weight, block):
    blocks = weight.reshape(-1, block, weight.shape[1])
    steps = np.maximum(blocks.max(1, keepdims=True) / 7, blocks.min(1, keepdims=True) / -8)
    return (np.rint(blocks / steps) * steps).reshape(weight.shape)


@pytest.mark.parametrize(
    ("inputs", "flags", "block"), [(128, (), 64), (256, ("--block", 128), 128), (192, ("--block", 128), 64)]
)
def test_int4_weights_are_symmetric_blocks_guided_by_the_samples(quantize, g, inputs, flags, block):
    weight, data = (
        g.normal(inputs, 33),
        g.normal(2048, 8) @ g.normal(8, inputs) + g.normal(2048, inputs, scale=0.1),
    )
    model = g.model(g.Gemm(g.input(["N", inputs]), weight.T.copy(), g.normal(33), transB=1, name="layer"))
    result = quantize(model, data, *INT4, *flags, "--samples", 2048)
    levels, scales, attributes = weight_of(result.model, "layer")
    assert attributes == {"axis": 0, "block_size": block}
    assert stored(result.model, TensorProto.INT4) == weight.size and (levels.min(), levels.max()) == (-8, 7)
    rounded = levels * scales.repeat(block, 0)
    assert (
        sqnr(data @ weight, data @ rounded) > sqnr(data @ weight, data @ plainly_rounded(weight, block)) + 6
    )
    assert result.sqnr(fused=False) > 26
    assert_rules(result.model)


def test_a_decoder_in_int4_keeps_standard_attention_and_one_table(tmp_path):
    folder = published.language_model(tmp_path / "model")
    summary = summary_of("quantize", folder, *INT4, "-o", tmp_path / "out")
    model = onnx.load(tmp_path / "out/model.onnx")
    assert {layer["bits"] for layer in summary["blocks"]["layers"]} == {4}
    assert stored(model, TensorProto.INT4) > 0
    assert_rules(model)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--format", "fp8"), "target portable cannot run FP8; only tensorrt can"),
        (("--format", "fp8", "--target", "openvino"), "target openvino cannot run FP8; only tensorrt can"),
        (("--format", "fp4"), "--format must be one of int8|fp8"),
        ((*FP8, "--bits", 4), "--bits stores weights in blocks, so it takes no --format"),
        (("--target", "tensorrt", "--bits", 8), "choose portable, vnni or injected, or --bits 4"),
        (("--target", "tensorrt", "--max-size", "1MB"), "choose portable, vnni or injected, or --bits 4"),
        (("--target", "openvino", "--bits", 4), "choose portable, vnni, tensorrt or injected"),
        ((*INT4, "--block", 32), "--block must be 64 or 128 for target tensorrt, but is 32"),
        (INT4, "that takes a MatMul or Gemm with a multiple of 64 inputs"),
    ],
)
def test_a_format_that_the_target_cannot_run_is_refused(files, flags, message):
    assert message in refusal("quantize", "model.onnx", "--data", "data.npy", *flags)


@pytest.mark.parametrize(
    ("flags", "change", "message"),
    [
        (("--bits", 4, "--block", 64), {"target": "tensorrt"}, "were rounded with zero points"),
        (("--bits", 4), {"target": "tensorrt"}, "a length of 64 or 128"),
        (FP8, {"target": "vnni"}, '"recipe.json": target vnni cannot run FP8'),
    ],
)
def test_a_recipe_that_is_moved_to_another_target_is_checked(
    tmp_path, monkeypatch, g, flags, change, message
):
    monkeypatch.chdir(tmp_path)
    onnx.save(g.model(g.MatMul(g.input(["N", 128]), g.normal(128, 64))), "model.onnx")
    summary_of("quantize", "model.onnx", *flags, "--save-recipe", "recipe.json")
    Path("recipe.json").write_text(json.dumps(json.loads(Path("recipe.json").read_text()) | change))
    assert message in refusal("quantize", "model.onnx", "--recipe", "recipe.json")


@pytest.mark.parametrize("wholly", [False, True])
def test_a_model_that_was_trained_in_int8_is_not_mixed_with_fp8(tmp_path, g, wholly):
    grid = np.float32(0.05), np.int8(0)
    x = g.DequantizeLinear(g.QuantizeLinear(g.input(["N", 32]), *grid), *grid)
    weight = g.DequantizeLinear(np.int8(20 * g.normal(32, 32)), *grid) if wholly else g.normal(32, 32)
    onnx.save(g.model(g.MatMul(x, weight)), tmp_path / "model.onnx")
    assert "does not mix with FP8" in refusal("quantize", tmp_path / "model.onnx", *FP8)
