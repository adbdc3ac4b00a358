"""Event timing and graph capture of PyTorch modules, on a real device."""

import subprocess
import sys
import time

import pytest
import torch

import bitgauge
import bitgauge.torch


class Spinner(torch.nn.Module):
    """Keeps the device busy for some tens of milliseconds, and returns at once."""

    def forward(self, x):
        torch.cuda._sleep(50_000_000)
        return x + 1


@pytest.mark.parametrize("graph", [False, True])
@pytest.mark.parametrize("use_cuda_events", [True, False])
def test_the_time_is_that_of_the_work_in_milliseconds(gpu, use_cuda_events, graph):
    x = torch.ones(4, device=gpu)
    engine = bitgauge.init_inference(Spinner(), enable_cuda_graph=graph)
    engine(x)
    torch.cuda.synchronize()
    engine.profile_model_time(use_cuda_events)
    start = time.perf_counter()
    for _ in range(3):
        engine(x)
    times = engine.model_times()
    whole = (time.perf_counter() - start) * 1e3
    # No GPU's clock reaches 5 GHz.
    assert len(times) == 3 and min(times) > 10 and sum(times) < 1.01 * whole


def small_model():
    layers = (
        torch.nn.Conv2d(3, 8, 3),
        bitgauge.torch.AdaptiveAvgPool2d(2),
        torch.nn.Flatten(),
        torch.nn.Linear(32, 4),
    )
    return torch.nn.Sequential(*layers)


def test_graphs_follow_values_shapes_streams_and_casts(gpu):
    engine = bitgauge.init_inference(small_model(), enable_cuda_graph=True, device=gpu)
    for dtype in (torch.float32, torch.float64):
        engine.to(dtype)
        inputs = [torch.randn(batch, 3, 16, 16, device=gpu, dtype=dtype) for batch in (1, 1, 2, 1, 2, 1)]
        torch.cuda.synchronize()
        results = []
        for x in inputs:
            with torch.cuda.stream(torch.cuda.Stream()):
                results.append(engine(x))
        torch.cuda.synchronize()
        torch.testing.assert_close(results, [engine.module(x) for x in inputs], atol=1e-3, rtol=1e-3)


def test_a_graph_outlives_autocast(gpu):
    engine = bitgauge.init_inference(small_model(), enable_cuda_graph=True, device=gpu)
    x = torch.randn(2, 3, 16, 16, device=gpu)
    for _ in range(3):
        with torch.autocast("cuda"):
            torch.testing.assert_close(engine(x), engine.module(x), atol=1e-2, rtol=1e-2)
            assert engine(x).dtype is torch.float16
        assert engine(x).dtype is torch.float32


def test_an_observer_in_a_graph_sees_each_batch_once(gpu):
    engine = bitgauge.init_inference(bitgauge.torch.HistogramObserver(), enable_cuda_graph=True, device=gpu)
    for _ in range(3):
        engine(torch.rand(1000, device=gpu))
    assert engine.module.histogram.sum().item() == pytest.approx(3000)


def test_a_forward_that_waits_is_refused_by_name(gpu):
    # A failed capture can leave PyTorch unusable, so it gets a process of its own.
    program = """
import bitgauge, torch
module = torch.nn.Identity()
module.forward = lambda x: x * x.sum().item()
bitgauge.init_inference(module, enable_cuda_graph=True, device="cuda")(torch.ones(2, device="cuda"))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "enable_cuda_graph: the module's forward could not be captured" in done.stderr
