"""The calibration text in windows of a fixed number of tokens, for comparisons that need equal work."""

from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from bench.harness import prose
from tools.decoding import Array

SAMPLES, LENGTH = 32, 256


def tokenizer(folder: Path) -> Tokenizer:
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def tokens(folder: Path, text: str) -> Array:
    return np.array(tokenizer(folder).encode(text).ids, np.int64)


def passages() -> list[str]:
    """The whole text. No token spans two words, so each passage fills a window."""
    words = prose("calibration").read_text(encoding="utf-8").split()
    return [" ".join(words[at : at + LENGTH]) for at in range(0, len(words) - LENGTH + 1, LENGTH)]


def windows(folder: Path) -> Array:
    """Of shape [SAMPLES, LENGTH], spread over the text."""
    texts = passages()
    encodings = tokenizer(folder).encode_batch([texts[at * len(texts) // SAMPLES] for at in range(SAMPLES)])
    return np.array([each.ids[:LENGTH] for each in encodings], np.int64)
