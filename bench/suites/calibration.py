"""The time and memory of `bitgauge quantize`, beside ONNX Runtime's quantizer and beside plain inference."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench import peer_quantizer
from bench.harness import Row, Timing, images, speed_row
from bench.process import Cost, measure
from tools.models import pretrained


def ours(model: Path, data: Path, *flags: object) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        return measure(
            ["bitgauge", "quantize", model, "--data", data, "-o", f"{folder}/out.onnx", "--verify", 0, *flags]
        )


def peer(model: Path, data: Path, method: str) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        return measure([sys.executable, peer_quantizer.__file__, model, data, f"{folder}/out.onnx", method])


def timing(costs: list[Cost]) -> Timing:
    return Timing.of([cost.seconds * 1e3 for cost in costs])


def run(full: bool) -> Iterator[Row]:
    data, model = images("evaluation"), pretrained("resnet18.a1_in1k")

    rounds = [(ours(model, data), peer(model, data, "minmax")) for _ in range(3 if full else 2)]
    our_costs, minmax = (list(side) for side in zip(*rounds, strict=True))
    case = "whole command, ResNet-18, 500 images, beside"
    yield speed_row(
        f"{case} min-max", timing(our_costs), timing(minmax), 1.2, f"peer peaks at {minmax[0].peak_mb:.0f} MB"
    )
    entropy = peer(model, data, "entropy")
    yield speed_row(
        f"{case} entropy", timing(our_costs), timing([entropy]), 4, f"peer peaks at {entropy.peak_mb:.0f} MB"
    )

    times = json.loads(subprocess.check_output(["observer_cost", model, "224", "100"]))
    observed, plain = Timing.of(times["observed"]), Timing.of(times["plain"])
    yield Row(
        "inference with observers over plain, ResNet-18",
        str(observed),
        str(plain),
        observed.ms / plain.ms,
        at_most=1.2,
    )

    many, few = max(cost.peak_mb for cost in our_costs), ours(model, data, "--samples", 50).peak_mb
    yield Row("peak memory, ResNet-18, 500 images", f"{many:.0f} MB", "", many, "MB", at_most=400)
    yield Row(
        "its change from 50 images", f"{few:.0f} MB at 50", "", abs(many / few - 1) * 100, "%", at_most=5
    )

    large = pretrained("resnet50.a1_in1k", size=None)
    calibrating = ours(large, data, "--size", 896, "--samples", 6).peak_mb
    inferring = measure(["observer_cost", large, 896, 6, "plain"]).peak_mb
    case = "peak memory over plain inference, ResNet-50 at 896 pixels"
    yield Row(case, f"{calibrating:.0f} MB", f"{inferring:.0f} MB", calibrating / inferring, at_most=1.5)
