"""Observers keep to the caller's stream and device, wait for nothing, and can be captured in a graph."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.distributed as dist

import bitgauge.torch as ours
from bitgauge.torch._ranks.group import device_for
from gpu.subjects import (
    QUANTIZERS,
    QUEUED,
    SUBJECTS,
    Reads,
    assert_follows_the_cpu,
    assert_same_bits,
    state,
    step,
)
from observers.support import batches

SHAPE = (4, 8, 30, 32)
#: About half a second, which is far longer than queueing a step takes.
BUSY_CYCLES = 10**9


@pytest.mark.parametrize("name", SUBJECTS)
def test_python_reads_no_tensor_unless_a_range_is_searched(device, name):
    module, x = SUBJECTS[name]().to(device), torch.randn(SHAPE, device=device)
    with Reads() as reads:
        step(module, x)
        step(module, x)
    assert bool(reads.seen) == (name not in QUEUED), reads.seen


def test_a_step_waits_for_nothing_and_follows_the_current_stream(gpu):
    modules = torch.nn.ModuleList(make() for make in QUEUED.values()).to(gpu)
    references = torch.nn.ModuleList(make() for make in QUEUED.values())
    first, second = batches(1, SHAPE, 2)
    x, later, stream = first.to(gpu), second.to(gpu), torch.cuda.Stream(gpu)
    stream.wait_stream(torch.cuda.current_stream(gpu))
    with torch.cuda.stream(stream):
        # Loading a kernel, or getting memory from the driver, may wait.
        results = [step(module, x) for module in modules]
        del results
        torch.cuda._sleep(BUSY_CYCLES)
        asleep = stream.record_event()
        # A kernel on any other stream would still see the first batch.
        x.copy_(later)
        results = [step(module, x) for module in modules]
        assert not asleep.query()
    stream.synchronize()
    for module, reference, result in zip(modules, references, results, strict=True):
        step(reference, first)
        assert_same_bits([*result, *state(module)], [*step(reference, second), *state(reference)])


@pytest.mark.parametrize("name", QUEUED)
def test_a_captured_step_follows_new_batches_and_switches(gpu, name):
    module, reference = QUEUED[name]().to(gpu), QUEUED[name]()
    first, *others = batches(2, SHAPE, 5)
    x, stream, graph = first.to(gpu), torch.cuda.Stream(gpu), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream(gpu))
    with torch.cuda.stream(stream):
        step(module, x)
    step(reference, first)
    with torch.cuda.graph(graph, stream=stream):
        results = step(module, x)
    for turn, batch in enumerate(others):
        for each in (module, reference) if name in QUANTIZERS else ():
            each.enable_observer(turn != 1)
            each.enable_fake_quant(turn != 2)
        x.copy_(batch)
        graph.replay()
        assert_same_bits([*results, *state(module)], [*step(reference, batch), *state(reference)])


@pytest.mark.parametrize("name", ["first_axis", "sketch"])
def test_a_first_batch_that_sets_up_state_cannot_be_captured(gpu, name):
    module, x = QUEUED[name]().to(gpu), torch.randn(SHAPE, device=gpu)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x.add_(1)
        with pytest.raises(RuntimeError, match="run one before the capture"):
            module(x)


def test_scratch_comes_from_pytorch_and_goes_back(gpu):
    observer, x = ours.HistogramObserver().to(gpu), torch.randn(SHAPE, device=gpu)
    gc.collect()  # Earlier tests leave tensors in cycles, which must not be freed during the count.
    torch.cuda.reset_peak_memory_stats(gpu)
    before = torch.cuda.memory_allocated(gpu)
    observer(x)
    assert torch.cuda.memory_allocated(gpu) == before < torch.cuda.max_memory_allocated(gpu) < before + 2**20


def test_every_device_from_new_threads(gpu):
    def check(index):
        current = torch.cuda.current_device()
        for name in ("histogram", "fused_by_channel"):
            assert_follows_the_cpu(QUEUED[name]().to(index), QUEUED[name](), torch.randn(SHAPE).to(index))
        assert torch.cuda.current_device() == current

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(check, [*range(torch.cuda.device_count())] * 4))


def test_observers_with_an_nccl_group(gpu, tmp_path, monkeypatch):
    if not (dist.is_available() and dist.is_nccl_available()):
        pytest.skip("this PyTorch has no NCCL")
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    dist.init_process_group("nccl", f"file://{tmp_path}/store", world_size=1, rank=0)
    try:
        assert device_for(dist.group.WORLD, torch.device("cuda", 0)) == "cuda:0"
        for make in SUBJECTS.values():
            module, reference = ours.accelerate(make().to(gpu), process_group=dist.group.WORLD), make()
            for batch in batches(1, SHAPE, 2):
                assert_follows_the_cpu(module, reference, batch.to(gpu))
    finally:
        dist.destroy_process_group()
