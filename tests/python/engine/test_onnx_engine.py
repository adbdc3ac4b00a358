import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import bitgauge
from support.graphs import Graph, run


def test_results_are_those_of_onnx_runtime(model, samples):
    engine = bitgauge.init_inference(model)
    (expected,) = run(onnx.load(model), samples)
    for actual in (engine(samples), engine(x=samples), engine({"x": np.asfortranarray(samples)})):
        assert isinstance(actual, np.ndarray)
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    tensor = torch.from_numpy(samples).to(memory_format=torch.channels_last).requires_grad_()
    torch.testing.assert_close(engine(tensor), torch.from_numpy(expected))


def test_injection_warns_that_it_has_no_effect(model):
    with pytest.warns(UserWarning, match="replace_with_kernel_inject found nothing to replace"):
        bitgauge.init_inference(model, replace_with_kernel_inject=True)


def test_several_inputs_and_outputs(text_model):
    engine = bitgauge.init_inference(str(text_model))
    assert (engine.input_names, engine.output_names) == (["ids", "mask"], ["y", "large"])
    feeds = {"ids": np.arange(6).reshape(2, 3), "mask": np.ones((2, 3, 1), np.float32)}
    for actual, expected in zip(
        engine(feeds["ids"], mask=feeds["mask"]), run(onnx.load(text_model), feeds), strict=True
    ):
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda e, x: e(image=x), ValueError, r'"image" is unknown.*"x" \(float32 \[N, 3, 16, 16\]\)'),
        (lambda e, x: e(), ValueError, '"x" is missing'),
        (lambda e, x: e(x, x), ValueError, r"got 2 inputs.*\['x'\]"),
        (lambda e, x: e(x, x=x), ValueError, "both by position and by name"),
        (lambda e, x: e(x[:, :2]), ValueError, r"needs shape \[N, 3, 16, 16\], but got \[12, 2, 16, 16\]"),
        (lambda e, x: e(x.astype(float)), TypeError, "needs float32, but got float64"),
        (lambda e, x: e("cat.jpg"), TypeError, "'x' needs a dense array of numbers, but got str"),
    ],
)
def test_a_wrong_input_is_told_what_was_expected(model, samples, call, kind, message):
    with pytest.raises(kind, match=message):
        call(bitgauge.init_inference(model), samples)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": torch.float16}, "cannot be cast to float16"),
        ({"dtype": torch.int32}, "dtype must be one of"),
        ({"dtype": np.int8}, "needs calibration"),
        ({"calibration": []}, "needs dtype=torch.int8"),
        ({"device": "tpu"}, "cpu, cuda or cuda:N"),
        ({"threads": -1}, "threads must be"),
    ],
)
def test_bad_options_are_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        bitgauge.init_inference(model, **options)


@pytest.mark.skipif("CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="it has CUDA")
def test_a_missing_provider_is_named(model):
    with pytest.raises(RuntimeError, match=r"needs ONNX Runtime's CUDA provider.*CPUExecutionProvider"):
        bitgauge.init_inference(model, device="cuda")


@pytest.mark.parametrize("use_cuda_events", [True, False])
def test_times_are_milliseconds(tmp_path, use_cuda_events):
    g = Graph()
    x = g.input((768, 768))
    onnx.save(g.model(g.ReduceSum(g.MatMul(x, x))), tmp_path / "slow.onnx")
    engine, values = bitgauge.init_inference(tmp_path / "slow.onnx", threads=1), g.normal(768, 768)
    engine.profile_model_time(use_cuda_events)
    start = time.perf_counter()
    engine(values)
    around = (time.perf_counter() - start) * 1e3
    (inside,) = engine.model_times()
    assert 1 < inside <= around  # No core does 900 million operations in a millisecond.


def test_a_failed_run_leaves_the_profile_usable(text_model):
    engine, mask = bitgauge.init_inference(text_model), np.ones((1, 1, 1), np.float32)
    engine.profile_model_time()
    with pytest.raises(RuntimeError, match="failed to run"):
        engine(np.array([[99]]), mask)
    engine(np.array([[9]]), mask)
    assert len(engine.model_times()) == 1
    assert engine.model_times() == []
    engine.profile_model_time(enabled=False)
    with pytest.raises(RuntimeError, match="profiling is off"):
        engine.model_times()


def test_threads_get_their_own_results(model, samples):
    engine = bitgauge.init_inference(model)
    expected = engine(samples)
    engine.profile_model_time()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: engine(samples[i % 12][None]), range(120)))
    np.testing.assert_allclose(np.concatenate(results), np.tile(expected, (10, 1)), atol=1e-5)
    assert len(engine.model_times()) == 120


def test_quantizing_and_running_need_no_pytorch_and_leave_no_files(model, tmp_path):
    (tmp_path / "scratch").mkdir()
    script = f"""
import os, sys
os.environ["TMPDIR"] = {str(tmp_path / "scratch")!r}
import bitgauge, numpy
x = numpy.ones((2, 3, 16, 16), "float32")
assert bitgauge.init_inference({str(model)!r}, "int8", calibration=[x], verify=0)(x).shape == (2, 10)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert not list((tmp_path / "scratch").glob("*bitgauge*"))
