"""State is carried from step to step, in calibration and in the check."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile

import bitgauge as package
from support import published
from support.command import refusal, summary_of
from support.generation import Generator, divergence, streamed
from support.graphs import Graph, parsed, run

OBSERVED = ("--mode", "static", "--method", "minmax", "--verify", 0, "--save-recipe", "recipe.json")


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ranges():
    return json.loads(Path("recipe.json").read_text())["ranges"]


def decibels(exact, other):
    return 10 * np.log10(np.var(exact) / np.mean((exact - other) ** 2))


def adder(path, before="state", after="stateN", leak=0.0):
    """Its state is the sum of all that it has been given."""
    model = parsed(
        f"""g (float[N, 64] x, float[N, 64] {before}) => (float[N, 64] y, float[N, 64] {after}) {{
            sum = Add(x, {before})
            y = MatMul(sum, w)
            {after} = Add(sum, leak)
        }}""",
        w=Graph().normal(64, 64),
        leak=np.float32(leak),
    )
    onnx.save(model, path)
    return model


@pytest.fixture
def rows():
    steps = np.random.default_rng(0).uniform(0, 1, (100, 64)).astype(np.float32)
    np.save("rows.npy", steps)
    return steps


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("state", "stateN"),
        ("h0", "hn"),
        ("h_0", "h_n"),
        ("r1i", "r1o"),
        ("cache_in", "cache_out"),
        ("cached_0", "new_cached_0"),
        ("memory", "memory_next"),
    ],
)
def test_calibration_sees_the_state_of_later_steps(rows, before, after):
    adder("model.onnx", before, after)
    summary = summary_of("quantize", "model.onnx", "--data", "rows.npy", *OBSERVED)
    assert ranges()["sum"][1] == pytest.approx(rows.sum(0).max(), rel=1e-5)
    assert f"carrying {after} to {before}" in summary["data"]["preprocessing"]


def test_a_pair_that_names_do_not_tell_is_named_by_the_user(rows):
    adder("model.onnx", "input_1", "output_1")
    assert "input_1" in refusal("quantize", "model.onnx", "--data", "rows.npy")
    summary_of("quantize", "model.onnx", "--data", "rows.npy", "--state", "output_1=input_1", *OBSERVED)
    assert ranges()["sum"][1] == pytest.approx(rows.sum(0).max(), rel=1e-5)
    flags = {"mode": "static", "method": "minmax", "verify": 0}
    package.quantize("model.onnx", iter(rows), "python.onnx", state={"output_1": "input_1"}, **flags)
    assert Path("python.onnx").read_bytes() == Path("model.int8.onnx").read_bytes()


@pytest.mark.parametrize(
    ("before", "after"),
    [("b", "b_out"), ("mask_in", "mask_out"), ("input_mask", "output_mask"), ("lengths", "output_lengths")],
)
def test_an_input_that_is_only_handed_on_is_no_state(rows, before, after):
    adder("model.onnx", before, after)
    assert before in refusal("quantize", "model.onnx", "--data", "rows.npy")


def test_each_file_starts_afresh(rows):
    adder("model.onnx")
    Path("takes").mkdir()
    for number, take in enumerate(np.split(rows, 4)):
        np.save(f"takes/{number}.npy", take)
    summary = summary_of("quantize", "model.onnx", "--data", "takes", *OBSERVED)
    assert summary["data"]["samples"] == 4
    assert ranges()["sum"][1] == pytest.approx(rows.reshape(4, 25, 64).sum(1).max(), rel=1e-5)


def test_state_that_the_samples_hold_is_taken_from_them(rows):
    adder("model.onnx")
    np.savez("both.npz", x=rows, state=rows)
    summary_of("quantize", "model.onnx", "--data", "both.npz", *OBSERVED)
    assert ranges()["sum"][1] == pytest.approx(2 * rows.max())
    package.quantize("model.onnx", [(rows, rows)], "python.onnx", method="minmax", mode="static", verify=0)
    assert Path("python.onnx").read_bytes() == Path("model.int8.onnx").read_bytes()


def test_a_constant_takes_the_place_of_an_input(rows):
    adder("model.onnx")
    summary = summary_of(
        "quantize", "model.onnx", "--data", "rows.npy", "--set", "state=2.5", "--batch", 7, *OBSERVED
    )
    assert summary["data"]["samples"] == 100
    assert ranges()["sum"][1] == pytest.approx(2.5 + rows.max())


def test_the_check_lets_errors_pile_up(rows):
    """After one step from the float model's state, the two would differ by a hundredth."""
    models = adder("float.onnx"), adder("leaky.onnx", leak=0.1)
    answers = []
    for model in models:
        state, steps = np.zeros((1, 64), np.float32), []
        for row in rows:
            y, state = run(model, {"x": row[None], "state": state})
            steps.append(y[0])
        answers.append(np.array(steps))
    summary = summary_of(
        "evaluate", "float.onnx", "leaky.onnx", "--data", "rows.npy", "--output-kind", "y=signal"
    )
    (output,) = summary["comparison"]["outputs"]
    assert summary["verdict"]["status"] == "failed"
    centred = answers[0] - answers[0].mean(0)
    assert output["sqnr_db"] == pytest.approx(decibels(centred, answers[1] - answers[0].mean(0)), abs=0.1)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--state", "stateN"), "--state must be OUT=IN"),
        (("--state", "state=stateN"), 'names the output "state", but the model gives "y", "stateN"'),
        (("--state", "stateN=h"), 'names the input "h", but the model takes "x", "state"'),
        (("--state", "stateN=state", "--set", "state=0"), "fed already"),
        (("--state", "stateN=state", "--state", "y=x"), "leave no input"),
        (("--set", "state=much"), "--set must be NAME=VALUE"),
        (("--set", "state=1e99"), "which holds float32"),
        (("--chunk", 32, "--context", 4), "must add up to the 64"),
        (("--batch", 4), "takes 1 at a time"),
    ],
)
def test_bad_flags_are_named(rows, flags, cause):
    adder("model.onnx")
    assert cause in refusal("quantize", "model.onnx", "--data", "rows.npy", *flags)


def clips(rate):
    Path("clips").mkdir()
    random = np.random.default_rng(0)
    sounds = [
        np.float32(random.uniform(-0.9, 0.9, length) * np.sin(np.arange(length) / 900))
        for length in (9000, 12345)
    ]
    for number, sound in enumerate(sounds):
        soundfile.write(f"clips/{number}.wav", sound, rate, "FLOAT")
    return sounds


@pytest.mark.parametrize(
    ("rate", "flags"), [(16000, ()), (8000, ("--rate", 8000)), (8000, ("--set", "sr=8000"))]
)
def test_a_voice_detector_is_streamed_as_its_makers_do(rate, flags):
    model, sounds = published.silero(Path("vad")), clips(rate)
    summary_of("quantize", model, "--data", "clips", "-o", "int8.onnx", "--mode", "static", *flags)
    summary = summary_of(
        "evaluate", model, "int8.onnx", "--data", "clips", "--output-kind", "output=signal", *flags
    )
    pairs = [(streamed(model, sound, rate), streamed(Path("int8.onnx"), sound, rate)) for sound in sounds]
    cosines = [exact @ other / np.linalg.norm(exact) / np.linalg.norm(other) for exact, other in pairs]
    (output,) = summary["comparison"]["outputs"]
    assert 1 - output["cosine"] == pytest.approx(1 - np.mean(cosines), rel=1e-3)


def test_the_rate_of_the_files_is_not_taken_for_the_detectors():
    clips(44100)
    assert "leave out --rate" in refusal(
        "quantize", published.silero(Path("vad")), "--data", "clips", "--rate", 44100
    )


def test_a_chunk_that_nothing_tells_is_asked_for():
    clips(16000)
    graph = "g (float[N, T] x, float[N, 1] state) => (float[N, 64] y, float[N, 1] stateN) {{ {} }}"
    body = "mean = ReduceMean<axes = [1]>(x)\n stateN = Add(mean, state)\n y = MatMul(stateN, w)"
    onnx.save(parsed(graph.format(body), w=Graph().normal(1, 64)), "model.onnx")
    command = "quantize", "model.onnx", "--data", "clips", "--mode", "weights"
    assert "--chunk" in refusal(*command, "--rate", 16000)
    assert "--rate" in refusal(*command, "--chunk", 160)
    assert (
        "in chunks of 160," in summary_of(*command, "--rate", 16000, "--chunk", 160)["data"]["preprocessing"]
    )


def test_a_decoder_reads_its_last_tokens_through_the_cache():
    published.language_model(Path("model"))
    ids = np.random.default_rng(0).integers(3, 259, (6, 24))
    mask = np.arange(24) < np.array([24, 20, 24, 9, 24, 17])[:, None]
    np.savez("tokens.npz", input_ids=ids, attention_mask=np.int64(mask))
    summary_of("quantize", "model", "--data", "tokens.npz", "--mode", "dynamic")
    (output,) = summary_of("evaluate", "model", "model-int8", "--data", "tokens.npz")["comparison"]["outputs"]

    # Dynamic ranges depend on which tokens share a run.
    models = Generator(Path("model")), Generator(Path("model-int8"))
    texts = [row[real].tolist() for row, real in zip(ids, mask, strict=True)]
    expected = [
        divergence(*(model.forced(text, prompt=len(text) - min(len(text) // 2, 8)) for model in models))
        for text in texts
    ]
    assert (output["name"], output["kind"]) == ("logits", "tokens")
    assert output["measures"][0]["value"] == pytest.approx(np.mean(expected), rel=1e-3)


def test_tokens_go_along_the_axis_that_is_called_time():
    g = Graph()
    model = parsed(
        """g (int64[seq, 1] ids, float[1, 1, 64] h0) => (float[seq, 1, 64] logits, float[1, 1, 64] hn) {
            words = Gather(table, ids)
            running = CumSum(words, zero)
            sum = Add(running, h0)
            logits = MatMul(sum, w)
            total = ReduceSum(words, zeros)
            hn = Add(total, h0)
        }""",
        table=np.ones((4, 64), np.float32),
        w=g.normal(64, 64),
        zero=np.int64(0),
        zeros=np.zeros(1, np.int64),
    )
    onnx.save(model, "model.onnx")
    np.save("ids.npy", np.ones((2, 20), np.int64))
    summary_of("quantize", "model.onnx", "--data", "ids.npy", *OBSERVED)
    assert ranges()["sum"][1] == pytest.approx(20)
