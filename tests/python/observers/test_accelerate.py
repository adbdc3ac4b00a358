"""What `accelerate` says."""

import warnings

import pytest
import torch
import torch.ao.quantization as stock

import bitgauge.torch as ours

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::UserWarning", "ignore::FutureWarning"
)


def test_a_model_with_nothing_to_swap_gets_a_warning():
    with pytest.warns(UserWarning, match="accelerate: Linear has no observer.*replace$") as caught:
        ours.accelerate(torch.nn.Linear(2, 2))
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="leaves PlaceholderObserver alone"):
        ours.accelerate(torch.nn.Sequential(stock.PlaceholderObserver()))
    with warnings.catch_warnings(action="error"):
        ours.accelerate(ours.accelerate(torch.nn.Sequential(stock.MinMaxObserver())))
