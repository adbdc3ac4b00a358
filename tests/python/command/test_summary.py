"""What quantize and evaluate report."""

import os
import pty
import re
import subprocess

import numpy as np
import onnx
import pytest

from support.command import bitgauge, refusal, summary_of
from support.graphs import Graph, run
from support.measures import about_the_mean, failures


def test_the_figures_equal_those_from_numpy(files):
    data = np.load("data.npy")[:32]
    np.save("data.npy", data)
    quantized = summary_of("quantize", "model.onnx", "--data", "data.npy")
    (expected,), (actual,) = (run(onnx.load(name), data) for name in ("model.onnx", "model.int8.onnx"))
    labels = np.where(np.arange(32) % 4 == 0, expected.argmin(1), expected.argmax(1))
    np.savetxt("labels.csv", labels, fmt="%d")
    evaluated = summary_of(
        "evaluate",
        "model.onnx",
        "model.int8.onnx",
        "--data",
        "data.npy",
        "--labels",
        "labels.csv",
        "--batch",
        7,
    )

    for summary in (quantized, evaluated):
        comparison = summary["comparison"]
        (output,) = comparison["outputs"]
        assert output["sqnr_db"] == pytest.approx(about_the_mean(expected, actual), abs=0.01)
        assert comparison["top1_agreement"] == np.mean(expected.argmax(1) == actual.argmax(1))
        assert comparison["speedup"] == pytest.approx(comparison["float_ms"] / comparison["int8_ms"])
        assert summary["int8_model"]["bytes"] == (files / "model.int8.onnx").stat().st_size
    assert evaluated["comparison"]["float_accuracy"] == 0.75
    assert evaluated["comparison"]["int8_accuracy"] == np.mean(actual.argmax(1) == labels)


def evaluate_scaled(files, shape, factors):
    """Evaluates the identity against a model that multiplies by `factors`."""
    for name, scale in (("a.onnx", 1), ("b.onnx", factors)):
        g = Graph()
        onnx.save(g.model(g.Mul(g.input(["n", *shape]), np.float32(scale), output="y")), files / name)
    np.save("data.npy", g.normal(16, *shape))
    return summary_of("evaluate", "a.onnx", "b.onnx", "--data", "data.npy")


@pytest.mark.parametrize(("shape", "axis"), [((200,), 1), ((6, 200), 2), ((200, 4, 4), 1), ((4, 4, 200), 3)])
def test_one_lost_channel_is_noticed(files, shape, axis):
    factors = np.ones(shape)
    np.moveaxis(factors, axis - 1, 0)[7] = 0
    summary = evaluate_scaled(files, shape, factors)
    worst = summary["comparison"]["outputs"][0]["worst_channel"]
    assert worst == pytest.approx({"axis": axis, "index": 7, "sqnr_db": 0}, abs=0.5)
    assert "worst_channel_db" in failures(summary)


@pytest.mark.parametrize(
    ("factor", "words"), [(1.5, "signal-to-noise 5.4 dB"), (np.inf, "NaN or infinite values 128")]
)
def test_the_verdict_says_what_is_wrong(files, factor, words):
    verdict = evaluate_scaled(files, (8,), factor)["verdict"]
    assert verdict["status"] == "failed"
    assert words in verdict["text"]


def test_the_summary_says_when_int8_is_slower(g, quantize):
    x = g.input(["n", 16, 64, 64])
    for _ in range(5):
        x = g.conv(x, 16, 16, strides=[2, 2])
    result = quantize(g.model(x), g.normal(4, 16, 64, 64), "--verify", 4)
    assert ("slower" in result.warnings) == (result.summary["comparison"]["speedup"] < 1)


def test_a_much_slower_model_gets_the_warning(files):
    g = Graph()
    x = g.input(["n", 3, 16, 16])
    onnx.save(g.model(g.Identity(x, output="y")), "light.onnx")
    onnx.save(g.model(g.conv(g.conv(g.conv("y", 3, 512), 512, 512), 512, 3)), "heavy.onnx")
    summary = summary_of("evaluate", "light.onnx", "heavy.onnx", "--data", "data.npy", "--samples", 1)
    assert any("is slower" in warning for warning in summary["warnings"])


def test_text_has_every_part_and_shows_names_as_text(files):
    model = onnx.load("model.onnx")
    model.graph.node.append(onnx.helper.make_node("Softmax", ["y"], ["\x1b[2Jp"], "evil\n\x9b\x1b]0;"))
    model.graph.output[0].name = "\x1b[2Jp"
    onnx.save(model, "model.onnx")
    done = bitgauge("quantize", "model.onnx", "--data", "data.npy")
    assert (done.returncode, done.stderr) == (0, "")
    for part in (
        "3 Conv",
        "smaller",
        " ms → ",
        "as classes: divergence",
        "agreement",
        'Softmax "evil\\n',
        "no integer kernel",
    ):
        assert part in done.stdout
    assert not re.search("[\x1b\x9b]", done.stdout)
    assert (
        summary_of("quantize", "model.onnx", "--data", "data.npy")["float_nodes"][0]["name"]
        == "evil\n\x9b\x1b]0;"
    )


def test_a_terminal_gets_a_progress_bar(files):
    ours, theirs = pty.openpty()
    subprocess.run(
        ["bitgauge", "quantize", "model.onnx", "--data", "data.npy"],
        stdout=subprocess.DEVNULL,
        stderr=theirs,
        check=True,
    )
    assert re.search(rb"calibrating \[=+>? *\] 40/40", os.read(ours, 4096))
    os.close(ours)
    os.close(theirs)


def test_help_and_version():
    assert re.fullmatch(r"bitgauge \d+\.\d+\.\d+\n", bitgauge("--version").stdout)
    assert "evaluate" in bitgauge("--help").stdout
    assert "--method mse|minmax|percentile|entropy" in bitgauge("quantize", "--help").stdout
    assert "frobnicate" in refusal("frobnicate")


def test_an_output_whose_shape_always_differs_says_so(files):
    for name, repeats in (("short.onnx", 1), ("long.onnx", 2)):
        g = Graph()
        onnx.save(g.model(g.Tile(g.input(["n", 5]), np.int64([1, repeats]))), name)
    np.save("data.npy", np.ones((4, 5), np.float32))
    assert failures(summary_of("evaluate", "short.onnx", "long.onnx", "--data", "data.npy")) == {
        "other_shape"
    }


def test_a_sequence_is_not_taken_for_class_scores(files):
    g = Graph()
    onnx.save(g.model(g.Neg(g.input(["n", "length"]))), "model.onnx")
    os.mkdir("waves")
    for length in (20, 30):
        np.save(f"waves/{length}.npy", g.normal(1, length))
    summary = summary_of("evaluate", "model.onnx", "model.onnx", "--data", "waves")
    assert summary["comparison"]["top1_agreement"] is None
