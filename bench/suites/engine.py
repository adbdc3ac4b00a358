"""The inference engine: INT8 beside float, the image loader beside PyTorch's, and what profiling costs."""

import ctypes
import gc
import os
import statistics
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

import bitgauge
from bench.harness import Row, Timing, images, race, speed_row
from bench.runtime import session
from tools.models import pretrained


def int8_resnet(full: bool) -> Iterator[Row]:
    name = "resnet50.a1_in1k"
    module, runtime = timm.create_model(name, pretrained=True).eval(), session(pretrained(name))
    calibration = bitgauge.ImageFolder(images("calibration"), samples=32)
    engine = bitgauge.init_inference(module, dtype=torch.int8, calibration=calibration, verify=0)
    for batch in (16, 8, 4, 2, 1):
        pixels = next(iter(bitgauge.ImageFolder(images("evaluation"), batch)))
        x = torch.from_numpy(pixels)
        # PyTorch's threads go on spinning after its call. That falls on us, who come next, not on a peer.
        sides: dict[str, Callable[[], object]] = {
            "ours": partial(engine, x),
            "runtime": partial(runtime.run, None, {"image": pixels}),
            "eager": partial(module, x),
        }
        with torch.inference_mode():
            times = race(sides, rounds=max(3, 16 // batch) * (3 if full else 1))
        case = f"ResNet-50 in INT8, batch {batch}, beside"
        yield speed_row(f"{case} eager PyTorch", times["ours"], times["eager"], at_least=2.5)
        yield speed_row(f"{case} ONNX Runtime in float", times["ours"], times["runtime"])


class Photographs(Dataset[torch.Tensor]):
    def __init__(self, folder: Path) -> None:
        self.paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in (".jpg", ".jpeg"))
        normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        self.transform = transforms.Compose(
            [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor(), normalise]
        )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        pixels: torch.Tensor = self.transform(Image.open(self.paths[index]).convert("RGB"))
        return pixels


def drain(batches: Iterable[Any]) -> int:
    return sum(len(batch) for batch in batches)


def loaders(full: bool) -> Iterator[Row]:
    folder = images("calibration")
    for workers in (1, 4, 8):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This DataLoader will create")
            # Its processes outlive a pass, so their start is not counted.
            peer = DataLoader(Photographs(folder), 8, num_workers=workers, persistent_workers=True)
            ours = bitgauge.ImageFolder(folder, 8, workers=workers)
            times = race(
                {"ours": partial(drain, ours), "peer": partial(drain, peer)}, rounds=9 if full else 3
            )
        case = f"{drain(ours)} photographs beside DataLoader, {workers} worker{'s' * (workers > 1)}"
        yield speed_row(case, times["ours"], times["peer"], at_least=1.5)


def profiling_cost(kind: str, engine: Any, pairs: int) -> Row:
    """The median over neighbouring calls with profiling on and off, in alternating order."""
    x = torch.randn(1, 3, 224, 224)
    times: dict[bool, list[float]] = {True: [], False: []}
    engine(x)
    for pair in range(pairs):
        for enabled in (True, False) if pair % 2 else (False, True):
            engine.profile_model_time(enabled=enabled)
            start = time.perf_counter()
            engine(x)
            times[enabled].append((time.perf_counter() - start) * 1e3)
    cost = 100 * (statistics.median(on / off for on, off in zip(times[True], times[False], strict=True)) - 1)
    on, off = (str(Timing.of(times[enabled])) for enabled in (True, False))
    return Row(
        f"cost of profiling ResNet-18, {kind}",
        on,
        off,
        cost,
        "%",
        at_most=1,
        note="the peer is profiling off",
    )


class MallocInfo(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = (
        ("arena", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t * 3),
        ("used", ctypes.c_size_t * 3),
    )


def memory_mb() -> tuple[float, float]:
    """What is resident, and what malloc has handed out: a leak can hide in memory freed earlier."""
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    info = mallinfo()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6, (info.mapped[0] + info.used[0]) / 1e6


def memory_growth(kind: str, **options: Any) -> Row:
    x = torch.randn(1, 3, 32, 32)
    layers = torch.nn.Conv2d(3, 16, 3), torch.nn.ReLU(), torch.nn.Conv2d(16, 16, 3)
    engine = bitgauge.init_inference(torch.nn.Sequential(*layers), **options)
    engine.profile_model_time()
    readings = []
    for calls in (200, 10_000):
        for _ in range(calls):
            engine(x)
        readings.append(memory_mb())
    growth = max(after - before for before, after in zip(*readings, strict=True))
    before, after = (f"{resident:.1f} MB" for resident, _ in readings)
    note = "the peer is before them; profiling is on and unread; 0.1 MB is the resolution"
    return Row(
        f"growth of memory in 10,000 calls, {kind}",
        after,
        before,
        round(growth, 1),
        "MB",
        at_most=0,
        note=note,
    )


def run(full: bool) -> Iterator[Row]:
    name, pairs = "resnet18.a1_in1k", 1000 if full else 250
    yield profiling_cost("ONNX", bitgauge.init_inference(pretrained(name)), pairs)
    yield profiling_cost("module", bitgauge.init_inference(timm.create_model(name, pretrained=True)), pairs)
    yield memory_growth("INT8", dtype=torch.int8, calibration=torch.randn(4, 3, 32, 32), verify=0)
    yield memory_growth("module")
    yield from loaders(full)
    yield from int8_resnet(full)
