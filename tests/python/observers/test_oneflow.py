"""bitgauge.oneflow against OneFlow's formulas, written out in NumPy's float32."""

import copy

import numpy as np
import pytest
import torch

from bitgauge.oneflow import FakeQuantization, MinMaxObserver, MovingAverageMinMaxObserver
from observers.support import assert_same, batches, value_and_gradient

MODES = [("google", "symmetric"), ("google", "affine"), ("cambricon", "symmetric")]
every_mode = pytest.mark.parametrize(("formula", "scheme"), MODES)
every_width = pytest.mark.parametrize("bits", range(2, 9))


def tracked(rows, scheme):
    magnitude = np.abs(rows).max(1)
    return np.stack([rows.min(1), rows.max(1)] if scheme == "affine" else [magnitude, magnitude])


def expected_qparams(low, high, formula, bits, scheme):
    if formula == "cambricon":
        scale = np.floor(np.log2(high.astype(np.float64))).astype(np.float32) - (bits - 2)
    else:
        scale = (high - low) / (2**bits - 1) if scheme == "affine" else high / (2 ** (bits - 1) - 1)
    zero_point = -np.rint(low / scale) if scheme == "affine" else np.zeros_like(scale)
    return torch.from_numpy(scale), torch.from_numpy(zero_point)


@every_mode
@every_width
def test_the_moving_average_stops_after_its_last_step(formula, scheme, bits):
    observer = MovingAverageMinMaxObserver(3, formula, bits, scheme, momentum=0.9)
    momentum = np.float32(0.9)
    for step, x in enumerate(batches(bits, count=6)):
        batch = tracked(x.numpy().reshape(1, -1), scheme)
        if step == 0:
            running = batch
        elif step <= 3:
            running = running * momentum + batch * (1 - momentum)
        qparams = observer(x, torch.tensor([step]) if step % 2 else step)
        assert_same(qparams, expected_qparams(*running, formula, bits, scheme))
        assert [observer.moving_min.item(), observer.moving_max.item()] == running.ravel().tolist()


@every_mode
@every_width
@pytest.mark.parametrize("per_layer", [True, False])
def test_observing_and_rounding_one_tensor(formula, scheme, bits, per_layer):
    x = next(batches(bits))
    rows = x.numpy().reshape(1 if per_layer else len(x), -1)
    scale, zero_point = MinMaxObserver(formula, bits, scheme, per_layer)(x)
    assert_same((scale, zero_point), expected_qparams(*tracked(rows, scheme), formula, bits, scheme))

    step, shift = (
        (2**scale if formula == "cambricon" else scale).numpy()[:, None],
        zero_point.numpy()[:, None],
    )
    low, high = (0, 2**bits - 1) if scheme == "affine" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    expected = (np.clip(np.rint(2 * rows / step + shift), low, high) - shift) * step
    quantize = FakeQuantization(formula, bits, scheme)
    y, gradient = value_and_gradient(lambda values: quantize(values, scale, zero_point), 2 * x)
    assert_same(y, torch.from_numpy(expected).view(x.shape))
    assert_same(quantize(2 * x, scale, zero_point), y)
    assert_same(gradient, value_and_gradient(torch.clone, x)[1])


def test_the_two_observers_round_a_half_differently():
    x = torch.tensor([-2.5, 252.5])
    assert MinMaxObserver(quantization_scheme="affine")(x)[1] == 2
    assert MovingAverageMinMaxObserver(quantization_scheme="affine")(x, 0)[1] == 3


def test_evaluation_does_not_update_and_zero_is_a_value():
    observer = MovingAverageMinMaxObserver(10, momentum=0.5)
    observer(torch.zeros(3), 0)
    observer(torch.tensor([8.0, torch.nan]), 1)
    observer.eval()(torch.tensor([100.0]), 2)
    assert (observer.moving_max, observer.non_finite) == (4, 1)
    assert list(observer.half().state_dict()) == ["moving_min", "moving_max"]


@every_mode
@pytest.mark.parametrize("value", [0.0, 2.0, -0.5])
def test_a_constant_survives(formula, scheme, value):
    x = torch.full((5,), value)
    qparams = MinMaxObserver(formula, 8, scheme)(x)
    torch.testing.assert_close(FakeQuantization(formula, 8, scheme)(x, *qparams), x)


def test_compiled_and_eager_agree():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.moving, self.single = (
                MovingAverageMinMaxObserver(5),
                MinMaxObserver(per_layer_quantization=False),
            )
            self.quantize = FakeQuantization()

        def forward(self, x):
            return self.quantize(x, *self.moving(x, 1)) + self.quantize(x, *self.single(x))

    model = Model()
    eager, compiled = copy.deepcopy(model), torch.compile(model, backend="aot_eager", fullgraph=True)
    for x in batches(0):
        assert_same(value_and_gradient(compiled, x), value_and_gradient(eager, x))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: MinMaxObserver("nvidia"), ValueError, 'quantization_formula .* "nvidia"'),
        (lambda: FakeQuantization(quantization_bit=9), ValueError, "quantization_bit .* 9"),
        (lambda: MinMaxObserver(quantization_scheme="odd"), ValueError, "quantization_scheme"),
        (lambda: MovingAverageMinMaxObserver(momentum=2), ValueError, "momentum"),
        (lambda: MinMaxObserver()(torch.ones(2, dtype=torch.int32)), TypeError, "int32"),
        (
            lambda: FakeQuantization()(torch.ones(3, 2), torch.ones(2), torch.zeros(2)),
            ValueError,
            "scale must have 3",
        ),
    ],
)
def test_a_wrong_argument_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
