"""Checkpoints that users hold must load in every later release, so stored_states.json is only added to."""

import json
from functools import partial
from pathlib import Path

import pytest
import torch

import bitgauge.torch as ours
from bitgauge import oneflow
from observers.support import assert_same, state_from

PER_CHANNEL = {"observer": ours.MovingAveragePerChannelMinMaxObserver, "qscheme": torch.per_channel_affine}
MODULES = {
    "min-max": ours.MinMaxObserver,
    "moving average": ours.MovingAverageMinMaxObserver,
    "per channel": ours.PerChannelMinMaxObserver,
    "moving average per channel": ours.MovingAveragePerChannelMinMaxObserver,
    "histogram": partial(ours.HistogramObserver, 8),
    "fake quantize": ours.FakeQuantize,
    "fake quantize per channel": partial(ours.FakeQuantize, **PER_CHANNEL),
    "fake quantize with a sketch": partial(ours.FakeQuantize, ours.SketchObserver),
    "fused": ours.FusedMovingAvgObsFakeQuantize,
    "fused per channel": partial(ours.FusedMovingAvgObsFakeQuantize, **PER_CHANNEL),
    "OneFlow's moving average": partial(oneflow.MovingAverageMinMaxObserver, 10),
}
BATCHES = torch.tensor([[[1, -2, 0], [0.5, 3, 3]], [[4, -1, 0], [-6, 2, 1]], [[2, 2, -3], [7, 0, 1]]])


def feed(module, batches):
    """Returns the last result."""
    step = (torch.zeros(1, dtype=torch.int64),) * isinstance(module, oneflow.MovingAverageMinMaxObserver)
    return [module(x, *step) for x in batches][-1]


def stored(name):
    """What the module held after the first two batches."""
    return state_from(json.loads(Path(__file__).with_name("stored_states.json").read_text())[name])


@pytest.mark.parametrize("name", MODULES)
def test_a_stored_state_loads_whole_and_goes_on_as_if_never_saved(name):
    loaded, unbroken = MODULES[name](), MODULES[name]()
    loaded.load_state_dict(stored(name))
    assert_same(dict(loaded.state_dict()), stored(name))
    assert_same(feed(loaded, BATCHES[2:]), feed(unbroken, BATCHES))
    assert_same(loaded.state_dict(), unbroken.state_dict())
