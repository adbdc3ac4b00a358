"""Whether `evaluate --check` passes our models of the zoo, and fails every damaged copy that misses its task.

It takes the models that `./dev bench zoo` left, or makes them. BITGAUGE_MODELS chooses some of them.
"""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx

from bench.harness import Row
from bench.zoo import subjects
from bench.zoo.command import quantize
from bench.zoo.damage import DAMAGES
from bench.zoo.subject import Subject

SAMPLES = 128
CHECK_FAILED = 3


def passes(subject: Subject, model: Path) -> bool:
    data = ["--data", subject.data("calibration"), "--samples", SAMPLES]
    command = list(map(str, ["bitgauge", "evaluate", subject.model, model, *data, "--check"]))
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in (0, CHECK_FAILED):
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    return done.returncode == 0


def misses(subject: Subject, model: Path) -> list[str]:
    pairs = zip(subject.task.figures, subject.score(model), strict=True)
    return [f"{each.name} {value:.4g}" for each, value in pairs if not each.row(subject.name, value).met]


def damaged(subject: Subject) -> Iterator[tuple[str, Path]]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "damaged.onnx"
        for name, damage in DAMAGES.items():
            if damage(model := onnx.load(subject.quantized)):
                onnx.save(model, path)
                yield name, path


def judge(subject: Subject) -> Iterator[Row]:
    if not subject.quantized.exists():
        quantize(subject)
    passed = subject.quantized.exists() and passes(subject, subject.quantized)
    yield Row(f"{subject.name}: undamaged, and passes", "yes" if passed else "no", "", int(passed), "", 1)
    if not subject.quantized.exists():
        return

    caught, harmless, unnoticed = [], [], []
    for name, model in damaged(subject):
        if not passes(subject, model):
            caught.append(name)
        elif missed := misses(subject, model):
            unnoticed.append(f"{name} ({', '.join(missed)})")
        else:
            harmless.append(name)
    groups = {"wrongly passed": unnoticed, "rightly passed": harmless, "failed": caught}
    yield Row(
        f"{subject.name}: damaged, misses its task, and passes",
        f"{len(unnoticed)} of {sum(map(len, groups.values()))}",
        "",
        len(unnoticed),
        "",
        at_most=0,
        note="; ".join(f"{outcome}: {', '.join(names)}" for outcome, names in groups.items() if names),
    )


def run(full: bool) -> Iterator[Row]:
    return subjects.rows_of_each(judge, full)
