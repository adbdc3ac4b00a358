"""`./dev demo text`: quantizes SmolLM2-135M to 4 bits, and prints its answer beside the float model's."""

import itertools
import os
import shlex
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnxruntime

from tools import exports, models
from tools.decoding import Decoder

FOLDER = Path(__file__).resolve().parent.parent / "build" / "demo"
QUESTION = "Why is the sky blue?"
MOST_TOKENS = 80
#: Few and short, so that two cores take less than a minute.
SAMPLES, LENGTH, CHECKED = 24, 128, 8


def write_text(path: Path) -> Path:
    """The prose of Python's own manual, which comes with the interpreter. A line fills a sample."""
    paragraphs = dict.fromkeys(each for topic in topics.values() for each in topic.split("\n\n"))
    prose = (each for each in paragraphs if each[:1].isupper() and each.endswith("."))
    words = " ".join(prose).replace("*", "").split()
    lines = (" ".join(words[at : at + LENGTH]) for at in range(0, len(words), LENGTH))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(line + "\n" for line in lines), encoding="utf-8")
    return path


def answer(folder: Path) -> tuple[str, str]:
    """The model's size and speed, and what it says."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    chat = [{"role": "user", "content": QUESTION}]
    prompt = np.array(tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False))
    steps = Decoder(onnxruntime.InferenceSession(folder / "model.onnx")).greedy(prompt)
    tokens, start = [next(steps)], time.perf_counter()
    while len(tokens) < 2 or (len(tokens) < MOST_TOKENS and tokenizer.eos_token_id not in tokens):
        tokens.append(next(steps))
    speed = (len(tokens) - 1) / (time.perf_counter() - start)
    size = sum(path.stat().st_size for path in folder.glob("model.onnx*"))
    said = tokenizer.decode(list(itertools.takewhile(lambda token: token != tokenizer.eos_token_id, tokens)))
    ending = "" if tokenizer.eos_token_id in tokens else " ..."
    return f"{size / 1e6:.0f} MB, {speed:.0f} tokens a second", f"{said}{ending}"


def side_by_side(texts: dict[str, str], width: int) -> str:
    """A column for each heading."""
    gap = "   "
    each = (width + len(gap)) // len(texts) - len(gap)

    def wrapped(text: str) -> list[str]:
        return [line for paragraph in text.splitlines() for line in textwrap.wrap(paragraph, each) or [""]]

    columns = [[*wrapped(heading), "-" * each, *wrapped(text)] for heading, text in texts.items()]
    rows = itertools.zip_longest(*columns, fillvalue="")
    return "\n".join(gap.join(cell.ljust(each) for cell in row).rstrip() for row in rows)


def main() -> int:
    print(f"Exporting {models.SMOLLM2} (a few minutes the first time)", flush=True)
    try:
        model = exports.exported("smollm2")
    except subprocess.CalledProcessError:
        print("It could not be downloaded and exported; is there a network?", file=sys.stderr)
        return 1
    text, output = write_text(FOLDER / "python-manual.txt"), FOLDER / "smollm2-q4"
    shutil.rmtree(output, ignore_errors=True)
    model_path, text_path, output_path = (os.path.relpath(path) for path in (model, text, output))
    command = ["bitgauge", "quantize", model_path, "--bits", "4", "--data", text_path, "-o", output_path]
    command += ["--samples", str(SAMPLES), "--max-length", str(LENGTH), "--verify", str(CHECKED)]
    print(f"\n$ {shlex.join(command)}", flush=True)
    if status := subprocess.call(command):
        return status

    print(f"\n{QUESTION}\n", flush=True)
    answers = {"float": answer(model), "4 bits": answer(output)}
    columns = {f"{name}: {figures}": said for name, (figures, said) in answers.items()}
    print(side_by_side(columns, min(max(shutil.get_terminal_size().columns, 80), 120)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
