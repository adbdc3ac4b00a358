"""What every benchmark shares: timing two sides fairly, and the rows of the table."""

import os
import platform
import statistics
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Without these, both sides spend the time of a large temporary in page faults. glibc reads them at start-up.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 31)}


class Skip(Exception):
    """Raised by a benchmark that lacks something it needs. The message says what."""


@dataclass(frozen=True)
class Timing:
    """Milliseconds for one call: the median of the rounds, and their interquartile range over it."""

    ms: float
    spread: float

    @staticmethod
    def of(milliseconds: list[float]) -> "Timing":
        median = statistics.median(milliseconds)
        if len(milliseconds) < 2:
            return Timing(median, 0.0)
        low, _, high = statistics.quantiles(milliseconds, n=4, method="inclusive")
        return Timing(median, (high - low) / median)

    def __str__(self) -> str:
        value, unit = (self.ms * 1e3, "µs") if self.ms < 1 else (self.ms, "ms")
        if self.ms >= 1e3:
            value, unit = self.ms / 1e3, "s"
        return f"{value:.3g} {unit}" + (f" ±{self.spread / 2:.0%}" if self.spread else "")


@dataclass(frozen=True)
class Row:
    """One line of the table. `value` is the figure that the target bounds, in `unit`."""

    case: str
    ours: str
    peer: str
    value: float
    unit: str = "×"
    at_least: float | None = None
    at_most: float | None = None
    note: str = ""

    @property
    def met(self) -> bool | None:
        if self.at_least is None and self.at_most is None:
            return None
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(names, platform.machine())}, {len(os.sched_getaffinity(0))} cores"


def restart_for_timing() -> None:
    """Starts this program again with `ALLOCATOR`, unless it has that."""
    if not ALLOCATOR.keys() <= os.environ.keys():
        os.execve(sys.executable, sys.orig_argv, ALLOCATOR | dict(os.environ))


def speed_row(case: str, ours: Timing, peer: Timing, at_least: float | None = None, note: str = "") -> Row:
    """A row whose figure is the peer's time over ours."""
    return Row(case, str(ours), str(peer), peer.ms / ours.ms, at_least=at_least, note=note)


def race(
    sides: Mapping[str, Callable[[], object]], rounds: int = 15, round_ms: float = 10
) -> dict[str, Timing]:
    """Warms each side up, then times them in turn. A round repeats a short call for about `round_ms`."""

    def once(call: Callable[[], object], repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        return (time.perf_counter() - start) * 1e3 / repeats

    repeats = {}
    for name, call in sides.items():
        call()
        repeats[name] = max(1, int(round_ms / once(call, 1)))
    times: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, call in sides.items():
            times[name].append(once(call, repeats[name]))
    return {name: Timing.of(each) for name, each in times.items()}


def rows_of_all(rows: Callable[[str], Iterator[Row]], names: Iterable[str]) -> Iterator[Row]:
    """One that is skipped does not stop the others."""
    skipped = []
    for name in names:
        try:
            yield from rows(name)
        except Skip as reason:
            skipped.append(f"{name}: {reason}")
    if skipped:
        raise Skip("; ".join(skipped))


def rows_of_models(
    rows: Callable[[str], Iterator[Row]], known: Collection[str], left_out: Collection[str] = ()
) -> Iterator[Row]:
    """For the models that BITGAUGE_MODELS names, or all."""
    names = os.environ.get("BITGAUGE_MODELS", "").replace(",", " ").split()
    if unknown := set(names) - set(known):
        raise ValueError(f"BITGAUGE_MODELS names {min(unknown)!r}, but the models are {', '.join(known)}")
    yield from rows_of_all(rows, names or [name for name in known if name not in left_out])


def clips(part: str) -> list[Path]:
    """The `calibration` or `evaluation` recordings of speech, which lie beside the photographs."""
    folder = images(part).parent.parent / "speech" / part
    if not folder.is_dir():
        raise Skip(f"no speech in {folder}")
    return sorted(folder.glob("*.flac"))


def prose(part: str) -> Path:
    """The file of `calibration` or `evaluation` text, which lies beside the photographs."""
    path = images(part).parent.parent / "text" / f"{part}.txt"
    if not path.is_file():
        raise Skip(f"no text in {path}")
    return path


def images(part: str) -> Path:
    """The folder of `calibration` or `evaluation` photographs."""
    folder = Path(os.environ.get("BITGAUGE_IMAGES", "")) / part
    if not folder.is_dir():
        raise Skip(f"no photographs in {folder}; set BITGAUGE_IMAGES")
    return folder
