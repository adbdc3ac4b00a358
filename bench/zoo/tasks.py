"""How close a model is to the float model, in the terms of its task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.special
from numpy.typing import NDArray

from bench.harness import Row

Array = NDArray[Any]
Batch = dict[str, Array]
#: Of one run.
Outputs = Sequence[Array]
#: For each run, what the task needs of its outputs.
Answers = Sequence[Any]


@dataclass(frozen=True)
class Figure:
    """A number that a model's users care about, with its target."""

    name: str
    #: Of the float model's answers and another model's.
    of: Callable[[Answers, Answers], float]
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    def row(self, subject: str, value: float, peer: str = "", note: str = "") -> Row:
        case = f"{subject}: {self.name}"
        return Row(case, f"{value:.4g}", peer, value, self.unit, self.at_least, self.at_most, note)

    def merit(self, value: float) -> float:
        """Larger is better."""
        return -np.inf if np.isnan(value) else value if self.at_most is None else -value


@dataclass(frozen=True)
class Task:
    answer: Callable[[Batch, Outputs], Any]
    #: The first one chooses among a peer's variants.
    figures: Sequence[Figure]
    #: What the figures rest on, from the float model's answers.
    basis: Callable[[Answers], str]


def predictions(batch: Batch, outputs: Outputs) -> Array:
    """The class of each sample, or of each token that is not padding."""
    classes: Array = outputs[0].argmax(-1)
    return classes[batch["attention_mask"] != 0] if classes.ndim == 2 else classes


def agreement(exact: Answers, actual: Answers) -> float:
    return float(100 * np.mean(np.concatenate(exact) == np.concatenate(actual)))


def top1_lost(labels: Sequence[int], exact: Answers, actual: Answers) -> float:
    before, after = (np.sum(np.concatenate(each) == labels) for each in (exact, actual))
    return float(100 * (before - after) / len(labels))


def counted(noun: str, exact: Answers) -> str:
    return f"{sum(map(len, exact))} {noun}"


def same_predictions(at_least: float) -> Task:
    figure = Figure("predictions equal to float's", agreement, "%", at_least)
    return Task(predictions, [figure], partial(counted, "predictions"))


def classification(labels: Sequence[int], least_agreement: float) -> Task:
    lost = Figure("top-1 lost", partial(top1_lost, labels), "points", at_most=1)
    return Task(predictions, [*same_predictions(least_agreement).figures, lost], partial(counted, "images"))


def directions(batch: Batch, outputs: Outputs) -> Array:
    """A sentence's embedding is the mean of its real tokens."""
    vectors = outputs[0].astype(np.float64)
    if vectors.ndim == 3:
        vectors = (vectors * batch["attention_mask"][..., None]).sum(1)
    unit: Array = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return unit


def cosine(reduce: Callable[[Array], Any], exact: Answers, actual: Answers) -> float:
    return float(reduce((np.concatenate(exact) * np.concatenate(actual)).sum(1)))


EMBEDDING = Task(
    directions,
    [
        Figure("mean cosine to float", partial(cosine, np.mean), "", at_least=0.99),
        Figure("least cosine to float", partial(cosine, np.min), "", at_least=0.97),
    ],
    partial(counted, "embeddings"),
)


def surprise(batch: Batch, outputs: Outputs) -> Array:
    """Of each token after the first, in nats."""
    logits, following = outputs[0][0, :-1], batch["input_ids"][0, 1:]
    nats: Array = scipy.special.logsumexp(logits, 1) - logits[np.arange(len(following)), following]
    return nats


def perplexity(answers: Answers) -> float:
    return float(np.exp(np.concatenate(answers).mean(dtype=np.float64)))


def perplexity_gained(exact: Answers, actual: Answers) -> float:
    return 100 * (perplexity(actual) / perplexity(exact) - 1)


LANGUAGE = Task(
    surprise,
    [Figure("perplexity above float's", perplexity_gained, "%", at_most=2)],
    lambda exact: f"{counted('tokens', exact)}, on which float's is {perplexity(exact):.2f}",
)
