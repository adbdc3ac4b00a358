"""Scores and times a quantized model beside its float form.

It is a process of its own, since the loaders need another transformers than the other benchmarks.
"""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import onnxruntime
import torch

from bench.harness import Row, race, speed_row
from bench.published.jobs import FOLDER, JOBS, Job
from bench.published.loaders import Loaded
from bench.zoo.subject import stored
from tools import exports

ROUNDS = 5


def rows(name: str, job: Job, quantized: Path) -> Iterator[Row]:
    ours, exact = job.load(quantized), job.load(job.model)

    def keep_float_answers(path: Path) -> None:
        path.write_bytes(pickle.dumps([job.task.answer(*exact.scored(each)) for each in job.evaluation]))

    kept = FOLDER / name / f"onnxruntime-{onnxruntime.__version__}" / "float.pickle"
    expected = pickle.loads(stored(kept, keep_float_answers).read_bytes())
    actual = [job.task.answer(*ours.scored(*pair)) for pair in zip(job.evaluation, expected, strict=True)]
    for at, figure in enumerate(job.task.figures):
        yield figure.row(name, figure.of(expected, actual), note="" if at else job.task.basis(expected))

    def use(model: Loaded) -> None:
        for sample in job.evaluation[: job.timed]:
            model.use(sample)

    times = race({"ours": partial(use, ours), "float": partial(use, exact)}, ROUNDS)
    yield speed_row(f"{name}: speed beside float, end to end", times["ours"], times["float"], job.least_speed)


def score(name: str, quantized: Path) -> list[Row]:
    """A model that its loader refuses gets a row that says so."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "rows.pickle"
        command = [sys.executable, "-m", __name__, name, str(quantized), str(result)]
        done = subprocess.run(command, env=exports.environment(), capture_output=True, text=True, check=False)
        if done.returncode == 0:
            return list(pickle.loads(result.read_bytes()))
    print(done.stderr, file=sys.stderr)
    last = done.stderr.strip().rpartition("\n")[2]
    return [Row(f"{name}: exit status of its loader", "", "", abs(done.returncode), "", at_most=0, note=last)]


if __name__ == "__main__":
    # Otherwise PyTorch's threads go on spinning while ONNX Runtime works.
    torch.set_num_threads(1)
    chosen, model, output = sys.argv[1:]
    Path(output).write_bytes(pickle.dumps(list(rows(chosen, JOBS[chosen](chosen), Path(model)))))
