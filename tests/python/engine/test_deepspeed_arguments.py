"""Calls that were written for DeepSpeed's `init_inference`."""

import json

import pytest
import torch

import bitgauge
import bitgauge.torch


def model():
    return torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.AdaptiveAvgPool1d(2))


@pytest.mark.parametrize(
    "arguments",
    [
        {"mp_size": 1, "checkpoint": None, "replace_method": "auto"},
        {"tensor_parallel": {"tp_size": 1}, "max_out_tokens": 2048, "min_tokens": 1},
        {"tp": {"enabled": False, "tp_size": 2}, "injection_policy": {torch.nn.Linear: ("attention.o",)}},
    ],
)
def test_arguments_that_ask_for_one_device_are_taken(arguments):
    engine = bitgauge.init_inference(model(), dtype=torch.half, **arguments)
    assert engine(torch.ones(1, 4)).dtype == torch.half


def test_config_is_a_dict_or_a_file(tmp_path):
    config = {"dtype": "bf16", "kernel_inject": True, "tensor_parallel": {"tp_size": 1}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    for engine in (
        bitgauge.init_inference(model(), config),
        bitgauge.init_inference(model(), str(tmp_path / "config.json")),
        bitgauge.init_inference(model(), config=config, replace_with_kernel_inject=True),
        bitgauge.init_inference(model(), config=tmp_path / "config.json"),
    ):
        assert engine(torch.ones(1, 4)).dtype == torch.bfloat16
        assert type(engine.module[1]) is bitgauge.torch.AdaptiveAvgPool1d


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"mp_size": 2}, ValueError, "mp_size=2 is not supported"),
        ({"config": {"tp": {"tp_size": 4}}}, ValueError, "tensor_parallel=.* is not supported"),
        ({"checkpoint": "checkpoint.json"}, ValueError, "checkpoint=.*load the weights"),
        ({"dtype": torch.int8, "quantization_setting": (8, True)}, ValueError, "quantization_setting="),
        ({"injection_policy": {torch.nn.Linear: object}}, ValueError, "injection_policy="),
        ({"max_out_tokens": 0}, ValueError, "max_out_tokens=0 .* positive"),
        ({"dtype": "fp16", "config": {"dtype": "bf16"}}, ValueError, "dtype is given twice"),
        ({"config": {"tensor_paralel": {}}}, TypeError, "'tensor_paralel' is no argument"),
        ({"config": 3}, TypeError, "config must be a dict"),
        ({"config": __file__}, ValueError, "is not JSON"),
    ],
)
def test_the_rest_is_refused_by_name(arguments, error, message):
    with pytest.raises(error, match=message):
        bitgauge.init_inference(model(), **arguments)
