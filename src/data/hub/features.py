"""The requests that turn sound into features."""

from __future__ import annotations

import functools
import inspect
import json
import os
import sys
from typing import Any

from worker import UNWANTED, Refusal, call, one_line

# Other feature extractors, such as AST's, may need some of UNWANTED.
NUMPY_EXTRACTORS = ("WhisperFeatureExtractor", "Wav2Vec2FeatureExtractor", "SeamlessM4TFeatureExtractor")


@functools.cache
def feature_extractor(file: str) -> Any:
    with open(file, encoding="utf-8") as source:
        settings = json.load(source)
    if settings.get("feature_extractor", settings).get("feature_extractor_type") not in NUMPY_EXTRACTORS:
        for name in UNWANTED:
            del sys.modules[name]
    from transformers import AutoFeatureExtractor

    folder = os.path.dirname(file)
    try:
        return AutoFeatureExtractor.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    except ImportError as error:
        # It needs a package that is not in our extra, and its first sentence says which.
        raise Refusal(f"{one_line(error).split('. ')[0]}; install it for {sys.executable}") from error


@call
def describe_extractor(file: str) -> dict[str, Any]:
    """`window` is the most values that the extractor takes without cutting some off, or 0 for any number."""
    extractor = feature_extractor(file)
    name, rate = type(extractor).__name__, getattr(extractor, "sampling_rate", None)
    if not isinstance(rate, int):
        raise Refusal(f"{name} needs a whole number as its sampling_rate, but has {rate!r}")
    window = getattr(extractor, "n_samples", 0) or getattr(extractor, "nb_max_samples", 0) or 0
    if name == "ASTFeatureExtractor":
        # It counts frames of 400 values, which begin 160 apart.
        window = 400 + 160 * (extractor.max_length - 1)
    return {"name": name, "rate": rate, "window": int(window), "main": extractor.model_input_names[0]}


@call
def features(*waveforms: Any, file: str, with_mask: bool, length: int | None = None) -> dict[str, Any]:
    """Pads to `length` values of sound, or else to the extractor's own length, or else to the longest."""
    import numpy as np

    extractor = feature_extractor(file)
    accepted = inspect.signature(extractor.__call__).parameters
    options: dict[str, Any] = {"return_attention_mask": True} if with_mask else {}
    if "padding" in accepted and accepted["padding"].default is False:
        options["padding"] = True
    if length and extractor.feature_size == 1 and "max_length" in accepted:
        options.update(padding="max_length", max_length=length)
    elif length:
        # Other extractors count their max_length in frames, and each in its own way.
        waveforms = tuple(np.pad(each, (0, length - len(each))) for each in waveforms)
    # Some dither.
    np.random.seed(0)
    found = extractor(list(waveforms), sampling_rate=extractor.sampling_rate, return_tensors="np", **options)
    return {name: np.asarray(value) for name, value in found.items()}
