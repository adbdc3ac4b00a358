"""Packages that only one benchmark needs. Each is installed under build/ on first use."""

import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent / "build" / "packages"


def installed(name: str, *dependencies: str) -> Path:
    """The folder that holds `name`, and those `dependencies` of it that the environment lacks."""
    folder = FOLDER / name
    if not folder.exists():
        partial = FOLDER / f"{name}.partial"
        install = ["pip", "install", "--quiet", "--no-deps", "--upgrade", "--target", str(partial)]
        subprocess.run([sys.executable, "-m", *install, name, *dependencies], check=True, stdout=sys.stderr)
        partial.replace(folder)
    return folder


def make_importable(name: str, *dependencies: str) -> None:
    if (folder := str(installed(name, *dependencies))) not in sys.path:
        sys.path.append(folder)
