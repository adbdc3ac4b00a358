"""Models for the target `openvino`, in OpenVINO itself."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

from bench.runtime import sqnr
from support import networks
from support.graphs import residual_network, run

#: In a process of its own, since OpenVINO brings libraries that PyTorch has too.
IN_OPENVINO = """
import json, numpy as np
from bench.speed.runtimes import compiled

network = compiled("model.onnx", INFERENCE_PRECISION_HINT="f32")
np.save("output.npy", network(dict(np.load("input.npz")))[0])
layers = [node.get_rt_info() for node in network.get_runtime_model().get_ops()]
kinds = ("Convolution", "FullyConnected")
layers = [each for each in layers if each["layerType"].astype(str) in kinds]
print(json.dumps([each["runtimePrecision"].astype(str) for each in layers]))
"""


def patches(g):
    """As in a ViT, a Conv and a MatMul have equally many filters, along different axes of their weights."""
    tokens = g.Transpose(
        g.Reshape(g.conv(g.input(["N", 3, 4, 4]), 3, 32), np.array([0, 32, 16])), perm=[0, 2, 1]
    )
    for _ in range(2):
        tokens = g.Tanh(networks.linear(g, tokens, 32, 32))
    return g.model(tokens)


CASES = {
    "patches": lambda g: (patches(g), {"x": g.normal(32, 3, 4, 4)}),
    "residual": lambda g: (residual_network(g), {"x": g.normal(32, 3, 16, 16)}),
    "separable": lambda g: (networks.separable(g, "HardSwish"), {"x": g.normal(32, 16, 12, 12)}),
    "encoder": lambda g: (networks.encoder(g, size=30), networks.sentences(g, 32)),
}


@pytest.mark.parametrize("name", CASES)
def test_every_layer_runs_on_integers_and_gives_what_was_checked(quantize, tmp_path, g, name):
    model, data = CASES[name](g)
    result = quantize(model, data, "--target", "openvino", "--mode", "static", "--verify", 8)
    assert not result.summary["comparison"]["timed_on_target"]
    assert "×" not in result.summary["verdict"]["text"].partition("smaller")[2]

    onnx.save(result.model, tmp_path / "model.onnx")
    np.savez(tmp_path / "input.npz", **data)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, "-c", IN_OPENVINO], cwd=tmp_path, env=environment)
    precisions = json.loads(printed)
    assert len(precisions) >= 3
    assert set(precisions) == {"u8"}

    real = data["attention_mask"] == 1 if name == "encoder" else slice(None)
    exact, checked = run(model, data)[0][real], run(result.model, data, fused=False)[0][real]

    assert sqnr(exact, np.load(tmp_path / "output.npy")[real]) > sqnr(exact, checked) - 3 > 20
