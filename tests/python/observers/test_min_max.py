import pytest
import torch
import torch.ao.quantization as stock

import bitgauge.torch as ours
from observers.support import FLOATS, LAYOUTS, assert_same, batches

PER_TENSOR = ["MinMaxObserver", "MovingAverageMinMaxObserver"]
PER_CHANNEL = ["PerChannelMinMaxObserver", "MovingAveragePerChannelMinMaxObserver"]
SCHEMES = [
    *(
        (name, scheme)
        for name in PER_TENSOR
        for scheme in (torch.per_tensor_affine, torch.per_tensor_symmetric)
    ),
    *(
        (name, scheme)
        for name in PER_CHANNEL
        for scheme in (
            torch.per_channel_affine,
            torch.per_channel_symmetric,
            torch.per_channel_affine_float_qparams,
        )
    ),
]
LEVELS = [
    {},
    {"dtype": torch.qint8},
    {"dtype": torch.qint8, "reduce_range": True},
    {"dtype": torch.uint8, "reduce_range": True},
    {"dtype": torch.int8, "quant_min": -127, "quant_max": 127, "eps": 2**-12},
    {"dtype": torch.int8, "quant_min": -7, "quant_max": 7, "reduce_range": True},
    {"quant_min": 0, "quant_max": 255},
    {"quant_min": 0, "quant_max": 3},
    {"dtype": torch.quint4x2},
    {"dtype": torch.int16},
    {"dtype": torch.uint16},
    {"dtype": torch.qint32},
]


def assert_agree(name, data, **arguments):
    mine, theirs = getattr(ours, name)(**arguments), getattr(stock, name)(**arguments)
    for x in data:
        assert mine(x) is x
        theirs(x)
        assert_same(mine.state_dict(), theirs.state_dict())
        assert_same(mine.calculate_qparams(), theirs.calculate_qparams())
    assert (mine.quant_min, mine.quant_max) == (theirs.quant_min, theirs.quant_max)


@pytest.mark.filterwarnings("ignore:Please use quant_min")
@pytest.mark.parametrize("levels", LEVELS, ids=str)
@pytest.mark.parametrize(("name", "scheme"), SCHEMES, ids=str)
def test_parameters_equal_pytorchs(name, scheme, levels):
    for seed in range(5):
        assert_agree(name, batches(seed), qscheme=scheme, **levels)
    assert_agree(name, [torch.rand(3, 5) + 1, -torch.rand(3, 5)], qscheme=scheme, **levels)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_type_layout_and_axis(dtype, layout):
    data = [LAYOUTS[layout](x.to(dtype)) for x in batches(1, (5, 19, 31, 33), count=2)]
    assert_agree("MovingAverageMinMaxObserver", data, averaging_constant=0.3)
    for axis in (0, 1, 2, 3, -1):
        assert_agree("PerChannelMinMaxObserver", data, ch_axis=axis)


def test_a_scalar_and_a_vector_of_channels():
    assert_agree("MinMaxObserver", [torch.tensor(3.0), torch.tensor(-1.0)])
    observer = ours.PerChannelMinMaxObserver()
    observer(torch.tensor([1.0, -2.0]))
    assert observer.min_val.tolist() == [1, -2]


def test_a_pending_negation_is_applied():
    observer = ours.MinMaxObserver()
    observer(torch.tensor([1 + 2j, 1 + 5j]).conj().imag)
    assert (observer.min_val, observer.max_val) == (-5, -2)


def test_a_channel_without_finite_values_waits_for_its_first():
    observer = ours.MovingAveragePerChannelMinMaxObserver()
    observer(torch.tensor([[torch.nan, torch.inf], [1, 2]]))
    with pytest.warns(UserWarning, match="must run observer"), pytest.warns(UserWarning, match="skipped 2"):
        assert observer.calculate_qparams()[0][0] == 1
    observer(torch.tensor([[3.0, 4], [1, 2]]))
    assert observer.max_val.tolist() == [4, 2]


def test_a_wrong_axis_or_channel_count_changes_nothing():
    observer = ours.PerChannelMinMaxObserver(ch_axis=2)
    with pytest.raises(ValueError, match=r"shape \[3, 4\] has no channel axis 2"):
        observer(torch.ones(3, 4))
    assert observer.min_val.numel() == 0
    observer(torch.ones(1, 1, 2))
    with pytest.raises(ValueError, match="has 3 channels, but the observer has seen 2"):
        observer(torch.full((1, 1, 3), torch.nan))
    assert observer.max_val.tolist() == [1, 1]
    assert observer.non_finite == 0


def test_a_range_set_the_wrong_way_round_is_refused():
    observer = ours.MinMaxObserver()
    observer.min_val.fill_(2), observer.max_val.fill_(1)
    with pytest.raises(ValueError, match="min_val 2 is greater than max_val 1"):
        observer.calculate_qparams()
