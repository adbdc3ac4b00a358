"""An ONNX model as a callable. It needs no PyTorch."""

import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from bitgauge._quantize import input_capsule, quantize


def _remove(folder: str, owner: int) -> None:
    # A forked child inherits the engine, but the file is still its parent's.
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


class Placement(NamedTuple):
    """Where and how a model runs."""

    device: str = "cpu"
    threads: int = 0
    inject: bool = False


class OnnxEngine:
    """Runs an ONNX model on ONNX Runtime. Several threads may call it at once."""

    def __init__(self, path: Path, placement: Placement) -> None:
        from bitgauge import _onnx

        self._engine = _onnx.Engine(path, *placement)
        self._path = path.absolute()
        self._sources: list[Path] = []
        self.input_names: list[str] = self._engine.input_names
        self.output_names: list[str] = self._engine.output_names
        #: How many nodes of each of bitgauge's own operators the model was given.
        self.injected: dict[str, int] = self._engine.injected
        #: What `bitgauge.quantize` returned, if the engine quantized its model.
        self.summary: dict[str, Any] | None = None

    @classmethod
    def _quantized(
        cls, path: Path, data: Any, placement: Placement, options: Mapping[str, Any]
    ) -> "OnnxEngine":
        """The INT8 model stays in a temporary folder for as long as the engine lives, for `save`."""
        folder = tempfile.mkdtemp(prefix="bitgauge-")
        try:
            summary = quantize(path, data, Path(folder, "int8.onnx"), threads=placement.threads, **options)
            engine = cls(Path(folder, "int8.onnx"), placement)
        except BaseException:
            _remove(folder, os.getpid())
            raise
        weakref.finalize(engine, _remove, folder, os.getpid())
        engine.summary, engine._sources = summary, [path.absolute()]
        return engine

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Takes arrays by position, by name or in one dict. Returns the one output, or a tuple of several.

        PyTorch tensors give PyTorch tensors, and anything else NumPy arrays.
        """
        if len(inputs) == 1 and isinstance(inputs[0], Mapping):
            named = {**inputs[0], **named}
            inputs = ()
        outputs = self._run(inputs, named)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _run(self, inputs: tuple[Any, ...], named: Mapping[str, Any]) -> list[Any]:
        if len(inputs) > len(self.input_names):
            raise ValueError(f"got {len(inputs)} inputs, but the model takes {self.input_names}")
        arrays = dict(zip(self.input_names, inputs, strict=False))
        if twice := arrays.keys() & named.keys():
            raise ValueError(f"input {min(twice)!r} is given both by position and by name")
        arrays.update(named)
        torch = sys.modules.get("torch")
        as_torch = torch is not None and any(isinstance(each, torch.Tensor) for each in arrays.values())
        return self._engine.run({name: input_capsule(name, each) for name, each in arrays.items()}, as_torch)

    def profile_model_time(self, use_cuda_events: bool = True, *, enabled: bool = True) -> None:
        """Keeps the time of each call from now on. ONNX Runtime waits for its device, so needs no events."""
        self._engine.profile_model_time(enabled)

    def model_times(self) -> list[float]:
        """The milliseconds of each call since the last reading. Raises RuntimeError if profiling is off."""
        return self._engine.model_times()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model, whole or not at all, and without injected operators."""
        from bitgauge import _onnx

        _onnx.copy_model(self._path, Path(path), self._sources)
