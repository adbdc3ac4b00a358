"""Low precision for trained neural networks, fast, with its cost measured."""

from bitgauge._compiler.function import Elementwise, elementwise
from bitgauge._observers import HistogramObserver, MinMaxObserver, MovingAverageMinMaxObserver, SketchObserver

__all__ = [
    "Elementwise",
    "HistogramObserver",
    "MinMaxObserver",
    "MovingAverageMinMaxObserver",
    "SketchObserver",
    "elementwise",
]
