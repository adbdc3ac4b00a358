"""A ResNet-50 training step with fake quantization, beside the same with torch.ao.quantization's modules."""

import copy
import time
import warnings
from collections.abc import Callable, Iterator

import torch
import torch.ao.quantization as stock
from torchvision.models.quantization import resnet50

import bitgauge.torch
from bench.harness import Row, Timing, speed_row


def prepare(model: torch.nn.Module) -> torch.nn.Module:
    """With PyTorch's default for x86: its fused fake quantizers, and weights per channel."""
    prepared = copy.deepcopy(model)
    with warnings.catch_warnings(action="ignore"):
        prepared.fuse_model(is_qat=True)  # type: ignore[operator]
        prepared.qconfig = stock.get_default_qat_qconfig("x86")
        stock.prepare_qat(prepared, inplace=True)
    return prepared


def trainer(model: torch.nn.Module) -> Callable[[torch.Tensor], float]:
    """A function that takes one step on a batch and returns its milliseconds."""
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)

    def step(images: torch.Tensor) -> float:
        start = time.perf_counter()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), torch.arange(len(images))).backward()
        optimizer.step()
        return (time.perf_counter() - start) * 1e3

    return step


def run(full: bool) -> Iterator[Row]:
    torch.manual_seed(0)
    model = resnet50().train()
    # The floor keeps what PyTorch's training convolutions add, which no observer can save.
    switched_off = bitgauge.torch.accelerate(prepare(model))
    switched_off.apply(stock.disable_observer).apply(stock.disable_fake_quant)
    sides = {
        "ours": trainer(bitgauge.torch.accelerate(prepare(model))),
        "peer": trainer(prepare(model)),
        "floor": trainer(switched_off),
    }
    # Growing the heap takes seconds, which no timed step should pay.
    sides["peer"](torch.randn(20, 3, 224, 224))
    for batch in (16, 8, 4, 2, 1):
        images = torch.randn(batch, 3, 224, 224)
        times: dict[str, list[float]] = {name: [] for name in sides}
        # The first round warms up.
        for _ in range(1 + (9 if full else 3 if batch > 2 else 5)):
            for name, step in sides.items():
                times[name].append(step(images))
        ours, peer, floor = (Timing.of(each[1:]) for each in times.values())
        note = f"switched off {floor}: {floor.ms / ours.ms:.0%} of our time, and {peer.ms / floor.ms:.2f}×"
        yield speed_row(f"ResNet-50 training step, batch {batch}", ours, peer, 1.3, note)
