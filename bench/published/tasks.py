"""The tasks that the zoo lacks."""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy.special

from bench.zoo import tasks, transcripts
from bench.zoo.tasks import Answers, Array, Batch, Figure, Outputs, Task

TRANSCRIPTS = transcripts.hearing(lambda _, outputs: str(outputs[0]))


def same_best(exact: Answers, actual: Answers) -> float:
    return tasks.agreement(*([np.argmax(scores, axis=1)] for scores in (exact, actual)))


def same_order(exact: Answers, actual: Answers) -> float:
    first, second = np.triu_indices(len(exact[0]), 1)
    return tasks.agreement(*([each[first] > each[second] for each in side] for side in (exact, actual)))


#: The best passage is the model's prediction, so it has the target of the zoo's text classifiers.
RANKING = Task(
    lambda _, outputs: outputs[0].ravel(),
    [
        Figure("best passages equal to float's", same_best, "%", at_least=99),
        Figure("pairs of passages in float's order", same_order, "%"),
    ],
    lambda exact: f"{len(exact)} queries with {tasks.counted('passages', exact)}",
)

NEXT_TOKENS = Task(
    lambda _, outputs: outputs[0],
    [Figure("next tokens equal to float's", tasks.agreement, "%", at_least=97)],
    partial(tasks.counted, "tokens"),
)

SPEECH_DECISIONS = Task(
    lambda _, outputs: outputs[0].ravel() >= 0.5,
    [Figure("speech decisions equal to float's", tasks.agreement, "%", at_least=99)],
    lambda exact: f"{tasks.counted('chunks', exact)}, {np.concatenate(exact).mean():.0%} of them speech",
)


def beliefs(batch: Batch, outputs: Outputs) -> tuple[Array, Array]:
    """The surprise at each token, and the logarithm of each token's distribution."""
    return tasks.surprise(batch, outputs), scipy.special.log_softmax(outputs[0][0], axis=1)


def surprises(answers: Answers) -> Answers:
    return [surprise for surprise, _ in answers]


def divergence(exact: Answers, actual: Answers) -> float:
    each = [(np.exp(p) * (p - q)).sum(1) for (_, p), (_, q) in zip(exact, actual, strict=True)]
    return float(np.concatenate(each).mean())


def same_tokens(exact: Answers, actual: Answers) -> float:
    return tasks.agreement(*([logarithms.argmax(1) for _, logarithms in side] for side in (exact, actual)))


(_PERPLEXITY,) = tasks.LANGUAGE.figures
LANGUAGE = Task(
    beliefs,
    [
        replace(_PERPLEXITY, of=lambda *both: _PERPLEXITY.of(*map(surprises, both))),
        Figure("divergence from float", divergence, "nats"),
        Figure("next tokens equal to float's", same_tokens, "%"),
    ],
    lambda exact: tasks.LANGUAGE.basis(surprises(exact)),
)
