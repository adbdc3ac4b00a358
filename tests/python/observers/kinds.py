"""Each kind of observer and fake quantizer, made from our package or from PyTorch's."""

import torch

PER_CHANNEL = {
    "qscheme": torch.per_channel_symmetric,
    "dtype": torch.qint8,
    "quant_min": -128,
    "quant_max": 127,
}
MAKERS = {
    "min_max": lambda lib: lib.MinMaxObserver(eps=1e-6),
    "moving": lambda lib: lib.MovingAverageMinMaxObserver(0.2),
    "channels": lambda lib: lib.PerChannelMinMaxObserver(ch_axis=1),
    "moving_channels": lambda lib: lib.MovingAveragePerChannelMinMaxObserver(0.2),
    "histogram": lambda lib: lib.HistogramObserver(),
    "fake": lambda lib: lib.FakeQuantize(),
    "fake_channels": lambda lib: lib.FakeQuantize(lib.PerChannelMinMaxObserver, **PER_CHANNEL),
    "fake_histogram": lambda lib: lib.FakeQuantize(lib.HistogramObserver),
    "fused": lambda lib: lib.FusedMovingAvgObsFakeQuantize(),
    "fused_channels": lambda lib: lib.FusedMovingAvgObsFakeQuantize(
        lib.MovingAveragePerChannelMinMaxObserver, **PER_CHANNEL
    ),
    "sketch": lambda lib: lib.SketchObserver(),
    "fake_sketch": lambda lib: lib.FakeQuantize(lib.SketchObserver, method="percentile"),
}
