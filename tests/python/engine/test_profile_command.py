import json

import onnx
import onnxruntime
import pytest

from bench.harness import Row
from bench.table import Result, markdown
from support.command import bitgauge, refusal, summary_of
from support.graphs import Graph, residual_network

FEW = ("--runs", 5, "--threads", 1)


@pytest.fixture
def int8(model, photos):
    summary_of("quantize", model, "--data", photos, "--verify", 0, "--exclude", "head")
    return model.with_suffix(".int8.onnx")


def test_two_models_at_several_batch_sizes(model, int8, photos):
    summary = summary_of("profile", model, int8, "--batch", "8,2", "--data", photos, "--layers", *FEW)
    assert [(each["batch"], each["runs"]) for each in summary["batches"]] == [(8, 5), (2, 5)]
    for batch in summary["batches"]:
        assert 0 < batch["speedup"]["low"] <= batch["speedup"]["median"] <= batch["speedup"]["high"]
        for each in batch["models"]:
            times = each["model_time"]
            assert 0 < times["median_ms"] <= times["p90_ms"] <= times["p99_ms"]
            assert times["median_ms"] < each["end_to_end"]["median_ms"]
            assert each["samples_per_second"] == pytest.approx(1e3 * batch["batch"] / times["median_ms"])
            assert sum(node["share"] for node in each["nodes"]) == pytest.approx(1)
            assert sum(kind["nodes"] for kind in each["operators"]) == len(each["nodes"])
        floats, integers = ({kind["op_type"]: kind for kind in each["operators"]} for each in batch["models"])
        assert {kind["arithmetic"] for kind in floats.values()} == {"float"}
        assert (integers["QLinearConv"]["arithmetic"], integers["QLinearConv"]["nodes"]) == ("int8", 3)
        assert (integers["Gemm"]["arithmetic"], integers["QuantizeLinear"]["arithmetic"]) == (
            "float",
            "conversion",
        )


def test_names_stay_text_in_the_table_and_the_trace(tmp_path):
    g, name = Graph(), 'a"b\\\x1b[2J\n'
    onnx.save(g.model(g.Exp(g.input(("n", 65536)), name=name)), tmp_path / "odd.onnx")
    text = bitgauge(
        "profile", tmp_path / "odd.onnx", "--layers", "--trace", tmp_path / "trace.json", *FEW
    ).stdout
    assert all(word in text for word in ("median", "p90", "p99", "samples/s", "end to end", "Exp", "100.0%"))
    assert "\x1b" not in text
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    runs, nodes = ([event for event in events if event["name"] == each] for each in ("run", name))
    assert len(runs) == 5
    for run, node in zip(runs, nodes, strict=True):
        assert node["ph"] == run["ph"] == "X"
        assert run["ts"] <= node["ts"] <= node["ts"] + node["dur"] <= run["ts"] + run["dur"] + 1


def test_min_speedup_sets_the_exit_status(tmp_path):
    for name, size in (("slow", 512), ("fast", 2)):
        g = Graph()
        onnx.save(g.model(g.MatMul(g.input((1, size, size)), "x")), tmp_path / f"{name}.onnx")
    slow, fast = tmp_path / "slow.onnx", tmp_path / "fast.onnx"
    assert bitgauge("profile", slow, fast, "--min-speedup", 2, *FEW).returncode == 0
    done = bitgauge("profile", fast, slow, "--min-speedup", 1, "--json", *FEW)
    assert done.returncode == 3
    assert "below --min-speedup 1" in done.stderr
    assert json.loads(done.stdout)["batches"][0]["speedup"]["median"] < 1


def test_shapes_settle_dynamic_axes(text_model):
    assert "--shape ids=" in refusal("profile", text_model)
    shapes = ("--shape", "4x7", "--shape", "mask=N,7,1")
    assert summary_of("profile", *shapes, text_model, *FEW)["batches"][0]["batch"] == 4
    assert summary_of("profile", text_model, *shapes, "--batch", 3, *FEW)["batches"][0]["batch"] == 3


def test_a_fixed_batch_size_holds_for_both_models(model, tmp_path):
    onnx.save(residual_network(Graph(), (4, 3, 16, 16)), tmp_path / "fixed.onnx")
    assert summary_of("profile", model, tmp_path / "fixed.onnx", *FEW)["batches"][0]["batch"] == 4
    assert "takes 4 at a time" in refusal("profile", model, tmp_path / "fixed.onnx", "--batch", 2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--batch", "2,0"), "--batch must be at least 1"),
        (("--batch", 10**9), "the limit is"),
        (("--runs", 0), "--runs must be"),
        (("--shape", "y=1x2"), 'unknown input "y"'),
        (("--shape", "x=1x2"), "[N, 3, 16, 16]"),
        (("--shape", "1x2"), "fits no input"),
        (("--shape", "x=big"), "--shape must be"),
        (("--min-speedup", 2), "needs two models"),
        (("--device", "tpu"), "cpu, cuda or cuda:N"),
        (("absent.onnx",), "absent.onnx"),
    ],
)
def test_bad_options_are_refused(model, flags, message):
    assert message in refusal("profile", model, *flags)


def test_a_trace_never_replaces_the_model(model):
    assert "would replace the input" in refusal("profile", model, "--trace", model)


@pytest.mark.skipif("CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="it has CUDA")
def test_a_missing_provider_is_named(model):
    assert "CUDA provider" in refusal("profile", model, "--device", "cuda")


def test_the_speed_table_is_one_table_with_marks():
    results = {
        "a": Result([Row("x|y", "1 ms", "3 ms", 3, at_least=2), Row("z", "", "", 2, "%", at_most=1)]),
        "b": Result(skipped="no photographs"),
    }
    lines = markdown("a machine", results).splitlines()
    assert "1 of 2 targets" in lines[0]
    assert lines[4] == r"| a | x\|y | 1 ms | 3 ms | 3× | ≥ 2× | ✓ |  |"
    assert "**missed**" in lines[5]
    assert "no photographs" in lines[6]
