"""Drop-in replacements for PyTorch's observers, fake quantization and adaptive pooling."""

from bitgauge.torch._accelerate import accelerate
from bitgauge.torch._fake_quantize import FakeQuantize, FusedMovingAvgObsFakeQuantize
from bitgauge.torch._histogram import HistogramObserver
from bitgauge.torch._min_max import (
    MinMaxObserver,
    MovingAverageMinMaxObserver,
    MovingAveragePerChannelMinMaxObserver,
    PerChannelMinMaxObserver,
)
from bitgauge.torch._sketch import SketchObserver

__all__ = [
    "FakeQuantize",
    "FusedMovingAvgObsFakeQuantize",
    "HistogramObserver",
    "MinMaxObserver",
    "MovingAverageMinMaxObserver",
    "MovingAveragePerChannelMinMaxObserver",
    "PerChannelMinMaxObserver",
    "SketchObserver",
    "accelerate",
]
