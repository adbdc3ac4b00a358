"""Activations written from their formulas, where an exponential inside them overflows."""

import math

import pytest
import torch
from torch.nn import functional

import bitgauge


def mish(x):
    """The second derivative of PyTorch's own is NaN at 1000."""
    return x * functional.softplus(x, threshold=40).tanh()


FORMULAS = {
    "sigmoid": (lambda x: 1 / (1 + math.exp(-x)), torch.sigmoid),
    "sigmoid_as_a_share": (lambda x: math.exp(x) / (1 + math.exp(x)), torch.sigmoid),
    "sigmoid_by_powers": (lambda x: (1 + math.e**-x) ** -1, torch.sigmoid),
    "silu": (lambda x: x / (1 + math.exp(-x)), functional.silu),
    "silu_as_a_share": (lambda x: x * math.exp(x) / (1 + math.exp(x)), functional.silu),
    "mish": (lambda x: x * math.tanh(math.log(1 + math.exp(x))), mish),
    "mish_by_log1p": (lambda x: x * math.tanh(math.log1p(math.exp(x))), mish),
    "softplus": (lambda x: math.log(1 + math.exp(2 * x)) / 2, lambda x: functional.softplus(x, 2, 40)),
    "logsigmoid": (lambda x: -math.log1p(math.exp(-x)), functional.logsigmoid),
    "log_of_sigmoid": (lambda x: math.log(1 / (1 + math.exp(-x))), functional.logsigmoid),
    "tanh": (lambda x: (math.exp(2 * x) - 1) / (math.exp(2 * x) + 1), torch.tanh),
    "tanh_by_sinh": (lambda x: (math.exp(x) - math.exp(-x)) / (math.exp(x) + math.exp(-x)), torch.tanh),
    "tanh_by_expm1": (lambda x: 1 - 2 / (math.expm1(2 * x) + 2), torch.tanh),
    "tanh_exp": (lambda x: x * math.tanh(math.exp(x)), lambda x: x * x.clamp(max=9).exp().tanh()),
    "erf_exp": (lambda x: math.erf(math.exp(x)), lambda x: x.clamp(max=9).exp().erf()),
    "gompertz": (lambda x: math.exp(-math.exp(-x)), lambda x: (-(-x.clamp(min=-9)).exp()).exp()),
}


def value_and_two_derivatives(function, x):
    results = [function(x.requires_grad_())]
    for _ in range(2):
        results += torch.autograd.grad(results[-1].sum(), x, create_graph=True)
    return results


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", FORMULAS)
def test_values_and_derivatives_are_pytorchs(name, dtype):
    formula, reference = FORMULAS[name]
    x = torch.cat([torch.linspace(-200, 200, 3200), torch.tensor([-1000.0, 1000.0])])
    found = value_and_two_derivatives(bitgauge.elementwise(formula), x.to(dtype, copy=True))
    expected = value_and_two_derivatives(reference, x.double())
    tolerance = 5e-5 if dtype == torch.float32 else 1e-10
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance, check_dtype=False)


def test_a_parameter_gets_a_finite_gradient_too():
    x, beta = torch.tensor([-100.0, -1.0, 2.0, 100.0]), torch.tensor(1.5, requires_grad=True)
    swish = bitgauge.elementwise(lambda x, beta: x / (1 + math.exp(-beta * x)))
    pair = (torch.autograd.grad(y.sum(), beta) for y in (swish(x, beta), x * torch.sigmoid(beta * x)))
    torch.testing.assert_close(*pair)


def test_no_limit_is_taken_beside_a_term_of_the_same_size():
    x, y = torch.tensor([[85.0, 85.0, 0.0], [85.0, 0.0, 85.0]])
    both = bitgauge.elementwise(
        lambda x, y: (math.log(math.exp(x) + math.exp(y)), math.exp(x) / (math.exp(x) + math.exp(y)))
    )
    torch.testing.assert_close(both(x, y), (torch.logaddexp(x, y), torch.sigmoid(x - y)))


def test_a_result_that_overflows_is_not_given_a_flat_gradient():
    x = torch.tensor([100.0], requires_grad=True)
    for formula in (lambda x: math.exp(math.exp(x)), lambda x: math.exp(x) ** 2, lambda x: math.exp(x) / x):
        assert not torch.autograd.grad(bitgauge.elementwise(formula)(x), x)[0].isfinite()
