"""Where a model's weights may be, how large they may be, and how deeply its graphs may nest."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from bench.runtime import sqnr
from support.command import refusal, summary_of
from support.graphs import Graph

FLAGS = ("--data", "data.npy", "-o", "out.onnx", "--verify", 4)


def store_at(tensor, location, offset=0, length=None):
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": offset, "length": length}.items():
        if value is not None:
            tensor.external_data.add(key=key, value=str(value))


@pytest.fixture
def split(files):
    """repo/model.onnx, with its weights in repo/weights/all.bin."""
    (files / "repo/weights").mkdir(parents=True)
    (files / "repo-other").mkdir()
    model = onnx.load("model.onnx")
    onnx.save(model, "repo/model.onnx", save_as_external_data=True, location="weights/all.bin")
    return Path("repo/model.onnx")


def move_and_link(path, to):
    path.rename(to)
    path.symlink_to(os.path.relpath(to, path.parent))


@pytest.mark.parametrize("linked", ["repo/weights/all.bin", "repo/weights"])
def test_a_link_out_of_the_folder_is_refused(split, linked):
    move_and_link(Path(linked), "repo-other/moved")
    for command in (("quantize", split, *FLAGS), ("profile", split)):
        assert "outside the model's folder" in refusal(*command)


@pytest.mark.parametrize(
    "links",
    [
        {"repo/weights/all.bin": "repo/real.bin"},
        {"repo": "repo-other/repo"},
        {"repo/model.onnx": "repo-other/5f3a", "repo/weights/all.bin": "repo-other/c9e1"},
    ],
    ids=["within the folder", "to the folder", "as in the Hugging Face cache"],
)
def test_links_that_stay_with_the_model_are_followed(split, links):
    summary_of("quantize", "model.onnx", "--data", "data.npy", "--verify", 4)
    for path, to in links.items():
        move_and_link(Path(path), to)
    assert summary_of("quantize", split, *FLAGS)["verdict"]["status"] == "passed"
    assert Path("out.onnx").read_bytes() == Path("model.int8.onnx").read_bytes()


@pytest.mark.parametrize("store", ["hub/blobs/c9", "hub/other", "elsewhere/blobs"])
def test_a_hub_cache_may_link_on_into_its_shared_store_and_no_further(split, store):
    repository = Path("hub/models--a--b")
    for folder in (repository / "blobs", repository / "snapshots", Path(store)):
        folder.mkdir(parents=True)
    snapshot = Path("repo").rename(repository / "snapshots/751b")
    move_and_link(snapshot / "model.onnx", repository / "blobs/5f3a")
    move_and_link(snapshot / "weights/all.bin", repository / "blobs/c9e1")
    move_and_link(repository / "blobs/c9e1", Path(store) / "c9e1")
    if store == "hub/blobs/c9":
        assert summary_of("quantize", snapshot / "model.onnx", *FLAGS)["verdict"]["status"] == "passed"
    else:
        assert "outside the model's folder" in refusal("quantize", snapshot / "model.onnx", *FLAGS)


@pytest.mark.parametrize("place", ["second location", "sparse", "function default", "nested graph"])
def test_every_tensor_is_held_to_the_folder(split, place):
    model = onnx.load(split, load_external_data=False)
    tensor = numpy_helper.from_array(np.zeros(1, np.float32), "stray")
    store_at(tensor, "weights/../../data.npy", length=4)
    if place == "second location":
        model.graph.initializer[0].external_data.add(key="location", value="../data.npy")
    elif place == "sparse":
        model.graph.sparse_initializer.add(values=tensor, dims=[2])
    elif place == "function default":
        model.functions.add(name="f", attribute_proto=[helper.make_attribute("value", tensor)])
    else:
        model.graph.node[0].attribute.add(name="body").g.initializer.append(tensor)
    split.write_bytes(model.SerializeToString())
    assert "outside the model's folder" in refusal("quantize", split, *FLAGS)


def test_mapped_weights_at_any_offset_give_the_same_model(files):
    g = Graph()
    model = g.model(g.MatMul(g.input(["n", 512]), g.normal(512, 600)))
    np.save("data.npy", g.normal(4, 512))
    onnx.save(model, "model.onnx")
    (weight,) = model.graph.initializer
    Path("weights.bin").write_bytes(b"0" * 4099 + weight.raw_data)
    store_at(weight, "weights.bin", offset=4099)
    Path("split.onnx").write_bytes(model.SerializeToString())
    for name in ("model", "split"):
        summary_of("quantize", f"{name}.onnx", "--data", "data.npy", "--verify", 0)
    assert Path("split.int8.onnx").read_bytes() == Path("model.int8.onnx").read_bytes()


def test_over_2_gb_of_weights_work_and_stay_external(files, monkeypatch):
    if shutil.disk_usage(files).free < 8e9:
        pytest.skip("it needs 8 GB of free disk space")
    g, rows, width = Graph(), 1_060_000, 256
    table_bytes = rows * width * 4
    ids = g.input(["n"], "ids", np.int64)
    both = g.Add(g.Gather("first", ids), g.Gather("second", ids))
    for number, name in enumerate(["first", "second"]):
        g.initializers.append(onnx.TensorProto(name=name, data_type=1, dims=[rows, width]))
        store_at(g.initializers[-1], "large.bin", number * table_bytes, table_bytes)
    weight = g.normal(width, 16)
    Path("large.onnx").write_bytes(g.model(g.MatMul(both, weight, name="head")).SerializeToString())
    # The file has holes but for the rows in use, the last of which lie beyond 2^31 bytes.
    used = np.array([0, 1, rows // 2, rows - 1])
    tables = np.memmap("large.bin", np.float32, "w+", shape=(2, rows, width))
    tables[:, used] = g.normal(2, len(used), width)
    np.save("data.npy", used)

    monkeypatch.setenv("TMPDIR", str(files))
    try:
        summary_of("quantize", "large.onnx", *FLAGS, "--exclude", "Gather")
        assert Path("out.onnx").stat().st_size < 100_000
        assert Path("out.onnx.data").stat().st_size > 2**31
        written = onnx.load("out.onnx", load_external_data=False)
        assert "DequantizeLinear" in {node.op_type for node in written.graph.node}
        (result,) = onnxruntime.InferenceSession("out.onnx").run(None, {"ids": used})
        assert sqnr(tables[:, used].sum(0) @ weight, result) > 30
    finally:
        Path("out.onnx.data").unlink(missing_ok=True)


def test_a_kill_at_any_moment_leaves_a_whole_output(files, monkeypatch):
    """tests/cpp/quantize kills the writing itself at each of its system calls."""
    monkeypatch.setenv("TMPDIR", str(files))
    command = ["bitgauge", "quantize", "model.onnx", *map(str, FLAGS[:4]), "--verify", "0"]
    output = Path("out.onnx")
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    duration, new = time.perf_counter() - start, output.read_bytes()
    for delay in np.linspace(0, duration * 1.1, 20):
        output.write_bytes(b"earlier")
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            time.sleep(delay)
            process.kill()
        assert output.read_bytes() in (b"earlier", new)
    visible = {path.name for path in files.iterdir() if not path.name.startswith(".bitgauge-")}
    assert visible == {"model.onnx", "data.npy", "out.onnx"}


def nested_ifs(depth):
    """Built in place, since protobuf refuses to copy what is nested too deeply."""
    g = Graph()
    x = g.Relu(g.conv(g.input(["n", 3, 16, 16]), 3, 4))
    g.constant(True, "yes")
    model = g.model(x)
    graph, output = model.graph, onnx.ValueInfoProto()
    output.CopyFrom(graph.output.pop())
    for level in range(depth + 1):
        output.name = f"then{level}"
        graph.output.append(output)
        if level == depth:
            graph.node.add(op_type="Neg", input=[x], output=[output.name])
            return model
        node = graph.node.add(op_type="If", input=["yes"], output=[output.name])
        output.name = f"else{level}"
        other = helper.make_graph([helper.make_node("Abs", [x], [output.name])], "else", [], [output])
        node.attribute.append(helper.make_attribute("else_branch", other))
        graph = node.attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        graph.name = "then"


def nested_calls(depth, calls=1, last="Relu"):
    """Each function calls the next `calls` times."""
    g = Graph()
    model = g.model(g.Relu(g.conv(g.input(["n", 3, 16, 16]), 3, 4)))
    model.opset_import.append(helper.make_opsetid("local", 1))
    model.graph.node[-1].op_type, model.graph.node[-1].domain = "f0", "local"
    for level in range(depth):
        called = f"f{level + 1}" if level + 1 < depth else last
        domain = "" if called == "Relu" else "local"
        nodes = [helper.make_node(called, [f"v{i}"], [f"v{i + 1}"], domain=domain) for i in range(calls)]
        model.functions.append(
            helper.make_function("local", f"f{level}", ["v0"], [f"v{calls}"], nodes, model.opset_import)
        )
    return model


@pytest.mark.parametrize("build", [lambda: nested_ifs(16), lambda: nested_calls(100)], ids=["ifs", "calls"])
def test_nesting_up_to_the_limits(files, build):
    Path("model.onnx").write_bytes(build().SerializeToString())
    assert summary_of("quantize", "model.onnx", *FLAGS)["comparison"]["outputs"][0]["sqnr_db"] > 25


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: nested_ifs(17), "more deeply than the limit of 16"),
        (lambda: nested_ifs(500), "more deeply than the limit of 16"),
        (lambda: nested_calls(101), "more deeply than the limit of 100"),
        (lambda: nested_calls(60, calls=2), "more nodes than the limit of 1000000"),
        (lambda: nested_calls(3, last="f1"), 'function "f1" calls itself'),
    ],
)
def test_nesting_beyond_the_limits(files, build, words):
    Path("model.onnx").write_bytes(build().SerializeToString())
    message = refusal("quantize", "model.onnx", *FLAGS)
    assert words in message
    assert '"model.onnx"' in message
