"""Real models through `bitgauge quantize` with nothing but `--data`, scored on other data by their own task.

BITGAUGE_MODELS chooses some of them, as in `BITGAUGE_MODELS=minilm,vit ./dev bench zoo`.
The peers are slow, so their figures are kept in build/zoo. BITGAUGE_PEERS=0 leaves them out.
"""

import itertools
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import onnxruntime

from bench import plain_inference
from bench.harness import Row, race, speed_row
from bench.process import measure
from bench.runtime import nodes_of, session
from bench.zoo import peers, subjects
from bench.zoo.command import command, quantize
from bench.zoo.peers import Showing
from bench.zoo.subject import SHRINKAGE, Subject
from tools import text

#: In calibration passes.
LONGEST_SEARCH = 20


def peer_cell(others: Mapping[str, Showing], cell: Callable[[Showing], str]) -> str:
    return "; ".join(f"{name} {'failed' if each.failure else cell(each)}" for name, each in others.items())


def task_rows(subject: Subject, others: Mapping[str, Showing]) -> Iterator[Row]:
    notes = [subject.task.basis(subject.exact)]
    for name, each in others.items():
        notes.append(f"{name}: {each.failure[:120] or each.label}")
    for at, value in enumerate(subject.score(subject.quantized)):
        cell = peer_cell(others, partial(lambda at, each: f"{each.values[at]:.4g}", at))
        yield subject.task.figures[at].row(subject.name, value, cell, "" if at else "; ".join(notes))


def held_back(model: Path, summary: Mapping[str, Any]) -> str:
    """The reasons for which the most bytes stayed in float."""
    changes = (summary.get("search") or {}).get("changes", [])
    reasons = {each["name"]: each["reason"] for each in summary["float_nodes"]}
    reasons |= {each["layer"]: each["reason"] for each in changes if each["change"] == "float"}
    graph = onnx.load(model).graph
    floats = {each.name: each.ByteSize() for each in graph.initializer if each.data_type == each.FLOAT}
    sizes = Counter[str]()
    for node in nodes_of(graph):
        cause = f"{node.op_type} ({reasons[node.name]})" if node.name in reasons else node.op_type
        sizes[cause] += sum(floats.pop(name, 0) for name in node.input)
    return "in float: " + "; ".join(f"{size / 1e6:.2f} MB of {cause}" for cause, size in sizes.most_common(3))


def size_row(subject: Subject, summary: Mapping[str, Any], others: Mapping[str, Showing]) -> Row:
    shrinkage = subject.shrinkage(subject.quantized)
    return Row(
        f"{subject.name}: smaller than float",
        f"{subject.quantized.stat().st_size / 1e6:.1f} MB",
        peer_cell(others, lambda each: f"{each.shrinkage:.2f}×"),
        shrinkage,
        at_least=SHRINKAGE,
        note=held_back(subject.quantized, summary) if shrinkage < SHRINKAGE else "",
    )


def speed_over_float(subject: Subject) -> Row:
    batches = list(itertools.islice(subject.batches("evaluation"), 2))

    def run_all(running: onnxruntime.InferenceSession) -> None:
        for batch in batches:
            running.run(None, batch)

    paths = {"ours": subject.quantized, "float": subject.model}
    times = race({side: partial(run_all, session(path)) for side, path in paths.items()}, 5)
    return speed_row(f"{subject.name}: speed beside float, two runs", times["ours"], times["float"], 0.97)


def search_row(subject: Subject, summary: Mapping[str, Any]) -> Row:
    search, calibration = (
        summary.get("search") or {"ms": 0, "trials": 0, "changes": []},
        summary["calibration_ms"],
    )
    changes = Counter(each["change"] for each in search["changes"])
    counts = [f"{search['trials']} trials", *(f"{count} {change}" for change, count in changes.items())]
    return Row(
        f"{subject.name}: time of the search over calibration's",
        f"{search['ms'] / 1e3:.1f} s over {calibration / 1e3:.1f} s",
        "",
        search["ms"] / calibration,
        at_most=LONGEST_SEARCH,
        note=", ".join(counts) if search["trials"] else "no search",
    )


def memory_row(subject: Subject) -> Row:
    batches = sorted(subject.batches("calibration"), key=lambda batch: -next(iter(batch.values())).size)
    many = sum(len(next(iter(batch.values()))) for batch in batches)
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "ours.onnx"
        ours = [*command(subject.model, subject.data("calibration")), "-o", output, "--samples"]
        peaks = {samples: measure([*ours, samples]).peak_mb for samples in (many // 4, many)}
        largest = text.save(batches[:3], Path(folder) / "largest")
        plain = measure([sys.executable, plain_inference.__file__, subject.model, largest]).peak_mb
    # Our command has no interpreter, so the peer's is not counted either.
    plain -= measure([sys.executable, "-c", "import numpy"]).peak_mb
    size = subject.model.stat().st_size / 1e6
    return Row(
        f"{subject.name}: peak memory above plain inference, over the model's size",
        ", ".join(f"{peak:.0f} MB with {samples} samples" for samples, peak in peaks.items()),
        f"{plain:.0f} MB",
        (max(peaks.values()) - plain) / size,
        at_most=3,
        note=f"the model is {size:.0f} MB",
    )


def judge(full: bool, subject: Subject) -> Iterator[Row]:
    outcome = quantize(subject)
    yield outcome.row(subject.name)
    if not (outcome.summary and subject.quantized.exists()):
        return
    others = {} if os.environ.get("BITGAUGE_PEERS") == "0" else peers.of(subject)
    yield from task_rows(subject, others)
    yield size_row(subject, outcome.summary, others)
    yield speed_over_float(subject)
    yield search_row(subject, outcome.summary)
    if full and outcome.status == 0:
        yield memory_row(subject)


def run(full: bool) -> Iterator[Row]:
    return subjects.rows_of_each(partial(judge, full), full)
