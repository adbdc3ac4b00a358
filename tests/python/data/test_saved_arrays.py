"""Arrays come out with the values that NumPy saved."""

import os
import resource
import signal

import numpy as np
import onnx
import pytest

from support.command import refusal
from support.graphs import Graph, residual_network

VALUES = np.random.default_rng(0).uniform(0, 100, (5, 3, 4, 7))


@pytest.mark.parametrize(
    ("saved", "wanted"),
    [
        ("<f8", "f4"),
        (">f8", "f2"),
        (">f2", "f4"),
        ("<f4", "f8"),
        (">i4", "i8"),
        ("<i8", "i4"),
        ("<u2", "u1"),
        ("|i1", "f4"),
        ("|b1", "i8"),
    ],
)
def test_types_convert(tmp_path, assert_reads, saved, wanted):
    array = (VALUES > 50 if saved == "|b1" else VALUES).astype(saved)
    np.save(tmp_path / "x.npy", array)
    assert_reads(tmp_path / "x.npy", array.astype(wanted))


@pytest.mark.parametrize("version", [1, 2, 3])
def test_format_versions_in_fortran_order(tmp_path, assert_reads, version):
    with open(tmp_path / "x.npy", "wb") as file:
        np.lib.format.write_array(file, np.asfortranarray(VALUES), version=(version, 0))
    assert_reads(tmp_path / "x.npy", VALUES)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_archives(tmp_path, assert_reads, save):
    save(tmp_path / "x.npz", labels=np.array([None]), x=np.asfortranarray(VALUES.astype(">f8")))
    assert_reads(tmp_path / "x.npz", VALUES)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (np.save, np.save),
        (np.save, np.savez),
        (np.savez, np.savez),
        (np.savez_compressed, np.savez_compressed),
    ],
)
def test_several_saves_into_one_file_are_refused(tmp_path, first, second):
    g = Graph()
    onnx.save(residual_network(g), tmp_path / "model.onnx")
    with open(tmp_path / "batches.npz", "wb") as file:
        first(file, g.normal(2, 3, 16, 16))
        second(file, g.normal(2, 3, 16, 16))
    message = refusal("quantize", tmp_path / "model.onnx", "--data", tmp_path / "batches.npz")
    assert 'batches.npz" holds more than one' in message


def test_a_folder_of_batches_and_single_samples(tmp_path, assert_reads):
    np.save(tmp_path / "8.npy", VALUES[:2])
    np.savez(tmp_path / "9.npz", VALUES[2:4])
    np.save(tmp_path / "10.npy", VALUES[4])
    (tmp_path / "notes.txt").write_text("text")
    assert assert_reads(tmp_path, VALUES)["skipped_files"] == 1


def test_a_full_temporary_folder_is_named_with_the_room_needed(tmp_path, refusal_of):
    np.savez_compressed(tmp_path / "x.npz", np.zeros((5000, 1000), np.float32, order="F"))
    (full := tmp_path / "full").mkdir()

    def leave_one_megabyte():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))

    environment = os.environ | {"TMPDIR": str(full)}
    message = refusal_of(
        tmp_path / "x.npz", shapes={"x": ["N", 1000]}, env=environment, preexec_fn=leave_one_megabyte
    )
    for part in ("x.npz", f'"{full}"', "21 MB", "TMPDIR"):
        assert part in message
    assert list(full.iterdir()) == []
