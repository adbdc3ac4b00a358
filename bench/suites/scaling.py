"""The command's processor time and memory at ten times the samples, and at ten times the nodes."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import Image

from bench.harness import ROOT, Row
from bench.process import Cost, measure

SHAPE = (3, 32, 32)
# Ten would be exactly in proportion. Larger tables miss the caches more often.
MOST_GROWTH = 11
# With ONNX Runtime's optimiser, which takes more than linear time.
MOST_WHOLE_GROWTH = 15
RUNTIME_CLOCK = ROOT / "build/dev/bench/libruntime_clock.so"

Result = TypeVar("Result")
#: A random chain of thousands of layers would fail its check, and the search is not what is timed here.
ONE_PROPOSAL = ("--mode", "static", "--threads", 1)


def save_network(path: Path, nodes: int, opset: int = 17) -> None:
    """Residual blocks of five nodes, so thin that the graph is the work and not the arithmetic."""
    random = np.random.default_rng(0)
    body, weights, x = [], [], "x"
    for block in range(nodes // 5):
        weight, gain, shift, c, n, r, m, y = (f"{name}{block}" for name in "wgscnrmy")
        values = {weight: random.normal(0, 0.3, (3, 3, 1, 1)), gain: np.ones(3), shift: random.normal(size=3)}
        weights += [numpy_helper.from_array(each.astype(np.float32), name) for name, each in values.items()]
        body += [
            helper.make_node("Conv", [x, weight], [c]),
            helper.make_node("BatchNormalization", [c, gain, shift, shift, gain], [n]),
            helper.make_node("Relu", [n], [r]),
            helper.make_node("Add", [r, x], [m]),
            helper.make_node("Tanh", [m], [y]),
        ]
        x = y
    first, last = (helper.make_tensor_value_info(name, 1, ["n", *SHAPE]) for name in ("x", x))
    graph = helper.make_graph(body, "blocks", [first], [last], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8), path)


def quantize(folder: Path, data: str, verify: int, before: Sequence[str] = ()) -> Cost:
    model, samples = folder / "model.onnx", folder / data
    return measure(
        [*before, "bitgauge", "quantize", model, "--data", samples, "--verify", verify, *ONE_PROPOSAL]
    )


def on_samples(kind: str, folder: Path, count: int) -> Cost:
    save_network(folder / "model.onnx", 10)
    values = np.random.default_rng(0).random((count, *SHAPE), np.float32)
    if kind == "rows of a .npz file":
        np.savez(folder / "data.npz", x=values)
        return quantize(folder, "data.npz", count)
    (folder / "data").mkdir()
    for number, sample in enumerate(values):
        if kind == "images":
            Image.fromarray((sample.T * 255).astype(np.uint8)).save(folder / f"data/{number}.jpg")
        else:
            np.save(folder / f"data/{number}.npy", sample)
    return quantize(folder, "data", count)


def on_nodes(opset: int, folder: Path, count: int) -> tuple[Cost, float]:
    """Also the processor time that ONNX Runtime took of that, to load and run models."""
    save_network(folder / "model.onnx", count, opset)
    np.save(folder / "data.npy", np.random.default_rng(0).random((2, *SHAPE), np.float32))
    clock = ("env", f"BITGAUGE_ONNXRUNTIME={RUNTIME_CLOCK}", f"RUNTIME_CLOCK_FILE={folder / 'seconds'}")
    return quantize(folder, "data.npy", 1, clock), float((folder / "seconds").read_text())


def tenfold(work: Callable[[Path, int], Result], usual: int) -> tuple[Result, Result]:
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        return work(Path(first), usual), work(Path(second), 10 * usual)


def time_row(case: str, few: float, many: float, at_most: float | None = MOST_GROWTH) -> Row:
    return Row(f"processor time, {case}", f"{many:.2f} s", f"{few:.2f} s", many / few, at_most=at_most)


def memory_row(case: str, few: Cost, many: Cost, at_most: float) -> Row:
    peaks = f"{many.peak_mb:.0f} MB", f"{few.peak_mb:.0f} MB"
    return Row(f"peak memory, {case}", *peaks, many.peak_mb / few.peak_mb, at_most=at_most)


def run(full: bool) -> Iterator[Row]:
    for kind in ("images", "rows of a .npz file", ".npy files"):
        few, many = tenfold(partial(on_samples, kind), 500)
        case = f"5,000 {kind} over 500"
        yield time_row(case, few.cpu_seconds, many.cpu_seconds)
        yield memory_row(case, few, many, 1.1)
    for opset in (17, 11):
        (few, low_floor), (many, high_floor) = tenfold(partial(on_nodes, opset), 1000)
        case = f"10,000 nodes over 1,000, operator set {opset}"
        yield time_row(case, few.cpu_seconds, many.cpu_seconds, MOST_WHOLE_GROWTH)
        yield time_row(f"{case}: ONNX Runtime's part", low_floor, high_floor, None)
        yield time_row(f"{case}: our own part", few.cpu_seconds - low_floor, many.cpu_seconds - high_floor)
        yield memory_row(case, few, many, 10)
