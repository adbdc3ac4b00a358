"""The outputs of the float model and of ONNX Runtime's quantizers, which are kept on disk between runs."""

import hashlib
import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, redirect_stdout
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

from bench import peer_quantizer
from bench.accuracy import figures
from bench.accuracy.figures import Batch, Outputs
from bench.accuracy.subjects import Subject
from bench.runtime import session
from tools.models import CACHE

#: `reduce_range` keeps weights within ±64, the range of our portable target.
WEIGHTS = {"per_channel": True, "reduce_range": True, "weight_type": quantization.QuantType.QInt8}


def outputs_of(model: Path, batches: Sequence[Batch]) -> Outputs:
    running = session(model)
    return [running.run(None, batch) for batch in batches]


def digest(batches: Sequence[Batch]) -> str:
    summed = hashlib.sha256()
    for batch in batches:
        for name, values in batch.items():
            summed.update(f"{name}{values.shape}".encode() + values.tobytes())
    return summed.hexdigest()


class Reader:
    """Gives a range of batches at a time. Given all at once, the histogram calibrators would hold every
    activation of every sample, and would refuse batches of different lengths."""

    def __init__(self, batches: Sequence[Batch]) -> None:
        self.batches = batches
        self.waiting: Iterator[Batch] = iter(())

    def __len__(self) -> int:
        return len(self.batches)

    def set_range(self, start_index: int, end_index: int) -> None:
        self.waiting = iter(self.batches[start_index:end_index])

    def get_next(self) -> Batch | None:
        return next(self.waiting, None)


class References(ExitStack):
    def __init__(self, subject: Subject) -> None:
        super().__init__()
        self.subject = subject
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory()))
        with subject.model.open("rb") as file:
            self.model_digest = hashlib.file_digest(file, "sha256").hexdigest()

    def stored(self, suffix: str, make: Callable[[Path], object], *causes: object) -> Path:
        """A file that is made again only when the model, ONNX Runtime or one of `causes` has changed."""
        key = hashlib.sha256(repr((self.model_digest, onnxruntime.__version__, causes)).encode()).hexdigest()
        path = CACHE / "references" / f"{key[:32]}{suffix}"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(f".partial{suffix}")
            make(partial)
            partial.replace(path)
        return path

    def outputs(self, model: Callable[[], Path], batches: Sequence[Batch], *causes: object) -> Outputs:
        def make(path: Path) -> None:
            np.savez(path, *(values for each in outputs_of(model(), batches) for values in each))

        with np.load(self.stored(".npz", make, digest(batches), causes)) as file:
            flat = [file[f"arr_{index}"] for index in range(len(file))]
        count = len(flat) // len(batches)
        return [flat[at : at + count] for at in range(0, len(flat), count)]

    @cached_property
    def exact(self) -> Outputs:
        return self.outputs(lambda: self.subject.model, self.subject.evaluation)

    @cached_property
    def prepared(self) -> Path:
        """What the quantizer's manual asks for: constants folded, and an opset with per-channel scales."""
        upgraded, prepared = self.scratch / "upgraded.onnx", self.scratch / "prepared.onnx"
        model = onnx.load(self.subject.model)
        if next(each.version for each in model.opset_import if not each.domain) < 13:
            model = onnx.version_converter.convert_version(model, 13)
        onnx.save(model, upgraded)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(prepared)
        onnxruntime.InferenceSession(upgraded, options)
        logging.getLogger().setLevel(logging.ERROR)  # It would advise doing all this.
        return prepared

    def static(self, method: str, layers_only: bool) -> Outputs:
        # Products that give float run on integer kernels too, with one rounding fewer.
        extra = {"OpTypesToExcludeOutputQuantization": ["MatMul", "Gemm"]} if layers_only else {}
        settings = WEIGHTS | {
            "quant_format": quantization.QuantFormat.QDQ,
            "activation_type": quantization.QuantType.QUInt8,
            "calibrate_method": peer_quantizer.METHODS[method],
            "op_types_to_quantize": list(self.subject.layers) if layers_only else None,
            "extra_options": {"CalibStridedMinMax": 1, **extra},
        }

        def quantized() -> Path:
            path = self.scratch / "static.onnx"
            reader = Reader(self.subject.calibration)
            with redirect_stdout(None):  # It prints a line for each batch, where the table belongs.
                quantization.quantize_static(self.prepared, path, reader, **settings)
            return path

        batches = self.subject.evaluation[: self.subject.compared]
        return self.outputs(quantized, batches, repr(settings), digest(self.subject.calibration))

    def static_peers(self, full: bool) -> dict[str, Outputs]:
        """Each calibrator on the layers alone. On every operator, the best of them, or with `full` each."""
        peers = {method: self.static(method, True) for method in peer_quantizer.METHODS}
        best = max(peers, key=lambda each: figures.noise(self.subject.evaluation, self.exact, peers[each], 0))
        whole = {f"{each}, every operator": self.static(each, False) for each in (peers if full else [best])}
        return {f"{method}, layers only": outputs for method, outputs in peers.items()} | whole

    @cached_property
    def dynamic_model(self) -> Path:
        settings = WEIGHTS | {"op_types_to_quantize": ["MatMul"]}
        return self.stored(
            ".onnx", lambda path: quantization.quantize_dynamic(self.prepared, path, **settings), settings
        )

    @cached_property
    def dynamic(self) -> Outputs:
        return self.outputs(lambda: self.dynamic_model, self.subject.evaluation, self.dynamic_model.name)
