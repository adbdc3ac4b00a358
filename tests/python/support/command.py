"""Running the bitgauge command."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest

from bench.runtime import kernels, nodes_of, sqnr
from support.graphs import run

#: For comparing peak memory. Each thread takes some when it first gets work, so a longer run could take more.
FEW_THREADS = ("--threads", 2)


def bitgauge(*arguments, **options):
    return subprocess.run(
        ["bitgauge", *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )


def summary_of(*arguments):
    done = bitgauge(*arguments, "--json")
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return json.loads(done.stdout)


def refusal(*arguments, **options):
    """The one line with which the command fails."""
    done = bitgauge(*arguments, **options)
    assert done.returncode in (1, 2), done.stderr
    assert done.stdout == ""
    assert done.stderr.startswith("bitgauge: ")
    assert done.stderr.count("\n") == 1, done.stderr
    return done.stderr


def mpirun(*arguments):
    if not shutil.which("mpirun"):
        pytest.skip("Open MPI is not installed")
    launcher = "mpirun --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,sm"
    return subprocess.run(
        [*launcher.split(), *map(str, arguments)], capture_output=True, text=True, timeout=120, check=False
    )


def contents_of(folder):
    """The bytes of each file, by its path within the folder."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def photographs(part):
    folder = Path(os.environ.get("BITGAUGE_IMAGES", "")) / part
    if not folder.is_dir():
        pytest.skip(f"no photographs in {folder}; set BITGAUGE_IMAGES")
    return folder


@dataclass
class Quantized:
    original: onnx.ModelProto
    model: onnx.ModelProto
    summary: dict
    data: object

    def sqnr(self, output=0, fused=True):
        return sqnr(run(self.original, self.data)[output], run(self.model, self.data, fused)[output])

    @property
    def kernels(self):
        return kernels(self.model.SerializeToString())

    @property
    def reasons(self):
        return {node["name"]: node["reason"] for node in self.summary["float_nodes"]}

    @property
    def warnings(self):
        return "\n".join(self.summary["warnings"])


def quantize_in(folder, model, data, *flags):
    """`data` is an array, a dict of arrays, or a list of either for a folder of batches."""
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    (folder / "data").mkdir()
    for number, batch in enumerate(data if isinstance(data, list) else [data]):
        path = folder / "data" / f"{number:04}.{'npz' if isinstance(batch, dict) else 'npy'}"
        np.savez(path, **batch) if isinstance(batch, dict) else np.save(path, batch)
    source = folder / "data" if isinstance(data, list) else path
    verify = () if "--verify" in flags else ("--verify", 0)
    summary = summary_of(
        "quantize", folder / "model.onnx", "--data", source, "-o", folder / "out.onnx", *verify, *flags
    )
    written = onnx.load(folder / "out.onnx")
    onnx.checker.check_model(written, full_check=True)
    ours = {node.op_type for node in nodes_of(written.graph) if node.domain}
    assert ours <= {node.op_type for node in nodes_of(model.graph)} | {"DynamicQuantizeLSTM", "QAttention"}
    assert [each.name for each in written.graph.output] == [each.name for each in model.graph.output]
    return Quantized(model, written, summary, data[0] if isinstance(data, list) else data)
