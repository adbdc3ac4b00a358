"""What all the modules of bitgauge.torch must do, whatever they compute."""

import copy
import io
import pickle
import subprocess
import sys
import warnings

import pytest
import torch
import torch.ao.quantization as stock

import bitgauge.torch as ours
from observers.kinds import MAKERS
from observers.support import assert_same, batches, value_and_gradient

every_kind = pytest.mark.parametrize("kind", MAKERS)
every_stock_kind = pytest.mark.parametrize("kind", [kind for kind in MAKERS if "sketch" not in kind])


def fed(kind, lib=ours):
    module = MAKERS[kind](lib)
    for x in batches(3):
        module(x)
    return module


def assert_go_on_alike(first, second):
    for x in batches(4, count=2):
        assert_same(value_and_gradient(first, x), value_and_gradient(second, x))
    assert_same(first.state_dict(), second.state_dict())
    assert_same(first.calculate_qparams(), second.calculate_qparams())


@every_stock_kind
@pytest.mark.parametrize(
    ("source", "target"), [(ours, stock), (stock, ours)], ids=["to_pytorch", "from_pytorch"]
)
@pytest.mark.parametrize("assign", [False, True])
def test_a_state_dict_loads_in_both_directions(kind, source, target, assign):
    saved, loaded = fed(kind, source), MAKERS[kind](target)
    loaded.load_state_dict(copy.deepcopy(saved.state_dict()), assign=assign)
    assert list(loaded.state_dict()) == list(saved.state_dict())
    torch.testing.assert_close(loaded.state_dict(), saved.state_dict(), check_dtype=False)
    torch.testing.assert_close(
        loaded.calculate_qparams()[0], saved.calculate_qparams()[0], rtol=0.005, atol=0
    )
    loaded(next(batches(5)))


def through_torch_save(module):
    file = io.BytesIO()
    torch.save(module, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@every_kind
@pytest.mark.parametrize(
    "duplicate",
    [
        copy.deepcopy,
        lambda module: pickle.loads(pickle.dumps(module)),
        through_torch_save,
        lambda module: copy.deepcopy(module).half(),
        lambda module: copy.deepcopy(module).to("cpu", torch.float64),
        lambda module: copy.deepcopy(module).share_memory(),
    ],
    ids=["deepcopy", "pickle", "torch_save", "half", "to", "share_memory"],
)
def test_a_copy_goes_on_as_the_original_does(kind, duplicate):
    module = fed(kind)
    assert_go_on_alike(module, duplicate(module))


@every_kind
def test_loading_replaces_what_was_observed(kind):
    module = fed(kind)
    fresh = MAKERS[kind](ours)
    module.load_state_dict(fresh.state_dict())
    assert_go_on_alike(module, fresh)


@every_kind
def test_compiled_and_eager_agree(kind):
    torch.compiler.reset()
    module = MAKERS[kind](ours)
    one_graph = kind not in ("sketch", "fake_sketch", "fake_histogram")
    model = torch.nn.Sequential(torch.nn.Identity(), module, torch.nn.ReLU())
    compiled = torch.compile(model, backend="aot_eager", fullgraph=one_graph)
    eager = copy.deepcopy(model)
    for x in batches(6, count=3):
        assert_same(value_and_gradient(compiled, x), value_and_gradient(eager, x))
    assert_same(model.state_dict(), eager.state_dict())


def test_inductor_runs_a_model_that_holds_ours():
    torch.compiler.reset()
    model = torch.nn.Sequential(*(MAKERS[kind](ours) for kind in ("histogram", "fused", "fake_channels")))
    eager, compiled = copy.deepcopy(model), torch.compile(model, fullgraph=True)
    for x in batches(7, count=3):
        x = x.contiguous(memory_format=torch.channels_last)
        assert_same(value_and_gradient(compiled, x), value_and_gradient(eager, x))
    assert_same(model.state_dict(), eager.state_dict())


@every_kind
def test_an_empty_tensor_is_skipped(kind):
    module = MAKERS[kind](ours)
    assert module(torch.empty(0, 6, 2)).shape == (0, 6, 2)
    with pytest.warns(UserWarning, match="must run observer"):
        assert [each.tolist() for each in module.calculate_qparams()] == [[1], [0]]
    assert_go_on_alike(module, MAKERS[kind](ours))


@every_kind
def test_values_that_are_not_finite_are_skipped_and_counted(kind):
    x = next(batches(8))
    spoiled = torch.cat(
        [x, torch.tensor([torch.nan, torch.inf, -torch.inf]).view(3, 1).expand(4, 6, 3, 11)], dim=2
    )
    module, clean = MAKERS[kind](ours), MAKERS[kind](ours)
    with warnings.catch_warnings(action="error"):
        module(spoiled), clean(x)
    with pytest.warns(UserWarning, match="skipped 792 NaN or infinite"):
        assert_same(module.calculate_qparams(), clean.calculate_qparams())


@every_kind
@pytest.mark.parametrize(("dtype", "huge"), [(torch.float32, 3.4e38), (torch.float64, 1e300)], ids=str)
def test_the_widest_range_gives_a_finite_scale(kind, dtype, huge):
    module = fed(kind)
    x = next(batches(9)).to(dtype)
    x[:, :, 0, 0], x[:, :, 0, 1] = -huge, huge
    for batch in (x, -x.abs().amax().expand_as(x), x.abs().amax().expand_as(x)):
        assert module(batch).isfinite().all()
        scale, _ = module.calculate_qparams()
        assert scale.isfinite().all() and (scale > 0).all()


@every_kind
@pytest.mark.parametrize(
    ("bad", "named"),
    [(torch.ones(4, 6, dtype=torch.int64), "int64"), (torch.ones(4, 6) * 1j, "complex"), ([1.0], "list")],
    ids=["int64", "complex", "list"],
)
@pytest.mark.parametrize("start", [fed, lambda kind: MAKERS[kind](ours)], ids=["fed", "fresh"])
def test_a_wrong_type_is_named_and_changes_nothing(kind, bad, named, start):
    module = start(kind)
    before = copy.deepcopy(module.state_dict())
    with pytest.raises(TypeError, match=named):
        module(bad)
    assert_same(module.state_dict(), before)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (
            lambda: ours.MinMaxObserver(quant_min=5, quant_max=2),
            ValueError,
            "increasing order, but are 5 and 2",
        ),
        (lambda: ours.MinMaxObserver(quant_min=1, quant_max=9), ValueError, "include 0"),
        (lambda: ours.MinMaxObserver(torch.qint8, quant_min=-200, quant_max=200), ValueError, "more levels"),
        (lambda: ours.MinMaxObserver(dtype=torch.float32), TypeError, "dtype .* torch.float32"),
        (lambda: ours.MinMaxObserver(qscheme=torch.per_channel_affine), ValueError, "qscheme"),
        (lambda: ours.MinMaxObserver(eps=-1), ValueError, "eps"),
        (
            lambda: ours.MinMaxObserver(qscheme=torch.per_tensor_symmetric, reduce_range=True),
            NotImplementedError,
            "reduce_range",
        ),
        (lambda: ours.MovingAverageMinMaxObserver(1.5), ValueError, "averaging_constant .* 1.5"),
        (lambda: ours.PerChannelMinMaxObserver(ch_axis=None), TypeError, "ch_axis"),
        (lambda: ours.HistogramObserver(0), ValueError, "bins"),
        (lambda: ours.HistogramObserver(2**40), ValueError, "bins must be from 1 to 1048576"),
        (lambda: ours.HistogramObserver(is_dynamic=True), NotImplementedError, "is_dynamic"),
        (lambda: ours.SketchObserver("median"), ValueError, 'method .* "median"'),
        (lambda: ours.SketchObserver(percentile=101), ValueError, "percentile"),
        (lambda: ours.SketchObserver(dtype=torch.int32), ValueError, "16 bits"),
        (lambda: ours.FakeQuantize(quant_min=0, quant_max=300), ValueError, "does not fit torch.quint8"),
        (lambda: ours.FusedMovingAvgObsFakeQuantize(ours.HistogramObserver), TypeError, "moving-average"),
    ],
)
def test_a_wrong_argument_is_named(make, error, message):
    with pytest.raises(error, match=message):
        make()


@every_kind
def test_inference_mode_and_training_may_follow_each_other(kind):
    with torch.inference_mode():
        module = fed(kind)
    assert_go_on_alike(module, fed(kind))


@pytest.mark.parametrize("kind", ["min_max", "moving_channels", "histogram", "sketch"])
def test_a_reset_forgets_everything(kind):
    module = fed(kind)
    module.reset_min_max_vals()
    assert_go_on_alike(module, MAKERS[kind](ours))


@every_kind
def test_the_number_of_threads_changes_nothing(kind):
    x = torch.randn(4, 6, 100, 101)
    results, before = [], torch.get_num_threads()
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            module = MAKERS[kind](ours)
            results.append((module(x), module.state_dict()))
    finally:
        torch.set_num_threads(before)
    assert_same(*results)


def test_more_elements_than_an_int32_holds():
    row = torch.zeros(2**16, dtype=torch.bfloat16)
    row[-1] = 5
    x = row.expand(2**16 + 1, -1)
    observer = ours.HistogramObserver()
    observer(x)
    assert observer.histogram[[0, -1]].tolist() == [x.numel() - len(x), len(x)]


def test_with_args_chains_and_defers():
    factory = ours.MinMaxObserver.with_args(dtype=torch.qint8).with_callable_args(
        eps=iter([0.5, 0.25]).__next__
    )
    factory = factory.with_args(quant_min=-8, quant_max=7)
    first, second = factory(), factory()
    assert (first.dtype, first.quant_max, first.eps, second.eps) == (torch.qint8, 7, 0.5, 0.25)


def test_ours_work_without_pytorchs_quantization_package():
    program = """
import sys, torch
for name in [name for name in sys.modules if name.startswith("torch.ao.quantization")]:
    del sys.modules[name]
del torch.ao.quantization
class Absent:
    def find_spec(self, name, *_):
        if name.startswith(("torch.ao.quantization", "torchao")):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
import bitgauge.torch
print(bitgauge.torch.FakeQuantize()(torch.tensor([0.0, 1.4, 255.0])).tolist())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[0.0, 1.0, 255.0]\n"
