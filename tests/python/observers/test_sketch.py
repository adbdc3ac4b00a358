import json
from pathlib import Path

import pytest
import torch
import torch.ao.quantization as stock

from bitgauge.torch import SketchObserver
from observers.support import FLOATS, LAYOUTS, assert_same, batches, state_from

FIXTURE = Path(__file__).with_name("sketch_state.json")


def fed(data, **arguments):
    observer = SketchObserver(**arguments)
    for x in data:
        assert observer(x) is x
    return observer


def squared_error(observer, x):
    scale, zero_point = (each.item() for each in observer.calculate_qparams())
    rounded = torch.fake_quantize_per_tensor_affine(
        x, scale, zero_point, observer.quant_min, observer.quant_max
    )
    return (rounded - x).double().square().mean()


@pytest.mark.parametrize("method", ["mse", "percentile", "entropy"])
def test_neither_order_nor_merging_changes_anything(method):
    data = list(batches(0))
    whole = fed([torch.cat(data)], method=method)
    for other in (fed(reversed(data), method=method), fed(data[2:], method=method).merge(fed(data[:2]))):
        assert_same(other.state_dict(), whole.state_dict())
        assert_same(other.calculate_qparams(), whole.calculate_qparams())


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_state_counts_the_upper_bits_of_each_value(dtype, layout):
    x = LAYOUTS[layout](next(batches(1)).to(dtype))
    values = x.float().flatten()
    keys, counts = (values[values != 0].view(torch.int32) >> 15 & 0x1FFFF).unique(return_counts=True)
    state = fed([x]).state_dict()
    assert_same((state["keys"], state["counts"], state["min_val"]), (keys, counts, values.min()))


@pytest.mark.parametrize("scheme", [torch.per_tensor_affine, torch.per_tensor_symmetric], ids=str)
@pytest.mark.parametrize("bits", [2, 4, 8, 12, 16])
def test_mse_is_no_worse_than_pytorchs_observers(bits, scheme):
    x = torch.randn(100_003) * torch.rand(100_003) + 0.2
    levels = {"dtype": torch.int16, "quant_min": -(2 ** (bits - 1)), "quant_max": 2 ** (bits - 1) - 1}
    mine = squared_error(fed([x], qscheme=scheme, **levels), x)
    for peer in (stock.MinMaxObserver, stock.HistogramObserver):
        observer = peer(qscheme=scheme, **levels)
        observer(x)
        assert mine <= 1.02 * squared_error(observer, x)


def test_percentile_clips_both_tails():
    x = torch.randn(200_000).exp() - 2
    scale, zero_point = fed([x], method="percentile", percentile=99).calculate_qparams()
    ends = (torch.tensor([0, 255]) - zero_point) * scale
    torch.testing.assert_close(ends, x.quantile(torch.tensor([0.01, 0.99])), rtol=0.02, atol=0)


def stored_state():
    return state_from(json.loads(FIXTURE.read_text()))


def test_a_stored_state_still_loads_and_is_still_written():
    observed = fed([torch.tensor([1.0, 1.0, 1.5, -2.0, 0.0, -0.0, 0.0, torch.nan])])
    assert_same(dict(observed.state_dict()), stored_state())
    loaded = SketchObserver("minmax")
    loaded.load_state_dict(stored_state())
    with pytest.warns(UserWarning, match="skipped 1 "):
        assert_same(loaded.calculate_qparams(), (torch.tensor([3.5]) / 255, torch.tensor([146])))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("counts", torch.tensor([2, -1, 1]), "-1 is not a valid count"),
        ("counts", torch.tensor([2, 1]), "3 keys but 2 counts"),
        ("counts", torch.ones(3), "counts must be a torch.int64"),
        ("keys", torch.tensor([5, 5, 6], dtype=torch.int32), "keys must increase"),
        ("max_val", torch.tensor(9.0), "do not match the counts"),
    ],
)
def test_a_damaged_state_is_refused_and_changes_nothing(name, value, message):
    observer = fed([torch.tensor([7.0])])
    with pytest.raises(RuntimeError, match=message):
        observer.load_state_dict(stored_state() | {name: value})
    assert observer.max_val == 7


def test_missing_and_unexpected_entries_are_reported():
    state = stored_state() | {"histogram": torch.zeros(3)}
    del state["zeros"]
    result = SketchObserver().load_state_dict(state, strict=False)
    assert (result.missing_keys, result.unexpected_keys) == (["zeros"], ["histogram"])
