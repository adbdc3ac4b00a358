"""Observers on two ranks of one thread each, over Gloo on loopback."""

import datetime
import os
import pickle
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import torch.ao.quantization as stock
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor
from torch.multiprocessing.spawn import spawn
from torch.nn.parallel import DistributedDataParallel
from torchvision.models.quantization import resnet50

import bitgauge.torch
from bench.harness import Row, Timing, speed_row
from bench.suites.qat import prepare, trainer

RANKS = 2


def race_together(
    sides: dict[str, Callable[[], object]], rounds: int, repeats: int = 1
) -> dict[str, list[float]]:
    """The milliseconds of each call on its slowest rank. Unlike `race`, all ranks make the same calls."""
    times: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, call in sides.items():
            dist.barrier()
            for _ in range(repeats):
                start = time.perf_counter()
                call()
                times[name].append((time.perf_counter() - start) * 1e3)
    slowest = torch.tensor(list(times.values()))
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return dict(zip(sides, slowest.tolist(), strict=True))


def count_collectives(call: Callable[[], object]) -> int:
    """By the back end's own counter, which also sees those of DistributedDataParallel."""
    world: Any = dist.group.WORLD
    before = world._get_sequence_number_for_group()
    call()
    return int(world._get_sequence_number_for_group() - before)


def split_tensor() -> Iterator[Row]:
    mesh = init_device_mesh("cpu", (RANKS,))
    ours, peer = bitgauge.torch.MovingAverageMinMaxObserver(), stock.MovingAverageMinMaxObserver()
    for shape in ((2, 4), (16, 64, 56, 56)):
        x = distribute_tensor(torch.randn(shape), mesh, [Shard(0)])
        with mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as all_reduce:
            count = count_collectives(partial(ours, x))
        if count != all_reduce.call_count:
            raise RuntimeError("the observer made a collective whose size was not recorded")
        payload = sum(call.args[0].nbytes for call in all_reduce.call_args_list)
        case = f"payload of a moving-average step on {'×'.join(map(str, shape))}"
        yield Row(case, f"{payload} B", f"{x.to_local().nbytes} B", payload, "B", at_most=64)

    numbers = torch.zeros(payload // 8, dtype=torch.float64)
    sides: dict[str, Callable[[], object]] = {
        "ours": lambda: ours(x),
        "peer": lambda: peer(x.full_tensor()),
        "local": lambda: ours(x.to_local()),
        "wire": lambda: dist.all_reduce(numbers),
    }
    race_together(sides, 1, 5)
    calls = race_together(sides, 10, 30)
    times = {name: Timing.of(each) for name, each in calls.items()}
    # Gloo's own threads compete with the ranks for cores, and some calls lose a whole time slice to them.
    mean = sum(calls["peer"]) / sum(calls["ours"])
    note = f"{mean:.1f}× by the means; the shard alone {times['local']}, a bare all-reduce {times['wire']}"
    yield speed_row("that step beside gathering and observing", times["ours"], times["peer"], 10, note)


def training(full: bool) -> Iterator[Row]:
    model, world = resnet50().train(), dist.group.WORLD
    models = {
        "peer": prepare(model),
        "step": bitgauge.torch.accelerate(prepare(model), process_group=world, sync="step"),
        "call": bitgauge.torch.accelerate(prepare(model), process_group=world),
    }
    steps = {name: trainer(DistributedDataParallel(each)) for name, each in models.items()}
    torch.manual_seed(dist.get_rank())
    # DistributedDataParallel rebuilds its buckets in the second step, so the third is the first ordinary one.
    for _ in range(3):
        images = torch.randn(1, 3, 64, 64)
        counts = {name: count_collectives(partial(step, images)) for name, step in steps.items()}
    added = counts["step"] - counts["peer"]
    note = f'sync="call" adds {counts["call"] - counts["peer"]}'
    case = 'collectives that observers add to a training step, sync="step"'
    yield Row(case, str(counts["step"]), str(counts["peer"]), added, "", at_least=1, at_most=1, note=note)

    # Growing the heap takes seconds, which no timed step should pay.
    steps["peer"](torch.randn(17, 3, 224, 224))
    for batch, rounds in ((16, 2), (8, 2), (4, 3), (2, 3), (1, 5)):
        images = torch.randn(batch, 3, 224, 224)
        names = [name for name in steps if name != "call" or full or batch <= 2]
        calls = race_together({name: partial(steps[name], images) for name in names}, 7 if full else rounds)
        times = {name: Timing.of(each) for name, each in calls.items()}
        note = (
            f'sync="call" {times["call"]}: {times["peer"].ms / times["call"].ms:.2f}×'
            if "call" in times
            else ""
        )
        case = f'ResNet-50 data-parallel step, sync="step", batch {batch} a rank'
        yield speed_row(case, times["step"], times["peer"], 1.2, note)


def work(rank: int, folder: str, full: bool) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.manual_seed(0)
    dist.init_process_group("gloo", f"file://{folder}/store", datetime.timedelta(minutes=2), RANKS, rank)
    rows = [*split_tensor(), *training(full)]
    if rank == 0:
        Path(folder, "rows").write_bytes(pickle.dumps(rows))
    dist.destroy_process_group()


def run(full: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        spawn(work, (folder, full), RANKS)
        yield from pickle.loads(Path(folder, "rows").read_bytes())
