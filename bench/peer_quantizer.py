"""ONNX Runtime's static quantizer at its best for x86, as a command that is timed whole like ours."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from onnxruntime import quantization
from PIL import Image

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)
METHODS = {
    "minmax": quantization.CalibrationMethod.MinMax,
    "entropy": quantization.CalibrationMethod.Entropy,
    "percentile": quantization.CalibrationMethod.Percentile,
}


def photographs(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix.lower() in (".jpg", ".jpeg"))


def preprocess(path: Path) -> NDArray[np.float32]:
    """torchvision's Resize(256), CenterCrop(224) and Normalize, without the seconds it takes to import."""
    image = Image.open(path).convert("RGB")
    width, height = (int(256 * side / min(image.size)) for side in image.size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    image = image.resize((width, height), Image.Resampling.BILINEAR).crop((left, top, left + 224, top + 224))
    return np.ascontiguousarray(((np.asarray(image, np.float32) / 255 - MEAN) / STD).transpose(2, 0, 1)[None])


class Reader:
    def __init__(self, batches: Iterator[dict[str, NDArray[np.float32]]]) -> None:
        self.batches = batches

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(self.batches, None)


def quantize(
    model: Path, output: Path, batches: Iterator[dict[str, NDArray[np.float32]]], method: str
) -> None:
    """`reduce_range` keeps weights within ±64, the range of our portable target."""
    quantization.quantize_static(
        model,
        output,
        Reader(batches),
        quant_format=quantization.QuantFormat.QDQ,
        per_channel=True,
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
        calibrate_method=METHODS[method],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "data", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("method", choices=METHODS)
    given = parser.parse_args()
    quantize(
        given.model,
        given.output,
        ({"image": preprocess(path)} for path in photographs(given.data)),
        given.method,
    )
