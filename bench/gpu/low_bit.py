"""Fake quantization by group and by token, beside a copy. It needs no torchao."""

from collections.abc import Iterator
from functools import partial

import torch

from bench.gpu.rig import Rig
from bench.harness import Row
from bitgauge.torch._low_bit import scheme as schemes
from bitgauge.torch._low_bit.groups import round_groups
from bitgauge.torch._low_bit.scheme import Scheme

GROUPS = Scheme(schemes.SHIFTED, schemes.MAGNITUDE, lowest=-8.0, highest=7.0, divisor=7.5)
TOKENS = Scheme(schemes.SHIFTED, schemes.SPAN_WITH_ZERO, lowest=-128.0, highest=127.0, divisor=255.0)


def bandwidth(rig: Rig) -> Iterator[Row]:
    token = rig.pick(4096, 64)
    for name, scheme, size in (
        ("4 bits in groups of 32", GROUPS, 32),
        ("8 bits by token", TOKENS, token),
        ("FP8 by token", schemes.float8(torch.float8_e4m3fn, None, None, False), token),
    ):
        for dtype in torch.float32, torch.bfloat16:
            x, case = rig.large(dtype).requires_grad_(), f"{name}, {str(dtype).removeprefix('torch.')}"
            forward = partial(round_groups, x, size, scheme)
            yield rig.bandwidth_row(f"{case}, forward", forward, 2 * x.nbytes, 65)
            backward = partial(torch.autograd.grad, forward()[0], x, torch.ones_like(x), retain_graph=True)
            yield rig.bandwidth_row(f"{case}, backward", backward, (2 + scheme.trains_range) * x.nbytes, 65)
