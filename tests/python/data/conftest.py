import json
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support.command import refusal


def save_model(path, feed, shapes, constant):
    """Its outputs are its inputs, or else the values in `feed`."""
    sources, results, nodes, constants = [], [], [], []
    for name, array in feed.items():
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        sources.append(helper.make_tensor_value_info(name, kind, shapes[name]))
        results.append(
            helper.make_tensor_value_info(f"{name} out", onnx.TensorProto.DOUBLE, [None] * array.ndim)
        )
        if constant:
            constants.append(numpy_helper.from_array(array.astype(np.float64), f"{name} values"))
            nodes.append(helper.make_node("Identity", [f"{name} values"], [f"{name} out"]))
        else:
            nodes.append(helper.make_node("Cast", [name], [f"{name} out"], to=onnx.TensorProto.DOUBLE))
    graph = helper.make_graph(nodes, path.stem, sources, results, constants)
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)]), path)
    return path


@pytest.fixture
def model_folder(tmp_path_factory):
    """Where `assert_reads` puts its models."""
    return tmp_path_factory.mktemp("models")


@pytest.fixture
def assert_reads(model_folder):
    """Checks that the command reads `data` as exactly the batch `expected`, and returns its summary of it.

    One model returns its input and the other returns `expected`, so the noise between them is the reader's.
    For several inputs, `expected` and `shape` are dictionaries.
    """

    def check(data, expected, *options, shape=None):
        feed = expected if isinstance(expected, dict) else {"x": expected}
        given = shape if isinstance(shape, dict) else {"x": shape}
        shapes = {name: given.get(name) or ["N", *array.shape[1:]] for name, array in feed.items()}
        identity = save_model(model_folder / "identity.onnx", feed, shapes, constant=False)
        constant = save_model(model_folder / "constant.onnx", feed, shapes, constant=True)
        count = len(next(iter(feed.values())))
        command = ["bitgauge", "evaluate", identity, constant, "--data", data, "--batch", count, "--json"]
        run = subprocess.run([*map(str, command), *options], capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        summary = json.loads(run.stdout)
        assert summary["comparison"]["samples"] == count
        assert len(summary["comparison"]["outputs"]) == len(feed)
        for output in summary["comparison"]["outputs"]:
            # One wrong pixel among ten million would still bring this below 120 dB.
            assert output["sqnr_db"] >= 190, summary["data"]
        return summary["data"]

    return check


@pytest.fixture
def refusal_of(model_folder):
    """The message with which the command refuses `data` for float inputs of these shapes."""

    def run(data, *options, shapes=None, **settings):
        shapes = shapes or {"x": ["N", "C", "H", "W"]}
        feed = {name: np.zeros([1] * len(shape), np.float32) for name, shape in shapes.items()}
        model = save_model(model_folder / "identity.onnx", feed, shapes, constant=False)
        return refusal("evaluate", model, model, "--data", data, *options, **settings)

    return run
