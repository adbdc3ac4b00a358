"""Adaptive average pooling in three dimensions beside PyTorch's: error and time, forward and backward."""

import itertools
import math
import timeit
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch.nn import functional

from bench.harness import Row, Timing, race, speed_row
from bitgauge.torch import adaptive_avg_pool3d

BATCHES = [(1, 1), (1, 3), (1, 16), (1, 54), (8, 1), (8, 16), (8, 54)]
INPUTS = [(12, 12, 12), (16, 16, 16), (16, 32, 32), (16, 56, 56), (16, 112, 112)]
OUTPUTS = [1, 3, 5, 7, 9, 11, 13]
DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}
HEADLINE = (8, 54, 16, 56, 56)
# What a call from Python may cost beyond PyTorch's whole time.
ALLOWANCE_MS = 0.015
CELL_MS = 60


def uniform(shape: tuple[int, ...], dtype: str) -> torch.Tensor:
    return torch.rand(shape, generator=torch.Generator().manual_seed(0)).to(DTYPES[dtype])


def title(x: torch.Tensor, size: int, dtype: str) -> str:
    return f"{'×'.join(map(str, x.shape))} to {size}³, {dtype}"


def compare(
    ours: Callable[[], object], peer: Callable[[], object], budget_ms: float
) -> tuple[Timing, Timing]:
    """Races the two for about `budget_ms`. A peer that needs longer for one call gets the better of two."""
    peer_ms = min(timeit.repeat(peer, number=1, repeat=2)) * 1e3
    if peer_ms > budget_ms:
        return race({"ours": ours}, rounds=5, round_ms=0)["ours"], Timing(peer_ms, 0)
    rounds = max(3, min(15, int(budget_ms / peer_ms)))
    times = race({"ours": ours, "peer": peer}, rounds, round_ms=min(10, budget_ms / 60))
    return times["ours"], times["peer"]


def compare_forward(x: torch.Tensor, size: int, budget_ms: float) -> tuple[Timing, Timing]:
    return compare(
        lambda: adaptive_avg_pool3d(x, size), lambda: functional.adaptive_avg_pool3d(x, size), budget_ms
    )


def mean_errors(x: torch.Tensor, size: int) -> tuple[float, float, float]:
    """Against float64: ours, PyTorch's, and that of the correctly rounded answer."""
    exact = functional.adaptive_avg_pool3d(x.double(), size)
    results = (adaptive_avg_pool3d(x, size), functional.adaptive_avg_pool3d(x, size), exact.to(x.dtype))
    ours, peer, best = (float((result.double() - exact).abs().mean()) for result in results)
    return ours, peer, best


def headline() -> Iterator[Row]:
    for dtype, ratio in (("fp16", 40), ("bf16", None), ("fp32", 3)):
        x = uniform(HEADLINE, dtype)
        for size in (3, 7, 13):
            yield speed_row(title(x, size, dtype), *compare_forward(x, size, budget_ms=1500), at_least=ratio)
        ours, peer = compare(partial(adaptive_avg_pool3d, x, 1), x.sum, budget_ms=1500)
        yield Row(
            f"{title(x, 1, dtype)}: time over `sum`'s", str(ours), str(peer), ours.ms / peer.ms, at_most=1.3
        )

    x = uniform((1, *HEADLINE[1:]), "fp16")
    for size in OUTPUTS:
        ours_error, peer_error, best = mean_errors(x, size)
        case = f"{title(x, size, 'fp16')}: mean error over the correctly rounded answer's"
        yield Row(case, f"{ours_error:.2e}", f"{peer_error:.2e}", ours_error / best, at_most=1.01)


def cell(x: torch.Tensor, size: int, dtype: str) -> Iterator[Row]:
    def row(direction: str, ours: Timing, peer: Timing, note: str = "") -> Row:
        at_least = math.ceil(peer.ms / (peer.ms + ALLOWANCE_MS) * 1000) / 1000
        return speed_row(f"{title(x, size, dtype)}, {direction}", ours, peer, at_least, note)

    ours_error, peer_error, _ = mean_errors(x[:1, :16], size)
    times = compare_forward(x, size, CELL_MS)
    yield row("forward", *times, f"mean error {ours_error:.1e}; PyTorch's {peer_error:.1e}")

    leaf = x.detach().requires_grad_()
    ours, peer = adaptive_avg_pool3d(leaf, size), functional.adaptive_avg_pool3d(leaf, size)
    gradient = uniform(tuple(ours.shape), dtype)
    times = compare(
        lambda: torch.autograd.grad(ours, leaf, gradient, retain_graph=True),
        lambda: torch.autograd.grad(peer, leaf, gradient, retain_graph=True),
        CELL_MS,
    )
    yield row("backward", *times)


def grid(dtype: str, full: bool) -> Iterator[Row]:
    batches = BATCHES if full else [(1, 1), (8, 16)]
    inputs = INPUTS if full else [(12, 12, 12), (16, 56, 56)]
    for batch, lengths in itertools.product(batches, inputs):
        x = uniform(batch + lengths, dtype)
        for size in OUTPUTS if full else (1, 5, 13):
            yield from cell(x, size, dtype)


def run(full: bool) -> Iterator[Row]:
    yield from headline()
    for dtype in DTYPES if full else ("fp16", "fp32"):
        yield from grid(dtype, full)
