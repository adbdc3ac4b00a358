"""Observers and fake quantizers under torch.func, forward-mode derivatives, FX and the meta device."""

import copy
import pickle
import warnings

import pytest
import torch
import torch.ao.quantization as stock
from torch import func
from torch.autograd import forward_ad

import bitgauge.torch as ours
from bitgauge import oneflow
from observers.kinds import MAKERS
from observers.support import assert_same, value_and_gradient

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")

every_kind = pytest.mark.parametrize("kind", MAKERS)
QUANTIZERS = ["fake", "fake_channels", "fake_histogram", "fused", "fused_channels"]


def dual(function, x, tangent):
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(function(forward_ad.make_dual(x, tangent))))


def frozen_pair(kind):
    """Ours and PyTorch's, with a range that clamps some of a standard normal batch."""
    pair, x = [MAKERS[kind](lib) for lib in (ours, stock)], torch.randn(4, 6) / 3
    pair[1](x)
    pair[1].disable_observer()
    pair[0].load_state_dict(pair[1].state_dict())
    return pair


def slope(module, x):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(module(x).sum(), x)[0]


@pytest.mark.parametrize("kind", QUANTIZERS)
def test_every_transform_gives_pytorchs_straight_through_derivative(kind):
    mine, theirs = frozen_pair(kind)
    x, tangent = torch.randn(2, 4, 6)
    y, passes = theirs(x), slope(theirs, x)
    assert 0 < passes.mean() < 1
    assert_same(func.jvp(mine, (x,), (tangent,)), (y, tangent * passes))
    assert_same(dual(mine, x, tangent), (y, tangent * passes))
    assert_same(func.grad(lambda x: mine(x).sum())(x), passes)
    jacobian = passes.flatten().diag()
    for transform in (func.jacrev, func.jacfwd):
        assert_same(transform(mine)(x).view(24, 24), jacobian)
    for hessian in (func.hessian, lambda function: func.jacfwd(func.jacfwd(function))):
        assert_same(hessian(lambda x: mine(x).square().sum())(x).view(24, 24), 2 * jacobian)


@pytest.mark.parametrize("kind", QUANTIZERS)
def test_gradients_of_each_sample_through_functional_call(kind):
    mine, theirs = frozen_pair(kind)
    samples = torch.randn(4, 3, 6)

    def loss(x, buffers):
        return func.functional_call(mine, buffers, (x,)).square().sum()

    found = func.vmap(func.grad(loss), (1, None))(samples, dict(mine.named_buffers()))
    assert_same(found, torch.stack([2 * theirs(x) * slope(theirs, x) for x in samples.unbind(1)]))


@every_kind
def test_a_transformed_call_observes_once(kind):
    x = torch.randn(4, 6)
    plain = MAKERS[kind](ours)
    calls = [
        lambda m, x: func.jvp(m, (x,), (x,))[0],
        lambda m, x: func.vjp(m, x)[0],
        lambda m, x: dual(m, x, x)[0],
    ]
    module = MAKERS[kind](ours)
    for size, call in enumerate(calls, 1):
        assert_same(call(module, x * size), plain(x * size))
        assert_same(module.state_dict(), plain.state_dict())


@pytest.mark.parametrize("axis", [0, 1, -1, -2])
def test_vmap_observes_all_samples_as_one_batch(axis):
    x = torch.randn(2, 3, 4, 6)
    mine = ours.FakeQuantize(ours.PerChannelMinMaxObserver, ch_axis=axis)
    theirs = stock.FakeQuantize(stock.PerChannelMinMaxObserver, ch_axis=2 + axis % 2)
    assert_same(func.vmap(func.vmap(mine))(x), theirs(x))
    assert_same(mine.state_dict(), theirs.state_dict())


def test_what_vmap_cannot_do_is_refused():
    x = torch.randn(3, 4)
    with pytest.raises(ValueError, match=r"ch_axis is 1, but the tensor has shape \[4\]"):
        func.vmap(ours.PerChannelMinMaxObserver(1))(x)
    module = ours.FakeQuantize()
    with pytest.raises(ValueError, match="cannot map over the buffer 'scale'"):
        func.vmap(lambda x, scale: func.functional_call(module, {"scale": scale}, (x,)))(x, torch.ones(3, 1))


def test_a_tangent_survives_the_compiler_and_the_backward_pass():
    mine, theirs = frozen_pair("fake")
    x, tangent = torch.randn(2, 4, 6)
    expected = tangent * slope(theirs, x)
    torch.compiler.reset()
    assert_same(torch.compile(lambda x: func.jvp(mine, (x,), (tangent,))[1], backend="eager")(x), expected)
    y = mine(x.requires_grad_())
    assert_same(dual(lambda g: torch.autograd.grad(y, x, g)[0], torch.ones(4, 6), tangent)[1], expected)


def test_a_recorded_operator_refuses_a_tangent():
    x = torch.randn(4, 6)
    graph = torch.export.export(frozen_pair("fake")[0], (x,)).module()
    with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
        dual(graph, x, x)


@pytest.mark.parametrize("moving", [False, True])
def test_oneflows_modules(moving):
    def make():
        observer = oneflow.MovingAverageMinMaxObserver() if moving else oneflow.MinMaxObserver()
        return lambda x: oneflow.FakeQuantization()(x, *(observer(x, 0) if moving else observer(x)))

    x, tangent = torch.randn(2, 4, 6)
    assert_same(func.jvp(make(), (x,), (tangent,)), (make()(x), tangent))
    assert_same(dual(make(), x, tangent), (make()(x), tangent))
    assert_same(func.vjp(make(), x)[1](tangent), (tangent,))
    assert_same(func.vmap(make())(x), make()(x) if moving else torch.stack([make()(row) for row in x]))


@every_kind
def test_an_fx_graph_observes_and_rounds(kind):
    model = torch.nn.Sequential(MAKERS[kind](ours), torch.nn.ReLU())
    graph = pickle.loads(pickle.dumps(torch.fx.symbolic_trace(copy.deepcopy(model))))
    for x in torch.randn(2, 4, 6):
        assert_same(value_and_gradient(graph, x), value_and_gradient(model, x))
    assert_same(graph.state_dict(), model.state_dict())


@every_kind
@pytest.mark.parametrize("assign", [False, True])
def test_a_module_made_on_meta_gives_shapes_and_takes_a_checkpoint(kind, assign):
    with torch.device("meta"):
        module = MAKERS[kind](ours) if "sketch" in kind else ours.accelerate(MAKERS[kind](stock))
        x = torch.empty(4, 6, dtype=torch.float16, requires_grad=True)
    y = module(x)
    assert (y.shape, y.dtype, y.is_meta, y.requires_grad) == (x.shape, x.dtype, True, True)

    source, x = MAKERS[kind](ours), torch.randn(4, 6)
    source(x)
    if not assign:
        torch.use_deterministic_algorithms(True)  # New memory is then filled with the largest integer.
        try:
            module.to_empty(device="cpu")
        finally:
            torch.use_deterministic_algorithms(False)
    module.load_state_dict(copy.deepcopy(source.state_dict()), assign=assign)
    assert_same(module(2 * x), source(2 * x))
    with warnings.catch_warnings(action="error"):
        assert_same(module.calculate_qparams(), source.calculate_qparams())
