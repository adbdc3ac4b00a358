"""Observers on 1 to 4 processes. The cases are in the modules beside this one."""

import pytest
import torch
import torch.distributed as dist

import bitgauge.torch as ours
from bitgauge import oneflow
from bitgauge.torch._ranks.group import device_for
from ranks.harness import cases, outcomes


@pytest.mark.parametrize("name", cases())
@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_case(size, name):
    if complaints := outcomes(size)[name]:
        pytest.fail(complaints, pytrace=False)


@pytest.mark.parametrize(
    "make", [ours.MinMaxObserver, ours.SketchObserver, ours.FakeQuantize, oneflow.MovingAverageMinMaxObserver]
)
def test_a_process_group_must_be_one(make):
    with pytest.raises(TypeError, match=r"process_group must be .* but is str"):
        make(process_group="world")


def test_accelerate_checks_its_arguments_before_it_changes_the_model():
    model = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1))
    with pytest.raises(ValueError, match="needs a process_group"):
        ours.accelerate(model, sync="step")
    with pytest.raises(ValueError, match="but is 'epoch'"):
        ours.accelerate(model, sync="epoch")
    with pytest.raises(TypeError, match="but is bool"):
        ours.accelerate(model, process_group=True)
    assert type(model[0]) is torch.nn.AdaptiveAvgPool2d


def test_a_script_that_synchronizes_also_runs_as_one_process():
    observer = ours.MinMaxObserver()
    observer(torch.tensor([1.0, 2.0]))
    ours.synchronize(observer)
    assert (observer.min_val, observer.max_val) == (1, 2)


def test_synchronize_refuses_a_model_with_nothing_to_merge():
    with pytest.raises(ValueError, match=r"call accelerate\(model\) first"):
        ours.synchronize(torch.nn.Linear(1, 1))
    with pytest.raises(TypeError, match="but got dict"):
        ours.synchronize({})


@pytest.mark.parametrize(("backends", "device"), [("cuda:nccl", "cuda"), ("cuda:nccl,cpu:gloo", "cpu")])
def test_statistics_go_to_a_device_that_the_back_end_serves(monkeypatch, backends, device):
    monkeypatch.setattr(dist, "get_backend_config", lambda _: backends)
    assert device_for(None) == device_for(None, torch.device("cpu")) == device
    assert device_for(None, torch.device("cuda", 2)) == {"cuda": "cuda:2", "cpu": "cpu"}[device]
