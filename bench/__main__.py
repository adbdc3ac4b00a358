"""Runs the benchmarks in bench/suites. Each is a module with `run(full: bool) -> Iterator[Row]`."""

import argparse
import dataclasses
import importlib
import json
import os
import pkgutil
import platform
import sys
from pathlib import Path

from bench import suites
from bench.harness import ROOT, Row, Skip

# Without these, both sides spend the time of a large temporary in page faults. glibc reads them at start-up.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 31)}


def markdown(row: Row) -> str:
    unit = row.unit if row.unit in ("×", "%") else f" {row.unit}"
    bounds = (("≥", row.at_least), ("≤", row.at_most))
    target = ", ".join(f"{sign} {bound:g}{unit}" for sign, bound in bounds if bound is not None)
    mark = {True: "met", False: "MISSED", None: ""}[row.met]
    return (
        f"| {row.case} | {row.ours} | {row.peer} | {row.value:.4g}{unit} | {target} | {mark} | {row.note} |"
    )


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(names, platform.machine())}, {len(os.sched_getaffinity(0))} cores"


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="./dev bench", description="Measure bitgauge beside its peers.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)}; default all")
    parser.add_argument("--full", action="store_true", help="run every cell of the large grids")
    parser.add_argument("--list", action="store_true", help="name the benchmarks")
    parser.add_argument("--json", type=Path, default=ROOT / "build/bench.json", help="where the JSON goes")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no benchmark is called {min(unknown)!r}; there are {', '.join(known)}")
    if arguments.list:
        print("\n".join(known))
        return
    if not ALLOCATOR.keys() <= os.environ.keys():
        os.execve(sys.executable, sys.orig_argv, ALLOCATOR | dict(os.environ))

    print(processor())
    results: dict[str, object] = {}
    for name in arguments.names or known:
        print(
            f"\n## {name}\n\n| case | bitgauge | peer | figure | target | | note |\n{'|---' * 7}|", flush=True
        )
        rows = []
        try:
            for row in importlib.import_module(f"bench.suites.{name}").run(arguments.full):
                print(markdown(row), flush=True)
                rows.append(dataclasses.asdict(row) | {"met": row.met})
            results[name] = {"rows": rows}
        except Skip as reason:
            print(f"skipped: {reason}")
            results[name] = {"rows": rows, "skipped": str(reason)}
    arguments.json.write_text(json.dumps({"machine": processor(), "benchmarks": results}, indent=1) + "\n")
    print(f"\nWrote {arguments.json}")


main()
