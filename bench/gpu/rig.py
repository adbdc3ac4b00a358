"""The device on which the table is measured, and its two clocks."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import torch

from bench.harness import Row, Timing, race

_Value = TypeVar("_Value")
Call = Callable[[], object]

#: More than any GPU's clock, so that a delay is at least as long as was asked.
CYCLES_PER_MS = 3_000_000


class _HostEvent:
    """Stands in for a CUDA event in a rehearsal."""

    def record(self) -> None:
        self.seconds = time.perf_counter()

    def query(self) -> bool:
        return False

    def elapsed_time(self, end: "_HostEvent") -> float:
        return (end.seconds - self.seconds) * 1e3


@dataclass
class Rig:
    """A rehearsal runs the same code on the CPU with tiny sizes, and its figures mean nothing."""

    rehearsal: bool

    @property
    def device(self) -> str:
        return self.pick("cuda", "cpu")

    def pick(self, real: _Value, tiny: _Value) -> _Value:
        return tiny if self.rehearsal else real

    def large(self, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        """Normal values in the shape of a layer's output. There are 411 MB of them, in any type."""
        shape = self.pick((512 // dtype.itemsize, 64, 112, 112), (2, 4, 8, 8))
        return torch.randn(shape, dtype=dtype, device=self.device)

    def wait(self) -> None:
        if not self.rehearsal:
            torch.cuda.synchronize()

    def wall_times(self, sides: Mapping[str, Call], rounds: int = 15) -> dict[str, Timing]:
        """On the host's clock, waiting for the device after every call."""

        def finish(call: Call) -> None:
            call()
            self.wait()

        waiting = {name: partial(finish, call) for name, call in sides.items()}
        return race(waiting, self.pick(rounds, 1), self.pick(10, 0))

    def kernel_times(self, sides: Mapping[str, Call], rounds: int = 9) -> dict[str, Timing]:
        """On the device's clock. The calls are queued behind a delay, so that none waits for the host."""
        plans = {name: self._plan(call) for name, call in sides.items()}
        times: dict[str, list[float]] = {name: [] for name in sides}
        for _ in range(self.pick(rounds, 1)):
            for name, call in sides.items():
                times[name].append(self._queued(call, *plans[name]))
        return {name: Timing.of(each) for name, each in times.items()}

    def _plan(self, call: Call) -> tuple[int, float]:
        """Warms up, and returns how many calls make a round and the milliseconds that queueing them takes."""
        call()
        self.wait()
        start = time.perf_counter()
        call()
        queued = time.perf_counter()
        self.wait()
        repeats = max(1, min(self.pick(16, 1), int(2e-3 / (time.perf_counter() - start))))
        return repeats, repeats * (queued - start) * 1e3

    def _queued(self, call: Call, repeats: int, queueing_ms: float) -> float:
        event: Callable[[], Any] = (
            _HostEvent if self.rehearsal else partial(torch.cuda.Event, enable_timing=True)
        )
        for margin in (1.5, 4, 20, 200):
            start, end = event(), event()
            if not self.rehearsal:
                torch.cuda._sleep(int((queueing_ms + 0.1) * margin * CYCLES_PER_MS))
            start.record()
            for _ in range(repeats):
                call()
            end.record()
            too_slow = start.query()
            self.wait()
            if not too_slow:
                return float(start.elapsed_time(end)) / repeats
        raise RuntimeError("a call waits for the device, so its kernels cannot be timed alone")

    @cached_property
    def _copy(self) -> tuple[torch.Tensor, torch.Tensor]:
        source = self.large()
        return source, torch.empty_like(source)

    def bandwidth_row(self, case: str, call: Call, moved: int, at_least: float, note: str = "") -> Row:
        """`moved` counts the bytes that the call must read and write, as the copy's figure does."""
        source, target = self._copy
        times = self.kernel_times({"ours": call, "copy": lambda: target.copy_(source)})
        ours, copy = moved / times["ours"].ms / 1e6, 2 * source.nbytes / times["copy"].ms / 1e6
        mine, floor = f"{times['ours']}, {ours:,.0f} GB/s", f"copy: {copy:,.0f} GB/s"
        return Row(f"{case}: bandwidth", mine, floor, 100 * ours / copy, "%", at_least=at_least, note=note)
