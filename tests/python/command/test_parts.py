"""An encoder and its decoder are quantized together, and judged together."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile
from onnx import numpy_helper
from transformers import WhisperFeatureExtractor

from bench.runtime import kernels, nodes_of
from support import published
from support.command import contents_of, mpirun, refusal, summary_of
from support.generation import Generator, divergence

FIRST, LATER, MERGED = published.DECODERS
DATA = ("--data", "tokens.npz")
END_OF_TEXT = 1


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = np.random.default_rng(0).integers(3, 259, (8, 12))
    np.savez("tokens.npz", input_ids=ids, attention_mask=np.ones_like(ids))
    return [{"input_ids": row[None], "attention_mask": np.ones((1, 12), np.int64)} for row in ids]


def expected_divergence(folder, route, sources, prompt, end, most=64):
    """The INT8 encoder feeds the INT8 decoder, which is given the tokens that the float models write."""
    models, figures = (Generator(Path("model"), route), Generator(Path(folder), route)), []
    for source in sources:
        tokens = prompt(models[0], source)
        written = tokens + models[0].greedy(tokens, most, source, end)[:-1]
        figures.append(divergence(*(model.forced(written, source, len(tokens)) for model in models)))
    return np.mean(figures)


def measured_divergence(folder, *data):
    (output,) = summary_of("evaluate", "model", folder, *data)["comparison"]["outputs"]
    assert (output["name"], output["kind"]) == ("logits", "tokens")
    return output["measures"][0]["value"]


def integer_matrices(path):
    """Each as its sorted values, which no transposing changes."""
    graph = onnx.load(path).graph
    graphs = [graph, *(each.g for node in nodes_of(graph) for each in node.attribute)]
    arrays = [numpy_helper.to_array(tensor) for each in graphs for tensor in each.initializer]
    return [np.sort(each, None).tobytes() for each in arrays if each.dtype == np.int8 and each.size > 1000]


def enlarge_embedding(path):
    """A small table would stay float."""
    model = onnx.load(path)
    (table,) = (tensor for tensor in model.graph.initializer if list(tensor.dims) == [259, published.WIDTH])
    table.CopyFrom(numpy_helper.from_array(np.tile(numpy_helper.to_array(table), (4, 1)), table.name))
    onnx.save(model, path)


def ports(path):
    graph = onnx.load(path).graph
    return list(graph.input), list(graph.output)


@pytest.mark.parametrize(
    ("files", "route"),
    [
        (published.DECODERS, "merged"),
        ((MERGED,), "merged"),
        ((FIRST, LATER), "separate"),
        ((FIRST,), "cache-free"),
    ],
)
def test_every_file_keeps_its_ports_and_the_verdict_is_of_all(sources, files, route):
    published.t5(Path("model"), files)
    summary = summary_of("quantize", "model", *DATA, "--mode", "static", "--verify", 8)
    assert contents_of("model-int8").keys() == contents_of("model").keys()
    assert "no sample reached" not in str(summary["warnings"])
    for path in Path("model").glob("*.onnx"):
        written = Path("model-int8", path.name)
        onnx.checker.check_model(written, full_check=True)
        assert ports(written) == ports(path)
        assert any("Integer" in kernel or "QLinear" in kernel for kernel in kernels(written.read_bytes()))
    expected = expected_divergence("model-int8", route, sources, lambda *_: [0], END_OF_TEXT)
    assert summary["comparison"]["outputs"][0]["measures"][0]["value"] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("files", [published.DECODERS, (FIRST, LATER)])
def test_shared_weights_are_rounded_alike_even_by_the_search(sources, files):
    published.t5(Path("model"), files)
    for path in Path("model").glob("*.onnx"):
        enlarge_embedding(path)
    summary = summary_of("quantize", "model", *DATA, "--min-sqnr", 33)
    assert any(
        each["change"] == "compensated" and "decoder" in each["layer"]
        for each in summary["search"]["changes"]
    )
    found = {path.stem: integer_matrices(path) for path in Path("model-int8").glob("*.onnx")}
    assert set(found[LATER]) <= set(found[FIRST])
    assert len(set(found["encoder_model"]) & set(found[LATER])) == 1
    if MERGED in files:
        assert sorted(found[MERGED]) == sorted(set(found[FIRST]))
        merged, separate = (
            Generator(Path("model-int8"), route).forced([0, 5, 9, 7], sources[0])
            for route in ("merged", "separate")
        )
        np.testing.assert_allclose(merged, separate, atol=1e-4)


def test_a_damaged_encoder_fails_the_whole():
    published.t5(Path("model"))
    published.t5(Path("other"), seed=1)
    shutil.copytree("model", "mixed")
    assert measured_divergence("mixed", *DATA) == 0
    shutil.copy("other/encoder_model.onnx", "mixed")
    assert summary_of("evaluate", "model", "mixed", *DATA)["verdict"]["status"] == "failed"


def test_whisper_goes_from_clips_to_its_own_language_and_words():
    published.whisper(Path("model"))
    Path("clips").mkdir()
    random, extractor, sources = (
        np.random.default_rng(0),
        WhisperFeatureExtractor.from_pretrained("model"),
        [],
    )
    for number in range(3):
        sound = np.float32(np.sin(np.arange(20_000) * random.uniform(0.05, 1)) * random.uniform(0, 1, 20_000))
        soundfile.write(f"clips/{number}.wav", sound, 16_000, "FLOAT")
        sources.append(
            {"input_features": extractor(sound, sampling_rate=16_000, return_tensors="np").input_features}
        )

    def prompt(model, source):
        start, english, *rest = published.WHISPER_PROMPT
        return [start, english + int(model.forced([start], source)[0, english : english + 2].argmax()), *rest]

    summary = summary_of("quantize", "model", "--data", "clips", "--mode", "weights")
    expected = expected_divergence(
        "model-int8", "merged", sources, prompt, 256, published.WHISPER_POSITIONS - 3
    )
    assert summary["comparison"]["outputs"][0]["measures"][0]["value"] == pytest.approx(expected, rel=0.02)

    # Older exports name these tokens only in the tokenizer.
    Path("model/generation_config.json").unlink()
    assert measured_divergence("model-int8", "--data", "clips") == pytest.approx(expected, rel=0.02)


def test_shards_ranks_and_the_recipe_give_the_same_folder():
    published.t5(Path("model"))
    common = (*DATA, "--threads", 1)
    summary_of(
        "quantize", "model", *common, "-o", "one", "--save-recipe", "recipe.json", "--report", "page.html"
    )
    for shard in (0, 1):
        summary_of("calibrate", "model", *common, "--shard", f"{shard}/2", "-o", f"{shard}.stats")
    summary_of("quantize", "model", *common, "-o", "shards", "--stats", "0.stats", "1.stats")
    summary_of("quantize", "model", "--recipe", "recipe.json", "-o", "again")
    done = mpirun("-n", 2, "bitgauge", "quantize", "model", *common, "-o", "ranks")
    assert done.returncode == 0, done.stderr
    assert contents_of("one") == contents_of("shards") == contents_of("again") == contents_of("ranks")
    page = Path("page.html").read_text()
    assert "failed to run" not in page
    assert "cannot load" not in page


def test_profile_times_whole_samples():
    published.t5(Path("model"), (FIRST, LATER))
    summary_of("quantize", "model")
    assert "needs --data" in refusal("profile", "model")
    summary = summary_of("profile", "model", "model-int8", *DATA, "--runs", 2, "--layers")
    names = [node["name"] for node in summary["batches"][0]["models"][0]["nodes"]]
    assert any("encoder/embedding" in name for name in names)
    assert any("decoder/" in name for name in names)


def test_what_is_missing_is_named():
    published.t5(Path("model"))
    assert "the output must be a folder" in refusal("quantize", "model", *DATA, "-o", "out.onnx")
    np.savez("ids.npz", input_ids=np.ones((2, 5), np.int64))
    assert "the folder that has the encoder too" in refusal(
        "quantize", f"model/{MERGED}.onnx", "--data", "ids.npz"
    )
    for name in ("config.json", "generation_config.json"):
        Path("model", name).unlink()
    assert "decoder_start_token_id" in refusal("quantize", "model", *DATA)
