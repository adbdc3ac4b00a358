"""The CUDA paths on a simulated device, where a launch returns before its work is done."""

import copy
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch

import bitgauge
from bitgauge.torch import _cuda_graphs, _timer


class Stream:
    def __init__(self):
        self.waited_for = []

    def wait_stream(self, other):
        self.waited_for.append(other)


class Device:
    """`host` is the time in milliseconds, and `idle_at` when the queue will be empty."""

    def __init__(self):
        self.host = self.idle_at = 0.0
        self.waits = self.captures = 0
        self.capturing = None
        self.stream = Stream()

    def launch(self, milliseconds, work):
        if self.capturing is not None:
            return self.capturing.append((milliseconds, work))
        self.idle_at = max(self.idle_at, self.host) + milliseconds
        return work()

    def wait(self, until):
        if self.capturing is not None:
            raise RuntimeError("operation not permitted when stream is capturing")
        self.waits += 1
        self.host = max(self.host, until)

    def event(self, enable_timing):
        event = SimpleNamespace()

        def record(stream):
            assert enable_timing
            assert self.capturing is None, "a timing event may not be captured"
            event.at = max(self.idle_at, self.host)

        def elapsed_time(end):
            assert end.at <= self.host, "the event has not happened yet"
            return end.at - event.at

        event.record, event.elapsed_time, event.synchronize = (
            record,
            elapsed_time,
            lambda: self.wait(event.at),
        )
        return event

    def new_graph(self):
        launches = []
        return SimpleNamespace(launches=launches, replay=lambda: [self.launch(*each) for each in launches])

    @contextmanager
    def capture(self, graph, stream, capture_error_mode):
        self.captures += 1
        self.capturing = graph.launches
        try:
            yield
        finally:
            self.capturing = None


@pytest.fixture
def device(monkeypatch):
    device = Device()
    fakes = {
        "is_initialized": lambda: True,
        "current_device": lambda: 0,
        "synchronize": lambda which: device.wait(device.idle_at),
        "Event": device.event,
        "CUDAGraph": device.new_graph,
        "graph": device.capture,
        "is_current_stream_capturing": lambda: device.capturing is not None,
        "Stream": Stream,
        "current_stream": lambda which=None: device.stream,
        "stream": nullcontext,
        "device": nullcontext,
    }
    for name, fake in fakes.items():
        monkeypatch.setattr(torch.cuda, name, fake)
    monkeypatch.setattr(_timer, "time", SimpleNamespace(perf_counter=lambda: device.host / 1e3))
    # The simulated device's tensors are those with axes.
    monkeypatch.setattr(_cuda_graphs, "_is_on", lambda tensor, _: tensor.dim() > 0)
    return device


class Doubler(torch.nn.Module):
    def __init__(self, device):
        super().__init__()
        self.launch = device.launch

    def forward(self, x, milliseconds=40):
        y = torch.full_like(x, torch.nan)
        self.launch(milliseconds, lambda: y.copy_(2 * x))
        return {"y": y}


@pytest.mark.parametrize("graph", [False, True])
@pytest.mark.parametrize("use_cuda_events", [True, False])
def test_the_time_is_that_of_the_work_and_not_of_its_launch(device, use_cuda_events, graph):
    engine = bitgauge.init_inference(Doubler(device), enable_cuda_graph=graph)
    engine.profile_model_time(use_cuda_events)
    device.launch(500, lambda: None)
    engine(torch.ones(2))
    engine(torch.ones(2), milliseconds=7)
    engine(torch.ones(2))
    engine.module(torch.ones(2), 3)
    assert (device.waits == 0) == use_cuda_events
    assert engine.model_times() == pytest.approx([40, 7, 40, 3])


def test_unread_times_and_events_are_bounded(device, monkeypatch):
    monkeypatch.setattr(_timer, "MOST_TIMES", 5)
    monkeypatch.setattr(_timer, "MOST_PENDING", 3)
    engine = bitgauge.init_inference(Doubler(device))
    engine.profile_model_time()
    for milliseconds in range(12):
        engine(torch.ones(1), milliseconds)
    assert device.waits == 9
    assert engine.model_times() == [7, 8, 9, 10, 11]


def test_graphs_follow_new_values_and_shapes_and_results_stay_the_callers(device):
    engine = bitgauge.init_inference(Doubler(device), enable_cuda_graph=True)
    inputs = [torch.randn(length) for length in (1, 1, 2, 1, *range(3, 12))]
    with torch.inference_mode():
        engine(torch.zeros(1))
    results = [engine(x)["y"] for x in inputs]
    for x, y in zip(inputs, results, strict=True):
        assert torch.equal(y, 2 * x)
    assert device.captures == _cuda_graphs.MOST_GRAPHS


class Lambda(torch.nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.forward = forward


def test_the_work_of_each_call_is_done_once(device):
    seen = []
    module = Lambda(lambda x: device.launch(1, lambda: seen.append(int(x))))
    engine = bitgauge.init_inference(module, enable_cuda_graph=True)
    for value in range(3):
        engine(torch.tensor([value]))
    assert (seen, device.captures) == ([0, 1, 2], 1)


def test_a_tensor_on_the_host_is_not_baked_into_a_graph(device):
    engine = bitgauge.init_inference(Lambda(lambda x: float(x)), enable_cuda_graph=True)
    assert [engine(torch.tensor(value)) for value in (1.0, 2.0)] == [1, 2]


def test_a_call_on_another_stream_waits_for_the_last(device):
    engine = bitgauge.init_inference(Doubler(device), enable_cuda_graph=True)
    first = device.stream
    engine(torch.ones(1))
    device.stream = Stream()
    for _ in range(2):
        engine(torch.ones(1))
    assert device.stream.waited_for == [first]


def test_new_weights_and_modes_get_new_graphs(device):
    engine = bitgauge.init_inference(Doubler(device), enable_cuda_graph=True)
    for captures, change in enumerate((engine.eval, engine.double, engine.train), start=1):
        change()
        for _ in range(2):
            engine(torch.ones(1))
        assert device.captures == captures
    assert not copy.deepcopy(engine._graphs)._graphs


@pytest.mark.parametrize("use_cuda_events", [True, False])
def test_the_callers_own_capture_is_neither_timed_nor_nested(device, use_cuda_events):
    engine = bitgauge.init_inference(Doubler(device), enable_cuda_graph=True)
    engine.profile_model_time(use_cuda_events)
    graph = device.new_graph()
    with device.capture(graph, None, "global"):
        engine(torch.ones(1))
        engine.module(torch.ones(1))
    assert (len(graph.launches), device.captures, engine.model_times()) == (2, 1, [])


def test_a_forward_that_waits_is_refused_by_name(device):
    engine = bitgauge.init_inference(Lambda(lambda x: device.wait(0)), enable_cuda_graph=True)
    with pytest.raises(RuntimeError, match=r"enable_cuda_graph: .* must not wait"):
        engine(torch.ones(1))
