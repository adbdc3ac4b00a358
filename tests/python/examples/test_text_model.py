import subprocess
import sys
from pathlib import Path

import numpy as np

from bench.runtime import kernels

ROOT = Path(__file__).parents[3]


def test_the_text_example_goes_from_prose_to_integer_kernels(tmp_path):
    prose = [line for line in (ROOT / "LICENSE").read_text().splitlines() if len(line.split()) > 5][:32]
    (tmp_path / "text.txt").write_text("\n\n".join(prose))
    folder = tmp_path / "out"
    command = [sys.executable, ROOT / "examples/text_model.py", tmp_path / "text.txt", folder]
    printed = subprocess.check_output(command, text=True)

    mask = np.load(folder / "samples.npz")["attention_mask"]
    assert (len(mask), mask.min()) == (32, 0)
    ran = kernels(folder / "model.int8.onnx")
    assert (
        ran["MatMulIntegerToFloat"] + ran["QLinearMatMul"] + ran["DynamicQuantizeMatMul"] + ran["QGemm"] >= 36
    )
    assert float(printed.split()[-1]) > 0.95
    assert '"errors_missing":"","times_missing":""' in (folder / "report.html").read_text()
