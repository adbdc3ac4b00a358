"""The sources keep to the table of layers in docs/architecture.md."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
SOURCE = ROOT / "src"
BINDINGS = ROOT / "python/bindings"

# The headers of each library that the table confines, by its name there.
HEAVY = {
    "CUDA": r"cuda[_./]|cub/|thrust/|cooperative_groups",
    "LLVM": r"llvm(-c)?/",
    "NVRTC": r"nvrtc\.h",
    "libjpeg-turbo": r"(jpeglib|jerror|turbojpeg)\.h",
    "libpng": r"png\.h",
    "libtiff": r"tiff(io)?\.h",
    "libwebp": r"webp/",
    "giflib": r"gif_lib\.h",
    "libzip": r"zip\.h",
    "utf8proc": r"utf8proc\.h",
    "libsndfile": r"sndfile\.h",
    "mpg123": r"mpg123\.h",
    "libsoxr": r"soxr\.h",
    "libonnx": r"onnx/|google/protobuf/|absl/",
    "ONNX Runtime": r"onnxruntime",
    "CLI11": r"CLI/",
    "MPI": r"mpi\.h",
}


def table():
    """Each layer, in order, with the libraries that it confines."""
    section = (ROOT / "docs/architecture.md").read_text().split("## Layers")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", section, re.MULTILINE)
    return {layer: {name for name in HEAVY if name in confines} for layer, confines in rows}


LAYERS = table()
ORDER = " ".join(re.findall(r"foreach\(layer ([^)]+)\)", (ROOT / "CMakeLists.txt").read_text())).split()


def sources(folder):
    return sorted(path for path in folder.rglob("*") if path.suffix in (".h", ".cpp", ".cu", ".cuh", ".in"))


def includes(path):
    """The project's own files that `path` includes, and the names of all others."""
    ours, others = [], []
    for name in re.findall(r'^\s*#\s*include\s*[<"]([^>"]+)', path.read_text(), re.MULTILINE):
        places = [folder / name for folder in (path.parent, SOURCE, ROOT / "include", BINDINGS)]
        if found := next(filter(Path.is_file, places), None):
            ours.append(found.resolve())
        else:
            others.append(name)
    return ours, others


def libraries_seen_by(files):
    """The heavy libraries that `files` include, directly or not, each with a file that names it."""
    waiting, read, seen = list(files), set(files), {}
    while waiting:
        path = waiting.pop()
        ours, others = includes(path)
        waiting += set(ours) - read
        read.update(ours)
        seen |= {name: path for name, header in HEAVY.items() for other in others if re.match(header, other)}
    return seen


def test_the_build_has_every_folder_and_keeps_the_tables_order():
    assert set(ORDER) == {folder.name for folder in SOURCE.iterdir() if folder.is_dir()}
    assert [layer for layer in ORDER if layer in LAYERS] == list(LAYERS)


@pytest.mark.parametrize("layer", ORDER)
def test_a_layer_uses_only_those_above_it(layer):
    below = ORDER[ORDER.index(layer) + 1 :]
    for path in sources(SOURCE / layer):
        for header in includes(path)[0]:
            assert not any(header.is_relative_to(SOURCE / each) for each in below), (
                f"{path} includes {header}"
            )
    linked = re.findall(r"\bbitgauge_(\w+)", (SOURCE / layer / "CMakeLists.txt").read_text())
    assert not set(linked) & set(below)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_heavy_library_stays_in_its_layers(layer):
    seen = libraries_seen_by(sources(SOURCE / layer))
    assert {name: path for name, path in seen.items() if name not in LAYERS[layer]} == {}


def test_the_bindings_see_no_heavy_library():
    assert libraries_seen_by(sources(BINDINGS)) == {}


def test_public_headers_need_only_each_other_and_the_standard_library():
    for path in sources(ROOT / "include"):
        ours, others = includes(path)
        assert all(header.is_relative_to(ROOT / "include") for header in ours), path
        assert all(re.fullmatch(r"[a-z_]+", name) for name in others), path


def test_only_the_targets_tell_targets_apart():
    """A public header may name the default."""
    paths = [
        path for path in sources(SOURCE) + sources(BINDINGS) if not path.is_relative_to(SOURCE / "targets")
    ]
    assert [
        path
        for path in paths
        if re.search(r"Target::(portable|vnni|tensorrt|openvino|injected)", path.read_text())
    ] == []


def test_no_python_module_imports_itself_through_others():
    """Imports inside functions and for annotations count too."""
    package = ROOT / "python"
    files = {
        ".".join(path.relative_to(package).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (package / "bitgauge").rglob("*.py")
    }

    def imported(path):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (each.name for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                for each in node.names:
                    name = f"{node.module}.{each.name}"
                    yield (
                        name
                        if name in files or each.name in ("_core", "_onnx", "_elementwise")
                        else node.module
                    )

    graph = {name: set(imported(path)) & files.keys() for name, path in files.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(files)
