"""A fake quantizer's call on a batch that is spread over ranks."""

from typing import Any

import torch
from torch import Tensor

from bitgauge.torch import _operators
from bitgauge.torch._bridge import is_eager
from bitgauge.torch._observer_base import Observer
from bitgauge.torch._ranks.observe import observe_range
from bitgauge.torch._ranks.shard import map_shards, summed, whole
from bitgauge.torch._ranks.step import needs_only_extremes, open_step, repeats_step, switches_of
from bitgauge.torch._ranks.switches import Switches


def quantize_globally(quantizer: Any, original: Tensor) -> Tensor:
    observer = quantizer._modules["activation_post_process"]
    enabled = quantizer._buffers["fake_quant_enabled"]
    switches = switches_of(quantizer)
    if not (switches.observing or switches.quantizing):
        return original
    x = summed(original)
    grid = _track(quantizer, observer, x, switches)
    if grid is None or not switches.quantizing:
        return original
    settings = (
        quantizer.ch_axis if quantizer.is_per_channel else None,
        observer.quant_min,
        observer.quant_max,
    )

    def quantize(values: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
        return _operators.fake_quantize(values, scale, zero_point, enabled, *settings, is_eager(values))

    return map_shards(x, quantize, *grid, settings[0])


def _track(quantizer: Any, observer: Any, x: Tensor, switches: Switches) -> tuple[Tensor, Tensor] | None:
    """The scale and zero point to use, or None while the first range waits for the end of its step."""
    observing = switches.observing
    link = getattr(observer, "_link", None) if observing and needs_only_extremes(observer) else None
    step = repeats_step(link, quantizer)
    if step is None:
        if observing:
            _observe(quantizer, observer, x)
        elif quantizer.is_per_channel and needs_only_extremes(observer):
            observer._make_room(x.shape[observer._axis()])
            quantizer._match_channels(observer)
        if getattr(switches, quantizer._refreshed_if):
            quantizer._refresh()
        scale, zero_point = quantizer._buffers["scale"], quantizer._buffers["zero_point"]
        step = open_step(link, quantizer, x)
        if step is None:
            return scale, zero_point
        if switches.known_to_have_range or observer._has_range():
            # The buffers move on at the end of the step, before checkpointing runs this call again.
            step.used[quantizer] = scale.clone(), zero_point.clone()
    grid: tuple[Tensor, Tensor] | None = step.used[quantizer]
    return grid


def _observe(quantizer: Any, observer: Any, x: Tensor) -> None:
    if quantizer._can_track(observer):
        observe_range(observer, x)
    elif isinstance(observer, Observer):
        # `detach` would hide that a tensor is a parameter.
        with torch.no_grad():
            observer(x)
    else:
        # Someone else's observer knows nothing of shards.
        observer(whole(x.detach()))
