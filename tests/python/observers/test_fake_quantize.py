import pytest
import torch
import torch.ao.quantization as stock

import bitgauge.torch as ours
from observers.support import FLOATS, LAYOUTS, assert_same, batches, value_and_gradient

CLASSES = ["FakeQuantize", "FusedMovingAvgObsFakeQuantize"]
LEVELS = [
    {"quant_min": 0, "quant_max": 255},
    {"quant_min": 0, "quant_max": 255, "dtype": torch.uint8, "reduce_range": True},
    {"quant_min": -128, "quant_max": 127, "dtype": torch.qint8},
    {"quant_min": -127, "quant_max": 127, "dtype": torch.int8},
    {"quant_min": -2, "quant_max": 1, "dtype": torch.int8},
    {"quant_min": 0, "quant_max": 65535, "dtype": torch.uint16},
]
PER_TENSOR = [torch.per_tensor_affine, torch.per_tensor_symmetric]
PER_CHANNEL = [torch.per_channel_affine, torch.per_channel_symmetric]


def make(lib, name, scheme, **arguments):
    per_tensor = scheme in PER_TENSOR
    observer = lib.MovingAverageMinMaxObserver if per_tensor else lib.MovingAveragePerChannelMinMaxObserver
    return getattr(lib, name)(observer, qscheme=scheme, **arguments)


def assert_agree(mine, theirs, data):
    for x in data:
        assert_same(value_and_gradient(mine, x), value_and_gradient(theirs, x))
        assert_same(mine.state_dict(), theirs.state_dict())


@pytest.mark.filterwarnings("ignore:Please use quant_min")
@pytest.mark.parametrize("levels", LEVELS, ids=str)
@pytest.mark.parametrize("scheme", PER_TENSOR + PER_CHANNEL, ids=str)
@pytest.mark.parametrize("name", CLASSES)
def test_values_gradients_and_state_equal_pytorchs(name, scheme, levels):
    for seed, shape in enumerate([lambda x: x] * 6 + [torch.relu, lambda x: -x.abs(), lambda x: x * 0]):
        pair = (make(lib, name, scheme, averaging_constant=0.1, **levels) for lib in (ours, stock))
        assert_agree(*pair, map(shape, batches(seed)))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_type_layout_and_axis(dtype, layout):
    data = [LAYOUTS[layout](x.to(dtype)) for x in batches(1, (5, 19, 21, 23), count=2)]
    assert_agree(ours.FakeQuantize(), stock.FakeQuantize(), data)
    for axis in range(4):
        pair = (make(lib, "FakeQuantize", torch.per_channel_affine, ch_axis=axis) for lib in (ours, stock))
        assert_agree(*pair, data)


def test_a_float_zero_point():
    pair = (make(lib, "FakeQuantize", torch.per_channel_affine_float_qparams) for lib in (ours, stock))
    assert_agree(*pair, batches(2))


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_the_fused_class_takes_every_float_type(dtype):
    x = torch.randn(1000).to(dtype)
    module = ours.FusedMovingAvgObsFakeQuantize()
    assert_same(module(x), torch.fake_quantize_per_tensor_affine(x, module.scale, module.zero_point, 0, 255))


def test_the_fused_class_takes_any_axis():
    x = torch.randn(5, 7, 3)
    mine = make(ours, CLASSES[1], torch.per_channel_affine, ch_axis=-2)
    theirs = make(stock, CLASSES[1], torch.per_channel_affine)
    assert_same(mine(x), theirs(x.transpose(0, 1).contiguous()).transpose(0, 1))


def test_channels_last_stays_channels_last():
    x = torch.randn(2, 8, 5, 5).contiguous(memory_format=torch.channels_last)
    y, gradient = value_and_gradient(ours.FakeQuantize(), x)
    assert y.stride() == gradient.stride() == x.stride()


@pytest.mark.parametrize("scheme", [torch.per_tensor_affine, torch.per_channel_symmetric], ids=str)
@pytest.mark.parametrize("name", CLASSES)
def test_the_switches_act_as_pytorchs(name, scheme):
    mine, theirs = (make(lib, name, scheme).eval() for lib in (ours, stock))
    switches = (
        stock.disable_fake_quant,
        stock.enable_fake_quant,
        stock.disable_observer,
        stock.disable_fake_quant,
    )
    assert_agree(mine, theirs, batches(9, count=1))
    for seed, switch in enumerate(switches):
        mine.apply(switch), theirs.apply(switch)
        assert_agree(mine, theirs, batches(seed, count=2))


@pytest.mark.parametrize("name", CLASSES)
def test_infinities_take_the_end_levels_and_nan_the_lowest(name):
    module = make(ours, name, torch.per_channel_affine)
    module(torch.tensor([[0.0, 255.0], [-2.0, 508.0]]))
    module.disable_observer()
    y, gradient = value_and_gradient(
        module, torch.tensor([torch.inf, 3e38, -torch.inf, torch.nan]).repeat(2, 1)
    )
    assert y.tolist() == [[255, 255, 0, 0], [508, 508, -2, -2]]
    assert not gradient.any()


def test_the_input_and_the_output_may_change_before_the_backward_pass():
    module = ours.FakeQuantize()
    module(torch.tensor([-1.0, 1.0]))
    module.disable_observer()
    leaf = torch.tensor([-0.5, 0.5, 9.0], requires_grad=True)
    x = leaf * 1
    y = module(x).relu_()
    x.detach().zero_()
    y.sum().backward()
    assert leaf.grad.tolist() == [0, 1, 0]


def test_the_gradient_has_a_gradient():
    x = torch.randn(50, requires_grad=True)
    results = []
    for module in (ours.FakeQuantize(), stock.FakeQuantize()):
        module(x.detach() / 2)
        (first,) = torch.autograd.grad(module(x).square().sum(), x, create_graph=True)
        results.append(torch.autograd.grad(first.sum(), x))
    assert_same(*results)


def test_pytorchs_observers_serve_too():
    class Fixed(stock.MinMaxObserver):
        def calculate_qparams(self):
            return torch.tensor([0.5]), torch.tensor([0])

    assert ours.FakeQuantize(Fixed)(torch.tensor([0.6, 1.3])).tolist() == [0.5, 1.5]
    fused = ours.FusedMovingAvgObsFakeQuantize(stock.MovingAverageMinMaxObserver)
    assert_agree(fused, stock.FusedMovingAvgObsFakeQuantize(), batches(3))


def test_a_hook_on_the_observer_is_called():
    module, seen = ours.FakeQuantize(), []
    module.activation_post_process.register_forward_hook(lambda _, inputs, __: seen.append(inputs[0].shape))
    assert_agree(module, stock.FakeQuantize(), batches(4, (3, 2), count=2))
    assert seen == [(3, 2)] * 2


@pytest.mark.parametrize(("buffer", "value"), [("scale", 0), ("scale", torch.nan), ("zero_point", 256)])
def test_frozen_parameters_are_checked(buffer, value):
    module = ours.FakeQuantize()
    module.disable_observer()
    getattr(module, buffer).fill_(value)
    with pytest.raises(ValueError, match=f"{buffer} must be"):
        module(torch.ones(3))
