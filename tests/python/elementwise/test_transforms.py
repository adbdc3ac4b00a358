"""torch.func, forward-mode derivatives, FX and the meta device, against PyTorch's own operators."""

import math
import pickle

import pytest
import torch
from torch import func

import bitgauge

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script", "ignore:Attempted to insert a get_attr")


@bitgauge.elementwise
def gate(x, gain, floor):
    return (gain * math.tanh(x) if x > floor else floor * x), x * x * gain


def reference(x, gain, floor):
    return torch.where(x > floor, gain * torch.tanh(x), floor * x), x * x * gain


def total(function):
    return lambda x, gain: sum(each.square().sum() for each in function(x, gain, 0.25))


TRANSFORMS = {
    "grad": lambda f: func.grad(total(f), (0, 1)),
    "jvp": lambda f: lambda x, gain: func.jvp(lambda *both: f(*both, 0.25), (x, gain), (x.cos(), gain.sin())),
    "linearize": lambda f: lambda x, gain: func.linearize(total(f), x, gain)[1](x.cos(), gain.sin()),
    "jacrev": lambda f: func.jacrev(lambda x, gain: f(x, gain, 0.25), (0, 1)),
    "jacfwd": lambda f: func.jacfwd(lambda x, gain: f(x, gain, 0.25), 1),
    "hessian": lambda f: func.hessian(total(f), (0, 1)),
    "forward_twice": lambda f: func.jacfwd(func.jacfwd(total(f), (0, 1)), (0, 1)),
    "reverse_of_forward": lambda f: func.jacrev(func.jacfwd(total(f), 1), 0),
    "vmap": lambda f: func.vmap(lambda x, gain: f(x, gain, 0.25), (1, None), 1),
    "gradient_of_each_sample": lambda f: func.vmap(func.grad(total(f), (0, 1)), (0, None)),
    "functionalize": lambda f: func.functionalize(total(f)),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_gives_pytorchs_result(name):
    torch.manual_seed(0)
    x, gain = torch.randn(2, 3, 1, dtype=torch.float64), torch.randn(4, dtype=torch.float64)
    torch.testing.assert_close(*(TRANSFORMS[name](each)(x, gain) for each in (gate, reference)))


def test_dual_tensors_agree_with_finite_differences():
    x = torch.tensor([[-1.0], [0.7]], dtype=torch.float64, requires_grad=True)
    inputs = x, torch.tensor([0.5, 2.0], dtype=torch.float64, requires_grad=True), 0.25
    assert torch.autograd.gradcheck(gate, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(gate, inputs, check_fwd_over_rev=True)


@pytest.mark.parametrize("shape", [(), (3,)])
def test_vmap_promotes_types_as_a_loop_does(shape):
    for first, second in [(torch.float32, torch.float64), (torch.float64, torch.float32)]:
        x, gains = torch.full(shape, 0.5, dtype=first), torch.arange(4, dtype=second)
        expected = torch.stack([reference(x, gain, 0.25)[0] for gain in gains])
        torch.testing.assert_close(func.vmap(gate, (None, 0, None))(x, gains, 0.25)[0], expected)


def test_a_tangent_survives_the_compiler():
    torch.compiler.reset()
    x, gain = torch.randn(2, 3)
    compiled = torch.compile(TRANSFORMS["jvp"](gate), backend="eager")
    torch.testing.assert_close(compiled(x, gain), TRANSFORMS["jvp"](reference)(x, gain))


def test_fx_records_one_call_that_can_be_pickled():
    def model(x, gain):
        first, second = gate(x, gain, 0)
        return first - bitgauge.elementwise(lambda x: 2 * x)(second)

    graph = pickle.loads(pickle.dumps(torch.fx.symbolic_trace(model)))
    x, gain = torch.randn(2, 3)
    first, second = reference(x, gain, 0)
    torch.testing.assert_close(graph(x, gain), first - 2 * second)


def test_meta_tensors_give_shapes_and_types():
    x = torch.empty(3, 1, dtype=torch.float16, device="meta", requires_grad=True)
    gain = torch.empty(4, device="meta")
    found, expected = gate(x, gain, 0)[0], reference(x, gain, 0)[0]
    assert (found.shape, found.dtype, found.is_meta) == (expected.shape, expected.dtype, True)
    assert torch.autograd.grad(found.sum(), x)[0].shape == x.shape
