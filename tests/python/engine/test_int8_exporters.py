"""Modules that take more than a plain trace to reach INT8."""

import logging
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import bitgauge
from bench.runtime import sqnr
from bitgauge.torch import _trace

pytestmark = pytest.mark.filterwarnings(
    "ignore:quantize. the INT8 model is slower", "ignore::torch.jit.TracerWarning"
)


@bitgauge.elementwise
def leaky(x):
    return x if x > 0 else 0.1 * x


class Leaky(nn.Module):
    def forward(self, x):
        return leaky(x)


class Attention(nn.MultiheadAttention):
    def forward(self, x):
        return super().forward(x, x, x, need_weights=False)[0]


class Exponential(nn.Linear):
    def forward(self, x):
        return torch.linalg.matrix_exp(super().forward(x))


class Branching(Attention):
    def forward(self, x):
        return super().forward(x if x.abs().sum() > 0 else -x)


class SingleStep(Attention):
    def forward(self, x, task):
        y = super().forward(x) + task[:, :1, None]
        return y if task.shape[1] == 1 else -y


def to_int8(module, *shapes):
    return bitgauge.init_inference(
        module, dtype=torch.int8, calibration=[torch.randn(each) for each in shapes]
    )


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("make", "calibration", "later"),
    [
        (
            lambda: nn.TransformerEncoderLayer(64, 4, 128, batch_first=True),
            [(8, 10, 64), (8, 7, 64)],
            (3, 5, 64),
        ),
        (
            lambda: nn.TransformerEncoderLayer(64, 4, 128, batch_first=True),
            [(1, 1, 64)] + [(1, 20, 64)] * 8,
            (3, 5, 64),
        ),
        (lambda: nn.TransformerEncoderLayer(64, 4, 128), [(16, 8, 64)], (5, 8, 64)),
        (lambda: Attention(64, 4, batch_first=True), [(1, 10, 64)] * 16, (3, 10, 64)),
        (lambda: nn.Sequential(nn.Linear(64, 64), nn.RMSNorm(64)), [(1, 64)] * 64, (3, 64)),
        (
            lambda: nn.Sequential(nn.Conv2d(8, 8, 1), nn.AdaptiveAvgPool2d(3)),
            [(8, 8, 10, 10)],
            (1, 8, 10, 10),
        ),
        (lambda: nn.Sequential(nn.Linear(64, 64), Leaky(), nn.Linear(64, 8)), [(64, 64)], (3, 64)),
    ],
    ids=[
        "lengths vary",
        "axes of one",
        "sequence first",
        "attention",
        "RMSNorm",
        "uneven pooling",
        "elementwise",
    ],
)
def test_the_engine_follows_the_module_at_other_sizes(make, calibration, later, capfd):
    module, x = make(), torch.randn(later)
    engine = to_int8(module, *calibration)
    assert engine.summary["integer_nodes"]
    assert 20 < sqnr(module(x).detach().numpy(), engine(x).numpy()) < 100
    assert "graph" not in "".join(capfd.readouterr())
    assert torch.backends.mha.get_fastpath_enabled() and not module.training


def test_without_onnxscript_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(_trace, "find_spec", lambda name: None)
    with pytest.raises(RuntimeError, match=r"exporting RMSNorm to ONNX needs onnxscript"):
        to_int8(nn.RMSNorm(8), (4, 8))


def test_what_the_exporter_does_not_know_is_named():
    with pytest.raises(RuntimeError, match=r"cannot export Exponential .*matrix_exp.*; export it yourself"):
        to_int8(Exponential(4, 4), (2, 4, 4))
    assert torch.backends.mha.get_fastpath_enabled()


def test_beside_attention_the_cause_is_named_too_and_no_graph_is_printed(capfd):
    module = nn.Sequential(Attention(4, 2, batch_first=True), Exponential(4, 4))
    with pytest.raises(RuntimeError, match=r"cannot export Sequential [^\x1b]*matrix_exp[^\x1b]*$"):
        to_int8(module, (2, 4, 4))
    assert "def forward" not in "".join(capfd.readouterr())


def test_a_branch_on_values_goes_the_way_of_the_first_batch(capfd):
    module, x = Branching(64, 4, batch_first=True), torch.randn(3, 7, 64)
    engine = to_int8(module, (8, 10, 64), (8, 9, 64))
    assert 20 < sqnr(module(x).detach().numpy(), engine(x).numpy()) < 100
    assert "def forward" not in "".join(capfd.readouterr())


def test_exports_on_several_threads_leave_the_switches_as_they_were(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        paths = [tmp_path / f"{index}.onnx" for index in range(4)]
        list(pool.map(lambda path: _trace.trace(nn.Linear(4, 4), torch.ones(2, 4), path), paths))
    assert torch.backends.mha.get_fastpath_enabled() and not logging.root.manager.disable


def test_an_axis_of_one_that_chooses_a_branch_keeps_it():
    module, task = SingleStep(64, 4, batch_first=True), torch.zeros(1, 1, dtype=torch.int64)
    calibration = [(torch.randn(1, 10, 64), task) for _ in range(16)]
    engine = bitgauge.init_inference(module, dtype=torch.int8, calibration=calibration)
    later = torch.randn(3, 10, 64), task.repeat(3, 1)
    assert sqnr(module(*later).detach().numpy(), engine(*later).numpy()) > 20
