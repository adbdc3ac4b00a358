"""Bad input gives one message, and nothing is lost or left behind."""

import os
import re
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

from support.command import bitgauge, refusal, summary_of
from support.graphs import Graph

COMMAND = ("quantize", "model.onnx", "--data", "data.npy")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def refused(files, monkeypatch):
    """Runs a command that must fail and change no file, scratch files and an earlier output included."""
    (files / "model.int8.onnx").write_text("an earlier output")
    monkeypatch.setenv("TMPDIR", str(files))

    def check(*arguments, **options):
        before = contents(files)
        message = refusal(*arguments, **options)
        assert contents(files) == before
        return message

    return check


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.9999])
def test_a_truncated_model(files, refused, share):
    whole = (files / "model.onnx").read_bytes()
    (files / "model.onnx").write_bytes(whole[: int(len(whole) * share)])
    assert '"model.onnx" is not an ONNX model, or is truncated' in refused(*COMMAND)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda graph: graph.initializer[0].dims.append(1 << 40), "holds 432 values"),
        (lambda graph: graph.node[0].ClearField("input"), "input size 0"),
        (lambda graph: graph.node[0].input.__setitem__(0, "y"), "depends on itself"),
        (lambda graph: graph.node[0].input.__setitem__(0, "ghost"), "ghost"),
        (lambda graph: setattr(graph.node[1], "op_type", "Frobnicate"), "Frobnicate"),
        (lambda graph: graph.node[3].input.__setitem__(1, "c0"), "kernel channels"),
    ],
)
def test_a_broken_graph(refused, damage, words):
    model = onnx.load("model.onnx")
    damage(model.graph)
    onnx.save(model, "model.onnx")
    message = refused(*COMMAND)
    assert words in message
    assert '"model.onnx"' in message


@pytest.mark.parametrize(
    ("location", "words"),
    [
        ("gone.bin", "No such file"),
        ("../weights.bin", "outside"),
        ("/weights.bin", "outside"),
        ("short.bin", "past the end"),
    ],
)
def test_bad_external_data(files, refused, location, words):
    onnx.save(onnx.load("model.onnx"), "model.onnx", save_as_external_data=True, location="weights.bin")
    (files / "short.bin").write_bytes(b"0" * 100)
    model = onnx.load("model.onnx", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    (files / "model.onnx").write_bytes(model.SerializeToString())
    assert words in refused(*COMMAND)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--method", "best"), "--method must be one of mse|"),
        (("--target", "gpu"), "--target"),
        (("--samples", 0), "--samples"),
        (("--batch", 0), "--batch"),
        (("--batch", "many"), "--batch"),
        (("--threads", -1), "--threads"),
        (("--verify", -1), "--verify"),
        (("--percentile", 99), "--method percentile"),
        (("--method", "percentile", "--percentile", 0.99), "percentile must be above 50"),
        (("--exclude", "steem"), '"steem" is neither a node'),
        (("-o", "missing/out.onnx"), "No such file"),
        (("-o", ""), "--output is empty"),
        (("--output=", "--json"), "--output is empty"),
        (("--exclude", ""), "--exclude is empty"),
        (("--report", ""), "--report is empty"),
        (("-o", "."), "not a regular file"),
        (("-o", "model.onnx"), "would replace the input"),
        (("-o", "data.npy"), "would replace the input"),
    ],
)
def test_a_bad_flag(refused, flags, words):
    assert words in refused(*COMMAND, *flags)


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_output_that_is_the_input_by_another_name(refused, link):
    link("model.onnx", "alias.onnx")
    assert "would replace the input" in refused(*COMMAND, "-o", "alias.onnx")


def test_missing_files_and_a_wrong_shape(files, refused):
    assert '"nothing.onnx": No such file' in refused("quantize", "nothing.onnx", "--data", "data.npy")
    assert "nowhere" in refused("quantize", "model.onnx", "--data", "nowhere")
    np.save("data.npy", np.zeros((5, 16, 16, 3), np.float32))
    assert "channels-first" in refused(*COMMAND)


def test_a_list_that_takes_the_model_is_named(refused):
    message = refused("quantize", "--stats", "a.stats", "b.stats", "model.onnx", "--verify", 0)
    assert '--stats took "model.onnx", so put the model before it' in message


def test_data_that_leaves_nothing_to_quantize(refused):
    np.save("data.npy", np.full((4, 3, 16, 16), np.nan, np.float32))
    assert re.search('on the samples of "data.npy", tensor ".*" held no finite value', refused(*COMMAND))


def test_outputs_without_a_finite_value_do_not_agree(files):
    g = Graph()
    onnx.save(g.model(g.Neg(g.input(["n", 5]))), "model.onnx")
    np.save("data.npy", np.full((4, 5), np.nan, np.float32))
    summary = summary_of("evaluate", "model.onnx", "model.onnx", "--data", "data.npy")
    assert summary["comparison"]["top1_agreement"] is None


def test_swapped_models_get_a_warning(files):
    def warns(*models):
        return "seem swapped" in str(summary_of("evaluate", *models, "--data", "data.npy")["warnings"])

    summary_of(*COMMAND)
    assert warns("model.int8.onnx", "model.onnx")
    assert not warns("model.onnx", "model.int8.onnx")


def test_a_full_disk(refused):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    assert "File too large" in refused(*COMMAND, preexec_fn=limit)
    # With nothing to calibrate, the first file to be written is the output.
    summary_of("calibrate", *COMMAND[1:], "-o", "all.stats")
    assert '"model.int8.onnx": File too large' in refused(
        *COMMAND[:2], "--stats", "all.stats", preexec_fn=limit
    )


def test_models_that_cannot_be_compared(refused):
    g = Graph()
    onnx.save(g.model(g.Relu(g.input(["n", 3, 16, 16], "pixels"))), "other.onnx")
    assert 'takes "pixels" (float32' in refused("evaluate", "model.onnx", "other.onnx", "--data", "data.npy")
    g = Graph()
    onnx.save(g.model(g.Relu(g.input(["n", 3, 16, 20]))), "wider.onnx")
    message = refused("evaluate", "model.onnx", "wider.onnx", "--data", "data.npy")
    assert '"wider.onnx" takes "x" (float32 [N, 3, 16, 20])' in message
    np.savetxt("labels.csv", [10] * 40, fmt="%d")
    labelled = ("--data", "data.npy", "--labels", "labels.csv")
    assert "classes 0 to 9" in refused("evaluate", "model.onnx", "model.onnx", *labelled)
    assert "class scores" in refused("evaluate", "other.onnx", "other.onnx", *labelled)


def catches(process, number):
    mask = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{process.pid}/status").read_text())[1]
    return int(mask, 16) >> (number - 1) & 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_the_earlier_output(files, stop):
    summary_of(*COMMAND, "--verify", 0)
    np.lib.format.open_memmap("long.npy", "w+", np.float32, (50_000, 3, 16, 16))
    names, earlier = set(files.iterdir()), (files / "model.int8.onnx").read_bytes()
    with subprocess.Popen(
        ["bitgauge", "quantize", "model.onnx", "--data", "long.npy"], stderr=subprocess.PIPE, text=True
    ) as process:
        while not catches(process, signal.SIGTERM) and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(stop)
        assert process.communicate()[1] == "bitgauge: interrupted; nothing was written\n"
    assert process.returncode == 128 + stop
    assert (set(files.iterdir()), (files / "model.int8.onnx").read_bytes()) == (names, earlier)


def test_damaged_bytes_never_crash(files):
    whole = np.frombuffer((files / "model.onnx").read_bytes(), np.uint8)
    structure = np.r_[0:900, len(whole) - 120 : len(whole)]
    for seed in range(60):
        random, damaged = np.random.default_rng(seed), whole.copy()
        damaged[random.choice(structure)] ^= 1 << random.integers(7)
        (files / "damaged.onnx").write_bytes(damaged.tobytes())
        done = bitgauge("quantize", "damaged.onnx", "--data", "data.npy", "--samples", 1, "--verify", 0)
        assert (done.returncode, done.stderr.count("\n")) in ((0, 0), (1, 1)), (seed, done.stderr)
