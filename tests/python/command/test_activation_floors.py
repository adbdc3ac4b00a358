"""A Conv's output spends no levels where the activation after it is flat."""

import numpy as np
import pytest

from support.graphs import Graph, input_range

F = np.float32


def gate_by_erf(g, x):
    return g.Add(g.Erf(g.Div(x, F(2**0.5))), F(1))


def gelu_by_tanh(g, x):
    inner = g.Mul(g.Add(x, g.Mul(g.Pow(x, F(3)), F(0.044715))), F(0.7978846))
    return g.Mul(g.Mul(x, F(0.5)), g.Add(g.Tanh(inner), F(1)))


FLAT = {
    "Gelu": lambda g, x: g.Gelu(x),
    "GELU, halved last": lambda g, x: g.Mul(g.Mul(x, gate_by_erf(g, x)), F(0.5)),
    "GELU, halved first": lambda g, x: g.Mul(g.Mul(F(0.5), x), gate_by_erf(g, x)),
    "GELU by Tanh": gelu_by_tanh,
    "GELU, then arithmetic": lambda g, x: g.Tanh(g.Add(g.Gelu(x), F(0.1))),
    "quick GELU": lambda g, x: g.Mul(x, g.Sigmoid(g.Mul(x, F(1.702)))),
    "Mish": lambda g, x: g.Mish(x),
    "Mish, spelled out": lambda g, x: g.Mul(x, g.Tanh(g.Softplus(x))),
    "SiLU": lambda g, x: g.Mul(x, g.Sigmoid(x)),
}
NOT_FLAT = {
    "a leak": lambda g, x: g.Add(g.Gelu(x), g.Mul(x, F(0.01))),
    "a second reader": lambda g, x: g.Sub(g.Gelu(x), g.Abs(x)),
    "a later reader": lambda g, x: g.Sub(g.Mul(x, g.Sigmoid(g.Mul(x, F(2)))), g.Tanh(x)),
    "mirrored": lambda g, x: g.Mul(x, g.Sigmoid(g.Mul(x, F(-1)))),
    "Softplus": lambda g, x: g.Softplus(x),
}


def deep_tail(activation):
    """Some channels lie far below zero, as in the first layers of wav2vec2."""
    g = Graph(opset=20)
    bias = np.resize(F([0, 0, 0, -2000]), 16)
    x = g.Conv(g.input(["n", 16, 32]), g.normal(16, 16, 1, scale=0.5), bias)
    return g.model(activation(g, x)), g.normal(64, 16, 32)


@pytest.mark.parametrize("name", FLAT)
def test_a_deep_tail_costs_the_other_values_nothing(quantize, name):
    result = quantize(*deep_tail(FLAT[name]))
    assert result.kernels["QLinearConv"] == 1
    assert result.sqnr() > 30


@pytest.mark.parametrize("name", NOT_FLAT)
def test_a_tail_that_matters_is_kept(quantize, name):
    model = quantize(*deep_tail(NOT_FLAT[name])).model
    (reader, *_) = [node for node in model.graph.node if node.op_type in ("Gelu", "Softplus", "Mul")]
    assert input_range(model, reader.name)[0] < -1900
