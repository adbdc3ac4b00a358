"""A model's folder goes in, and one that the same loader opens comes out."""

import json
import os
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import onnx
import pytest

import bitgauge as package
from bench.runtime import sqnr
from support.command import bitgauge, contents_of, refusal, summary_of
from support.graphs import run

DATA = ("--data", "data.npy")
COMPANIONS = {"config.json": b"{}", "vocab.txt": "é\r\n".encode(), "2_Dense/model.safetensors": b"module"}
OTHER_FORMS = ("model.safetensors", "onnx/model_O2.onnx", "onnx/model_fp16.onnx", "onnx/model_fp16.onnx_data")


def put(folder, files):
    for name, content in files.items():
        (Path(folder) / name).parent.mkdir(parents=True, exist_ok=True)
        (Path(folder) / name).write_bytes(content)


@pytest.fixture
def snapshot(files):
    """As the Hub's cache keeps one: every file is a link to a blob."""
    model = Path("model.onnx").read_bytes()
    published = (
        COMPANIONS | dict.fromkeys(OTHER_FORMS, b"x") | {"onnx/model.onnx": model, ".gitattributes": b""}
    )
    for number, (name, content) in enumerate(published.items()):
        put("blobs", {str(number): content})
        (files / "snapshot" / name).parent.mkdir(parents=True, exist_ok=True)
        (files / "snapshot" / name).symlink_to(files / "blobs" / str(number))
    return "snapshot"


def test_the_new_folder_has_the_model_and_its_companions(snapshot):
    summary = summary_of("quantize", snapshot + "/", *DATA)
    summary_of("quantize", "model.onnx", *DATA)
    model = Path("model.int8.onnx").read_bytes()
    assert contents_of("snapshot-int8") == COMPANIONS | {"onnx/model.onnx": model}
    assert not any(path.is_symlink() for path in Path("snapshot-int8").rglob("*"))
    assert summary["int8_model"] == {"path": "snapshot-int8", "bytes": len(model)}
    assert summary["left_out"] == list(OTHER_FORMS)


def test_the_one_model_of_a_folder_may_go_to_a_file(snapshot):
    summary_of("quantize", snapshot, *DATA, "-o", "lone.onnx")
    data = np.load("data.npy")
    assert sqnr(run(onnx.load("model.onnx"), data)[0], run(onnx.load("lone.onnx"), data)[0]) > 25


def test_external_data_and_samples_are_not_copied(files):
    Path("folder").mkdir()
    shutil.copy("data.npy", "folder")
    onnx.save(onnx.load("model.onnx"), "folder/model.onnx", save_as_external_data=True, location="weights")
    summary_of("quantize", "folder", "--data", "folder/data.npy", "-o", "out")
    assert list(contents_of("out")) == ["model.onnx"]


def test_evaluate_and_profile_take_folders(snapshot):
    summary_of("quantize", snapshot, *DATA, "-o", "out")
    by_folder = summary_of("evaluate", snapshot, "out", *DATA)
    by_file = summary_of("evaluate", "model.onnx", "out/onnx/model.onnx", *DATA)
    assert by_folder["comparison"]["outputs"] == by_file["comparison"]["outputs"]
    timed = summary_of("profile", snapshot, "out", "--runs", 2)
    assert [model["path"] for model in timed["models"]] == [snapshot, "out"]


def test_an_earlier_result_is_replaced_but_nothing_else_is_lost(snapshot):
    summary_of("quantize", snapshot, "-o", "out")
    earlier = contents_of("out")
    summary_of("quantize", snapshot, *DATA, "-o", "out")
    later = contents_of("out")
    assert later.keys() == earlier.keys()
    assert later != earlier

    put("out", {"onnx/notes.txt": b"mine"})
    assert '"onnx/notes.txt", which would be lost' in refusal("quantize", snapshot, *DATA, "-o", "out")
    assert contents_of("out") == later | {"onnx/notes.txt": b"mine"}


def test_another_export_is_not_replaced(snapshot):
    put("other", {"onnx/model.onnx": Path("model.onnx").read_bytes()})
    assert "a model that bitgauge did not write" in refusal("quantize", snapshot, "-o", "other")


def test_a_folder_without_an_earlier_result_keeps_its_files(snapshot):
    put("mine", {"config.json": b"mine"})
    assert '"config.json", which would be lost' in refusal("quantize", snapshot, "-o", "mine")
    assert contents_of("mine") == {"config.json": b"mine"}


def test_the_configuration_no_longer_points_to_external_data(files):
    settings = {"z": 1, "transformers.js_config": {"use_external_data_format": True, "dtype": "fp32"}}
    put(
        "folder",
        {"model.onnx": Path("model.onnx").read_bytes(), "config.json": json.dumps(settings).encode()},
    )
    summary_of("quantize", "folder", "-o", "out")
    assert json.loads(Path("out/config.json").read_text()) == {
        "z": 1,
        "transformers.js_config": {"dtype": "fp32"},
    }


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("-o", "snapshot"), "in the model's folder"),
        (("-o", "snapshot/int8"), "in the model's folder"),
        (("-o", "."), "would replace the input"),
        (("-o", "data.npy"), "a file has that name"),
        (("-o", "missing/out"), "cannot write in"),
        (("-o", "out", "--report", "out/page.html"), "lies in the output folder"),
        (("-o", "out", "--save-recipe", "snapshot/config.json"), "would replace the input"),
    ],
)
def test_bad_places_are_refused_and_nothing_changes(files, snapshot, flags, cause):
    before = contents_of(files)
    assert cause in refusal("quantize", snapshot, *DATA, *flags)
    assert contents_of(files) == before


def limit_files_to(size):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return limit


def test_a_write_that_fails_leaves_the_earlier_folder(files, snapshot):
    put(snapshot, {"tokenizer.json": bytes(1 << 20)})
    summary_of("quantize", snapshot, "-o", "out")
    before = contents_of(files)
    assert 'cannot write "out"' in refusal(
        "quantize", snapshot, *DATA, "-o", "out", preexec_fn=limit_files_to(1 << 19)
    )
    assert contents_of(files) == before


def test_no_room_for_a_copy_of_the_model_names_the_temporary_folder(files):
    Path("scratch").mkdir()
    variables = os.environ | {"TMPDIR": str(files / "scratch")}
    message = refusal("quantize", "model.onnx", *DATA, env=variables, preexec_fn=limit_files_to(4000))
    assert f'temporary folder "{files / "scratch"}"' in message
    assert "at least 1 MB" in message


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ([], "has no .onnx file"),
        (["config.json", "model.safetensors"], "optimum-cli export onnx --model folder folder-onnx/"),
        (
            ["text_model.onnx", "vision_model.onnx"],
            '"text_model.onnx", "vision_model.onnx"; give one of them',
        ),
        (["unet/model.onnx", "vae/model.onnx"], '"unet/model.onnx", "vae/model.onnx"; give one of them'),
        (["model.onnx"], "folder/model.onnx"),
    ],
)
def test_a_folder_with_no_clear_model_is_refused(files, names, cause):
    Path("folder").mkdir()
    put("folder", dict.fromkeys(names, b"x"))
    assert cause in refusal("quantize", "folder")


@pytest.mark.filterwarnings("ignore:.*slower")
def test_a_metric_is_given_folders(snapshot):
    data, seen = np.load("data.npy"), []
    exact = run(onnx.load("model.onnx"), data)[0]

    def metric(folder):
        seen.append((folder / "config.json").read_bytes())
        return min(sqnr(exact, run(onnx.load(folder / "onnx/model.onnx"), data)[0]), 100)

    summary = package.quantize(snapshot, "data.npy", "out", max_drop=45, metric=metric)
    assert summary["search"]["trials"] > 0
    assert len(seen) > 2
    assert metric(Path("out")) >= 55


def test_a_hub_name_is_downloaded(files):
    summary = summary_of("quantize", "Xenova/all-MiniLM-L6-v2")
    written = contents_of("all-MiniLM-L6-v2-int8")
    assert [name for name in written if name.endswith(".onnx")] == ["onnx/model.onnx"]
    assert json.loads(written["config.json"])["hidden_size"] == 384
    assert summary["float_model"]["bytes"] > 3 * len(written["onnx/model.onnx"])


def test_a_hub_model_without_onnx_gets_the_export_command(files):
    assert "optimum-cli export onnx --model openai/whisper-tiny whisper-tiny-onnx/" in refusal(
        "quantize", "openai/whisper-tiny"
    )


def test_a_mistyped_path_is_not_looked_for_on_the_hub(files):
    without_python = os.environ | {"BITGAUGE_PYTHON": "/nonexistent"}
    Path("models").mkdir()
    for path in ("models/resnet", "other/resnet.onnx", "resnet", "./other/resnet"):
        assert "Hub" not in bitgauge("quantize", path, env=without_python).stderr
    assert "bitgauge[hub]" in refusal("quantize", "owner/name", env=without_python)
