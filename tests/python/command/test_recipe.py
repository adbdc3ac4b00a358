"""A recipe holds every decision: it gives the same bytes with no data, and a person can edit it."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import bitgauge
from bench.coverage import random_graphs
from bench.runtime import kernels, sqnr
from support.command import quantize_in, refusal, summary_of
from support.graphs import Graph, input_range, operands, run
from support.networks import encoder, sentences

RELEASED = Path(__file__).parent / "fixtures/recipes_version1"


def uneven(g):
    """Channels of very different sizes, between layers and at the input, so that every repair is made."""
    sizes = np.geomspace(0.01, 2, 16, dtype=np.float32)[:, None, None, None]
    x = g.Conv(g.input(["n", 4, 8, 8]), g.normal(16, 4, 1, 1) * sizes, name="first")
    x = g.Clip(x, np.float32(0), np.float32(6))
    x = g.Conv(x, g.normal(16, 1, 3, 3, scale=0.1) / sizes, group=16, name="second")
    return g.model(g.conv(g.Relu(x), 16, 8, name="third")), 1 + g.normal(32, 4, 8, 8)


SUBJECTS = {
    "uneven": uneven,
    "encoder": lambda g: (encoder(g), sentences(g)),
    "nested": lambda g: (random_graphs.random_model(0), random_graphs.samples(0)),
}


@pytest.mark.parametrize(
    "flags",
    [
        (),
        ("--target", "tensorrt"),
        ("--mode", "dynamic"),
        ("--mode", "weights"),
        ("--exclude", "Add,Clip"),
        ("--min-sqnr", 38),
    ],
    ids=str,
)
@pytest.mark.parametrize("subject", SUBJECTS)
def test_a_saved_recipe_gives_the_same_bytes_with_no_data(g, tmp_path, subject, flags):
    first, recipe = tmp_path / "first", tmp_path / "recipe.json"
    result = quantize_in(first, *SUBJECTS[subject](g), *flags, "--save-recipe", recipe)
    assert all(layer["reason"] for layer in json.loads(recipe.read_text())["layers"])
    again = summary_of(
        "quantize", first / "model.onnx", "--recipe", recipe, "--save-recipe", tmp_path / "again.json"
    )
    assert (first / "model.int8.onnx").read_bytes() == (first / "out.onnx").read_bytes()
    assert (tmp_path / "again.json").read_text() == recipe.read_text()
    assert again["integer_nodes"] == result.summary["integer_nodes"]


@pytest.fixture
def recipe(files):
    summary_of(
        "quantize", "model.onnx", "--data", "data.npy", "--save-recipe", "recipe.json", "-o", "first.onnx"
    )
    return json.loads(Path("recipe.json").read_text())


def layer(recipe, name):
    return next(each for each in recipe["layers"] if each["name"] == name)


def applying(recipe):
    Path("edited.json").write_text(json.dumps(recipe))
    return "quantize", "model.onnx", "--recipe", "edited.json"


@pytest.mark.parametrize(("name", "word"), [("middle", "float"), ("middle", "weights"), ("head", "dynamic")])
def test_a_format_can_be_edited(recipe, name, word):
    layer(recipe, name)["format"] = word
    summary = summary_of(*applying(recipe), "--data", "data.npy")
    listed = {node["name"]: node["integer_weights"] for node in summary["float_nodes"]}
    assert listed.get(name) == {"float": False, "weights": True, "dynamic": None}[word]
    assert kernels(Path("model.int8.onnx"))["QLinearConv"] == (3 if name == "head" else 2)
    assert summary["comparison"]["outputs"][0]["sqnr_db"] > 22


def test_a_range_can_be_edited(recipe):
    (tensor,) = layer(recipe, "stem")["reads"]
    recipe["ranges"][tensor] = [-1, 4.1]
    summary_of(*applying(recipe))
    np.testing.assert_allclose(input_range(onnx.load("model.int8.onnx"), "stem"), (-1, 4.1), rtol=1e-5)


def test_layers_that_go_back_to_float_are_the_original_layers(g, tmp_path, monkeypatch):
    model, data = uneven(g)
    quantize_in(tmp_path / "run", model, data, "--save-recipe", tmp_path / "recipe.json")
    recipe = json.loads((tmp_path / "recipe.json").read_text())
    assert "input_rescaling" in layer(recipe, "second")
    for name in ("first", "second"):
        layer(recipe, name)["format"] = "float"
    monkeypatch.chdir(tmp_path / "run")
    summary_of(*applying(recipe))
    written = onnx.load("model.int8.onnx")
    assert operands(written, "third", 1) is not None
    kept = {each.name: each.raw_data for each in written.graph.initializer}
    assert all(kept[each.name] == each.raw_data for each in model.graph.initializer[:4])


BAD_EDITS = {
    'format" of layer "stem" must be one of static, dynamic, weights, float, blocks, but is "int4"':
        lambda r: layer(r, "stem").update(format="int4"),
    'layer "stem" cannot have the format "dynamic"': lambda r: layer(r, "stem").update(format="dynamic"),
    'layer "stem" has the unknown key "fromat"': lambda r: layer(r, "stem").update(fromat="float"),
    'layer "stem" is a Conv in the model, and not a Gemm': lambda r: layer(r, "stem").update(op="Gemm"),
    'layer "steam" is not a node of the model': lambda r: layer(r, "stem").update(name="steam"),
    'layer "last" is there twice': lambda r: r["layers"].append(layer(r, "last")),
    'layer "stem" needs 16 numbers in "weight_shares", but has 1':
        lambda r: layer(r, "stem").update(weight_shares=[1]),
    'layer "stem" needs a range for tensor "x"': lambda r: r["ranges"].pop("x"),
    'the range of tensor "x" must be [low, high]': lambda r: r["ranges"].update(x=[3, -3]),
    'range for "z", which is not a tensor of the model': lambda r: r["ranges"].update(z=[0, 1]),
    "it has version 2": lambda r: r.update(version=2),
    "is the recipe of another model": lambda r: r["model"].update(crc32=1),
}  # fmt: skip


@pytest.mark.parametrize("message", BAD_EDITS)
def test_a_bad_edit_is_named(recipe, message):
    BAD_EDITS[message](recipe)
    said = refusal(*applying(recipe))
    assert message in said
    assert '"edited.json"' in said
    assert not Path("model.int8.onnx").exists()


def test_a_recipe_as_an_editor_saves_it_gives_the_same_model(recipe):
    recipe["layers"].reverse()
    text = "// Checked.\n" + json.dumps(recipe, indent="\t", sort_keys=True)
    Path("edited.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    summary_of("quantize", "model.onnx", "--recipe", "edited.json")
    assert Path("model.int8.onnx").read_bytes() == Path("first.onnx").read_bytes()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--recipe", "recipe.json", "--exclude", "stem"), "takes no --exclude"),
        (("--recipe", "recipe.json", "--save-recipe", "recipe.json"), "recipe.json"),
        (("--recipe", "recipe.json", "-o", "recipe.json"), "recipe.json"),
        (("--recipe", "data.npy"), "not JSON"),
        (("--mode", "weights", "--save-recipe", "model.onnx"), "model.onnx"),
        (("--mode", "weights", "--save-recipe", "model.int8.onnx"), "would replace the quantized model"),
        (("--mode", "weights", "--save-recipe", "absent/recipe.json"), "absent"),
    ],
)
def test_a_refusal_changes_no_file(recipe, files, flags, message):
    before = {path: path.read_bytes() for path in files.iterdir()}
    assert message in refusal("quantize", "model.onnx", *flags)
    assert {path: path.read_bytes() for path in files.iterdir()} == before


def test_python_saves_and_applies_the_commands_recipe(recipe):
    bitgauge.quantize("model.onnx", "data.npy", "second.onnx", save_recipe="second.json")
    assert json.loads(Path("second.json").read_text()) == recipe
    bitgauge.quantize("model.onnx", None, "third.onnx", recipe="second.json")
    assert Path("third.onnx").read_bytes() == Path("first.onnx").read_bytes()
    with pytest.raises(ValueError, match=r"^recipe holds every decision, so it takes no target"):
        bitgauge.quantize("model.onnx", None, "third.onnx", recipe="second.json", target="vnni")


@pytest.mark.parametrize("stored", sorted(RELEASED.iterdir()), ids=lambda path: path.name)
def test_a_released_recipe_still_gives_its_model(tmp_path, stored):
    """Each folder is what a release wrote. Never make one again: a failure here needs a migration."""
    output = tmp_path / "out.onnx"
    summary_of("quantize", stored / "model", "--recipe", stored / "recipe.json", "-o", output)
    data = dict(np.load(stored / "data.npz"))
    expected, actual = (
        run(onnx.load(each), data, fused=False)[0] for each in (stored / "result.onnx", output)
    )
    assert sqnr(expected, actual) > 70


def test_a_recipe_of_version_1_still_applies(tmp_path):
    model = RELEASED.with_name("recipe_version1.onnx")
    summary = summary_of(
        "quantize", model, "--recipe", model.with_suffix(".json"), "-o", tmp_path / "out.onnx"
    )
    assert summary["integer_nodes"]["Conv"] == 3
    data = uneven(Graph())[1]
    assert sqnr(run(onnx.load(model), data)[0], run(onnx.load(tmp_path / "out.onnx"), data)[0]) > 28


def test_the_released_recipes_use_every_key_and_format():
    page = (Path(__file__).parents[3] / "docs/reference/recipe.md").read_text()
    keys = {
        key for row in re.findall(r"^\| (`.*?) \|", page, re.MULTILINE) for key in re.findall(r"\w+", row)
    }
    recipes = [json.loads(path.read_text()) for path in RELEASED.glob("*/recipe.json")]
    layers = [layer for recipe in recipes for layer in recipe["layers"]]
    assert {key for each in recipes + layers for key in each} == keys
    assert {layer["format"] for layer in layers} == {"static", "dynamic", "blocks", "weights", "float"}
