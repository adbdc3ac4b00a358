"""The task of a detector: to find the float model's confident boxes again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.ndimage

from bench.zoo.tasks import Array, Batch, Figure, Outputs, Task

CONFIDENT = 0.7
FOUND = 0.5
OVERLAP = 0.5
#: RapidOCR's own limits: the probability from which a pixel is text, and the shortest side of a box.
TEXT_PIXEL = 0.3
SMALLEST_TEXT = 3


@dataclass(frozen=True)
class Detections:
    #: Centre, width and height, as [boxes, 4].
    boxes: Array
    #: As [boxes, classes].
    scores: Array


def detr_detections(_: Batch, outputs: Outputs) -> Detections:
    logits, boxes = (each[0] for each in outputs)
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return Detections(boxes, (powers / powers.sum(1, keepdims=True))[:, :-1])  # The last class is "nothing".


def yolo_detections(_: Batch, outputs: Outputs) -> Detections:
    return Detections(outputs[0][0, :4].T, outputs[0][0, 4:].T)


def text_detections(_: Batch, outputs: Outputs) -> Detections:
    """A box around each connected patch of text, with the mean probability of the patch as its score."""
    probability = outputs[0][0, 0]
    patches = scipy.ndimage.label(probability > TEXT_PIXEL)[0]
    boxes, scores = [], []
    for label, (rows, columns) in enumerate(scipy.ndimage.find_objects(patches), 1):
        width, height = columns.stop - columns.start, rows.stop - rows.start
        if min(width, height) >= SMALLEST_TEXT:
            boxes.append([columns.start + width / 2, rows.start + height / 2, width, height])
            scores.append(probability[rows, columns][patches[rows, columns] == label].mean())
    return Detections(np.reshape(boxes, (-1, 4)), np.reshape(scores, (-1, 1)))


def overlaps(box: Array, others: Array) -> Array:
    """Intersection over union."""
    low = np.maximum(box[:2] - box[2:] / 2, others[:, :2] - others[:, 2:] / 2)
    high = np.minimum(box[:2] + box[2:] / 2, others[:, :2] + others[:, 2:] / 2)
    shared = np.maximum(high - low, 0).prod(1)
    ratios: Array = shared / (box[2:].prod() + others[:, 2:].prod(1) - shared)
    return ratios


def confident(detections: Detections) -> Array:
    return np.flatnonzero(detections.scores.max(1) >= CONFIDENT)


def boxes_found(exact: Sequence[Detections], actual: Sequence[Detections]) -> float:
    """Each of the other model's boxes can stand for only one of the float model's, of its own class."""
    found = 0
    for before, after in zip(exact, actual, strict=True):
        free = after.scores.max(1) >= FOUND
        for index in confident(before):
            fitting = free & (after.scores.argmax(1) == before.scores[index].argmax())
            overlap = np.where(fitting, overlaps(before.boxes[index], after.boxes), 0)
            if overlap.max(initial=0) >= OVERLAP:
                found += 1
                free[overlap.argmax()] = False
    return 100 * found / sum(len(confident(each)) for each in exact)


def task(decode: Callable[[Batch, Outputs], Detections]) -> Task:
    figure = Figure("float's confident boxes found again", boxes_found, "%", at_least=95)
    return Task(decode, [figure], lambda exact: f"{sum(len(confident(each)) for each in exact)} boxes")
