"""Pretrained models as ONNX files, for the demo, the tests and the benchmarks."""

import warnings
from pathlib import Path

import timm
import torch

CACHE = Path(__file__).resolve().parent.parent / "build" / "models"


def export_classifier(model: torch.nn.Module, path: Path, size: int | None = 224) -> Path:
    """Writes an image model with a dynamic batch axis; with `size=None`, height and width are dynamic too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    axes = {0: "batch"} if size else {0: "batch", 2: "height", 3: "width"}
    partial = path.with_suffix(".partial")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            model.eval(),
            (torch.zeros(1, 3, size or 224, size or 224),),
            partial,
            input_names=["image"],
            output_names=["logits"],
            dynamic_axes={"image": axes, "logits": {0: "batch"}},
            opset_version=17,
            dynamo=False,
        )
    return partial.replace(path)


def pretrained(name: str, size: int | None = 224) -> Path:
    """A timm model such as `resnet18.a1_in1k`, downloaded and exported on first use."""
    path = CACHE / f"{name}-{size or 'any'}.onnx"
    return path if path.exists() else export_classifier(timm.create_model(name, pretrained=True), path, size)
