"""`bitgauge quantize` on two MPI ranks beside one, each with one thread."""

import tempfile
from collections.abc import Iterator

from bench.harness import Row, Timing, images, speed_row
from bench.process import measure
from tools.models import pretrained


def run(full: bool) -> Iterator[Row]:
    data, model = images("evaluation"), pretrained("resnet18.a1_in1k")
    times: dict[int, list[float]] = {1: [], 2: []}
    with tempfile.TemporaryDirectory() as folder:
        command = [
            "bitgauge",
            "quantize",
            model,
            "--data",
            data,
            "-o",
            f"{folder}/out.onnx",
            "--threads",
            1,
            "--verify",
            0,
        ]
        for _ in range(3 if full else 2):
            for ranks, each in times.items():
                each.append(
                    1e3
                    * measure(
                        ["mpirun", "--allow-run-as-root", "--bind-to", "core", "-n", ranks, *command]
                    ).seconds
                )
    yield speed_row(
        "whole command on 2 ranks beside 1, ResNet-18, 500 images",
        Timing.of(times[2]),
        Timing.of(times[1]),
        1.7,
    )
