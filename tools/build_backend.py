"""What pip calls to build bitgauge: scikit-build-core, once the C++ libraries have been found or fetched."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scikit_build_core import build as scikit_build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]

Settings = dict[str, str | list[str]]

ROOT = Path(__file__).resolve().parent.parent


def build_wheel(
    wheel_directory: str, config_settings: Settings | None = None, metadata_directory: str | None = None
) -> str:
    settings = dict(config_settings or {})
    prefix = Path(os.environ.get("BITGAUGE_ENV") or ROOT / ".env").absolute()
    if not os.environ.get("BITGAUGE_ENV") and not (prefix / "conda-meta").is_dir():
        missing = missing_from_system(settings)
        if missing is None:
            # This wheel is for this machine, and uses the libraries where they are.
            return str(scikit_build.build_wheel(wheel_directory, settings, metadata_directory))
        if not any(map(shutil.which, ("micromamba", "mamba", "conda"))):
            sys.exit(
                f"bitgauge: the build cannot find {missing}; install micromamba, mamba or conda and put it "
                "on PATH, and it will fetch all that it needs"
            )
        print(f"bitgauge: the build cannot find {missing}, so it fetches what it needs", flush=True)
    enter_environment(prefix)
    # As deep as build/dev, so that the paths in the compiler's commands are the same and ccache knows them.
    with tempfile.TemporaryDirectory(prefix="wheel-", dir=ROOT / "build") as folder:
        os.environ["CMAKE_ARGS"] = f"--preset=wheel {os.environ.get('CMAKE_ARGS', '')}"
        name = scikit_build.build_wheel(folder, {"build-dir": folder, **settings})
        return bundle_libraries(Path(folder, name), Path(wheel_directory))


def missing_from_system(settings: Settings) -> str | None:
    """Configures the project as it would be built, and names the first thing that CMake does not find."""
    arguments = shlex.split(os.environ.get("CMAKE_ARGS", ""))
    for key, value in settings.items():
        if key.startswith("cmake.define."):
            arguments.append(f"-D{key.removeprefix('cmake.define.')}={value}")
        elif key == "cmake.args":
            arguments += value.split(";") if isinstance(value, str) else value
    if shutil.which("cmake") is None:
        return "CMake"
    generator = ["-GNinja"] if shutil.which("ninja") else []
    project = ["-DSKBUILD=2", "-DBITGAUGE_PYTHON=ON", f"-DPython_EXECUTABLE={sys.executable}"]
    with tempfile.TemporaryDirectory() as folder:
        command = ["cmake", "-S", str(ROOT), "-B", folder, *generator, *project, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode == 0:
        return None
    errors = " ".join(done.stderr.split("CMake Error")[1].split()) if "CMake Error" in done.stderr else ""
    named = re.search(
        r'(?:provided by "|for package "|Could NOT find |Could not find BITGAUGE_)(\w+)', errors
    )
    if not named:
        return "a C++20 toolchain"
    version = re.search(r'(?:requested version "?|: version )(\d+(?:\.\d+)*)', errors)
    return f"{named[1]} {version[1]} or later" if version else named[1]


def enter_environment(prefix: Path) -> None:
    """Has ./dev create the environment unless it is up to date, and puts its tools first."""
    os.environ["BITGAUGE_ENV"] = str(prefix)
    # conda is a Python program, and must not see the packages that pip has set up for this build.
    outside = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if status := subprocess.call(["bash", str(ROOT / "dev"), "libraries"], env=outside):
        sys.exit(status)
    os.environ["PATH"] = f"{prefix / 'bin'}{os.pathsep}{os.environ.get('PATH', '')}"
    os.environ["CMAKE_EXECUTABLE"] = str(prefix / "bin" / "cmake")
    os.environ["CCACHE_BASEDIR"] = str(ROOT)


def bundle_libraries(wheel: Path, destination: Path) -> str:
    """Copies in the environment's libraries, renamed so that no other package finds or replaces them."""
    folder = wheel.parent / "bundled"
    # The start-up code of conda-forge's compiler marks every program as needing x86-64-v2, which is SSE4.2.
    options = ["--disable-isa-ext-check", "--wheel-dir", str(folder)]
    if subprocess.call([sys.executable, "-m", "auditwheel", "repair", *options, str(wheel)]) != 0:
        sys.exit("bitgauge: auditwheel could not add the C++ libraries to the wheel")
    (bundled,) = folder.glob("*.whl")
    destination.mkdir(parents=True, exist_ok=True)
    shutil.move(bundled, destination / bundled.name)
    return bundled.name
