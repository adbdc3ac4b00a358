"""The frameworks' low-bit fake quantizers, and comparing them with ours."""

import copy
import warnings
from functools import partial

import torch
from torch.ao.quantization import MovingAverageMinMaxObserver, MovingAveragePerChannelMinMaxObserver
from torch.ao.quantization._learnable_fake_quantize import _LearnableFakeQuantize
from torchao.quantization import PerRow, PerTensor, pt2e
from torchao.quantization.pt2e.learnable_fake_quantize import LearnableFakeQuantize
from torchao.quantization.qat import FakeQuantizerBase, Float8FakeQuantizeConfig, IntxFakeQuantizeConfig
from torchao.quantization.qat.fake_quantize_config import Int4WeightFakeQuantizeConfig
from torchao.quantization.quant_primitives import ZeroPointDomain

import bitgauge.torch

FLOATS = [torch.float32, torch.bfloat16, torch.float16]
intx = IntxFakeQuantizeConfig
affine = partial(intx, is_symmetric=False)
learning = partial(intx, is_dynamic=False, range_learning=True, zero_point_precision=torch.float32)
tinygemm = partial(affine, torch.uint4, zero_point_domain=ZeroPointDomain.FLOAT)

#: By the length of a group, and the type of the input.
CONFIGS = {
    "int4": lambda size, _: intx(torch.int4, group_size=size),
    "int2": lambda size, _: intx(torch.int2, group_size=size, eps=0.02),
    "int7, own type": lambda size, _: intx(torch.int7, group_size=size, scale_precision=None),
    "int8 by channel, bfloat16": lambda *_: intx(torch.int8, "per_channel", scale_precision=torch.bfloat16),
    "int8 by token": lambda *_: affine(torch.int8, "per_token"),
    "uint8 by token, own type": lambda _, dtype: affine(
        torch.uint8, "per_token", scale_precision=None, zero_point_precision=dtype
    ),
    "int3 asymmetric": lambda size, _: affine(torch.int3, group_size=size),
    "int5 asymmetric, float zero": lambda size, _: affine(
        torch.int5, group_size=size, zero_point_precision=torch.float32
    ),
    "tinygemm": lambda size, _: tinygemm(group_size=size, zero_point_precision=torch.float32),
    "tinygemm, own type": lambda size, dtype: tinygemm(
        group_size=size, scale_precision=dtype, zero_point_precision=dtype
    ),
    "static": lambda size, _: intx(torch.int4, group_size=size, is_dynamic=False),
    "learned": lambda size, _: learning(torch.int4, group_size=size),
    "learned zero": lambda size, _: learning(torch.int4, group_size=size, is_symmetric=False),
    "int4 for bfloat16": lambda size, _: Int4WeightFakeQuantizeConfig(size, torch.bfloat16),
    "int4 for fp8": lambda size, _: Int4WeightFakeQuantizeConfig(size),
    "e4m3": lambda *_: Float8FakeQuantizeConfig(),
    "e4m3, bounded": lambda *_: Float8FakeQuantizeConfig(hp_value_lb=1.5, hp_value_ub=2.7),
    "e4m3 by column": lambda *_: Float8FakeQuantizeConfig(granularity=PerRow(0)),
    "e5m2 by tensor": lambda *_: Float8FakeQuantizeConfig(torch.float8_e5m2, PerTensor()),
    "e4m3fnuz": lambda *_: Float8FakeQuantizeConfig(torch.float8_e4m3fnuz),
}


def stock(name, x, size):
    """Ready for `x`. What it learns has moved away from where it began."""
    quantizer = FakeQuantizerBase.from_config(CONFIGS[name](size, x.dtype))
    quantizer._initialized = True
    with torch.no_grad():
        quantizer(x)
        for parameter in quantizer.parameters():
            parameter.copy_(
                parameter * 0.8 + (parameter is quantizer.zero_point) * torch.randn_like(parameter)
            )
    return quantizer


def learnable(framework, channels=None, axis=0, symmetric=False, **options):
    schemes = (
        (torch.per_channel_affine, torch.per_channel_symmetric)
        if channels
        else (torch.per_tensor_affine, torch.per_tensor_symmetric)
    )
    options |= {"quant_min": -8, "quant_max": 7, "qscheme": schemes[symmetric]} | (
        {"ch_axis": axis} if channels else {}
    )
    if framework == "torchao":
        observer = (
            pt2e.MovingAveragePerChannelMinMaxObserver if channels else pt2e.MovingAverageMinMaxObserver
        )
        return LearnableFakeQuantize(observer, dtype=torch.int8, **options)
    observer = MovingAveragePerChannelMinMaxObserver if channels else MovingAverageMinMaxObserver
    return _LearnableFakeQuantize(observer, channel_len=channels or -1, dtype=torch.qint8, **options)


def start_learning(quantizer):
    (getattr(quantizer, "enable_param_learning", None) or quantizer.enable_range_learning)()
    with torch.no_grad():
        quantizer.scale.mul_(0.7)
        quantizer.zero_point.add_(torch.linspace(-2.3, 1.4, quantizer.zero_point.numel()))
    return quantizer


def accelerated(module, **options):
    with warnings.catch_warnings(action="error", category=UserWarning):
        return bitgauge.torch.accelerate(copy.deepcopy(module), **options)


def step(module, x, gradient):
    """The result, and the gradients of the input and of each parameter that has one."""
    x = x.detach().requires_grad_()
    y = module(x)
    return y.detach(), torch.autograd.grad(
        y, [x, *(each for each in module.parameters() if each.requires_grad)], gradient
    )


def assert_same(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)


def assert_near(ours, theirs, share):
    """To a share of the largest value, since a sum's order differs."""
    for mine, exact in zip(ours, theirs, strict=True):
        torch.testing.assert_close(mine, exact, rtol=0, atol=share * float(exact.abs().max()))
