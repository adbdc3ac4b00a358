"""A small detector with the shape of YOLOv8, trained for a minute to find squares, discs and diamonds.

It has what troubles a quantizer: SiLU, split and joined channels, and one output in which boxes in pixels
lie beside scores from 0 to 1.
"""

import itertools
import random
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from tools.models import export_classifier

SIZE = 96
#: Boxes are given in the pixels of a picture of 640, as a real detector's are.
ZOOM = 640 / SIZE
#: Each class is the ball of one norm.
NORMS = (float("inf"), 2, 1)
#: For each head, its stride and the sides of the objects that it answers for.
HEADS = ((8, 12, 22), (16, 26, 40))


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.SiLU())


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
    def __init__(
        self, width: int, stride: int, hidden: int = 32, classes: int = len(NORMS), size: int = SIZE
    ) -> None:
        super().__init__()
        self.stride = stride
        self.boxes = nn.Sequential(convolution(width, hidden), nn.Conv2d(hidden, 4, 1))
        self.scores = nn.Sequential(convolution(width, hidden), nn.Conv2d(hidden, classes, 1))
        cells = torch.arange(size // stride) + 0.5
        self.centres = torch.stack(torch.meshgrid(cells, cells, indexing="xy")).flatten(1)

    def forward(self, x: Tensor) -> Tensor:
        shift, extent = self.boxes(x).flatten(2).sigmoid().split(2, 1)
        boxes = torch.cat([self.centres + 2 * shift - 1, 4 * extent], 1) * (self.stride * ZOOM)
        # Most cells hold nothing, so scores start low.
        return torch.cat([boxes, (self.scores(x).flatten(2) - 4).sigmoid()], 1)


class Detector(nn.Module):
    def __init__(
        self, widths: Sequence[int] = (16, 32, 64, 64), head: Callable[[int, int], nn.Module] = Head
    ) -> None:
        super().__init__()
        stem, early, fine, coarse = widths
        self.fine = nn.Sequential(convolution(3, stem, 3, 2), Stage(stem, early, 2), Stage(early, fine, 2))
        self.coarse = Stage(fine, coarse, 2)
        self.neck = Stage(fine + coarse, fine, 1)
        self.heads = nn.ModuleList(
            head(width, stride) for width, (stride, _, _) in zip((fine, coarse), HEADS, strict=True)
        )

    def forward(self, image: Tensor) -> Tensor:
        fine = self.fine(image)
        coarse = self.coarse(fine)
        fine = self.neck(torch.cat([nn.functional.interpolate(coarse, scale_factor=2.0), fine], 1))
        return torch.cat([head(x) for head, x in zip(self.heads, (fine, coarse), strict=True)], 2)


def scene(seed: int) -> tuple[Tensor, Tensor]:
    """A picture with an object in each quarter, and the output that the detector should give for it."""
    draw = random.Random(seed)
    picture = 0.4 * torch.rand(3, SIZE, SIZE, generator=torch.Generator().manual_seed(seed))
    answers = [torch.zeros(4 + len(NORMS), SIZE // stride, SIZE // stride) for stride, _, _ in HEADS]
    pixels = torch.stack(torch.meshgrid(*[torch.arange(SIZE) + 0.5] * 2, indexing="xy"), 2)
    for corner in itertools.product((0, SIZE / 2), repeat=2):
        head, kind = draw.randrange(len(HEADS)), draw.randrange(len(NORMS))
        stride, side = HEADS[head][0], draw.uniform(*HEADS[head][1:])
        x, y = (start + draw.uniform(side / 2, (SIZE - side) / 2) for start in corner)
        inside = torch.linalg.vector_norm(pixels - torch.tensor([x, y]), NORMS[kind], 2) < side / 2
        picture[:, inside] += torch.tensor([[draw.uniform(0.1, 0.6)] for _ in range(3)])
        cell = answers[head][:, int(y / stride), int(x / stride)]
        cell[:4], cell[4 + kind] = torch.tensor([x, y, side, side]) * ZOOM, 1
    return picture, torch.cat([answer.flatten(1) for answer in answers], 1)


def train(path: Path, first_seed: int, steps: int = 300, batch: int = 12) -> Path:
    """On the scenes from `first_seed` on."""
    torch.manual_seed(0)
    detector = Detector()
    optimizer = torch.optim.AdamW(detector.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps)
    for start in range(first_seed, first_seed + steps * batch, batch):
        scenes = [scene(seed) for seed in range(start, start + batch)]
        pictures, answers = (torch.stack(each) for each in zip(*scenes, strict=True))
        given = detector(pictures)
        misplaced = (given[:, :4] - answers[:, :4]).abs() * answers[:, 4:].sum(1, keepdim=True)
        misjudged = nn.functional.binary_cross_entropy(given[:, 4:], answers[:, 4:], reduction="sum")
        optimizer.zero_grad()
        (misjudged + misplaced.sum() / 100).backward()
        optimizer.step()
        schedule.step()
    return export_classifier(detector, path, SIZE)
