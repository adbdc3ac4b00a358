"""The modules that the tests of observers run on a device, and how they compare them with the CPU's."""

from unittest import mock

import torch

import bitgauge.torch as ours
from bitgauge import oneflow
from bitgauge.torch import _bridge
from observers.support import assert_same


class OneFlow(torch.nn.Module):
    """Observes and rounds. The step lies on the device, and the range stops after step 2."""

    def __init__(self, formula, scheme, moving):
        super().__init__()
        self.register_buffer("step", torch.zeros(1, dtype=torch.int32))
        self.moving = moving
        self.observer = (
            oneflow.MovingAverageMinMaxObserver(2, formula, 4, scheme)
            if moving
            else oneflow.MinMaxObserver(formula, 4, scheme, per_layer_quantization=False)
        )
        self.quantizer = oneflow.FakeQuantization(formula, 4, scheme)

    def forward(self, x):
        grid = self.observer(x, self.step) if self.moving else self.observer(x)
        self.step += 1
        return self.quantizer(x, *grid)


_BY_CHANNEL = ours.MovingAveragePerChannelMinMaxObserver.with_args(ch_axis=1, averaging_constant=0.3)
_INT8 = {"quant_min": -128, "quant_max": 127, "dtype": torch.qint8}

QUANTIZERS = {
    "fake": lambda: ours.FakeQuantize(averaging_constant=0.3),
    "fake_symmetric": lambda: ours.FakeQuantize(ours.MinMaxObserver, qscheme=torch.per_tensor_symmetric),
    "fake_float_zero_point": lambda: ours.FakeQuantize(
        _BY_CHANNEL, 0, 15, qscheme=torch.per_channel_affine_float_qparams
    ),
    "fused": ours.FusedMovingAvgObsFakeQuantize,
    "fused_by_channel": lambda: ours.FusedMovingAvgObsFakeQuantize(
        _BY_CHANNEL, qscheme=torch.per_channel_symmetric, **_INT8
    ),
}
#: Those whose calls only queue work.
QUEUED = {
    "min_max": ours.MinMaxObserver,
    "moving": lambda: ours.MovingAverageMinMaxObserver(0.3),
    "first_axis": ours.PerChannelMinMaxObserver,
    "last_axis": lambda: ours.MovingAveragePerChannelMinMaxObserver(0.3, -1),
    "histogram": ours.HistogramObserver,
    "sketch": lambda: ours.SketchObserver("percentile"),
    **QUANTIZERS,
    "oneflow_affine": lambda: OneFlow("google", "affine", moving=True),
    "oneflow_cambricon": lambda: OneFlow("cambricon", "symmetric", moving=True),
    "oneflow_by_channel": lambda: OneFlow("google", "symmetric", moving=False),
}
SUBJECTS = {
    **QUEUED,
    "fake_histogram": lambda: ours.FakeQuantize(ours.HistogramObserver, bins=64),
    "fake_sketch": lambda: ours.FakeQuantize(ours.SketchObserver, method="minmax"),
}


class Reads(torch.overrides.TorchFunctionMode):
    """Notes the calls that would make the host wait for a GPU."""

    WAITING = frozenset(
        ["item", "tolist", "numpy", "cpu", "to", "__bool__", "__int__", "__float__", "__index__"]
    )

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_function__(self, function, _, args=(), kwargs=None):
        if function.__name__ in self.WAITING:
            self.seen.append(function.__name__)
        return function(*args, **(kwargs or {}))


def cpu_kernels():
    """Inside it, tensors on the CPU get the CPU's kernels, even in a test of the twins."""
    return mock.patch.object(_bridge, "_twin_stream", None)


def step(module, x):
    """The output, and the gradient that the input gets when that of the output is the input again."""
    leaf = x.detach().requires_grad_()
    y = module(leaf)
    return y.detach(), torch.autograd.grad(y, leaf, x)[0]


def state(module):
    counts = [each.non_finite for each in module.modules() if hasattr(each, "non_finite")]
    return [*module.state_dict().values(), *counts]


def assert_same_bits(found, expected):
    def bits(tensor):
        return tensor.cpu().flatten().contiguous().view(torch.uint8)

    assert [(each.shape, each.dtype) for each in found] == [(each.shape, each.dtype) for each in expected]
    assert_same([bits(each) for each in found], [bits(each) for each in expected])


def assert_follows_the_cpu(module, reference, x):
    results = step(module, x)
    assert [each.device for each in results] == [x.device] * 2
    with cpu_kernels():
        expected = step(reference, x.cpu())
    assert_same_bits([*results, *state(module)], [*expected, *state(reference)])
