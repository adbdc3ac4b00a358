"""Fake quantization by group on the device, against the CPU's kernels, which follow torchao."""

import pytest
import torch

from bitgauge.torch import _bridge
from bitgauge.torch._low_bit import scheme as schemes
from bitgauge.torch._low_bit.groups import round_groups
from bitgauge.torch._low_bit.scheme import Scheme

# Each divisor is a power of two, so that it does not matter that a GPU multiplies by its reciprocal.
SCHEMES = {
    "symmetric": Scheme(schemes.SHIFTED, schemes.MAGNITUDE, lowest=-8.0, highest=7.0, divisor=8.0),
    "by token": Scheme(schemes.SHIFTED, schemes.SPAN_WITH_ZERO, lowest=-128.0, highest=127.0, divisor=256.0),
    "about the middle": Scheme(schemes.ABOUT_MIDDLE, schemes.SPAN_ABOUT_MIDDLE, highest=15.0, divisor=16.0),
    "with offsets": Scheme(
        schemes.FROM_LEAST, schemes.SPAN_FROM_LEAST, trains_range=1, highest=15.0, divisor=16.0
    ),
    "fp8": schemes.float8(torch.float8_e4m3fn, None, None, False)._replace(divisor=512.0),
    "learned": Scheme(schemes.LEARNED, lowest=-8.0, highest=7.0),
}


def both_passes(scheme, size, x, gradient):
    leaves = [x.detach().requires_grad_()]
    if scheme.range == schemes.GIVEN:
        leaves += [
            torch.full((x.numel() // size,), each, device=x.device, requires_grad=True) for each in (0.2, 1.3)
        ]
    y = round_groups(leaves[0], size, scheme, *leaves[1:])[0]
    return [each.cpu() for each in (y.detach(), *torch.autograd.grad(y, leaves, gradient))]


@pytest.mark.small
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", SCHEMES)
def test_both_passes_equal_the_cpus(device, name, dtype, monkeypatch):
    for groups, size in (300, 32), (7, 27), (5, 4104):
        x, gradient = torch.randn(2, groups, size).to(dtype)
        found = both_passes(SCHEMES[name], size, x.to(device), gradient.to(device))
        with monkeypatch.context() as patch:
            patch.setattr(_bridge, "_twin_stream", None)
            expected = both_passes(SCHEMES[name], size, x, gradient)
        torch.testing.assert_close(found[0], expected[0], rtol=0, atol=0)
        torch.testing.assert_close(found[1:], expected[1:], rtol=0.01, atol=1e-3)
