"""Adaptive 3-D pooling beside a copy and PyTorch: the largest input, and the CPU's whole grid."""

import itertools
import statistics
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch.nn import functional

from bench.gpu.rig import Call, Rig
from bench.harness import Row, speed_row
from bench.suites.pooling import BATCHES, DTYPES, INPUTS, OUTPUTS, title
from bitgauge.torch import adaptive_avg_pool3d

SIDES: dict[str, Callable[..., torch.Tensor]] = {
    "ours": adaptive_avg_pool3d,
    "peer": functional.adaptive_avg_pool3d,
}


def forward(x: torch.Tensor, size: int) -> dict[str, Call]:
    return {name: partial(pool, x, size) for name, pool in SIDES.items()}


def backward(x: torch.Tensor, size: int) -> dict[str, Call]:
    leaf, gradient = x.detach().requires_grad_(), x.new_empty(*x.shape[:2], size, size, size).uniform_()
    return {
        name: partial(torch.autograd.grad, pool(leaf, size), leaf, gradient, retain_graph=True)
        for name, pool in SIDES.items()
    }


def largest(rig: Rig) -> Iterator[Row]:
    x = torch.rand(rig.pick((8, 54, 16, 112, 112), (1, 2, 4, 16, 16)), dtype=torch.float16, device=rig.device)
    for size in (1, 3, 7, 13):
        case, sides = title(x, size, "fp16"), forward(x, size)
        yield rig.bandwidth_row(case, sides["ours"], x.nbytes + adaptive_avg_pool3d(x, size).nbytes, 60)
        times = rig.kernel_times(sides)
        yield speed_row(f"{case}: kernel time", times["ours"], times["peer"], 1)


def errors(x: torch.Tensor, size: int) -> list[float]:
    """Against float64, in a few planes: our largest error over its documented bound and PyTorch's, and then
    the mean errors of ours, of PyTorch's and of the correctly rounded answer."""
    exact = functional.adaptive_avg_pool3d(x[:1, :16].double(), size)
    results = [*(pool(x, size)[:1, :16] for pool in SIDES.values()), exact.to(x.dtype)]
    gaps = [(result.double() - exact).abs() for result in results]
    bound = torch.finfo(x.dtype).eps * exact.log2().floor().exp2() + 2**-18 * exact
    bound = bound.clamp(min=torch.finfo(x.dtype).tiny)
    return [float((gap / bound).max()) for gap in gaps[:2]] + [float(gap.mean()) for gap in gaps]


def grid(rig: Rig) -> Iterator[Row]:
    """Of the times, the table shows the worst cell and every other that is slower than PyTorch's."""
    shapes = list(itertools.product(rig.pick(BATCHES, [(1, 2)]), rig.pick(INPUTS, [(3, 4, 12), (2, 8, 8)])))
    for name, dtype in DTYPES.items():
        cells: dict[str, list[Row]] = {"forward": [], "backward": []}
        found = []
        for batch, lengths in shapes:
            x = torch.rand(batch + lengths, device=rig.device).to(dtype)
            for size in rig.pick(OUTPUTS, [1, 3]):
                found.append(errors(x, size))
                for direction in (forward, backward):
                    times = rig.kernel_times(direction(x, size), rounds=3)
                    case = f"{title(x, size, name)}, {direction.__name__}"
                    cells[direction.__name__].append(speed_row(case, times["ours"], times["peer"], 1))

        ours, peer, ours_mean, peer_mean, best_mean = zip(*found, strict=True)
        case = f"{name}, {len(found)} shapes: largest error over the CPU's bound"
        yield Row(case, f"{max(ours):.3g}", f"{max(peer):.3g}", max(ours), at_most=1)
        if dtype is not torch.float32:
            mine, theirs, best = map(statistics.fmean, (ours_mean, peer_mean, best_mean))
            case = f"{name}, {len(found)} shapes: mean error over the correctly rounded answer's"
            yield Row(case, f"{mine:.2e}", f"{theirs:.2e}", mine / best, at_most=1.01)
        for rows in cells.values():
            worst, *others = sorted(rows, key=lambda row: row.value)
            median = statistics.median(row.value for row in rows)
            note = f"the worst of {len(rows)} shapes; the median is {median:.3g}×"
            yield Row(worst.case, worst.ours, worst.peer, worst.value, at_least=1, note=note)
            yield from (row for row in others if not row.met and not rig.rehearsal)
