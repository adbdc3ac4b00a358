import itertools

import numpy as np
import onnx
import pytest

from support.command import quantize_in
from support.graphs import Graph, residual_network


@pytest.fixture
def g():
    return Graph()


@pytest.fixture
def quantize(tmp_path):
    numbers = itertools.count()
    return lambda *arguments: quantize_in(tmp_path / f"run{next(numbers)}", *arguments)


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Makes the working folder one that holds model.onnx and data.npy."""
    graph = Graph()
    onnx.save(residual_network(graph), tmp_path / "model.onnx")
    np.save(tmp_path / "data.npy", graph.normal(40, 3, 16, 16))
    monkeypatch.chdir(tmp_path)
    return tmp_path
