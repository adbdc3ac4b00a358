"""Our command on the exports. Its results stay in build/language."""

import re
import shutil
from pathlib import Path

from bench.harness import ROOT, prose
from bench.zoo import command
from tools import exports

FOLDER = ROOT / "build" / "language"
FOUR_BITS = ("--bits", "4")


def place(export: str, *words: str) -> Path:
    return FOLDER / re.sub(r"\W+", "-", " ".join((export, *words)))


def quantize(export: str, data: Path | None, output: Path, *flags: str) -> command.Outcome:
    model = exports.exported(export)
    shutil.rmtree(output, ignore_errors=True)
    return command.run(model, data, output, *flags)


def four_bits(export: str) -> Path:
    """The folder that the rows of quality left, or a new one."""
    output = place(export, *FOUR_BITS)
    if not output.exists():
        outcome = quantize(export, prose("calibration"), output, *FOUR_BITS)
        if not output.exists():
            raise RuntimeError(f"quantizing {export} failed: {outcome.complaint}")
    return output
