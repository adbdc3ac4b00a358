"""Runs cases in a group of real processes. Starting one takes seconds, so each group runs every case."""

import contextlib
import datetime
import functools
import importlib
import multiprocessing
import os
import tempfile
import time
import traceback
import warnings
from pathlib import Path
from unittest import mock

import torch
import torch.distributed as dist

MODULES = (
    "ranks.dtensors",
    "ranks.groups",
    "ranks.steps",
    "ranks.calibration",
    "ranks.twins",
    "ranks.low_bit",
)
# Only a failure waits for these.
COLLECTIVE_SECONDS = 60
GROUP_SECONDS = 400


def cases():
    """Every function `case_NAME(rank, size)`, by name."""
    return {
        f"{module.partition('.')[2]}.{name.removeprefix('case_')}": function
        for module in MODULES
        for name, function in vars(importlib.import_module(module)).items()
        if name.startswith("case_")
    }


def _work(rank, size, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    timeout = datetime.timedelta(seconds=COLLECTIVE_SECONDS)
    dist.init_process_group("gloo", f"file://{folder}/store", timeout, size, rank)
    for name, case in cases().items():
        report = Path(folder, f"{name}.{rank}")
        try:
            torch.manual_seed(0)
            case(rank, size)
            dist.barrier()
        except BaseException:
            report.write_text(f"rank {rank}: {traceback.format_exc()}")
            return  # Closing its connections releases the ranks that wait for this one.
        report.write_text("")
    dist.destroy_process_group()


@functools.cache
def outcomes(size):
    """For each case, what its ranks have to complain of: nothing, if it passed."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["torch.distributed.tensor", "torch._dynamo", "bitgauge.oneflow", "pytest"]
    )
    with tempfile.TemporaryDirectory() as folder:
        processes = [context.Process(target=_work, args=(rank, size, folder)) for rank in range(size)]
        deadline = time.monotonic() + GROUP_SECONDS
        try:
            for process in processes:
                process.start()
            for process in processes:
                process.join(max(deadline - time.monotonic(), 0))
        finally:
            for process in processes:
                if process.is_alive():
                    process.kill()

        def report(name, rank):
            path = Path(folder, f"{name}.{rank}")
            return path.read_text() if path.exists() else f"rank {rank} ended before this case did\n"

        return {name: "".join(report(name, rank) for rank in range(size)) for name in cases()}


@contextlib.contextmanager
def collectives(expected):
    """Requires that many collectives of any kind on the default group. Yields each all-reduce's bytes."""
    payloads = []
    all_reduce = dist.all_reduce

    def record(tensor, *args, **kwargs):
        payloads.append(tensor.nbytes)
        return all_reduce(tensor, *args, **kwargs)

    before = collectives_so_far()
    with mock.patch.object(dist, "all_reduce", record):
        yield payloads
    assert collectives_so_far() - before == (expected if dist.get_world_size() > 1 else 0)


def collectives_so_far():
    return dist.group.WORLD._get_sequence_number_for_group()


def assert_same_on_every_rank(value):
    gathered = [None] * dist.get_world_size()
    dist.all_gather_object(gathered, value)
    for other in gathered:
        torch.testing.assert_close(other, value, rtol=0, atol=0)
