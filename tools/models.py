"""Pretrained models as ONNX files, for the demo, the tests and the benchmarks.

Each is downloaded and exported on first use.
"""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

CACHE = Path(__file__).resolve().parent.parent / "build" / "models"

MINILM = "Xenova/all-MiniLM-L6-v2"
DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
DETR_SIZE = 512


def _export(
    model: torch.nn.Module,
    path: Path,
    inputs: Mapping[str, torch.Tensor],
    outputs: Sequence[str],
    axes: Mapping[int, str],
) -> Path:
    """`axes` are the inputs' dynamic ones."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.simplefilter("ignore", torch.jit._trace.TracerWarning)
        torch.onnx.export(
            model.eval(),
            tuple(inputs.values()),
            partial,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: dict(axes) for name in inputs} | {name: {0: "batch"} for name in outputs},
            opset_version=17,
            dynamo=False,
        )
    return partial.replace(path)


def export_classifier(model: torch.nn.Module, path: Path, size: int | None = 224) -> Path:
    """Writes an image model with a dynamic batch axis; with `size=None`, height and width are dynamic too."""
    axes = {0: "batch"} if size else {0: "batch", 2: "height", 3: "width"}
    return _export(model, path, {"image": torch.zeros(1, 3, size or 224, size or 224)}, ["logits"], axes)


def pretrained(name: str, size: int | None = 224) -> Path:
    """A timm model such as `resnet18.a1_in1k`."""
    path = CACHE / f"{name}-{size or 'any'}.onnx"
    if path.exists():
        return path
    import timm

    return export_classifier(timm.create_model(name, pretrained=True), path, size)


class _Fields(torch.nn.Module):
    """Takes positional inputs, and returns some fields of a `transformers` model's result."""

    def __init__(self, model: torch.nn.Module, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *values: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.model(**dict(zip(self.inputs, values, strict=True)))
        return tuple(result[name] for name in self.outputs)


def _transformer(
    name: str, task: str, inputs: Mapping[str, torch.Tensor], outputs: Sequence[str], axes: Mapping[int, str]
) -> Path:
    path = CACHE / f"{Path(name).name}.onnx"
    if path.exists():
        return path
    import transformers

    model = getattr(transformers, f"AutoModelFor{task}").from_pretrained(name, attn_implementation="eager")
    return _export(_Fields(model, list(inputs), outputs), path, inputs, outputs, axes)


def vit() -> Path:
    """ViT-B/16. It wants images stretched to 224, with a mean and a deviation of 0.5."""
    inputs = {"pixel_values": torch.zeros(1, 3, 224, 224)}
    return _transformer(
        "google/vit-base-patch16-224", "ImageClassification", inputs, ["logits"], {0: "batch"}
    )


def detr() -> Path:
    """DETR with a ResNet-50, for square images of `DETR_SIZE` with ImageNet's mean and deviation."""
    inputs = {"pixel_values": torch.zeros(1, 3, DETR_SIZE, DETR_SIZE)}
    outputs = ["logits", "pred_boxes"]
    return _transformer("facebook/detr-resnet-50", "ObjectDetection", inputs, outputs, {0: "batch"})


def distilbert() -> Path:
    # The example is padded, or the trace could leave the mask out.
    mask = torch.tensor([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])
    inputs = {"input_ids": 1000 * mask, "attention_mask": mask}
    return _transformer(DISTILBERT, "SequenceClassification", inputs, ["logits"], {0: "batch", 1: "tokens"})


def minilm() -> Path:
    """The ONNX file as published."""
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(MINILM, "onnx/model.onnx"))
