"""A model with its samples and its task. What is slow to make is kept in build/zoo/NAME."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from bench.harness import ROOT, images
from bench.runtime import nodes_of, session
from bench.zoo.tasks import Answers, Batch, Task
from tools import text

FOLDER = ROOT / "build" / "zoo"
#: How many times smaller than float a model should become.
SHRINKAGE = 3


def stored(path: Path, make: Callable[[Path], object]) -> Path:
    """Makes the file or folder unless it is there. An interrupted attempt does not count."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"partial-{path.name}")
        make(partial)
        partial.replace(path)
    return path


def seeded(path: Path) -> bytes:
    model = onnx.load(path)
    for node in nodes_of(model.graph):
        if node.op_type.startswith("Random") and all(each.name != "seed" for each in node.attribute):
            node.attribute.append(onnx.helper.make_attribute("seed", 1.0))
    return bytes(model.SerializeToString())


@dataclass(frozen=True)
class Subject:
    name: str
    model: Path
    #: The runs of "calibration" or of "evaluation".
    samples: Callable[[str], Iterable[Batch]]
    task: Task
    is_transformer: bool = False
    has_convolutions: bool = True
    #: The command's own preprocessing suits it, so `--data` gets the photographs themselves.
    takes_photographs: bool = False
    is_random: bool = False

    @property
    def folder(self) -> Path:
        return FOLDER / self.name

    @property
    def quantized(self) -> Path:
        """Where the `zoo` benchmark leaves our model."""
        return self.folder / "quantized.onnx"

    def data(self, part: str) -> Path:
        """For `--data`."""
        if self.takes_photographs:
            return images(part)
        return stored(self.folder / part, lambda folder: text.save(self.samples(part), folder))

    def batches(self, part: str) -> Iterator[Batch]:
        if self.takes_photographs:
            yield from self.samples(part)
            return
        for path in sorted(self.data(part).glob("*.npz")):
            with np.load(path) as file:
                yield dict(file)

    def measured(self, name: str, make: Callable[[Path], object]) -> Path:
        """A file that is made again for another ONNX Runtime."""
        return stored(self.folder / f"onnxruntime-{onnxruntime.__version__}" / name, make)

    def answers(self, model: Path) -> Answers:
        running = session(seeded(model) if self.is_random else model)
        return [self.task.answer(batch, running.run(None, batch)) for batch in self.batches("evaluation")]

    @cached_property
    def exact(self) -> Answers:
        kept = self.measured(
            "float.pickle", lambda path: path.write_bytes(pickle.dumps(self.answers(self.model)))
        )
        return list(pickle.loads(kept.read_bytes()))

    def score(self, model: Path) -> list[float]:
        """A value for each of the task's figures."""
        actual = self.answers(model)
        return [figure.of(self.exact, actual) for figure in self.task.figures]

    def shrinkage(self, model: Path) -> float:
        return self.model.stat().st_size / model.stat().st_size
