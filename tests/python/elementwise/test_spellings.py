"""Activations as people write them give what PyTorch and NumPy give for the same source."""

import math
import pickle

import numpy as np
import pytest
import torch
from torch import special
from torch.nn import functional as F

import bitgauge
from bitgauge._compiler import spellings

CORNERS = [0.0, 0.5, 1.0, 3.0, 6.0, 20.0, 88.0, 89.0, 104.0, 1e-6]
SWEEP = torch.cat(
    [
        torch.linspace(-200, 200, 4001),
        torch.linspace(-8, 8, 1000),
        torch.tensor(CORNERS),
        -torch.tensor(CORNERS),
    ]
)

#: Each activation of `torch.nn.functional`, from the formula in its documentation.
FORMULAS = {
    "threshold": (lambda x: torch.where(x > 0.5, x, -2.0), 0.5, -2.0),
    "relu": (lambda x: max(0.0, x),),
    "relu6": (lambda x: min(6.0, max(0.0, x)),),
    "hardtanh": (lambda x: 1.0 if x >= 1 else -1.0 if x <= -1 else x,),
    "hardsigmoid": (lambda x: 0.0 if x <= -3 else 1.0 if x >= 3 else x / 6 + 1 / 2,),
    "hardswish": (lambda x: 0.0 if x <= -3 else x if x >= 3 else x * (x + 3) / 6,),
    "leaky_relu": (lambda x: torch.where(x > 0, x, 0.01 * x),),
    "prelu": (lambda x: x if x > 0 else 0.25 * x, 0.25),
    "rrelu": (lambda x: x if x > 0 else (1 / 8 + 1 / 3) / 2 * x,),
    "elu": (lambda x: torch.where(x > 0, x, torch.exp(x) - 1),),
    "celu": (lambda x: x.clamp(min=0) + (x / 1.0).exp().sub(1).clamp(max=0) if x != 0 else x,),
    "selu": (lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * (np.exp(x) - 1)),),
    "gelu": (lambda x: 0.5 * x * torch.erfc(-x / math.sqrt(2)),),
    "silu": (lambda x: x / (1 + torch.exp(-x)),),
    "mish": (lambda x: x * torch.tanh(torch.log(1 + torch.exp(x))),),
    "softplus": (lambda x: torch.log(1 + torch.exp(x)),),
    "logsigmoid": (lambda x: torch.log(1 / (1 + torch.exp(-x))),),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)),),
    "tanh": (lambda x: (torch.exp(x) - torch.exp(-x)) / (torch.exp(x) + torch.exp(-x)),),
    "softsign": (lambda x: x / (1 + x.abs()),),
    "tanhshrink": (lambda x: x - x.tanh(),),
    "hardshrink": (lambda x: x * ((x > 0.5) | (x < -0.5)).to(x.dtype),),
    "softshrink": (lambda x: torch.sign(x) * F.relu(x.abs() - 0.5),),
}


def value_and_gradients(function, *inputs):
    inputs = [each.clone().requires_grad_() for each in inputs]
    y = function(*inputs).to(inputs[0].dtype)
    if not y.requires_grad:
        return y, *map(torch.zeros_like, inputs)
    return y.detach(), *torch.autograd.grad(y.sum(), inputs, materialize_grads=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", FORMULAS)
def test_each_activation_from_its_formula_and_by_its_name(name, dtype):
    formula, *rest = FORMULAS[name]
    theirs, x = getattr(F, name), SWEEP.to(dtype)
    rest = [torch.tensor(rest, dtype=dtype)] if name == "prelu" else rest
    expected = value_and_gradients(lambda x: theirs(x, *rest), x)
    written = [formula]
    if name == "threshold":
        written.append(lambda x: F.threshold(x, 0.5, value=-2.0))
    elif name not in ("prelu", "rrelu"):
        written.append(lambda x: theirs(x))
    for function in written:
        torch.testing.assert_close(
            value_and_gradients(bitgauge.elementwise(function), x), expected, rtol=1e-5, atol=1e-6
        )


#: With more than two, a function is left to the test of methods.
OPERANDS = {
    "clamp": 3,
    "clip": 3,
    "clamp_min": 3,
    "clamp_max": 3,
    "threshold": 3,
    "where": 3,
    "masked_fill": 3,
}


def operands_of(name, meaning):
    if hasattr(meaning, "operands"):
        return meaning.operands
    return OPERANDS.get(name, meaning.__code__.co_argcount - len(meaning.__defaults__ or ()))


def calling(function, count):
    return [lambda x, y: function(x), lambda x, y: function(x, y)][count - 1]


def grid():
    points = torch.tensor([-7.25, -2.0, -1.0, -0.3, 0.0, 0.5, 1.0, 2.0, 3.7], dtype=torch.float64)
    return [each.flatten() for each in torch.meshgrid(points, points[points != 0], indexing="ij")]


@pytest.mark.parametrize("module", [torch, special, np], ids=lambda each: each.__name__)
def test_every_name_means_what_its_library_means(module):
    x, y = grid()
    checked = 0
    for name, meaning in spellings._BY_MODULE[module.__name__].items():
        count = operands_of(name, meaning)
        if not hasattr(module, name) or count > 2 or name in ("tensor", "full_like"):
            continue
        function = calling(getattr(module, name), count)
        compiled, checked = bitgauge.elementwise(function), checked + 1
        if module is np:
            with np.errstate(all="ignore"):
                np.testing.assert_allclose(
                    compiled(x.numpy(), y.numpy()), function(x.numpy(), y.numpy()), 1e-13, err_msg=name
                )
            continue
        if name == "floor_divide":  # PyTorch has no gradient for it.
            torch.testing.assert_close(compiled(x, y), function(x, y))
            continue
        found, expected = value_and_gradients(compiled, x, y), value_and_gradients(function, x, y)
        torch.testing.assert_close(
            found[0], expected[0], equal_nan=True, msg=lambda text, name=name: f"{name}: {text}"
        )
        defined = expected[0].isfinite()
        for ours, theirs in zip(found[1:], expected[1:], strict=True):
            torch.testing.assert_close(
                ours[defined], theirs[defined], equal_nan=True, msg=lambda text, name=name: f"{name}': {text}"
            )
    assert checked >= 6


def methods(x, y):
    mask = (x > 0) & ~(y >= 1) ^ x.lt(-1)
    bounded = (
        x.clamp(-1, 2) + torch.clamp(y, max=0.5) + x.clip(min=y + 0.125) + (x * 2).clamp_(min=-3).div_(3)
    )
    bounded = bounded + x.clamp_min(0.5) + torch.clamp_max(y, 2)
    chosen = x.where(mask, y.sigmoid()) + x.masked_fill(y < 0, 4.0) + mask.float() + mask.type_as(x)
    scaled = torch.add(x, y, alpha=3) * torch.div(x, y, rounding_mode="trunc") + x.round(decimals=1)
    smooth = (
        F.softplus(x, beta=2, threshold=5) + F.gelu(y, approximate="tanh") + F.elu(x + 1, 0.3, inplace=True)
    )
    return (
        bounded + chosen + scaled + smooth + torch.tensor(2.0, dtype=x.dtype).rsqrt() * torch.full_like(x, 3)
    )


def test_methods_keywords_and_masks():
    torch.testing.assert_close(
        value_and_gradients(bitgauge.elementwise(methods), *grid()), value_and_gradients(methods, *grid())
    )


MISREAD = [
    (lambda x: torch.log(x, 2), "`torch.log` cannot take these arguments"),
    (lambda x: np.log(x, 2), "`np.log` cannot take these arguments"),
    (lambda x: x.log(2), "`x.log` cannot take these arguments"),
    (lambda x: torch.round(x, 2), "too many positional arguments"),
    (lambda x: torch.max(x, 0), "reduces an axis"),
    (lambda x: x.min(-1), "reduces an axis"),
]


@pytest.mark.parametrize(("function", "message"), MISREAD)
def test_a_call_that_its_library_refuses_or_means_otherwise_is_refused(function, message):
    with pytest.raises(ValueError, match=message):
        bitgauge.elementwise(function)


def test_the_calls_that_resemble_those_are_not():
    function = bitgauge.elementwise(lambda x: (math.log(x, 2), np.round(x / 3, 1), x.max(torch.tensor(9))))
    assert function(8.0) == pytest.approx((3, 2.7, 9))


def test_a_straight_through_estimator_is_one_line():
    def rounding(x, scale):
        return (x / scale + (torch.round(x / scale) - x / scale).detach()).clamp(-8, 7) * scale

    compiled = bitgauge.elementwise(rounding)
    torch.testing.assert_close(value_and_gradients(compiled, *grid()), value_and_gradients(rounding, *grid()))
    x, y = grid()
    torch.testing.assert_close(
        *(torch.func.hessian(lambda s, f=f: f(x, s).square().sum())(y) for f in (compiled, rounding))
    )


@bitgauge.elementwise
def configurable(x, kind="gelu", limit=None, *, both=False):
    if kind in ("none", "tanh"):
        y = F.gelu(x, approximate=kind)
    elif kind == "gelu":
        y = F.gelu(x)
    else:
        raise ValueError(f"no such kind: {kind}")
    y = y if limit is None else y.clamp(max=limit)
    if both:
        return y, x
    return y


CALLS = [((), {}), (("tanh",), {}), (("none", 0.5), {}), ((), {"limit": 1.5, "both": True})]


@pytest.mark.parametrize("form", ["eager", "compiled", "fx", "pickled", "nested"])
def test_none_strings_and_booleans_choose_a_kernel(form):
    x = torch.linspace(-3, 3, 50)
    for arguments, keywords in CALLS:
        torch._dynamo.reset()
        function = pickle.loads(pickle.dumps(configurable)) if form == "pickled" else configurable

        def call(x, function=function, arguments=arguments, keywords=keywords):
            return function(x, *arguments, **keywords)

        def once(x, call=call):
            return call(x)

        if form == "compiled":
            once = torch.compile(call, fullgraph=True, backend="aot_eager")
        elif form == "fx":
            once = torch.fx.symbolic_trace(lambda x: call(x))
        elif form == "nested":
            kind, limit = (*arguments, *("gelu", keywords.get("limit"))[len(arguments) :])
            both = "both" in keywords
            once = bitgauge.elementwise(lambda x: configurable(x, kind, limit, both=both))  # noqa: B023
        torch.testing.assert_close(once(x), configurable.__wrapped__(x, *arguments, **keywords))


def test_an_option_leaves_the_other_branch_out_and_captures_as_the_decorator_did():
    gain = 2
    function = bitgauge.elementwise(lambda x, smooth: gain * (x.tanh() if smooth else x))
    gain = 3
    assert (function(1.0, False), function(0.0, True)) == (2, 0)
    assert "tanh" not in function._variant((("smooth", False),)).ir()


def test_an_option_that_the_function_refuses_names_the_line():
    with pytest.raises(ValueError, match=r"(?s)`raise` is reached.*no such kind"):
        configurable(1.0, "relu")
    with pytest.raises(ValueError, match="a number is needed here, not str"):
        configurable(1.0, limit="high")


def test_a_pickle_without_its_source_keeps_the_options_that_were_used():
    function = bitgauge.elementwise(lambda x, mode: -x if mode == "flip" else x)
    assert function(2.0, "flip") == -2
    restored = pickle.loads(pickle.dumps(function))
    assert restored(2.0, "flip") == -2
    with pytest.raises(ValueError, match="pickled before any call with mode='keep'"):
        restored(2.0, "keep")


def test_a_default_of_none_that_is_always_replaced_is_no_fault():
    function = pickle.loads(pickle.dumps(bitgauge.elementwise(lambda x, scale=None: x * scale)))
    assert function(2.0, 3.0) == 6
    assert "multiply" in function.ir()


def test_round_of_torch_special():
    rounded = bitgauge.elementwise(lambda x: special.round(x))
    assert torch.equal(rounded(SWEEP), special.round(SWEEP))
