"""Between an observer's buffers and the copy of them that `synchronize` merges."""

import torch
from torch import Tensor

from bitgauge import _core


def seen_of(
    non_finite: int, low: Tensor | None = None, high: Tensor | None = None, bins: Tensor | None = None
) -> _core.Seen:
    seen = _core.Seen()
    seen.non_finite = non_finite
    seen.min, seen.max, seen.bins = (
        [] if each is None else each.flatten().tolist() for each in (low, high, bins)
    )
    return seen


def write_seen(
    seen: _core.Seen, low: Tensor, high: Tensor, non_finite: Tensor, bins: Tensor | None = None
) -> None:
    """The buffers must have the right length."""
    # Buffers that were made under inference mode can be changed only there.
    with torch.inference_mode():
        non_finite.fill_(seen.non_finite)
        for buffer, numbers in ((low, seen.min), (high, seen.max), (bins, seen.bins)):
            if buffer is not None:
                buffer.copy_(torch.tensor(numbers, dtype=buffer.dtype).view(buffer.shape))
