"""Whether Optimum and onnxruntime-genai generate from our folders as they are.

Each loader runs in a process of its own, since they need another transformers than the other benchmarks.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.harness import Row
from bench.language import ours, texts
from bench.language.scoring import decoder
from bench.published import loaders
from bench.published.samples import PROMPT
from tools import exports

LOADERS = {"Optimum": loaders.OptimumLanguageModel, "onnxruntime-genai": loaders.GenaiLanguageModel}
EXPORTS = {"Optimum": "smollm2", "onnxruntime-genai": "smollm2-genai"}


def row(loader: str, folder: Path, text: str) -> Row:
    """A loader may not end its answer early, and rounding can turn a tie, so a few tokens may differ."""
    command = [sys.executable, "-m", __name__, loader, str(folder), text]
    done = subprocess.run(command, env=exports.environment(), capture_output=True, text=True, check=False)
    case = f"--bits 4 in {loader}: generated tokens equal to a plain loop's"
    if done.returncode != 0:
        print(done.stderr, file=sys.stderr)
        return Row(case, "failed", "", 0, "%", at_least=90, note=done.stderr.strip().rpartition("\n")[2])
    tokens, model = json.loads(done.stdout.splitlines()[-1]), decoder(folder)
    (logits, cache), same = model.read(tokens[:PROMPT]), []
    for token in tokens[PROMPT:]:
        same.append(logits[-1].argmax() == token)
        logits, cache = model.read([token], cache)
    said = texts.tokenizer(folder).decode(tokens[PROMPT:])
    return Row(case, f"{sum(same)} of {len(same)}", "", float(100 * np.mean(same)), "%", 90, note=f"“{said}”")


def rows() -> Iterator[Row]:
    for loader, export in EXPORTS.items():
        yield row(loader, ours.four_bits(export), texts.passages()[0])


if __name__ == "__main__":
    chosen, path, prompt = sys.argv[1:]
    _, (generated,) = LOADERS[chosen](Path(path)).use(prompt)
    print(json.dumps(generated.ravel().tolist()))
