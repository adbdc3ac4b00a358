"""A wider detector of the same shape, with random weights.

Its confident boxes are the extremes of its activations, so it shows what clipping those costs.
"""

from pathlib import Path

import torch
from torch import Tensor

from bench.zoo.yolo import Detector, Head
from tools.models import export_classifier

CLASSES = 20
#: The share of cells that hold a confident box.
CONFIDENT_CELLS = 0.01


class UntrainedHead(Head):
    def __init__(self, width: int, stride: int, size: int) -> None:
        super().__init__(width, stride, 64, CLASSES, size)
        self.gain, self.offset = 1.0, 0.0

    def forward(self, x: Tensor) -> Tensor:
        shift, extent = self.boxes(x).flatten(2).sigmoid().split(2, 1)
        logits = self.scores(x).flatten(2)
        if self.training:
            # In place of learning: a spread like a trained detector's, and few cells above a score of 0.7.
            self.gain = 2 / float(logits.std())
            self.offset = 0.85 - self.gain * float(logits.amax(1).quantile(1 - CONFIDENT_CELLS))
        boxes = torch.cat([self.centres + 2 * shift - 1, 1 + 6 * extent], 1) * self.stride
        return torch.cat([boxes, (self.gain * logits + self.offset).sigmoid()], 1)


def export(path: Path, photographs: Tensor) -> Path:
    """`photographs` set the normalisation, as training would have."""
    torch.manual_seed(0)
    size = photographs.shape[-1]
    detector = Detector((32, 64, 128, 256), lambda width, stride: UntrainedHead(width, stride, size))
    torch.optim.swa_utils.update_bn([photographs], detector)
    return export_classifier(detector, path, size)
