"""Running programs as someone would who has neither the checkout nor its environment."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]


def plain_environment(**extra):
    inside = (ROOT, Path(sys.prefix))
    folders = os.environ["PATH"].split(os.pathsep)
    path = [each for each in folders if not any(map(Path(each).is_relative_to, inside))]
    ours = ("PYTHON", "BITGAUGE_", "CONDA_PREFIX", "CMAKE_", "LD_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return kept | {"PATH": os.pathsep.join(path)} | {name: str(value) for name, value in extra.items()}


def attempt(*command, **options):
    options.setdefault("env", plain_environment())
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)


def output_of(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def dev(*arguments):
    return output_of(ROOT / "dev", *arguments, env=os.environ | {"BITGAUGE_ENV": sys.prefix})
