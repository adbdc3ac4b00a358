"""A ResNet-50 training step with fake quantization, beside the same with torch.ao.quantization's modules."""

import copy
from collections.abc import Iterator
from functools import partial

import torch
import torch.ao.quantization as stock
from torch import nn
from torch.ao.nn import intrinsic
from torch.ao.nn.quantized import FloatFunctional

import bitgauge.torch
from bench.gpu.rig import Rig
from bench.harness import Row, speed_row


def layer(inputs: int, outputs: int, kernel: int, stride: int = 1, relu: bool = True) -> nn.Module:
    """Already fused, as `fuse_modules_qat` would leave it."""
    parts = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)
    return intrinsic.ConvBnReLU2d(*parts, nn.ReLU()) if relu else intrinsic.ConvBn2d(*parts)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        outputs = 4 * width
        self.main = nn.Sequential(
            layer(inputs, width, 1), layer(width, width, 3, stride), layer(width, outputs, 1, relu=False)
        )
        self.skip = nn.Identity() if inputs == outputs else layer(inputs, outputs, 1, stride, relu=False)
        self.join = FloatFunctional()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.join.add_relu(self.main(x), self.skip(x))


def resnet(depths: tuple[int, ...] = (3, 4, 6, 3), width: int = 64) -> nn.Module:
    """By default ResNet-50, as torchvision has it for quantization. That need not be installed."""
    layers = [stock.QuantStub(), layer(3, width, 7, 2), nn.MaxPool2d(3, 2, 1)]
    channels = width
    for stage, depth in enumerate(depths):
        for block in range(depth):
            layers.append(Bottleneck(channels, width << stage, 2 if stage and not block else 1))
            channels = 4 * width << stage
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000), stock.DeQuantStub()
    return nn.Sequential(*layers, *head)


def step(
    model: nn.Module, optimizer: torch.optim.Optimizer, images: torch.Tensor, labels: torch.Tensor
) -> None:
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()


def resnet50(rig: Rig) -> Iterator[Row]:
    model = (resnet((1, 1), 2) if rig.rehearsal else resnet()).train()
    # PyTorch's default for x86: its fused fake quantizers, and weights per channel.
    model.qconfig = stock.get_default_qat_qconfig("x86")
    stock.prepare_qat(model, inplace=True)
    models = {"ours": bitgauge.torch.accelerate(copy.deepcopy(model)), "peer": model}
    trainers = {
        name: partial(step, each.to(rig.device), torch.optim.SGD(each.parameters(), lr=1e-4, momentum=0.9))
        for name, each in models.items()
    }
    for batch in (16, 8, 4, 2, 1):
        images = torch.randn(batch, 3, *rig.pick((224, 224), (16, 16)), device=rig.device)
        labels = torch.arange(batch, device=rig.device)
        times = rig.wall_times({name: partial(train, images, labels) for name, train in trainers.items()})
        yield speed_row(
            f"training step with fake quantization, batch {batch}", times["ours"], times["peer"], 1.2
        )
