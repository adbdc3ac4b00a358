"""The GPU's table is rehearsed here, so that it works on the day that there is one."""

import json
import shutil
import subprocess
import sys

import pytest

from bench.harness import ROOT


def test_every_row_runs_on_the_host_twins(tmp_path):
    command = [sys.executable, "-m", "bench.gpu", "--rehearse", "--json", tmp_path / "table.json"]
    table = subprocess.check_output(command, cwd=ROOT, text=True)
    assert table.startswith("A rehearsal")
    parts = json.loads((tmp_path / "table.json").read_text())["benchmarks"]
    assert all(list(part) == ["rows"] and part["rows"] for part in parts.values())
    errors = [row for row in parts["pooling grid"]["rows"] if "error" in row["case"]]
    assert errors and all(row["met"] for row in errors)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_the_hand_written_kernel_builds_for_a_gpu():
    from bench.gpu.relu3 import build_by_hand

    assert callable(build_by_hand("sm_90").backward)


def test_the_pytorch_side_needs_no_numpy():
    program = (
        "import sys; sys.modules['numpy'] = None; import bitgauge.torch; from bitgauge import init_inference"
    )
    subprocess.run([sys.executable, "-W", "ignore", "-c", program], check=True)
