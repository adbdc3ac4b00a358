import pytest
import torch
import torch.ao.quantization as stock

import bitgauge.torch as ours
from observers.support import FLOATS, LAYOUTS, assert_same, batches

SHAPES = {
    "normal": lambda x: x,
    "relu": torch.relu,
    "heavy_tails": lambda x: x**3,
    "lognormal": torch.exp,
    "bounded": torch.tanh,
    "negative": lambda x: -x.abs() - 1,
}


@pytest.mark.parametrize("scheme", [torch.per_tensor_affine, torch.per_tensor_symmetric], ids=str)
@pytest.mark.parametrize("shape", SHAPES)
def test_the_scale_is_within_half_a_percent_of_pytorchs(shape, scheme):
    for size in (1_237, 61_003):
        mine, theirs = ours.HistogramObserver(qscheme=scheme), stock.HistogramObserver(qscheme=scheme)
        for step in range(5):
            x = SHAPES[shape](torch.randn(size) * (1 + step / 10))
            assert mine(x) is x
            theirs(x)
        assert_same((mine.min_val, mine.max_val), (theirs.min_val, theirs.max_val))
        assert (mine.histogram - theirs.histogram).abs().sum() < 0.005 * 5 * size
        (scale, zero_point), (their_scale, their_zero_point) = (
            mine.calculate_qparams(),
            theirs.calculate_qparams(),
        )
        torch.testing.assert_close(scale, their_scale, rtol=0.005, atol=0)
        torch.testing.assert_close(zero_point, their_zero_point, rtol=0, atol=1)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("bins", [1, 777, 2048])
def test_the_first_batch_is_counted_as_histc_counts_it(bins, dtype, layout):
    x = LAYOUTS[layout](next(batches(2, (5, 19, 31, 33))).to(dtype))
    observer = ours.HistogramObserver(bins)
    observer(x)
    assert_same(observer.histogram, torch.histc(x.float(), bins).double())


@pytest.mark.parametrize("rate", [1, 16, 128])
def test_resampling_gives_each_part_to_the_bin_of_its_midpoint(rate):
    observer = ours.HistogramObserver(64, upsample_rate=rate)
    observer(torch.randn(5000))
    parts = observer.histogram.repeat_interleave(rate) / rate
    low, high = observer.min_val.item(), observer.max_val.item()
    midpoints = low + (torch.arange(64 * rate).double() + 0.5) * (high - low) / (64 * rate)
    observer(torch.tensor([-7.0, 12.0]))
    expected = torch.bincount(((midpoints + 7) * 64 / 19).long(), parts, minlength=64)
    expected[[0, -1]] += 1
    assert_same(observer.histogram, expected)


def test_a_constant_first_batch_moves_to_its_own_bin():
    mine, theirs = ours.HistogramObserver(), stock.HistogramObserver()
    for x in (torch.full((10,), 3.0), torch.full((5,), 3.0), torch.tensor([0.0, 10.0])):
        mine(x), theirs(x)
        assert_same(mine.histogram.float(), theirs.histogram)
        assert_same(mine.calculate_qparams(), theirs.calculate_qparams())


def test_zeros_then_ordinary_values_keep_the_zeros():
    observer = ours.HistogramObserver()
    for x in (torch.zeros(100), torch.zeros(100), torch.tensor([-1.0, 1.0])):
        observer(x)
        assert observer.calculate_qparams()[0] > 0
    assert observer.histogram[1024] == 200


def test_a_range_may_grow_by_ten_orders_of_magnitude():
    observer = ours.HistogramObserver()
    observer(torch.rand(1000) * 1e-8)
    observer(torch.linspace(0, 100, 2048))
    assert observer.histogram.shape == (2048,)
    assert (observer.histogram[0], observer.histogram.sum()) == (1001, 3048)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_counts_do_not_saturate(dtype):
    observer = ours.HistogramObserver().to(dtype)
    count = 2**24 + 1
    observer(torch.tensor([0, 2], dtype=dtype))
    observer(torch.ones(1, dtype=dtype).expand(count))
    observer(torch.tensor([-3], dtype=dtype))
    assert observer.histogram.sum().item() == count + 3


@pytest.mark.filterwarnings("ignore:Please use quant_min")
def test_a_reduced_symmetric_quint8_range_is_taken_as_by_pytorch():
    x = torch.randn(5000)
    pair = [
        lib.HistogramObserver(qscheme=torch.per_tensor_symmetric, reduce_range=True) for lib in (ours, stock)
    ]
    for each in pair:
        each(x)
    torch.testing.assert_close(*(each.calculate_qparams() for each in pair), rtol=5e-3, atol=0)


@pytest.mark.skipif(
    not hasattr(stock.HistogramObserver(), "consider_full_range"), reason="this PyTorch lacks the argument"
)
@pytest.mark.parametrize(("outlier", "is_kept"), [(20.0, True), (-20.0, True), (8.0, False)])
def test_the_full_range_is_considered_as_by_pytorch(outlier, is_kept):
    torch.manual_seed(0)
    x = torch.cat([torch.randn(300_007), torch.tensor([outlier])])
    theirs = stock.HistogramObserver(consider_full_range=True)
    swapped = ours.accelerate(stock.HistogramObserver(consider_full_range=True))
    for observer in theirs, swapped:
        observer(x)
    scale = theirs.calculate_qparams()[0]
    assert torch.isclose(scale * 255, x.max() - x.min()) == is_kept
    torch.testing.assert_close(swapped.calculate_qparams()[0], scale, rtol=5e-3, atol=0)
    named = ours.HistogramObserver(consider_full_range=True)
    named(x)
    assert_same(named.calculate_qparams(), swapped.calculate_qparams())


def test_the_full_range_of_a_constant_is_that_constant():
    pair = [ours.HistogramObserver(consider_full_range=each) for each in (False, True)]
    for each in pair:
        each(torch.full((9,), 3.0))
    assert_same(*(each.calculate_qparams() for each in pair))


def test_reset_histogram_starts_again_with_the_given_range():
    pair, x = [lib.HistogramObserver(64) for lib in (ours, stock)], torch.randn(5000)
    for each in pair:
        each(100 * x)
        each.reset_histogram(x, torch.tensor(-1.0), torch.tensor(7.0))
    assert (pair[0].min_val, pair[0].max_val) == (-1, 7)
    assert pair[0].histogram.tolist() == pair[1].histogram.tolist()
    with pytest.raises(ValueError, match=r"min_val 2\.0 to max_val 1\.0"):
        pair[0].reset_histogram(x, torch.tensor(2.0), torch.tensor(1.0))
    with pytest.raises(ValueError, match="must each be one value"):
        pair[0].reset_histogram(x, x, x)
