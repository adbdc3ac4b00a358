"""Our command on a real model, with nothing but `--data` unless a benchmark adds flags."""

import json
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.harness import Row
from bench.zoo.subject import Subject


@dataclass(frozen=True)
class Outcome:
    status: int
    #: Empty if the command printed none.
    summary: dict[str, Any]
    #: The last line of its standard error.
    complaint: str
    seconds: float

    def row(self, name: str) -> Row:
        verdict = self.summary.get("verdict", {})
        said = verdict.get("status", "") + ("" if verdict.get("certain", True) else ", not certain")
        note = verdict.get("text", self.complaint)
        return Row(f"{name}: exit status", said, "", abs(self.status), "", at_most=0, note=note)


def command(model: Path, data: Path | None) -> list[str]:
    return ["bitgauge", "quantize", str(model), *(["--data", str(data)] if data else [])]


def run(model: Path, data: Path | None, output: Path, *flags: object) -> Outcome:
    """Leaves the summary beside the output."""
    output.parent.mkdir(parents=True, exist_ok=True)
    whole = [*command(model, data), *map(str, flags), "-o", str(output), "--json"]
    start = time.perf_counter()
    done = subprocess.run(whole, capture_output=True, text=True, check=False)
    seconds, complaint = time.perf_counter() - start, done.stderr.strip().rpartition("\n")[2]
    output.with_suffix(".json").write_text(done.stdout)
    return Outcome(done.returncode, json.loads(done.stdout or "{}"), complaint, seconds)


def quantize(subject: Subject) -> Outcome:
    """Leaves the model and its summary in the subject's folder."""
    subject.quantized.unlink(missing_ok=True)
    return run(subject.model, subject.data("calibration"), subject.quantized)
