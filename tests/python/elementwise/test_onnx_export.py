"""An exported function runs in ONNX Runtime, and gives what Python gives."""

import math

import numpy as np
import onnxruntime
import pytest
import torch

import bitgauge

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def every_operation(x, y, slope):
    waves = math.sin(x) * math.cos(y) - math.tanh(-x) / (2 + math.erf(y))
    growth = math.exp(x) + math.expm1(y) + math.log1p(abs(x)) + (1 + abs(x)) ** y
    steps = math.floor(x) + math.ceil(y) + round(x) + x % 0.7 + x // 0.3
    guarded = math.sqrt(x) + math.log(x) if x > 0 else slope * x
    chosen = min(x, y) if (x <= y and x != 0.5) or not (y < 1 or x == 0.5) else max(x, 2.0)
    waves += math.tan(x / 4) + math.atan(x) + math.atan2(x, y) + math.atan2(y - 0.5, x - 0.5) + math.erfc(x)
    growth += math.sinh(x) + math.cosh(y) + math.exp2(x) + math.log2(abs(x)) + math.log(math.erfc(3 * y))
    steps += math.floor(math.log2(math.exp2(round(8 * x))))
    return waves, growth, steps, guarded, chosen, 3.0


class Caller(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = bitgauge.elementwise(function)

    def forward(self, x, y):
        return self.function(x, y, 0.25)


@pytest.mark.parametrize("dynamo", [False, True])
def test_every_operation_on_shapes_that_broadcast(dynamo, tmp_path):
    path, random = tmp_path / "model.onnx", np.random.default_rng(0)
    example = torch.ones(3, 1), torch.ones(5)
    rows = {0: "rows"}
    free = {"dynamic_shapes": (rows, {})} if dynamo else {"dynamic_axes": {"x": rows}}
    torch.onnx.export(
        Caller(every_operation).eval(), example, path, input_names=["x", "y"], dynamo=dynamo, **free
    )

    x, y = random.normal(size=(40, 1)).astype(np.float32), np.linspace(-1, 2, 5, dtype=np.float32)
    x[0] = 0.5
    found = onnxruntime.InferenceSession(path).run(None, {"x": x, "y": y})
    expected = np.vectorize(every_operation, otypes=[float] * 6)(x.astype(float), y.astype(float), 0.25)
    for result, exact in zip(found, expected, strict=True):
        assert (result.shape, result.dtype) == ((40, 5), np.float32)
        np.testing.assert_allclose(result, exact, rtol=1e-5, atol=1e-5)


def test_half_precision_is_rounded_once(tmp_path):
    def swell(x, y, slope):
        return x * y * slope / y

    path, x = tmp_path / "model.onnx", torch.full((4,), 1000, dtype=torch.float16)
    torch.onnx.export(Caller(swell).eval(), (x, x.clone()), path, input_names=["x", "y"], dynamo=False)
    (found,) = onnxruntime.InferenceSession(path).run(None, {"x": x.numpy(), "y": x.numpy()})
    assert (found.dtype, found.tolist()) == (np.float16, [250] * 4)


@pytest.mark.parametrize(
    ("dynamo", "dtype"), [(False, np.float32), (True, np.float32), (False, np.float64), (True, np.float64)]
)
def test_expm1_and_log1p_keep_their_precision(dynamo, dtype, tmp_path):
    def both(x, y, slope):
        return math.expm1(x), math.log1p(y)

    sizes = np.logspace(-30, 1.9, 2000)
    x = np.concatenate([sizes, -sizes, [0, -1, 1, 1000, np.inf, -np.inf, np.nan]]).astype(dtype)
    path, example = tmp_path / "model.onnx", (torch.tensor(x), torch.tensor(x))
    torch.onnx.export(Caller(both).eval(), example, path, input_names=["x", "y"], dynamo=dynamo)
    found = onnxruntime.InferenceSession(path).run(None, {"x": x, "y": x})
    with np.errstate(all="ignore"):
        expected = np.expm1(x.astype(float)), np.log1p(x.astype(float))
    np.testing.assert_allclose(found, expected, rtol=4 * np.finfo(dtype).eps, atol=0)


def test_sigmoid_and_detach(tmp_path):
    def gate(x, y, slope):
        return x.sigmoid() * y.detach().sign()

    path, x = tmp_path / "model.onnx", torch.linspace(-9, 9, 31)
    torch.onnx.export(Caller(gate).eval(), (x, -x), path, input_names=["x", "y"], dynamo=True)
    (found,) = onnxruntime.InferenceSession(path).run(None, {"x": x.numpy(), "y": -x.numpy()})
    np.testing.assert_allclose(found, gate(x, -x, 0), atol=1e-6)


@pytest.mark.parametrize("dynamo", [False, True])
def test_atan2_of_signed_zeros_and_infinities(dynamo, tmp_path):
    def angle(x, y, slope):
        return math.atan2(y, x)

    edges = np.array([-np.inf, -2, -1, -0.0, 0, 1, 2, np.inf, np.nan], np.float32)
    x, y = (each.ravel() for each in np.meshgrid(edges, edges))
    path, example = tmp_path / "model.onnx", (torch.tensor(x), torch.tensor(y))
    torch.onnx.export(Caller(angle).eval(), example, path, input_names=["x", "y"], dynamo=dynamo)
    (found,) = onnxruntime.InferenceSession(path).run(None, {"x": x, "y": y})
    np.testing.assert_allclose(found, np.arctan2(y, x), rtol=1e-6)
