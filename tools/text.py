"""English prose as inputs for text models. It comes from Debian's `fortunes` package."""

import random
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

FORTUNES = Path("/usr/share/games/fortunes")
TOPICS = ("literature", "people", "wisdom", "science", "work", "love", "education", "food")
CALIBRATION_SAMPLES = 128
EVALUATION_SAMPLES = 1024


def passages(part: str) -> list[str]:
    """Those for "calibration" or for "evaluation". No passage is in both."""
    entries = (entry for topic in TOPICS for entry in (FORTUNES / topic).read_text().split("\n%\n"))
    words = (entry.split("\n\t\t--")[0].split() for entry in entries)  # Without the attribution.
    texts = sorted({" ".join(each) for each in words if 5 <= len(each) <= 60})
    random.Random(0).shuffle(texts)
    calibration, evaluation = texts[:CALIBRATION_SAMPLES], texts[CALIBRATION_SAMPLES:][:EVALUATION_SAMPLES]
    return {"calibration": calibration, "evaluation": evaluation}[part]


def batches(model: str, part: str, size: int = 8) -> list[dict[str, NDArray[np.int64]]]:
    """What the model's tokenizer makes of the passages, each batch padded to its longest."""
    from transformers import AutoTokenizer

    tokenizer, texts = AutoTokenizer.from_pretrained(model), passages(part)
    return [
        dict(tokenizer(texts[at : at + size], padding=True, return_tensors="np"))
        for at in range(0, len(texts), size)
    ]


def save(samples: list[dict[str, NDArray[np.int64]]], folder: Path) -> Path:
    """A folder for `--data`."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, batch in enumerate(samples):
        np.savez(folder / f"{number:04}.npz", **batch)
    return folder
