"""One observation of a batch that is spread over ranks."""

from typing import Any

from torch import Tensor

from bitgauge import _core
from bitgauge.torch._bridge import capsule, on_host, stream_of
from bitgauge.torch._ranks.shard import Shard, shard_of
from bitgauge.torch._ranks.step import open_step, repeats_step


def measure(
    shard: Shard, axis: int | None, channels: int, state: list[Any] | None = None
) -> _core.Measurement:
    """The extremes of all shards, and of every rank's `state`, the capsules of a range, if that is given."""
    measurement = _core.Measurement(shard.channels or channels)
    try:
        measurement.add(capsule(shard.values), axis, shard.positions, stream_of(shard.values))
        if state:
            measurement.add_range(state)
    except (TypeError, ValueError):
        # The other ranks are waiting for this one.
        measurement.refused = True
        _core.merge_measurements([measurement], shard.all_reduce)
        raise
    _core.merge_measurements([measurement], shard.all_reduce)
    return measurement


def observe_range(observer: Any, x: Tensor, may_wait: bool = True) -> None:
    """For an observer that needs only the extremes of each batch, and takes them through `_take`."""
    link, axis = observer._link, observer._axis()
    if repeats_step(link, observer):
        return
    step = open_step(link, observer, x)
    if step and may_wait:
        step.measure(observer, x)
    else:
        observer._take(measure(shard_of(x, link, axis), axis, observer._channels()))


def observe_histogram(observer: Any, x: Tensor) -> None:
    """Agrees on the range, so that all ranks count in the same bins, and then sums the counts."""
    shard = shard_of(x, observer._link)
    *common, common_bins = (capsule(each) for each in observer._common_histogram())
    with on_host(*observer._range(), observer.histogram) as (*state, bins):
        measurement = measure(shard, None, 1, state)
        histograms = [(state, bins), (common, common_bins)]
        measurement.update_histograms(
            capsule(shard.values),
            histograms,
            observer.upsample_rate,
            shard.all_reduce,
            stream_of(shard.values),
        )
    observer._common_non_finite += measurement.non_finite


def observe_sketch(observer: Any, x: Tensor) -> None:
    shard = shard_of(x, observer._link)
    batch = _core.Sketch()
    try:
        batch.observe(capsule(shard.values), stream_of(shard.values))
    except (TypeError, ValueError):
        _core.merge_sketch(batch.state(), True, shard.all_reduce)
        raise
    if shard.all_reduce.groups:
        batch = _core.Sketch(_core.merge_sketch(batch.state(), False, shard.all_reduce))
    observer._sketch.merge(batch)
    if observer._common is None:
        observer._common = batch
    else:
        observer._common.merge(batch)
