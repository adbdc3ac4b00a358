"""Models as they are published, through `bitgauge quantize` with raw data, and then in their usual loaders.

BITGAUGE_MODELS chooses some of them, as in `BITGAUGE_MODELS=minilm,whisper-tiny ./dev bench published`.
The results and the float models' answers are kept in build/published.
"""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Row, Skip, rows_of_models
from bench.published.jobs import FOLDER, JOBS, Job
from bench.published.scoring import score
from bench.runtime import loaded_bytes
from bench.zoo import command


def size_row(name: str, job: Job, quantized: Path) -> Row:
    ours, exact = loaded_bytes(quantized), loaded_bytes(job.model)
    sizes = f"{ours / 1e6:.1f} MB", f"{exact / 1e6:.1f} MB"
    return Row(f"{name}: smaller than float", *sizes, exact / ours, at_least=job.least_shrinkage)


def judge(name: str) -> Iterator[Row]:
    try:
        job = JOBS[name](name)
    except subprocess.CalledProcessError as error:
        raise Skip("could not be fetched and exported") from error
    quantized = FOLDER / name / f"quantized{'' if job.model.is_dir() else '.onnx'}"
    if quantized.is_dir():
        shutil.rmtree(quantized)
    quantized.unlink(missing_ok=True)

    outcome = command.run(job.model, job.calibration, quantized)
    yield outcome.row(name)
    yield Row(f"{name}: time of the command", "", "", outcome.seconds, "s")
    if quantized.exists():
        yield size_row(name, job, quantized)
        yield from score(name, quantized)


def run(full: bool) -> Iterator[Row]:
    return rows_of_models(judge, JOBS)
