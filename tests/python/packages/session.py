"""A user's first session with an installed wheel. The arguments are the packages to import, in order."""

import importlib
import sys
from pathlib import Path

import numpy as np

values = np.linspace(-1, 3, 300_000, dtype=np.float32)


def leaky(x: float) -> float:
    return x if x > 0 else 0.5 * x


def use_bitgauge(bitgauge):
    observer = bitgauge.MinMaxObserver()
    observer.observe(values)
    np.testing.assert_allclose(observer.calculate_qparams(), (4 / 255, 64), rtol=1e-6)
    np.testing.assert_array_equal(bitgauge.elementwise(leaky)(values), np.maximum(values, values / 2))
    summary = bitgauge.quantize("small.onnx", "small.npz", "small.int8.onnx", verify=4)
    assert summary["comparison"]["outputs"][0]["sqnr_db"] > 25
    assert bitgauge.inject("small.int8.onnx", "small.injected.onnx")
    # libonnx throws this, on another copy of the C++ runtime than the one that catches it.
    try:
        bitgauge.quantize("invalid.onnx", "small.npz", "never.onnx")
    except (RuntimeError, ValueError) as error:
        assert "invalid.onnx" in str(error)
    else:
        raise AssertionError("an invalid model was quantized")


def use_onnx(onnx):
    onnx.checker.check_model("small.onnx", full_check=True)


def use_onnxruntime(onnxruntime):
    (scores,) = onnxruntime.InferenceSession("small.onnx").run(None, dict(np.load("small.npz")))
    assert np.isfinite(scores).all()


def use_torch(torch):
    torch.testing.assert_close(torch.tensor(values).mean(), torch.tensor(1.0))


def use_operators(bitgauge, onnxruntime):
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(bitgauge.operator_library())
    injected, plain = (
        onnxruntime.InferenceSession(f"small.{form}.onnx", options).run(None, dict(np.load("small.npz")))[0]
        for form in ("injected", "int8")
    )
    np.testing.assert_allclose(injected, plain, atol=0.02 * np.abs(plain).max())


def use_both(bitgauge, torch):
    x = torch.tensor(values, requires_grad=True)
    bitgauge.elementwise(leaky)(x).sum().backward()
    assert torch.equal(x.grad, torch.where(x > 0, 1.0, 0.5))
    observer = importlib.import_module("bitgauge.torch").MinMaxObserver()
    observer(x)
    assert (observer.min_val, observer.max_val) == (-1, 3)


# Each is used before the next is imported, since libraries load on first use, and again after.
for name in sys.argv[1:] * 2:
    globals()[f"use_{name}"](importlib.import_module(name))
if "onnxruntime" in sys.argv:
    use_operators(sys.modules["bitgauge"], sys.modules["onnxruntime"])
if "torch" in sys.argv:
    use_both(sys.modules["bitgauge"], sys.modules["torch"])
mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
print(*sorted(path for path in mapped if ".so" in path), sep="\n")
