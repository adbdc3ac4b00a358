"""What pip's build does when the C++ libraries are not installed."""

import shutil
import sys
from pathlib import Path

import pytest

from support.outside import ROOT, attempt, plain_environment

BUILD = (sys.executable, "-c", "import tools.build_backend as backend; backend.build_wheel('dist')")


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """The sources with no environment, and a PATH of a few programs that has no conda."""
    for name in ("cmake", "include", "licenses", "src", "tools"):
        shutil.copytree(ROOT / name, tmp_path / name)
    for name in ("CMakeLists.txt", "dev", "environment.yml", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "bin").mkdir()
    for name in (
        "bash",
        "cmake",
        "ninja",
        "basename",
        "cmp",
        "dirname",
        "head",
        "mkdir",
        "readlink",
        "rm",
        "sed",
    ):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.chdir(tmp_path)
    return plain_environment(
        PATH=tmp_path / "bin",
        CC=shutil.which("gcc"),
        CXX=shutil.which("g++"),
        # This hides whatever libraries the system has.
        CMAKE_ARGS="-DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF -DBITGAUGE_CUDA=OFF",
    )


def test_without_conda_it_says_in_one_line_what_to_install(clone):
    done = attempt(*BUILD, env=clone)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "cannot find fmt; install micromamba, mamba or conda" in done.stderr


def test_with_conda_it_asks_for_the_libraries_and_nothing_else(clone):
    conda = Path("bin/conda")
    conda.write_text(f'#!{shutil.which("bash")}\nsed "" "${{@: -1}}" >asked.yml\nexit 1\n')
    conda.chmod(0o755)
    done = attempt(*BUILD, env=clone)
    assert (done.returncode, done.stderr) == (1, "dev: conda could not create the environment\n")
    asked = Path("asked.yml").read_text()
    assert all(name in asked for name in ("gxx", "ccache", "libhwy", "libonnx", "onnxruntime-cpp", "llvmdev"))
    assert not any(name in asked for name in ("torch", "openmpi", "python"))
