"""Drop-in replacements for PyTorch's observers, fake quantization and adaptive pooling."""

from bitgauge.torch._accelerate import accelerate
from bitgauge.torch._export import export
from bitgauge.torch._fake_quantize import FakeQuantize, FusedMovingAvgObsFakeQuantize
from bitgauge.torch._histogram import HistogramObserver
from bitgauge.torch._min_max import (
    MinMaxObserver,
    MovingAverageMinMaxObserver,
    MovingAveragePerChannelMinMaxObserver,
    PerChannelMinMaxObserver,
)
from bitgauge.torch._pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveAvgPool3d,
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
)
from bitgauge.torch._sketch import SketchObserver
from bitgauge.torch._synchronize import synchronize

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "FakeQuantize",
    "FusedMovingAvgObsFakeQuantize",
    "HistogramObserver",
    "MinMaxObserver",
    "MovingAverageMinMaxObserver",
    "MovingAveragePerChannelMinMaxObserver",
    "PerChannelMinMaxObserver",
    "SketchObserver",
    "accelerate",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "export",
    "synchronize",
]
