"""Tasks whose answer is a text: reading a line, hearing a clip and speaking a sentence."""

import itertools
import re
from collections.abc import Callable, Sequence
from functools import partial

from bench.zoo.tasks import Answers, Batch, Figure, Outputs, Task, counted


def words(text: str) -> list[str]:
    """Case and punctuation do not count."""
    return re.findall(r"[a-z0-9]+", text.lower().replace("'", ""))


def edits(expected: Sequence[object], actual: Sequence[object]) -> int:
    """Levenshtein's distance."""
    row = list(range(len(actual) + 1))
    for done, wanted in enumerate(expected, 1):
        above, row = row, [done]
        for at, given in enumerate(actual):
            row.append(min(above[at] + (wanted != given), above[at + 1] + 1, row[at] + 1))
    return row[-1]


def error_rate(expected: Answers, actual: Answers) -> float:
    return 100 * sum(edits(*pair) for pair in zip(expected, actual, strict=True)) / sum(map(len, expected))


def symbols(_: Batch, outputs: Outputs) -> list[int]:
    """Greedy CTC decoding, in which symbol 0 is the blank."""
    return [int(symbol) for symbol, _ in itertools.groupby(outputs[0][0].argmax(-1)) if symbol]


READING = Task(
    symbols,
    [Figure("float's characters found again", lambda *both: 100 - error_rate(*both), "%", at_least=99)],
    partial(counted, "characters"),
)


def hearing(transcribe: Callable[[Batch, Outputs], str]) -> Task:
    """The clips come without a script, so the float model's transcripts stand for it."""
    figure = Figure("word error against float's transcripts", error_rate, "%", at_most=1)
    return Task(lambda *run: words(transcribe(*run)), [figure], partial(counted, "words"))


def speaking(transcribe: Callable[[Batch, Outputs], str], sentences: Sequence[str]) -> Task:
    script = [words(each) for each in sentences]

    def gained(exact: Answers, actual: Answers) -> float:
        return error_rate(script, actual) - error_rate(script, exact)

    return Task(
        lambda *run: words(transcribe(*run)),
        [Figure("word error above float's", gained, "points", at_most=1)],
        lambda exact: f"{counted('words', script)}, on which float's is {error_rate(script, exact):.1f}%",
    )
