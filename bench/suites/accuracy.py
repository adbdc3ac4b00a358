"""Transformers, detectors and mobile networks in INT8, beside float and ONNX Runtime's quantizers.

BITGAUGE_MODELS chooses some of them, as in `BITGAUGE_MODELS=minilm,vit ./dev bench accuracy`.
BITGAUGE_METHOD is given to `--method`.
"""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import onnxruntime

from bench import plain_inference
from bench.accuracy import figures
from bench.accuracy.figures import Batch, Outputs
from bench.accuracy.references import References, outputs_of
from bench.accuracy.subjects import SUBJECTS, Subject
from bench.harness import Row, Skip, race, speed_row
from bench.process import measure
from bench.runtime import session
from tools import text

METHOD = os.environ.get("BITGAUGE_METHOD")


def count(batches: Sequence[Batch]) -> int:
    return sum(len(next(iter(batch.values()))) for batch in batches)


def quantize(name: str, subject: Subject, output: Path) -> Row:
    """Writes our model, and returns the row about the memory which that took."""
    data = text.save(subject.calibration, output.parent / "data")
    command = ["bitgauge", "quantize", subject.model, "--data", data, "-o", output]
    command += ["--method", METHOD] if METHOD else []
    many = count(subject.calibration)
    peaks = {samples: measure([*command, "--samples", samples]).peak_mb for samples in (many // 4, many)}

    # Our command has no interpreter, so the peer's is not counted either.
    largest = sorted(subject.calibration, key=lambda batch: -next(iter(batch.values())).size)[:3]
    some = text.save(largest, output.parent / "largest")
    plain = measure([sys.executable, plain_inference.__file__, subject.model, some]).peak_mb
    plain -= measure([sys.executable, "-c", "import numpy"]).peak_mb
    size = subject.model.stat().st_size / 1e6
    return Row(
        f"{name}: peak memory above plain inference, over the model's size",
        ", ".join(f"{peak:.0f} MB with {samples} samples" for samples, peak in peaks.items()),
        f"{plain:.0f} MB",
        (max(peaks.values()) - plain) / size,
        at_most=3,
        note=f"the model is {size:.0f} MB",
    )


def task_row(name: str, references: References, ours: Outputs, peers: dict[str, Outputs]) -> Row:
    subject, task = references.subject, references.subject.task

    def figure(outputs: Outputs) -> float:
        return task.figure(subject.evaluation[: len(outputs)], references.exact[: len(outputs)], outputs)

    best = (min if task.at_most is not None else max)(map(figure, peers.values()))
    notes = [
        f"{METHOD or 'default settings'}, calibrated on {count(subject.calibration)}",
        f"on the first {count(subject.evaluation[: subject.compared])}, "
        f"ours {figure(ours[: subject.compared]):.4g} and the best static peer {best:.4g}",
    ]
    return Row(
        f"{name}: {task.name}, {count(subject.evaluation)} samples",
        f"{figure(ours):.4g}",
        f"{figure(references.dynamic):.4g} (dynamic)" if subject.is_text else "",
        figure(ours),
        task.unit,
        task.at_least,
        task.at_most,
        "; ".join(notes),
    )


def noise_rows(
    name: str, references: References, ours: Outputs, peers: dict[str, Outputs], names: Sequence[str]
) -> Iterator[Row]:
    subject = references.subject
    for index, output in enumerate(names):

        def noise(outputs: Outputs, index: int = index) -> float:
            return figures.noise(subject.evaluation, references.exact, outputs[: subject.compared], index)

        best = max(peers, key=lambda peer: noise(peers[peer]))
        yield Row(
            f"{name}: signal-to-noise of {output}, {count(subject.evaluation[: subject.compared])} samples",
            f"{noise(ours):.1f}",
            f"{noise(peers[best]):.1f} ({best})",
            noise(ours) - noise(peers[best]),
            "dB",
            at_least=0,
            note=f"dynamic: {noise(references.dynamic):.1f}" if subject.is_text else "",
        )


def speed_rows(name: str, references: References, ours: Path) -> Iterator[Row]:
    subject = references.subject
    paths = {"ours": ours, "float": subject.model}
    if subject.is_text:
        paths["the peer's dynamic model"] = references.dynamic_model
    batches = subject.evaluation[: 3 if subject.is_text else 1]

    def run_all(running: onnxruntime.InferenceSession) -> None:
        for batch in batches:
            running.run(None, batch)

    times = race({side: partial(run_all, session(path)) for side, path in paths.items()}, 9)
    for side in list(paths)[1:]:
        target = subject.speedup if side == "float" else None
        note = f"{count(batches)} sample(s) in {len(batches)} run(s)"
        yield speed_row(f"{name}: speed beside {side}", times["ours"], times[side], target, note)


def judge(name: str, subject: Subject, full: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, References(subject) as references:
        model = Path(folder) / "ours.onnx"
        yield quantize(name, subject, model)
        yield from speed_rows(name, references, model)
        ours, peers = outputs_of(model, subject.evaluation), references.static_peers(full)
        names = [output.name for output in session(model).get_outputs()]
        yield from noise_rows(name, references, ours, peers, names)
        yield task_row(name, references, ours, peers)


def run(full: bool) -> Iterator[Row]:
    names = os.environ.get("BITGAUGE_MODELS", "").replace(",", " ").split() or list(SUBJECTS)
    if unknown := set(names) - set(SUBJECTS):
        raise ValueError(f"BITGAUGE_MODELS names {min(unknown)!r}, but the models are {', '.join(SUBJECTS)}")
    skipped = []
    for name in names:
        try:
            yield from judge(name, SUBJECTS[name](), full)
        except Skip as reason:
            skipped.append(f"{name}: {reason}")
    if skipped:
        raise Skip("; ".join(skipped))
