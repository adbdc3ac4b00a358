"""The models that are hard to quantize, each with its samples and its targets."""

import csv
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from bench import peer_quantizer
from bench.accuracy import figures, untrained_yolo, yolo
from bench.accuracy.figures import Array, Batch, Outputs
from bench.harness import Skip, images
from tools import models, text


@dataclass(frozen=True)
class Task:
    """The figure that a model's users care about."""

    name: str
    #: Of the batches, the float model's outputs and another model's.
    figure: Callable[[Sequence[Batch], Outputs, Outputs], float]
    unit: str
    at_least: float | None = None
    at_most: float | None = None


@dataclass(frozen=True)
class Subject:
    model: Path
    calibration: list[Batch]
    evaluation: list[Batch]
    #: On how many of the evaluation's batches the static peers are compared with ours.
    compared: int
    task: Task
    speedup: float | None = None
    #: The operators that hold nearly all the arithmetic. The peer does best when it takes only these.
    layers: tuple[str, ...] = ("MatMul", "Gemm")

    @property
    def is_text(self) -> bool:
        return "attention_mask" in self.calibration[0]


CONVOLUTIONAL = ("Conv", "Relu", "MatMul", "Gemm")


def stretched(size: int, mean: Array | float, deviation: Array | float, path: Path) -> Array:
    image = Image.open(path).convert("RGB").resize((size, size), Image.Resampling.BILINEAR)
    return np.ascontiguousarray(
        ((np.asarray(image, np.float32) / 255 - mean) / deviation).transpose(2, 0, 1)[None]
    )


def chosen(part: str, count: int | None = None) -> list[Path]:
    """Shuffled, since the files are in the order of their classes."""
    paths = peer_quantizer.photographs(images(part))
    random.Random(0).shuffle(paths)
    return paths[:count]


def pictures(
    name: str, read: Callable[[Path], Array], *counts: int | None
) -> tuple[list[Batch], list[Batch]]:
    calibration, evaluation = (
        [{name: read(path)} for path in chosen(part, count)]
        for part, count in zip(("calibration", "evaluation"), counts, strict=True)
    )
    return calibration, evaluation


def top1_task(points: float) -> Task:
    with (images("evaluation") / "labels.csv").open() as file:
        labels = {row["file"]: int(row["label"]) for row in csv.DictReader(file)}
    in_order = [labels[path.name] for path in chosen("evaluation")]
    return Task("top-1 lost beside float", partial(figures.top1_lost, in_order), "points", at_most=points)


def boxes_task(decode: Callable[[Sequence[Array]], figures.Detections]) -> Task:
    return Task("float's confident boxes found again", partial(figures.boxes_found, decode), "%", 95)


def prose(model: str, *inputs: str) -> tuple[list[Batch], list[Batch]]:
    if not text.FORTUNES.is_dir():
        raise Skip(f"no text in {text.FORTUNES}; install Debian's fortunes package")
    calibration, evaluation = (
        [{name: batch[name] for name in inputs} for batch in text.batches(model, part)]
        for part in ("calibration", "evaluation")
    )
    return calibration, evaluation


def vit() -> Subject:
    samples = pictures("pixel_values", partial(stretched, 224, 0.5, 0.5), 32, None)
    return Subject(models.vit(), *samples, 32, top1_task(1), 1.3)


def minilm() -> Subject:
    samples = prose(models.MINILM, "input_ids", "attention_mask", "token_type_ids")
    return Subject(models.minilm(), *samples, 32, Task("mean cosine to float", figures.cosine, "", 0.99), 1.2)


def distilbert() -> Subject:
    samples = prose(models.DISTILBERT, "input_ids", "attention_mask")
    task = Task("predictions equal to float's", figures.agreement, "%", 98)
    return Subject(models.distilbert(), *samples, 32, task, 1.3)


def detr() -> Subject:
    read = partial(stretched, models.DETR_SIZE, peer_quantizer.MEAN, peer_quantizer.STD)
    samples = pictures("pixel_values", read, 16, 100)
    return Subject(models.detr(), *samples, 16, boxes_task(figures.detr_detections), layers=CONVOLUTIONAL)


def small_yolo() -> Subject:
    scenes = [{"image": yolo.scene(seed)[0][None].numpy()} for seed in range(264)]
    path = models.CACHE / "yolo-shapes.onnx"
    if not path.exists():
        yolo.train(path, first_seed=len(scenes))
    task = boxes_task(figures.yolo_detections)
    return Subject(path, scenes[:64], scenes[64:], 200, task, layers=CONVOLUTIONAL)


def random_yolo() -> Subject:
    calibration, evaluation = pictures("image", partial(stretched, 256, 0.0, 1.0), 32, 100)
    path = models.CACHE / "yolo-untrained.onnx"
    if not path.exists():
        untrained_yolo.export(path, torch.cat([torch.from_numpy(batch["image"]) for batch in calibration]))
    task = boxes_task(figures.yolo_detections)
    return Subject(path, calibration, evaluation, 100, task, layers=CONVOLUTIONAL)


def mobile(name: str) -> Subject:
    try:
        model = models.pretrained(name)
    except Exception as error:  # The hub's client has no one type for "could not download".
        raise Skip(f"timm/{name} could not be downloaded ({type(error).__name__})") from error
    samples = pictures("image", peer_quantizer.preprocess, None, None)
    return Subject(model, *samples, 500, top1_task(1.5), layers=CONVOLUTIONAL)


SUBJECTS: dict[str, Callable[[], Subject]] = {
    "vit": vit,
    "minilm": minilm,
    "distilbert": distilbert,
    "detr": detr,
    "yolo": small_yolo,
    "untrained": random_yolo,
    "mobilenet": partial(mobile, "mobilenetv3_small_100.lamb_in1k"),
    "mobilenet-large": partial(mobile, "mobilenetv3_large_100.ra_in1k"),
    "efficientnet": partial(mobile, "efficientnet_b0.ra_in1k"),
}
