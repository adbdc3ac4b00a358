"""The observers of the top-level package, on NumPy and other arrays."""

import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.ao.quantization as stock

import bitgauge
import bitgauge.torch
from observers.support import batches

INT8 = {"quant_min": -128, "quant_max": 127, "symmetric": True}
PAIRS = {
    "min_max": (bitgauge.MinMaxObserver, stock.MinMaxObserver),
    "channels": (
        lambda: bitgauge.MinMaxObserver(axis=-3, **INT8),
        lambda: stock.PerChannelMinMaxObserver(1, torch.qint8, torch.per_channel_symmetric),
    ),
    "moving": (
        lambda: bitgauge.MovingAverageMinMaxObserver(0.3),
        lambda: stock.MovingAverageMinMaxObserver(0.3),
    ),
    "histogram": (bitgauge.HistogramObserver, bitgauge.torch.HistogramObserver),
    "sketch": (lambda: bitgauge.SketchObserver("entropy"), lambda: bitgauge.torch.SketchObserver("entropy")),
}


def read_only(x):
    array = x.numpy()
    array.flags.writeable = False
    return array


def in_a_record(x):
    records = np.zeros(x.shape, [("flag", "u1"), ("value", "f4")])
    records["value"] = x.numpy()
    return records["value"]


SPELLINGS = {
    "numpy": lambda x: x.numpy(),
    "float64": lambda x: x.double().numpy(),
    "fortran": lambda x: np.asfortranarray(x.numpy()),
    "reversed": lambda x: x.numpy()[::-1, :, :, ::-1],
    "big_endian": lambda x: x.numpy().astype(">f4"),
    "read_only": read_only,
    "record_field": in_a_record,
    "list": lambda x: x.tolist(),
    "tensor_with_gradient": lambda x: x.clone().requires_grad_(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("kind", PAIRS)
def test_any_array_gives_what_a_tensor_gives(kind, spelling):
    mine, theirs = (make() for make in PAIRS[kind])
    for x in batches(0):
        mine.observe(SPELLINGS[spelling](x))
        theirs(x)
        mine = pickle.loads(pickle.dumps(mine))
    for array, tensor in zip(mine.calculate_qparams(), theirs.calculate_qparams(), strict=True):
        assert array.ravel().tolist() == tensor.tolist()
    assert mine.max_val.tolist() == theirs.max_val.tolist()


@pytest.mark.parametrize("kind", PAIRS)
def test_bad_and_empty_input_change_nothing(kind):
    observer = PAIRS[kind][0]()
    for bad, named in ((np.ones((2, 2, 2), np.int32), "int32"), ("text", "str"), (None, "NoneType")):
        with pytest.raises(TypeError, match=named):
            observer.observe(bad)
    observer.observe(np.empty((5, 0, 2), np.float32))
    with pytest.warns(UserWarning, match="must run observer"):
        observer.calculate_qparams()
    observer.observe(np.array([[[2.0, np.nan]]], np.float16))
    assert (observer.max_val.item(), observer.non_finite) == (2, 1)


def test_threads_may_share_a_sketch():
    data = list(np.random.default_rng(0).lognormal(0, 5, (64, 5000)))
    shared, alone = bitgauge.SketchObserver(), bitgauge.SketchObserver()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(shared.observe, data))
    alone.observe(np.stack(data))
    assert pickle.dumps(shared) == pickle.dumps(alone)


def largest(size):
    observer = bitgauge.MinMaxObserver()
    observer.observe(np.arange(size, dtype=np.float32))
    sys.exit(0 if observer.max_val == size - 1 else 1)


def test_a_forked_child_can_observe_after_its_parent_did():
    bitgauge.MinMaxObserver().observe(np.zeros(1 << 20, np.float32))
    child = multiprocessing.get_context("fork").Process(target=largest, args=(1 << 20,), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_the_package_does_not_import_pytorch():
    program = (
        "import sys, bitgauge; bitgauge.SketchObserver().observe([1.0]); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
