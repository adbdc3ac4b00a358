"""How close a model's outputs are to the float model's, in the terms of its task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.runtime import sqnr

Array = NDArray[Any]
Batch = dict[str, Array]
#: For each batch, the model's outputs.
Outputs = Sequence[Sequence[Array]]

CONFIDENT = 0.7
FOUND = 0.5
OVERLAP = 0.5


def joined(batches: Sequence[Batch], outputs: Outputs, index: int = 0) -> Array:
    """One output over all the batches that have been run, without its padded positions."""
    parts = []
    for batch, each in zip(batches[: len(outputs)], outputs, strict=True):
        mask, values = batch.get("attention_mask"), each[index]
        parts.append(values[mask != 0] if mask is not None and values.ndim == 3 else values)
    return np.concatenate(parts)


def noise(batches: Sequence[Batch], exact: Outputs, actual: Outputs, index: int) -> float:
    return sqnr(joined(batches, exact[: len(actual)], index), joined(batches, actual, index))


def top1(batches: Sequence[Batch], outputs: Outputs) -> Array:
    classes: Array = joined(batches, outputs).argmax(1)
    return classes


def top1_lost(labels: Sequence[int], batches: Sequence[Batch], exact: Outputs, actual: Outputs) -> float:
    before, after = (np.sum(top1(batches, each) == labels[: len(each)]) for each in (exact, actual))
    return float(100 * (before - after) / len(actual))


def agreement(batches: Sequence[Batch], exact: Outputs, actual: Outputs) -> float:
    return float(100 * np.mean(top1(batches, exact) == top1(batches, actual)))


def cosine(batches: Sequence[Batch], exact: Outputs, actual: Outputs) -> float:
    """A passage's embedding is the mean of its real tokens."""

    def directions(outputs: Outputs) -> Array:
        pairs = zip(batches, outputs, strict=True)
        sums = np.concatenate(
            [(each[0] * batch["attention_mask"][..., None]).sum(1) for batch, each in pairs]
        )
        unit: Array = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return unit

    return float((directions(exact) * directions(actual)).sum(1).mean())


@dataclass(frozen=True)
class Detections:
    #: Centre, width and height, as [boxes, 4].
    boxes: Array
    #: As [boxes, classes].
    scores: Array


def detr_detections(outputs: Sequence[Array]) -> Detections:
    logits, boxes = (each[0] for each in outputs)
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return Detections(boxes, (powers / powers.sum(1, keepdims=True))[:, :-1])  # The last class is "nothing".


def yolo_detections(outputs: Sequence[Array]) -> Detections:
    return Detections(outputs[0][0, :4].T, outputs[0][0, 4:].T)


def overlaps(box: Array, others: Array) -> Array:
    """Intersection over union."""
    low = np.maximum(box[:2] - box[2:] / 2, others[:, :2] - others[:, 2:] / 2)
    high = np.minimum(box[:2] + box[2:] / 2, others[:, :2] + others[:, 2:] / 2)
    shared = np.maximum(high - low, 0).prod(1)
    ratios: Array = shared / (box[2:].prod() + others[:, 2:].prod(1) - shared)
    return ratios


def boxes_found(
    decode: Callable[[Sequence[Array]], Detections], _: Sequence[Batch], exact: Outputs, actual: Outputs
) -> float:
    """Each of the other model's boxes can stand for only one of the float model's, of its own class."""
    found = []
    for before, after in zip(map(decode, exact), map(decode, actual), strict=True):
        free = after.scores.max(1) >= FOUND
        for index in np.flatnonzero(before.scores.max(1) >= CONFIDENT):
            fitting = free & (after.scores.argmax(1) == before.scores[index].argmax())
            overlap = np.where(fitting, overlaps(before.boxes[index], after.boxes), 0)
            found.append(overlap.max() >= OVERLAP)
            free[overlap.argmax()] &= not found[-1]
    return float(100 * np.mean(found))
