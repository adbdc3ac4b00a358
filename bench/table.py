"""The one Markdown table with which `./dev bench` ends, and bench/gpu.sh too."""

import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field

from bench.harness import Row, Skip

COLUMNS = ("benchmark", "case", "bitgauge", "peer", "figure", "target", "met", "note")


@dataclass
class Result:
    """What one suite gave, and why it stopped early if it did."""

    rows: list[Row] = field(default_factory=list)
    skipped: str = ""
    failed: str = ""

    @property
    def endings(self) -> dict[str, str]:
        return {how: why for how, why in (("skipped", self.skipped), ("failed", self.failed)) if why}

    def as_json(self) -> dict[str, object]:
        return {"rows": [asdict(row) | {"met": row.met} for row in self.rows], **self.endings}


def _cells(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def line(suite: str, row: Row) -> str:
    unit = row.unit if row.unit in ("×", "%") else f" {row.unit}"
    bounds = (("≥", row.at_least), ("≤", row.at_most))
    target = ", ".join(f"{sign} {bound:g}{unit}" for sign, bound in bounds if bound is not None)
    mark = {True: "✓", False: "**missed**", None: ""}[row.met]
    return _cells(suite, row.case, row.ours, row.peer, f"{row.value:.4g}{unit}", target, mark, row.note)


def collect(name: str, rows: Callable[[], Iterable[Row]]) -> Result:
    """Progress goes to standard error. A suite that fails does not cost the others their rows."""
    result = Result()
    try:
        for row in rows():
            print(line(name, row), file=sys.stderr, flush=True)
            result.rows.append(row)
    except Skip as reason:
        result.skipped = str(reason)
    except Exception as error:
        traceback.print_exc()
        result.failed = type(error).__name__
    return result


def markdown(machine: str, results: Mapping[str, Result]) -> str:
    verdicts = [row.met for result in results.values() for row in result.rows if row.met is not None]
    tally = f"{sum(verdicts)} of {len(verdicts)} targets are met"
    lines = [
        f"{machine}. A speed in × is the peer's time over ours. {tally}.",
        "",
        _cells(*COLUMNS),
        "|---" * len(COLUMNS) + "|",
    ]
    for suite, result in results.items():
        lines += [line(suite, row) for row in result.rows]
        lines += [_cells(suite, how, "", "", "", "", "", why) for how, why in result.endings.items()]
    return "\n".join(lines)
