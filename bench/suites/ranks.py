"""`bitgauge quantize` on two MPI ranks beside one, each with one thread."""

import json
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator

from bench.harness import Row, Timing, images, speed_row
from tools.models import pretrained


def run(full: bool) -> Iterator[Row]:
    data, model = images("evaluation"), pretrained("resnet18.a1_in1k")
    common = [str(model), "--data", str(data), "--threads", "1", "--json"]
    times: dict[tuple[str, int], list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(3 if full else 2):
            for ranks in (1, 2):
                launcher = ["mpirun", "--allow-run-as-root", "--bind-to", "core", "-n", str(ranks)]
                command = [
                    *launcher,
                    "bitgauge",
                    "quantize",
                    *common,
                    "-o",
                    f"{folder}/out.onnx",
                    "--verify",
                    "0",
                ]
                start = time.perf_counter()
                summary = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
                times["whole command", ranks].append(1e3 * (time.perf_counter() - start))
                times["calibration", ranks].append(summary["calibration_ms"])

    for part, target in (("calibration", 1.7), ("whole command", None)):
        two, one = Timing.of(times[part, 2]), Timing.of(times[part, 1])
        yield speed_row(f"{part} on 2 ranks beside 1, ResNet-18, 500 images", two, one, target)
