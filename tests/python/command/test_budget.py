"""A budget replaces the default bars, and is judged on samples that calibration skipped."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import bitgauge
from bench.process import measure
from bench.runtime import session
from support.command import FEW_THREADS, refusal, summary_of
from support.graphs import Graph, input_range, run
from support.measures import about_the_mean, changes
from support.networks import chain, linear


@pytest.mark.parametrize("fragile", [(2,), (0, 5), ()])
def test_only_the_layers_that_cause_the_error_become_float(g, quantize, fragile):
    data = g.normal(120, 32)
    result = quantize(chain(g, fragile=fragile), data, "--min-sqnr", 25, "--batch", 5)
    budget = result.summary["budget"]
    assert sorted(budget["made_float"]) == [f"layer{index}" for index in fragile]
    assert all("check" in result.reasons[name] for name in budget["made_float"])
    assert (budget["samples"], result.summary["data"]["samples"]) == (30, 120)
    expected, actual = (
        np.concatenate([run(model, batch)[0] for batch in np.split(data, 24)[1::4]])
        for model in (result.original, result.model)
    )
    assert 25 <= budget["sqnr_db"] == pytest.approx(about_the_mean(expected, actual), abs=0.3)


def test_calibration_does_not_see_the_samples_that_judge(g, quantize):
    data = g.random.uniform(-1, 1, (16, 32)).astype(np.float32)
    data[1::4] *= 1.2
    result = quantize(chain(g, 1, ()), data, "--min-sqnr", 5, "--method", "minmax")
    np.testing.assert_allclose(input_range(result.model, "layer0"), (-1, 1), atol=0.02)


def test_a_layer_that_a_static_range_hurts_becomes_dynamic_and_not_float(g, quantize):
    data = g.normal(64, 32)
    data[0] *= 100
    y = linear(
        g,
        g.LayerNormalization(linear(g, g.input(["n", 32]), 32, 32, "first"), np.ones(32, np.float32)),
        32,
        8,
    )
    result = quantize(g.model(y), data, "--min-sqnr", 30)
    assert (result.summary["budget"]["made_dynamic"], result.summary["budget"]["made_float"]) == (
        ["first"],
        [],
    )
    assert result.kernels["DynamicQuantizeMatMul"] == 1


def test_convs_fall_back_to_float(g, quantize):
    x = g.conv(g.Relu(g.conv(g.input(["n", 3, 8, 8]), 3, 8)), 8, 8)
    x = g.Conv(
        g.Sum(x, np.float32(80)),
        np.eye(8, dtype=np.float32)[:, :, None, None],
        np.full(8, -80, np.float32),
        name="bad",
    )
    result = quantize(g.model(g.conv(x, 8, 4)), g.normal(32, 3, 8, 8), "--min-sqnr", 27)
    assert result.summary["budget"]["made_float"] == ["bad"]
    assert result.kernels["QLinearConv"] == 3


@pytest.mark.parametrize("layers", [4, 16, 48])
def test_trials_do_not_grow_with_the_layers(g, quantize, layers):
    result = quantize(chain(g, layers, range(0, layers, 2)), g.normal(64, 32), "--min-sqnr", 20)
    assert 1 < result.summary["budget"]["trials"] <= 8


@pytest.fixture
def classifier(tmp_path, monkeypatch):
    g = Graph()
    model, data = chain(g), g.normal(400, 32)
    onnx.save(model, tmp_path / "model.onnx")
    np.save(tmp_path / "data.npy", data)
    labels = run(model, data)[0].argmax(1)
    np.savetxt(tmp_path / "labels.csv", labels, "%d")
    monkeypatch.chdir(tmp_path)
    return data, labels


def accuracy(path, data, labels):
    return 100 * np.mean(session(path).run(None, {"x": data})[0].argmax(1) == labels)


def test_a_drop_in_accuracy_is_judged_by_labels(classifier):
    data, labels = classifier
    flags = ("quantize", "model.onnx", "--data", "data.npy", "--labels", "labels.csv")
    assert summary_of(*flags, "--max-drop", 100)["budget"]["drop"] > 5
    budget = summary_of(*flags, "--max-drop", 5)["budget"]
    assert "layer2" in budget["made_float"]
    assert 5 >= budget["drop"] == pytest.approx(100 - accuracy("model.int8.onnx", data[1::4], labels[1::4]))


@pytest.mark.filterwarnings("ignore:quantize. the INT8 model is slower")
@pytest.mark.parametrize("mode", ["static", "dynamic"])
def test_python_takes_any_metric_and_an_iterator(classifier, mode):
    data, labels = classifier
    summary = bitgauge.quantize(
        "model.onnx",
        iter(np.split(data, 8)),
        "out.onnx",
        mode=mode,
        max_drop=5,
        metric=lambda path: accuracy(path, data, labels),
    )
    assert "layer2" in changes(summary, "range", "compensated", "weights", "float")
    assert 5 >= summary["budget"]["drop"] == pytest.approx(100 - accuracy("out.onnx", data, labels))


@pytest.mark.filterwarnings("ignore:quantize. the INT8 model is slower")
def test_an_iterator_gives_the_bytes_of_a_file(classifier):
    bitgauge.quantize("model.onnx", iter(np.split(classifier[0], 80)), "out.onnx", min_sqnr=27)
    summary_of("quantize", "model.onnx", "--data", "data.npy", "--batch", 5, "--min-sqnr", 27)
    assert Path("out.onnx").read_bytes() == Path("model.int8.onnx").read_bytes()


@pytest.mark.parametrize(
    ("metric", "error"),
    [(lambda _: 1 / 0, ZeroDivisionError), (lambda _: np.nan, ValueError), (3, TypeError)],
)
def test_a_metric_that_fails_writes_nothing(classifier, metric, error):
    with pytest.raises(error):
        bitgauge.quantize("model.onnx", classifier[0], "out.onnx", max_drop=1, metric=metric)
    assert not Path("out.onnx").exists()


def test_statistics_are_judged_on_other_data(classifier):
    summary_of("calibrate", "model.onnx", "--data", "data.npy", "-o", "all.stats")
    other = Graph(1).normal(30, 32)
    np.save("other.npy", other)
    flags = ("quantize", "model.onnx", "--stats", "all.stats", "--min-sqnr", 27)
    assert summary_of(*flags, "--data", "data.npy")["comparison"]["unseen_samples"] == 100
    budget = summary_of(*flags, "--data", "other.npy")["budget"]
    expected, actual = (run(onnx.load(name), other)[0] for name in ("model.onnx", "model.int8.onnx"))
    assert (budget["samples"], budget["sqnr_db"]) == (
        30,
        pytest.approx(about_the_mean(expected, actual), abs=0.3),
    )


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--min-sqnr", 90), "the budget cannot be met"),
        (("--min-sqnr", "nan"), "--min-sqnr must be"),
        (("--max-drop", 1), "needs --labels"),
        (("--max-drop", -1, "--labels", "labels.csv"), "at least 0"),
        (("--labels", "labels.csv"), "needs --max-drop"),
        (("--max-drop", 1, "--labels", "labels.csv", "-o", "labels.csv"), "labels.csv"),
    ],
)
def test_a_budget_that_cannot_be_kept_is_refused_and_changes_no_file(classifier, flags, words):
    Path("model.int8.onnx").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert words in refusal("quantize", "model.onnx", "--data", "data.npy", *flags)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_readers_of_a_table_fall_back_together(g, quantize):
    table = g.normal(1100, 64)
    table[:, 0] = 100
    table = g.constant(table)
    words = g.input(["n"], dtype=np.int64)
    x = g.Add(g.Gather(table, words, name="one"), g.Gather(table, g.Neg(words), name="other"))
    y = linear(g, g.Mul(x, np.float32(np.arange(64) > 0)), 64, 8)
    budget = quantize(g.model(y), np.arange(200), "--min-sqnr", 28).summary["budget"]
    assert sorted(budget["made_float"]) == ["one", "other"]


def test_a_tied_matrix_does_not_pass_for_a_quiet_layer(g, tmp_path):
    table = g.constant(g.normal(200, 32))
    y = g.Gemm(g.Tanh(g.Gather(table, g.input(["n"], dtype=np.int64))), table, transB=1)
    onnx.save(g.model(y), tmp_path / "model.onnx")
    np.save(tmp_path / "data.npy", np.arange(20))
    assert "cannot be met" in refusal(
        "quantize", tmp_path / "model.onnx", "--data", tmp_path / "data.npy", "--min-sqnr", 100
    )


@pytest.mark.parametrize("broken", [1, 21], ids=["ranking", "judging"])
def test_a_judging_sample_on_which_the_model_fails_is_named(g, tmp_path, broken):
    y = linear(g, g.Gather(g.normal(50, 32), g.input(["n"], dtype=np.int64)), 32, 8)
    onnx.save(g.model(y), tmp_path / "model.onnx")
    (tmp_path / "data").mkdir()
    for number in range(24):
        np.save(tmp_path / f"data/{number}.npy", [50 if number == broken else number])
    message = refusal("quantize", tmp_path / "model.onnx", "--data", tmp_path / "data", "--min-sqnr", 10)
    assert message.startswith(f'bitgauge: on "{broken}.npy": ')
    assert "failed to run" in message


def test_signal_to_noise_is_judged_on_256_samples_and_reads_no_further(g, quantize):
    y = linear(g, g.Gather(g.normal(50, 32), g.input(["n"], dtype=np.int64)), 32, 8)
    words = np.arange(1600) % 50
    words[17 * 64] = 50  # In the fifth batch of those that are held out.
    budget = quantize(g.model(y), words, "--min-sqnr", 10, "--batch", 64).summary["budget"]
    assert budget["samples"] == 256


def test_outputs_too_large_to_keep_are_judged_alike_in_constant_memory(g, tmp_path):
    narrow = chain(g, 3).graph.output[0].name
    model = g.model(g.Tile(narrow, np.int64([1, 8192])))  # 1 MiB for each sample.
    onnx.save(model, tmp_path / "model.onnx")
    data = g.normal(320, 32)
    np.save(tmp_path / "data.npy", data)
    flags = ("quantize", tmp_path / "model.onnx", "--data", tmp_path / "data.npy", "--min-sqnr", 27)
    budget = summary_of(*flags)["budget"]
    expected, actual = (
        run(each, data[1::4])[0][:, :32] for each in (model, onnx.load(tmp_path / "model.int8.onnx"))
    )
    assert budget["made_float"] == ["layer2"]
    assert budget["sqnr_db"] == pytest.approx(about_the_mean(expected, actual), abs=1)
    peaks = []
    for count in (160, 640):
        np.save(tmp_path / "data.npy", g.normal(count, 32))
        peaks.append(measure(["bitgauge", *flags, *FEW_THREADS]).peak_mb)
    assert peaks[1] < peaks[0] + 20
