"""Models as they are published, through `bitgauge quantize` with raw data, and then in their usual loaders.

BITGAUGE_MODELS chooses some of them, as in `BITGAUGE_MODELS=minilm,whisper-tiny ./dev bench published`.
The results and the float models' answers are kept in build/published.
"""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import onnx

from bench.harness import Row, Skip, rows_of_models
from bench.published.jobs import FOLDER, JOBS, Job
from bench.published.scoring import score
from bench.runtime import nodes_of
from bench.zoo import command


def with_external_data(model: Path) -> set[Path]:
    graph = onnx.load(model, load_external_data=False).graph
    graphs = [graph, *(each.g for node in nodes_of(graph) for each in node.attribute)]
    entries = (entry for each in graphs for tensor in each.initializer for entry in tensor.external_data)
    return {model, *(model.parent / entry.value for entry in entries if entry.key == "location")}


def loaded_bytes(model: Path) -> int:
    """Of the files that a loader opens. Beside a merged decoder it ignores the separate ones."""
    files = list(model.glob("*.onnx")) if model.is_dir() else [model]
    if (merged := model / "decoder_model_merged.onnx") in files:
        files = [model / "encoder_model.onnx", merged]
    return sum(path.stat().st_size for path in {each for file in files for each in with_external_data(file)})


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
