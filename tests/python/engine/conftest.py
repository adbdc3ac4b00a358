import numpy as np
import onnx
import pytest
from PIL import Image

from support.graphs import Graph, residual_network


@pytest.fixture
def samples():
    return Graph(1).normal(12, 3, 16, 16)


@pytest.fixture
def model(tmp_path):
    onnx.save(residual_network(Graph()), tmp_path / "float.onnx")
    return tmp_path / "float.onnx"


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    random = np.random.default_rng(0)
    for number in range(5):
        pixels = random.integers(0, 256, (40, 50 + number, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / "photos" / f"{number}.png")
    return tmp_path / "photos"


@pytest.fixture
def text_model(tmp_path):
    g = Graph()
    ids, mask = g.input(("n", "t"), "ids", np.int64), g.input(("n", "t", 1), "mask")
    hidden = g.MatMul(g.Gather(g.normal(20, 8), ids), g.normal(8, 8))
    onnx.save(
        g.model(g.Mul(hidden, mask, output="y"), g.Greater(ids, np.int64(3), output="large")),
        tmp_path / "text.onnx",
    )
    return tmp_path / "text.onnx"
