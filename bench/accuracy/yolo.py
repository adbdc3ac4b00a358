"""A small detector with the shape of YOLOv8, and random weights.

It has what troubles a quantizer: SiLU, split and joined channels, and one output in which boxes in pixels
lie beside scores from 0 to 1.
"""

from pathlib import Path

import torch
from torch import Tensor, nn

from tools.models import export_classifier

CLASSES = 20
#: The share of cells that hold a confident box.
CONFIDENT_CELLS = 0.01


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs, momentum=None), nn.SiLU())


class Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.half_width = half = outputs // 2
        self.enter = convolution(inputs, outputs, 3, stride)
        self.residual = nn.Sequential(convolution(half, half), convolution(half, half))
        self.leave = convolution(3 * half, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        first, second = self.enter(x).split(self.half_width, 1)
        joined: Tensor = self.leave(torch.cat([first, second, second + self.residual(second)], 1))
        return joined


class Head(nn.Module):
    def __init__(self, width: int, stride: int, size: int) -> None:
        super().__init__()
        self.stride = stride
        self.boxes = nn.Sequential(convolution(width, 64), nn.Conv2d(64, 4, 1))
        self.scores = nn.Sequential(convolution(width, 64), nn.Conv2d(64, CLASSES, 1))
        cells = torch.arange(size // stride) + 0.5
        self.centres = torch.stack(torch.meshgrid(cells, cells, indexing="xy")).flatten(1)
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


class Detector(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(convolution(3, 32, 3, 2), Stage(32, 64, 2), Stage(64, 128, 2))
        self.coarse = Stage(128, 256, 2)
        self.neck = Stage(384, 128, 1)
        self.heads = nn.ModuleList([Head(128, 8, size), Head(256, 16, size)])

    def forward(self, image: Tensor) -> Tensor:
        fine = self.fine(image)
        coarse = self.coarse(fine)
        fine = self.neck(torch.cat([nn.functional.interpolate(coarse, scale_factor=2.0), fine], 1))
        return torch.cat([head(x) for head, x in zip(self.heads, (fine, coarse), strict=True)], 2)


def export(path: Path, photographs: Tensor) -> Path:
    """`photographs` set the normalisation, as training would have."""
    torch.manual_seed(0)
    detector = Detector(photographs.shape[-1])
    with torch.no_grad():
        detector(photographs)
    return export_classifier(detector, path, photographs.shape[-1])
