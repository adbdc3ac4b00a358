"""Language models in 4 and 8 bits, beside onnxruntime-genai, ONNX Runtime's quantizer and llama.cpp.

`python -m bench.language PART...` runs some of the parts. Our models stay in build/language, where `speed`
and `loaders` find them. The peers' models and scores are made once, and kept in build/models/language.
"""

from collections.abc import Callable, Iterator
from functools import partial

from bench.harness import Row, rows_of_all
from bench.language import depth, loaders, quality, timing

PARTS: dict[str, Callable[[], Iterator[Row]]] = {
    "bits4": quality.four_bits,
    "no-data": quality.without_data,
    "max-size": quality.max_size,
    "no-flags": quality.no_flags,
    "genai": partial(quality.beside_onnxruntime, "smollm2-genai"),
    "gpt2": partial(quality.beside_onnxruntime, "gpt2"),
    "peers": quality.of_peers,
    "speed": timing.speed,
    "cost": timing.cost,
    "loaders": loaders.rows,
    "depth": partial(depth.rows, depth.Shape()),
}


def run(full: bool) -> Iterator[Row]:
    return rows_of_all(lambda name: PARTS[name](), PARTS)
