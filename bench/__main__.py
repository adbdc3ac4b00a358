"""Runs the benchmarks in bench/suites. Each is a module with `run(full: bool) -> Iterator[Row]`."""

import argparse
import importlib
import json
import pkgutil
import sys
from pathlib import Path

from bench import suites
from bench.harness import ROOT, processor, restart_for_timing
from bench.table import Result, collect, markdown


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
    restart_for_timing()

    results = {name: run_suite(name, arguments.full) for name in arguments.names or known}
    described = {name: result.as_json() for name, result in results.items()}
    arguments.json.write_text(json.dumps({"machine": processor(), "benchmarks": described}, indent=1) + "\n")
    print(f"Wrote {arguments.json}\n", file=sys.stderr)
    print(markdown(processor(), results))
    sys.exit(any(result.failed for result in results.values()))


main()
