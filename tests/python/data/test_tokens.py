"""A model gets exactly the tokens that transformers gives."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from transformers import AutoTokenizer

from support.command import refusal, summary_of

BERT = "google-bert/bert-base-uncased"
CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXTS = ["Hello, naïve world 😀", "  北京 is large. " * 150, "ok"]
IDS = ("input_ids", "attention_mask")


def beside_the_model(folder, name, **config):
    for file in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(hf_hub_download(name, file), folder / file)
    amend(folder / "config.json", **config)
    return AutoTokenizer.from_pretrained(folder)


def amend(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def save(path, names, values=None, shape=("N", "L"), kind=TensorProto.INT64):
    """A model that returns its inputs side by side, or else `values`."""
    if values is None:
        node = helper.make_node("Concat", names, ["all"], axis=-1)
    else:
        node = helper.make_node("Constant", [], ["all"], value=numpy_helper.from_array(values))
    nodes = [node, helper.make_node("Cast", ["all"], ["y"], to=TensorProto.DOUBLE)]
    inputs = [helper.make_tensor_value_info(name, kind, shape) for name in names]
    graph = helper.make_graph(
        nodes, "g", inputs, [helper.make_tensor_value_info("y", TensorProto.DOUBLE, None)]
    )
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)]), path)
    return path


def assert_gives(data, expected, *flags, samples=None, **form):
    values = np.concatenate(list(expected.values()), axis=-1)
    samples = samples or len(values)
    reader = save(data.parent / "reader.onnx", list(expected), **form)
    constant = save(data.parent / "constant.onnx", list(expected), values, **form)
    batch = () if "shape" in form else ("--batch", samples)
    summary = summary_of("evaluate", reader, constant, "--data", data, *batch, *flags)
    assert summary["comparison"]["samples"] == samples
    assert summary["comparison"]["outputs"][0]["sqnr_db"] >= 190
    return summary["data"]["preprocessing"]


def refuses(data, *flags, names=IDS, **options):
    model = save(data.parent / "model.onnx", names)
    return refusal("evaluate", model, model, "--data", data, *flags, **options)


def records(folder, rows):
    (folder / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "a.jsonl"


@pytest.fixture
def lines(tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(TEXTS))
    return tmp_path / "a.txt"


def test_the_window_is_the_least_limit(tmp_path, lines):
    tokenizer = beside_the_model(tmp_path, BERT, max_position_embeddings=100)
    expected = tokenizer(TEXTS, padding=True, truncation=True, max_length=100, return_tensors="np")
    assert assert_gives(lines, expected) == "BertTokenizer with 30522 entries, at most 100 tokens"


def test_a_reranker_takes_pairs(tmp_path, lines):
    reranker = {"architectures": ["BertForSequenceClassification"], "id2label": {"0": "a"}}
    tokenizer = beside_the_model(tmp_path, BERT, **reranker)
    assert 'the columns "query" and "passage"' in refuses(lines)
    pairs = records(tmp_path, [{"passage": a, "query": b} for a, b in zip(TEXTS, TEXTS[::-1], strict=True)])
    rows = [0, 1, 2, 0]
    expected = tokenizer(TEXTS[::-1], TEXTS, padding="max_length", truncation=True, max_length=24)
    expected = {name: np.array(values)[rows] for name, values in expected.items()}
    assert_gives(pairs, expected, samples=3, shape=[4, 24], kind=TensorProto.INT32)


def test_padding_on_the_left_without_a_padding_token(tmp_path, lines):
    tokenizer = beside_the_model(tmp_path, "openai-community/gpt2")
    amend(tmp_path / "tokenizer_config.json", padding_side="left")
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
    expected = dict(tokenizer(TEXTS, padding=True, truncation=True, max_length=512, return_tensors="np"))
    expected["position_ids"] = (expected["attention_mask"].cumsum(1) - 1).clip(0)
    assert_gives(lines, expected)


def test_robertas_positions_follow_its_padding_token(tmp_path, lines):
    tokenizer = beside_the_model(tmp_path, "FacebookAI/roberta-base", max_position_embeddings=34)
    expected = dict(tokenizer(TEXTS, padding=True, truncation=True, max_length=32, return_tensors="np"))
    mask = expected["attention_mask"]
    assert_gives(lines, expected | {"position_ids": mask.cumsum(1) * mask + tokenizer.pad_token_id})


def test_conversations_take_the_chat_template(tmp_path):
    tokenizer = beside_the_model(tmp_path, CHAT)
    question = [{"role": "user", "content": "Why?"}]
    answered = [*question, {"role": "assistant", "content": "Because."}]
    rows = [
        tokenizer.apply_chat_template(question, add_generation_prompt=True),
        tokenizer.apply_chat_template(answered),
    ]
    data = records(tmp_path, [{"prompt": "Why?", "messages": each} for each in (question, answered)])
    assert_gives(data, tokenizer.pad(rows, return_tensors="np"))


@pytest.mark.parametrize("lone_file", [False, True])
def test_a_tokenizer_from_elsewhere_feeds_a_lone_input(lone_file, tmp_path, lines):
    source = (
        shutil.copyfile(hf_hub_download(BERT, "tokenizer.json"), tmp_path / "t.json") if lone_file else BERT
    )
    expected = AutoTokenizer.from_pretrained(BERT)(TEXTS, padding=True, truncation=True, max_length=9)
    assert_gives(lines, {"words": np.array(expected["input_ids"])}, "--tokenizer", source, "--max-length", 9)


def test_a_tokenizer_that_does_not_fit_is_refused(tmp_path, lines):
    beside_the_model(tmp_path, BERT, vocab_size=1000)
    assert f'line 1 of "{lines}": it has the token' in refuses(lines)
    (tmp_path / "tokenizer.json").unlink()
    assert "its vocabulary is missing" in refuses(lines)


def test_no_code_beside_the_model_runs(tmp_path, lines):
    for name in ("json", "transformers", "custom"):
        (tmp_path / f"{name}.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"auto_map": {"AutoTokenizer": ["custom.Own", None]}, "tokenizer_class": "Own"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    assert "code of its own" in refuses(lines, cwd=tmp_path)
    assert not (tmp_path / "ran").exists()


def test_what_is_missing_is_named(tmp_path, lines, monkeypatch):
    assert "give --tokenizer" in refuses(lines)
    assert "no such file" in refuses(lines, "--tokenizer", "./nothing")
    said = refuses(lines, names=[*IDS, "pixel_values"])
    assert '"pixel_values"' in said
    assert "--set" in said

    (tmp_path / "tokenizer.json").write_text("{}")
    bare = tmp_path / "python"
    bare.write_text(f'#!/bin/sh\nexec {sys.executable} -I -S "$@"\n')
    bare.chmod(0o755)
    for python in (bare, tmp_path / "none", "false"):
        monkeypatch.setenv("BITGAUGE_PYTHON", str(python))
        assert 'pip install "bitgauge[hub]"' in refuses(lines)


def test_ctrl_c_is_an_interruption_and_leaves_no_python(tmp_path, lines):
    beside_the_model(tmp_path, BERT)
    model = save(tmp_path / "model.onnx", IDS)
    command = ["bitgauge", "evaluate", model, model, "--data", lines]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as running:
        while not (child := Path(f"/proc/{running.pid}/task/{running.pid}/children").read_text().strip()):
            assert running.poll() is None
            time.sleep(0.01)
        time.sleep(0.1)
        os.killpg(running.pid, signal.SIGINT)
        assert running.stderr.read() == "bitgauge: interrupted; nothing was written\n"
    assert running.returncode == 130
    assert not Path(f"/proc/{child}").exists()
