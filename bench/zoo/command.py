"""Our command on a model of the zoo, with nothing but `--data`."""

import json
import subprocess
from dataclasses import dataclass
from typing import Any

from bench.zoo.subject import Subject


@dataclass(frozen=True)
class Outcome:
    status: int
    #: Empty if the command printed none.
    summary: dict[str, Any]
    #: The last line of its standard error.
    complaint: str


def command(subject: Subject) -> list[str]:
    return ["bitgauge", "quantize", str(subject.model), "--data", str(subject.data("calibration"))]


def quantize(subject: Subject) -> Outcome:
    """Leaves the model and its summary in the subject's folder."""
    subject.folder.mkdir(parents=True, exist_ok=True)
    subject.quantized.unlink(missing_ok=True)
    whole = [*command(subject), "-o", str(subject.quantized), "--json"]
    done = subprocess.run(whole, capture_output=True, text=True, check=False)
    subject.quantized.with_suffix(".json").write_text(done.stdout)
    return Outcome(done.returncode, json.loads(done.stdout or "{}"), done.stderr.strip().rpartition("\n")[2])
