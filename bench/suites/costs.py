"""Fits the table of costs on this processor. Those in src/targets/cpu/cpu.cpp are copied from it."""

import json
from collections.abc import Iterator

from bench.harness import Row
from bench.speed.runtimes import in_each_release


def run(full: bool) -> Iterator[Row]:
    for table in map(json.loads, in_each_release("bench.speed.fit")):
        for name, cost in table["costs"].items():
            yield Row(f"{table['runtime']}: {name}", "", "", cost, " ns")
        yield Row(f"{table['runtime']}: median error of the fit", "", "", 100 * table["error"], "%")
