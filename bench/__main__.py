"""Runs the benchmarks in bench/suites. Each is a module with `run(full: bool) -> Iterator[Row]`."""

import argparse
import importlib
import json
import os
import pkgutil
import platform
import sys
from pathlib import Path

from bench import suites
from bench.harness import ROOT
from bench.table import Result, collect, markdown

# Without these, both sides spend the time of a large temporary in page faults. glibc reads them at start-up.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 31)}


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(names, platform.machine())}, {len(os.sched_getaffinity(0))} cores"


def run_suite(name: str, full: bool) -> Result:
    return collect(name, lambda: importlib.import_module(f"bench.suites.{name}").run(full))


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

    results = {name: run_suite(name, arguments.full) for name in arguments.names or known}
    described = {name: result.as_json() for name, result in results.items()}
    arguments.json.write_text(json.dumps({"machine": processor(), "benchmarks": described}, indent=1) + "\n")
    print(f"Wrote {arguments.json}\n", file=sys.stderr)
    print(markdown(processor(), results))
    sys.exit(any(result.failed for result in results.values()))


main()
