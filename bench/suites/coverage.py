"""Whether the command takes what ONNX Runtime runs: real models of unusual build, and many small ones."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.coverage import fused_bert, onnx_tests, random_graphs, silero
from bench.harness import Row

SEEDS = 500


def run(full: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        faults = {seed: found for seed in range(SEEDS) if (found := random_graphs.faults(seed, folder))}
        case = f"{SEEDS} random graphs with control flow: refused, wrong, or not as listed"
        yield Row(case, "", "", len(faults), "graphs", at_most=0, note=str(faults or ""))
        for subject in (onnx_tests, silero, fused_bert):
            yield from subject.rows(folder)
