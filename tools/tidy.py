"""clang-tidy for `./dev lint`. It reads the groups of cmake/join.cmake, to parse a header once for each."""

import argparse
import json
import re
import subprocess
import sys
import sysconfig
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build/dev"
USUAL_HEADERS = (
    "algorithm chrono cmath filesystem functional map memory ranges set unordered_map fmt/ranges.h"
)
FEWEST_TO_PRECOMPILE = 8


def output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT).stdout.strip()


def all_sources() -> list[Path]:
    names = output_of("git", "ls-files", "--cached", "--others", "--exclude-standard", "*.cpp", "*.cu")
    return [ROOT / name for name in names.splitlines() if (ROOT / name).is_file()]


def compile_commands() -> dict[Path, str]:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    return {Path(entry["file"]): entry["command"] for entry in entries}


def compiled_files() -> dict[Path, Path]:
    """For each source of the build, the file that the compiler is given: itself, or its group."""
    files: dict[Path, Path] = {}
    for file in compile_commands():
        members = re.findall(r'#include "(.*)"', file.read_text()) if file.parent.name == "Unity" else [file]
        files |= {Path(member): file for member in members}
    return files


def unused_using_declarations(source: Path) -> list[str]:
    """clang-tidy looks for these only in the file that it is given, and not in the members of a group."""
    text = re.sub(r"//.*", "", source.read_text())
    return [
        f"{source}:{text.count(chr(10), 0, found.start()) + 1}: error: using {found[1]} is unused"
        for found in re.finditer(r"^using [\w:]+::(\w+);", text, re.MULTILINE)
        if not re.search(rf"(?<![\w.])(?<!::)(?<!->){found[1]}\b", text[found.end() :])
    ]


def precompiled(files: list[Path], flags: list[str]) -> dict[Path, list[str]]:
    """The arguments that spare a file the parsing of the usual headers, if enough others have its options."""
    by_options = defaultdict(list)
    for file, command in compile_commands().items():
        if file in files and file.suffix != ".cu":
            by_options[tuple(re.findall(r" (-(?:f|O|std=|pthread)\S*)", command))].append(file)
    result: dict[Path, list[str]] = {}
    for number, (options, alike) in enumerate(by_options.items()):
        if len(alike) < FEWEST_TO_PRECOMPILE:
            continue
        are_tests = all("tests" in file.relative_to(ROOT).parts for file in alike)
        header, built = BUILD / f"tidy{number}.h", BUILD / f"tidy{number}.pch"
        names = [*USUAL_HEADERS.split(), *(["gmock/gmock.h"] if are_tests else [])]
        header.write_text("".join(f"#include <{name}>\n" for name in names))
        precompile = ["-fpch-instantiate-templates", "-xc++-header", str(header), "-o", str(built)]
        output_of("clang++-22", *flags, *options, *precompile)
        result |= {file: ["--extra-arg=-include-pch", f"--extra-arg={built}"] for file in alike}
    return result


def commands(sources: list[Path]) -> list[list[str]]:
    # clang-tidy reads GCC's command lines, so it needs GCC's headers too.
    gcc = Path(output_of("g++", "-print-libgcc-file-name")).parent
    flags = [
        "-Wno-unknown-warning-option",
        f"--gcc-install-dir={gcc}",
        f"-idirafter{gcc}/include",
        f"--sysroot={output_of('g++', '-print-sysroot')}",
        f"-isystem{sys.prefix}/include",
    ]
    tidy = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy"]
    tidy += [f"--extra-arg={flag}" for flag in flags]
    # It cannot read nvcc's, and takes a .cu file as the plain C++ that its host twins are.
    as_plain = [
        "--",
        "-xc++",
        "-std=c++20",
        f"-I{ROOT}/include",
        f"-I{ROOT}/src",
        f"-I{ROOT}/python/bindings",
    ]
    as_plain += [f"-isystem{sysconfig.get_path('include')}"]
    as_plain += [f"-isystem{sysconfig.get_path('purelib')}/nanobind/include"]

    compiled = compiled_files()
    result = {}
    for source in sources:
        if source.suffix == ".cu" or source.name == "twins_absent.cpp":
            result[source] = [*tidy, str(source), *as_plain]
        # Without nvcc, nothing has the toolkit's headers.
        elif source in compiled or not source.name.endswith(("driver.cpp", "runtime_cuda.cpp")):
            file = compiled.get(source, source)
            result[file] = [*tidy, "-p", str(BUILD), str(file)]
    spared = precompiled(list(result), flags)
    return [command + spared.get(file, []) for file, command in result.items()]


def passes(command: list[str]) -> bool:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout + done.stderr, end="", flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("files", nargs="*", type=Path)
    arguments = parser.parse_args()
    sources = [file.resolve() for file in arguments.files] or all_sources()
    unused = [line for source in sources for line in unused_using_declarations(source)]
    for line in unused:
        print(line, flush=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(passes, commands(sources)))
    return 0 if all(results) and not unused else 1


if __name__ == "__main__":
    sys.exit(main())
