"""Runs some parts of `./dev bench language`."""

import argparse
import sys

from bench.harness import processor, restart_for_timing
from bench.table import collect, markdown


def main() -> int:
    restart_for_timing()
    from bench.suites.language import PARTS  # It is slow to import, so not before the restart.

    parser = argparse.ArgumentParser(prog="python -m bench.language", description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS, metavar="PART", help=", ".join(PARTS))
    results = {name: collect(name, PARTS[name]) for name in parser.parse_args().parts}
    print(markdown(processor(), results))
    return any(result.failed for result in results.values())


sys.exit(main())
