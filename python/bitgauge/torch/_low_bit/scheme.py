"""How a group of values is rounded. `src/core/low_bit.h` explains each field and choice."""

import math
from typing import NamedTuple

import torch

from bitgauge.torch._bridge import clamp_passes_bounds

# Plain numbers, since an operator carries them.
SHIFTED, LEARNED, ABOUT_MIDDLE, FROM_LEAST, FLOAT8 = range(5)
GIVEN, MAGNITUDE, SPAN_WITH_ZERO, SPAN_ABOUT_MIDDLE, SPAN_FROM_LEAST = range(5)
TYPES = {torch.float16: 0, torch.bfloat16: 1, torch.float32: 2, torch.int32: 3, torch.int64: 3}


class Scheme(NamedTuple):
    rounding: int
    range: int = GIVEN
    scale_type: int = TYPES[torch.float32]
    zero_type: int = TYPES[torch.float32]
    trains_range: int = 0
    has_habit: int = 0
    #: torchao's gradients come from `torch.clamp`.
    stops_at_bounds: int = int(not clamp_passes_bounds())
    mantissa_bits: int = 0
    least_normal: float = 0.0
    lowest: float = 0.0
    highest: float = 0.0
    divisor: float = 1.0
    least_span: float = 0.0
    greatest_span: float = math.inf
    least_scale: float = 0.0


def as_lists(scheme: Scheme) -> tuple[list[int], list[float]]:
    return list(scheme[:8]), list(scheme[8:])


def is_masked(scheme: Scheme) -> bool:
    return not scheme.trains_range and scheme.rounding in (SHIFTED, ABOUT_MIDDLE)


def with_given_range(scheme: Scheme) -> Scheme:
    return Scheme(scheme.rounding, GIVEN, scheme.scale_type, scheme.zero_type, 0, *scheme[5:])


def float8(
    dtype: torch.dtype, least_span: float | None, greatest_span: float | None, has_habit: bool
) -> Scheme:
    facts = torch.finfo(dtype)
    return Scheme(
        FLOAT8,
        MAGNITUDE,
        trains_range=1,
        has_habit=int(has_habit),
        mantissa_bits=2 if dtype in (torch.float8_e5m2, torch.float8_e5m2fnuz) else 3,
        least_normal=facts.tiny,
        lowest=-facts.max,
        highest=facts.max,
        divisor=facts.max,
        least_span=0.0 if least_span is None else float(least_span),
        greatest_span=math.inf if greatest_span is None else float(greatest_span),
    )
