import json
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper


def save_model(path, like, shape, nodes, constants=()):
    source = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(like.dtype), shape)
    result = helper.make_tensor_value_info("y", onnx.TensorProto.DOUBLE, [None] * like.ndim)
    graph = helper.make_graph(nodes, path.stem, [source], [result], constants)
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)]), path)
    return path


@pytest.fixture
def assert_reads(tmp_path_factory):
    """Checks that the command reads `data` as exactly the batch `expected`, and returns its summary of it.

    One model returns its input and the other returns `expected`, so the noise between them is the reader's.
    """
    folder = tmp_path_factory.mktemp("models")

    def check(data, expected, *options, shape=None):
        shape = shape or ["N", *expected.shape[1:]]
        cast = helper.make_node("Cast", ["x"], ["y"], to=onnx.TensorProto.DOUBLE)
        identity = save_model(folder / "identity.onnx", expected, shape, [cast])
        values = numpy_helper.from_array(expected.astype(np.float64), "values")
        copy = helper.make_node("Identity", ["values"], ["y"])
        constant = save_model(folder / "constant.onnx", expected, shape, [copy], [values])
        command = [
            "bitgauge",
            "evaluate",
            identity,
            constant,
            "--data",
            data,
            "--batch",
            len(expected),
            "--json",
        ]
        run = subprocess.run([*map(str, command), *options], capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        summary = json.loads(run.stdout)
        assert summary["comparison"]["samples"] == len(expected)
        # One wrong pixel among ten million would still bring this below 120 dB.
        assert summary["comparison"]["outputs"][0]["sqnr_db"] >= 190
        return summary["data"]

    return check
