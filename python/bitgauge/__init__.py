"""Low precision for trained neural networks, fast, with its cost measured."""

from bitgauge._compiler.function import Elementwise, elementwise
from bitgauge._images import ImageFolder
from bitgauge._inference import init_inference
from bitgauge._observers import HistogramObserver, MinMaxObserver, MovingAverageMinMaxObserver, SketchObserver
from bitgauge._quantize import quantize

__all__ = [
    "Elementwise",
    "HistogramObserver",
    "ImageFolder",
    "MinMaxObserver",
    "MovingAverageMinMaxObserver",
    "SketchObserver",
    "elementwise",
    "init_inference",
    "quantize",
]
