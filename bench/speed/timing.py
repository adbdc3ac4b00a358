"""Times the forms of one model in turn, and prints the result as JSON.

Its arguments are a sample as an .npz file, and the forms as a JSON object of paths.
"""

import json
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from bench.harness import race
from bench.speed import runtimes

#: By the size of the batch.
ROUNDS = {1: 11, 8: 5}


def main() -> None:
    sample = dict(np.load(sys.argv[1]))
    paths = {form: Path(path) for form, path in json.loads(sys.argv[2]).items()}
    runs = {form: runtimes.in_onnxruntime(path) for form, path in paths.items() if "OpenVINO" not in form}
    times = {}
    for size, rounds in ROUNDS.items():
        batch = {name: np.repeat(values, size, 0) for name, values in sample.items()}
        runs |= {
            form: runtimes.in_openvino(path, batch) for form, path in paths.items() if "OpenVINO" in form
        }
        result = race({form: partial(run, batch) for form, run in runs.items()}, rounds, round_ms=60)
        times[size] = {form: asdict(timing) for form, timing in result.items()}
    print(json.dumps({"release": runtimes.onnxruntime_version(), "times": times}))


if __name__ == "__main__":
    main()
