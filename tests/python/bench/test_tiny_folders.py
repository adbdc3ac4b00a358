"""The tiny folders and their loops are the reference of other tests, so they are checked here."""

import numpy as np
import pytest

from support import published
from support.generation import ROUTES, Generator, streamed


def text(seed):
    ids = np.random.default_rng(seed).integers(3, 259, (1, 12))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def sound(seed):
    return {"input_features": np.random.default_rng(seed).normal(0, 0.5, (1, 80, 200)).astype(np.float32)}


@pytest.mark.parametrize(
    ("build", "source", "prompt"),
    [
        (published.t5, text, [0]),
        (published.whisper, sound, published.WHISPER_PROMPT),
        (published.language_model, lambda _: None, [1, 70, 80]),
    ],
)
def test_every_route_gives_the_same_varied_tokens(tmp_path, build, source, prompt):
    folder = build(tmp_path)
    plain = Generator(folder, "cache-free")
    answer = plain.greedy(prompt, 24, source(0))
    assert len(set(answer)) >= 10
    tokens = [*prompt, *answer]
    logits = plain.forced(tokens, source(0), len(tokens))
    for route in ROUTES:
        generator = Generator(folder, route)
        assert generator.greedy(prompt, 24, source(0)) == answer
        np.testing.assert_allclose(generator.forced(tokens, source(0), len(prompt)), logits, atol=1e-4)

    other_past = plain.forced([*reversed(tokens[:-1]), tokens[-1]], source(0), len(tokens))
    assert np.abs(other_past[-1] - logits[-1]).max() > 1
    assert source(1) is None or plain.greedy(prompt, 24, source(1)) != answer


@pytest.mark.parametrize("rate", [8000, 16000])
def test_the_detector_decides_both_ways_and_needs_its_state(tmp_path, rate):
    model = published.silero(tmp_path)
    bursts = np.random.default_rng(0).normal(0, 0.1, 2 * rate) * np.sin(np.linspace(0, 12, 2 * rate)) ** 2
    probabilities = streamed(model, bursts, rate)
    assert 0.1 < np.mean(probabilities > 0.5) < 0.9
    assert np.abs(streamed(model, bursts, rate, carry=False) - probabilities).mean() > 0.05
