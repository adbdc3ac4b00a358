"""Copies of the command that a launcher starts never each do the whole job."""

import os

import numpy as np
import onnx
import pytest

from support.command import bitgauge, refusal
from support.graphs import Graph, residual_network

COMMAND = ("quantize", "model.onnx", "--data", "data.npy", "--verify", 0)
SBATCH = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4", "SLURM_PROCID": "0"}
SRUN = SBATCH | {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "4"}


@pytest.fixture
def output(tmp_path, monkeypatch):
    g = Graph()
    monkeypatch.chdir(tmp_path)
    onnx.save(residual_network(g), "model.onnx")
    np.save("data.npy", g.normal(4, 3, 16, 16))
    monkeypatch.setenv("OMPI_MCA_pml", "ob1")
    monkeypatch.setenv("OMPI_MCA_btl", "self")
    return tmp_path / "model.int8.onnx"


@pytest.mark.parametrize(
    ("variables", "rank"),
    [(SRUN, 0), (SRUN | {"SLURM_PROCID": "3"}, 3), ({"PMI_SIZE": "2", "PMI_RANK": "1"}, 1)],
)
def test_copies_that_cannot_join_refuse(output, variables, rank):
    message = refusal(*COMMAND, env=os.environ | variables)
    assert message.startswith(f"bitgauge: rank {rank}: ")
    assert "--shard" in message
    assert not output.exists()


@pytest.mark.parametrize(
    "variables",
    [
        SBATCH,
        SRUN | {"SLURM_STEP_NUM_TASKS": "1"},
        SRUN | {"SLURM_PTY_PORT": "1"},
        SRUN | {"OMPI_COMM_WORLD_SIZE": "1", "OMPI_COMM_WORLD_RANK": "0"},
    ],
)
def test_a_lone_copy_in_a_larger_allocation_does_the_job(output, variables):
    done = bitgauge(*COMMAND, env=os.environ | variables)
    assert (done.returncode, done.stderr) == (0, "")
    assert output.exists()
