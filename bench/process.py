"""Whole commands: running them, and their time and peak memory."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# A child's peak starts from its parent's size, so a small interpreter of its own starts the command.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_maxrss, usage.ru_utime + usage.ru_stime)
"""
SAMPLING_SECONDS = 0.02


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float
    cpu_seconds: float


def _environment() -> dict[str, str]:
    """The allocator's thresholds, raised for timing inside this process, would distort a command's memory."""
    return {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}


def measure(command: Sequence[object]) -> Cost:
    launch = [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)]
    done = subprocess.run(launch, env=_environment(), capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    seconds, kibibytes, cpu_seconds = map(float, done.stdout.split())
    return Cost(seconds, kibibytes * 1024 / 1e6, cpu_seconds)


def measure_private(command: Sequence[object]) -> tuple[float, float]:
    """Seconds, and the peak in MB of the memory that no file backs, which the kernel does not record."""
    peak, start = 0, time.perf_counter()
    with tempfile.TemporaryFile("w+") as said:
        process = subprocess.Popen(list(map(str, command)), env=_environment(), stdout=said, stderr=said)
        while process.poll() is None:
            if found := re.search(r"RssAnon:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text()):
                peak = max(peak, int(found[1]))
            time.sleep(SAMPLING_SECONDS)
        if process.returncode != 0:
            said.seek(0)
            raise RuntimeError(f"{command} failed:\n{said.read()}")
    return time.perf_counter() - start, peak * 1024 / 1e6


def quantize(model: Path, output: Path, *flags: object) -> subprocess.CompletedProcess[str]:
    """Runs the command, whose standard output is then the summary as JSON."""
    command = ["bitgauge", "quantize", model, "-o", output, "--json", "--verify", 0, *flags]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
