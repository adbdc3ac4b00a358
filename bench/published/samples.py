"""Raw data for the published models. Nothing here is tokenized or made into features."""

import json
import random
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import soundfile

from bench.harness import clips, prose
from bench.zoo import speech, subjects
from bench.zoo.tasks import Array
from tools import text

T = TypeVar("T")

#: A query, and the passages that it ranks.
Search = tuple[str, list[str]]

BATCH = 8
#: About as long as MS MARCO's.
PASSAGE_WORDS = 60
QUERY_WORDS, CANDIDATES, SEARCHES = 4, 6, 128
INSTRUCTIONS = {"calibration": 256, "evaluation": 64}
#: A language model reads the first `PROMPT` tokens of a window at once, and the rest one by one.
WINDOWS, WINDOW, PROMPT = 10, 128, 32


def shuffled(items: Sequence[T]) -> list[T]:
    return random.Random(0).sample(items, len(items))


def paragraphs(part: str, least_words: int) -> list[str]:
    lines = prose(part).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if len(line.split()) >= least_words]


def passage(paragraph: str) -> str:
    return " ".join(paragraph.split()[:PASSAGE_WORDS])


def keywords(paragraph: str) -> str:
    words = sorted(set(re.findall(r"[a-z]{5,}", paragraph.lower())))
    return " ".join(shuffled(words)[:QUERY_WORDS])


def searches(part: str) -> list[Search]:
    """Words from anywhere in a paragraph, to rank its beginning among those of its neighbours."""
    texts = paragraphs(part, PASSAGE_WORDS)
    groups = [texts[at : at + CANDIDATES] for at in range(len(texts) - CANDIDATES + 1)]
    return [(keywords(group[0]), [passage(each) for each in group]) for group in shuffled(groups)[:SEARCHES]]


def instructions(part: str) -> list[str]:
    texts = zip(shuffled(paragraphs(part, PASSAGE_WORDS)), text.sentences(prose(part)), strict=False)
    forms = (
        "Summarize: {passage}",
        "Translate English to German: {sentence}",
        "Translate English to French: {sentence}",
        "{passage} Question: What does this text describe, and why does it matter? Answer in a sentence.",
    )
    return [
        forms[at % len(forms)].format(passage=passage(paragraph), sentence=sentence)
        for at, (paragraph, sentence) in enumerate(texts)
    ][: INSTRUCTIONS[part]]


def write_pairs(path: Path) -> None:
    pairs = [{"query": query, "passage": each} for query, group in searches("calibration") for each in group]
    path.write_text("".join(json.dumps(pair) + "\n" for pair in shuffled(pairs)), encoding="utf-8")


def write_instructions(path: Path) -> None:
    path.write_text("".join(line + "\n" for line in instructions("calibration")), encoding="utf-8")


def sentence_batches() -> list[list[str]]:
    """The zoo's."""
    texts = text.sentences(prose("evaluation"))[: subjects.SENTENCES["evaluation"]]
    return [texts[at : at + BATCH] for at in range(0, len(texts), BATCH)]


def long_paragraphs() -> list[str]:
    return shuffled(paragraphs("evaluation", WINDOW))[:WINDOWS]


def sounds() -> list[Array]:
    return [speech.resampled(*soundfile.read(path)) for path in clips("evaluation")]
