"""What happens to memory that says it is on a GPU, in any build and on any machine."""

import ctypes

import numpy as np
import pytest
import torch

import bitgauge
from bitgauge import _core
from bitgauge.torch import _bridge

#: No machine has it, so nothing can be launched on the memory below.
ABSENT_GPU = 9999


class OnAGpu:
    """An array of the CPU's whose DLPack capsule says otherwise."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self):
        capsule = self.array.__dlpack__()
        pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = pointer_in(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        # The device follows the data pointer: its type, of which 2 is CUDA, and its index.
        (ctypes.c_int32 * 2).from_address(address + ctypes.sizeof(ctypes.c_void_p))[:] = 2, ABSENT_GPU
        return capsule


@pytest.mark.parametrize(
    "make", [bitgauge.MinMaxObserver, bitgauge.HistogramObserver, bitgauge.SketchObserver]
)
def test_the_observers_of_arrays_refuse_it_and_copy_nothing(make):
    observer = make()
    cure = "use bitgauge.torch" if _core.built_with_cuda() else "this build of bitgauge has no CUDA"
    with pytest.raises(TypeError, match=f"on cuda:{ABSENT_GPU}, .*{cure}"):
        observer.observe(OnAGpu(np.ones(4, np.float32)))
    assert observer.min_val == np.inf


def test_a_call_with_a_stream_says_what_is_missing():
    arrays = np.ones(4, np.float32), np.ones(1, np.float32), np.ones(1, np.float32), np.zeros(1, np.int64)
    error, cause = (RuntimeError, "CUDA: ") if _core.built_with_cuda() else (TypeError, "has no CUDA")
    with pytest.raises(error, match=cause):
        _core.observe_min_max(
            *(OnAGpu(each).__dlpack__() for each in arrays), None, None, (ABSENT_GPU, 0, None, None)
        )


def test_an_allocator_that_fails_leaves_the_observer_as_it_was(monkeypatch):
    def out_of_memory(*_):
        raise torch.OutOfMemoryError("no room")

    observer = bitgauge.torch.HistogramObserver()
    monkeypatch.setattr(_bridge, "_allocate", out_of_memory)
    with _bridge.host_twins(), pytest.raises(torch.OutOfMemoryError, match="no room"):
        observer(torch.ones(4))
    assert observer.min_val == torch.inf
