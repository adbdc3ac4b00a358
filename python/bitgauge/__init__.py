"""Low precision for trained neural networks, fast, with its cost measured."""

from bitgauge._observers import HistogramObserver, MinMaxObserver, MovingAverageMinMaxObserver, SketchObserver

__all__ = ["HistogramObserver", "MinMaxObserver", "MovingAverageMinMaxObserver", "SketchObserver"]
