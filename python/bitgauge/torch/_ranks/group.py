"""The ranks that an observer works with, and the all-reduce that C++ asks of them."""

import copy
import os
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

_POLL_SECONDS = 2e-3
#: The latest exchanges. A thread of Gloo's that is the last to hold one needs the GIL to free its tensor, and
#: aborts the process if Python has begun to exit by then.
_held: deque[Any] = deque(maxlen=2)


class Link:
    """A process group in a form that a module can hold: a copy shares it, and a pickle leaves it out."""

    def __init__(self, group: dist.ProcessGroup, step: Any = None) -> None:
        self.group = group
        #: With `sync="step"`, the `Step` of the model.
        self.step = step

    def __deepcopy__(self, memo: dict[int, Any]) -> "Link":
        return Link(self.group, copy.deepcopy(self.step, memo))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def __repr__(self) -> str:
        return repr(self.group)


def checked_group(group: object, caller: str) -> dist.ProcessGroup:
    if isinstance(group, dist.ProcessGroup):
        return group
    # `new_group` hands this constant to the ranks that it leaves out.
    if dist.is_available() and isinstance(group, int) and group == dist.GroupMember.NON_GROUP_MEMBER:
        raise ValueError(f"{caller}: this rank is not a member of process_group")
    raise TypeError(
        f"{caller}: process_group must be a torch.distributed.ProcessGroup, such as "
        f"torch.distributed.group.WORLD, but is {type(group).__name__}"
    )


def link_to(group: object, caller: str) -> Link | None:
    """From a `process_group` argument."""
    return group if group is None or isinstance(group, Link) else Link(checked_group(group, caller))


def device_for(group: dist.ProcessGroup, near: torch.device | None = None) -> str:
    """Where `group` wants its tensors. NCCL takes none from the CPU, and the GPU that this rank works on is
    `near`, which need not be the current one.
    """
    devices = [pair.partition(":")[0] for pair in dist.get_backend_config(group).split(",")]
    if "cpu" in devices:
        return "cpu"
    return str(near) if near and near.type in devices else devices[0]


class AllReduce:
    """Reduces float64 numbers in place, over each of `groups` in turn."""

    def __init__(self, groups: Sequence[dist.ProcessGroup], near: torch.device | None = None) -> None:
        self.near = near
        self.groups = [group for group in groups if group.size() > 1]

    def __call__(self, buffer: bytearray, is_sum: bool) -> None:
        for group in self.groups:
            numbers = torch.frombuffer(buffer, dtype=torch.float64)
            sent = numbers.to(device_for(group, self.near), copy=True)
            reduction = dist.ReduceOp.SUM if is_sum else dist.ReduceOp.MAX
            work = dist.all_reduce(sent, reduction, group, async_op=True)
            if sent.is_cpu:
                _held.append(work)
            _wait(work)
            numbers.copy_(sent)


def _wait(work: Any) -> None:
    """Polls briefly before it blocks: going to sleep and waking takes longer than a small exchange does."""
    deadline = time.perf_counter() + _POLL_SECONDS
    while not work.is_completed() and time.perf_counter() < deadline:
        os.sched_yield()
    work.wait()
