"""Low precision for trained neural networks, fast, with its cost measured."""

import importlib
from typing import TYPE_CHECKING

from bitgauge._compiler.function import Elementwise, elementwise
from bitgauge._inference import init_inference
from bitgauge._inject import inject, operator_library

if TYPE_CHECKING:
    from bitgauge._images import ImageFolder
    from bitgauge._observers import (
        HistogramObserver,
        MinMaxObserver,
        MovingAverageMinMaxObserver,
        SketchObserver,
    )
    from bitgauge._quantize import quantize
else:
    # These need NumPy, which a host that only trains with PyTorch may lack.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'bitgauge' has no attribute {name!r}")
        home = {"ImageFolder": "_images", "quantize": "_quantize"}.get(name, "_observers")
        return globals().setdefault(name, getattr(importlib.import_module(f"bitgauge.{home}"), name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Elementwise",
    "HistogramObserver",
    "ImageFolder",
    "MinMaxObserver",
    "MovingAverageMinMaxObserver",
    "SketchObserver",
    "elementwise",
    "init_inference",
    "inject",
    "operator_library",
    "quantize",
]
