"""Observers and fake quantization beside those of torch.ao.quantization."""

import ctypes
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.ao.quantization as stock

import bitgauge.torch as ours
from bench.harness import Row, Timing, race, speed_row

Make = Callable[[Any], Any]

IMAGES = (10, 1, 320, 320)
FEATURES = (8, 64, 56, 56)
OBSERVERS: Mapping[str, Make] = {
    "MinMaxObserver": lambda lib: lib.MinMaxObserver(),
    "MovingAverageMinMaxObserver": lambda lib: lib.MovingAverageMinMaxObserver(),
    "PerChannelMinMaxObserver": lambda lib: lib.PerChannelMinMaxObserver(ch_axis=1),
    "MovingAveragePerChannelMinMaxObserver": lambda lib: lib.MovingAveragePerChannelMinMaxObserver(ch_axis=1),
    "HistogramObserver": lambda lib: lib.HistogramObserver(2048),
    # PyTorch has no sketch; its histogram is the nearest thing.
    "SketchObserver": lambda lib: getattr(lib, "SketchObserver", lib.HistogramObserver)(),
}


def row(case: str, times: Mapping[str, Timing], target: float | None) -> Row:
    note = ""
    if floor := times.get("floor"):
        note = f"floor {floor}: {floor.ms / times['ours'].ms:.0%} of our time"
    return speed_row(case, times["ours"], times["peer"], target, note)


def stream(make: Make, relu: bool, rounds: int) -> tuple[dict[str, Timing], dict[str, Any]]:
    """The mean time for each of 100 fresh batches, and the observers that saw them.

    Each side gets a batch that has just been written, as a layer's output would be. The floor is one sum.
    """
    times: dict[str, list[float]] = {"ours": [], "peer": [], "floor": []}
    torch.manual_seed(0)
    batch = torch.empty(IMAGES)
    for _ in range(rounds):
        sides = {"ours": make(ours), "peer": make(stock), "floor": torch.sum}
        seconds = dict.fromkeys(sides, 0.0)
        for step in range(100):
            values = torch.randn(IMAGES).relu_() if relu else torch.randn(IMAGES)
            # Whichever side goes first finds the caches cold, so they take turns.
            for name in (list(sides) * 2)[step % 3 :][:3]:
                call = sides[name]
                batch.copy_(values)
                start = time.perf_counter()
                call(batch)
                seconds[name] += time.perf_counter() - start
        for name, total in seconds.items():
            times[name].append(total * 1e3 / 100)
    return {name: Timing.of(each) for name, each in times.items()}, sides


def race_on(make: Make, x: torch.Tensor, floor: bool = True) -> dict[str, Timing]:
    sides: dict[str, Callable[[], object]] = {"ours": partial(make(ours), x), "peer": partial(make(stock), x)}
    return race(sides | {"floor": x.sum} if floor else sides)


def race_training(make: Make, x: torch.Tensor) -> dict[str, Timing]:
    """Forward and backward. The floor is a sum, for the range, and a negation with its gradient."""
    leaf, gradient = x.detach().requires_grad_(), torch.randn_like(x)

    def step(module: Callable[[torch.Tensor], torch.Tensor]) -> object:
        return torch.autograd.grad(module(leaf), leaf, gradient)

    return race(
        {
            "ours": partial(step, make(ours)),
            "peer": partial(step, make(stock)),
            "floor": lambda: (x.sum(), step(torch.neg)),
        }
    )


def peak_growth(call: Callable[[], object]) -> float:
    """By how many bytes the call raises the resident memory at its highest."""

    def status(field: str) -> int:
        return 1024 * int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])

    ctypes.CDLL(None).malloc_trim(0)  # Freed memory that is still resident would hide a temporary.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = status("VmRSS")
    call()
    return max(0, status("VmHWM") - before)


def memory_rows() -> Iterator[Row]:
    x = torch.randn(32, 64, 112, 112).contiguous(memory_format=torch.channels_last).bfloat16()
    for name, make in OBSERVERS.items():
        mine, theirs = (peak_growth(partial(make(lib), x)) for lib in (ours, stock))
        case = f"{name}: temporary memory over the input's {x.nbytes / 1e6:.0f} MB (bfloat16, channels-last)"
        yield Row(
            case, f"{mine / 1e6:.1f} MB", f"{theirs / 1e6:.1f} MB", 100 * mine / x.nbytes, "%", at_most=5
        )


def run(full: bool) -> Iterator[Row]:
    rounds = 5 if full else 3
    for relu, data in ((False, "randn"), (True, "relu")):
        times, observers = stream(OBSERVERS["HistogramObserver"], relu, rounds)
        yield row(f"HistogramObserver(2048), 10×1×320×320 {data}", times, 12)
        yield row(
            "its calculate_qparams",
            race({side: observers[side].calculate_qparams for side in ("ours", "peer")}),
            10,
        )
        times, _ = stream(OBSERVERS["MovingAverageMinMaxObserver"], relu, rounds)
        yield row(f"MovingAverageMinMaxObserver, 10×1×320×320 {data}", times, 1.8)
    times, _ = stream(OBSERVERS["SketchObserver"], False, 1)
    yield row("SketchObserver beside HistogramObserver, 10×1×320×320 randn", times, None)

    x = torch.randn(FEATURES)
    last = x.contiguous(memory_format=torch.channels_last)
    per_channel = OBSERVERS["PerChannelMinMaxObserver"]
    yield row("PerChannelMinMaxObserver, 8×64×56×56, axis 1", race_on(per_channel, x), 20)
    yield row("the same, channels-last", race_on(per_channel, last), None)
    fused: Make = lambda lib: lib.FusedMovingAvgObsFakeQuantize()  # noqa: E731
    yield row("FusedMovingAvgObsFakeQuantize, forward and backward, 8×64×56×56", race_training(fused, x), 10)
    yield row("FakeQuantize, the same", race_training(lambda lib: lib.FakeQuantize(), x), None)

    small = {
        **OBSERVERS,
        "FakeQuantize": lambda lib: lib.FakeQuantize(),
        "FusedMovingAvgObsFakeQuantize": fused,
    }
    for name, make in small.items():
        yield row(f"{name}, 16 values", race_on(make, torch.randn(4, 4), floor=False), 1)
    yield from memory_rows()
