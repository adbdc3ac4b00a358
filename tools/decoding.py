"""A language model with a cache, as Optimum or onnxruntime-genai exports it, in a plain loop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

Array = NDArray[Any]
PAST, PRESENT = "past_key_values.", "present."


@dataclass(frozen=True)
class Cache:
    """The keys and values of the first `length` tokens, by the names of their inputs."""

    length: int
    tensors: dict[str, Array]


class Decoder:
    """Runs one sequence at a time."""

    def __init__(self, session: onnxruntime.InferenceSession) -> None:
        self.session = session
        self.inputs = [each.name for each in session.get_inputs()]
        past = [each for each in session.get_inputs() if each.name.startswith(PAST)]
        shapes = {each.name: (1, each.shape[1], 0, each.shape[3]) for each in past}
        self.empty = Cache(0, {name: np.zeros(shape, np.float32) for name, shape in shapes.items()})
        self.outputs = ["logits", *(name.replace(PAST, PRESENT) for name in shapes)]

    def feed(self, tokens: Sequence[int] | Array, cache: Cache | None = None) -> dict[str, Array]:
        cache = cache or self.empty
        length = cache.length + len(tokens)
        known = cache.tensors | {
            "input_ids": np.array([tokens], np.int64),
            "attention_mask": np.ones((1, length), np.int64),
            "position_ids": np.arange(cache.length, length)[None],
        }
        return {name: known[name] for name in self.inputs}

    def read(self, tokens: Sequence[int] | Array, cache: Cache | None = None) -> tuple[Array, Cache]:
        """The logits after each of the tokens, which follow those in `cache`, and the cache with them."""
        cache = cache or self.empty
        logits, *present = self.session.run(self.outputs, self.feed(tokens, cache))
        return logits[0], Cache(cache.length + len(tokens), dict(zip(cache.tensors, present, strict=True)))

    def greedy(self, prompt: Sequence[int] | Array) -> Iterator[int]:
        """The likeliest token at each step, without end."""
        logits, cache = self.read(prompt)
        while True:
            yield (token := int(logits[-1].argmax()))
            logits, cache = self.read([token], cache)
