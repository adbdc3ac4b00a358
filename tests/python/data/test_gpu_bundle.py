"""`./dev gpu-bundle` gathers libraries that work on a host without the environment."""

import os
import shutil
import sys
from pathlib import Path

from support.outside import ROOT, output_of

PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(user NONE)
foreach(name dlpack fmt hwy)
  find_package(${name} CONFIG REQUIRED)
  get_target_property(folders ${name}::${name} INTERFACE_INCLUDE_DIRECTORIES)
  list(REMOVE_DUPLICATES folders)
  file(APPEND ${CMAKE_BINARY_DIR}/folders.txt "${folders}\\n")
endforeach()
"""


def test_the_bundle_can_be_moved(tmp_path):
    checkout, bundle = tmp_path / "checkout", tmp_path / "another host"
    checkout.mkdir()
    # ./dev would rebuild an environment that was made from another file.
    shutil.copy(Path(sys.prefix, ".bitgauge-environment.yml"), checkout / "environment.yml")
    output_of(
        shutil.copy(ROOT / "dev", checkout), "gpu-bundle", env=os.environ | {"BITGAUGE_ENV": sys.prefix}
    )
    (checkout / "gpu-bundle").rename(bundle)

    for path in bundle.rglob("*"):
        assert path.resolve(strict=True).is_relative_to(bundle)
        if path.is_file():
            content = path.read_bytes()
            assert not any(os.fsencode(place) in content for place in (sys.prefix, checkout)), path

    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    build = tmp_path / "build"
    output_of(
        "cmake", "-GNinja", "-S", tmp_path, "-B", build, f"-DCMAKE_PREFIX_PATH={bundle}", env=os.environ
    )
    assert (build / "folders.txt").read_text().splitlines() == [str(bundle / "include")] * 3
