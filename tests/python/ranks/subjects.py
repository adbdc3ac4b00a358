"""The modules and batches that the cases share."""

import torch
import torch.ao.quantization as stock

import bitgauge.torch as ours
from observers.support import assert_same


def drifting(shape, steps=3, seed=0):
    """Batches whose range grows, shrinks and moves. They are multiples of 1/64, so their sums are exact."""
    generator = torch.Generator().manual_seed(seed)
    for step in range(steps):
        values = torch.randn(shape, generator=generator) * (1 + step * 5 % 7) + step % 3 - 1
        yield (values * 64).round() / 64


def observers(axis=1, **arguments):
    return [
        ours.MinMaxObserver(**arguments),
        ours.MovingAverageMinMaxObserver(0.25, **arguments),
        ours.PerChannelMinMaxObserver(axis, **arguments),
        ours.MovingAveragePerChannelMinMaxObserver(0.25, axis, **arguments),
        ours.HistogramObserver(64, **arguments),
        ours.SketchObserver("minmax", **arguments),
    ]


def quantizers(axis=1, **arguments):
    per_channel = ours.MovingAveragePerChannelMinMaxObserver.with_args(ch_axis=axis, averaging_constant=0.5)
    return [
        ours.FakeQuantize(averaging_constant=0.5, **arguments),
        ours.FakeQuantize(per_channel, 0, 15, **arguments),
        ours.FusedMovingAvgObsFakeQuantize(**arguments),
        ours.FusedMovingAvgObsFakeQuantize(per_channel, qscheme=torch.per_channel_symmetric, **arguments),
        ours.FakeQuantize(stock.HistogramObserver, bins=32, **arguments),
        ours.FakeQuantize(ours.SketchObserver, method="minmax", **arguments),
    ]


def assert_same_state(module, reference):
    assert_same(module.state_dict(), reference.state_dict())
    counts = [
        [int(each.non_finite) for each in model.modules() if hasattr(each, "non_finite")]
        for model in (module, reference)
    ]
    assert counts[0] == counts[1]


def share(batch, rank, size):
    """Rank 0's is the largest, and among three or more ranks the last one's is empty."""
    edges = [
        0,
        *(len(batch) * tenths // 10 for tenths in ([], [7], [7, 10], [6, 8, 10])[size - 1]),
        len(batch),
    ]
    return batch[edges[rank] : edges[rank + 1]]


class Network(torch.nn.Module):
    """Each layer treats each sample alone, and sums few enough terms to do so exactly alike in any batch."""

    def __init__(self, batch_norm=False):
        super().__init__()
        self.quant, self.dequant = stock.QuantStub(), stock.DeQuantStub()
        self.first = torch.nn.Conv2d(1, 4, 1, bias=False)
        self.norm = torch.nn.BatchNorm2d(4) if batch_norm else torch.nn.Identity()
        self.second = torch.nn.Conv2d(4, 4, 1, groups=4, bias=False)

    def forward(self, x):
        return self.dequant(self.second(self.norm(self.first(self.quant(x)))))


def prepared_for_training(batch_norm=False):
    torch.manual_seed(1)
    model = Network(batch_norm)
    if batch_norm:
        model = stock.fuse_modules_qat(model, [["first", "norm"]])
    model.qconfig = stock.get_default_qat_qconfig("x86")
    return stock.prepare_qat(model)


def grids(model):
    return {
        name: value for name, value in model.state_dict().items() if name.endswith(("scale", "zero_point"))
    }
