"""Which of the frameworks' low-bit fake quantizers we have a subclass for."""

import importlib
from typing import Any

import torch

_QAT = "torchao.quantization.qat.fake_quantizer"
_OURS = {
    f"{_QAT}.IntxFakeQuantizer": ("qat", "IntxFakeQuantizer"),
    f"{_QAT}.FakeQuantizer": ("qat", "IntxFakeQuantizer"),
    f"{_QAT}.Int4WeightFakeQuantizer": ("qat", "Int4WeightFakeQuantizer"),
    f"{_QAT}.Float8FakeQuantizer": ("qat", "Float8FakeQuantizer"),
    "torch.ao.quantization._learnable_fake_quantize._LearnableFakeQuantize": (
        "learnable",
        "LearnableFakeQuantize",
    ),
    "torchao.quantization.pt2e.learnable_fake_quantize.LearnableFakeQuantize": (
        "learnable_pt2e",
        "LearnableFakeQuantize",
    ),
}


def subclass_for(module: torch.nn.Module) -> type[torch.nn.Module] | None:
    place = _OURS.get(f"{type(module).__module__}.{type(module).__qualname__}")
    if place is None:
        return None
    ours: Any = getattr(importlib.import_module(f"{__package__}.{place[0]}"), place[1])
    return ours if not hasattr(ours, "takes") or ours.takes(module.config) else None


def is_ours(module: torch.nn.Module) -> bool:
    return type(module).__module__.startswith(f"{__package__}.")


def is_left_alone(module: torch.nn.Module) -> bool:
    """Whether it is a fake quantizer of torchao's training, or a layer with one built in, that stays slow."""
    name, home = type(module).__name__, type(module).__module__
    return home == _QAT or (home.startswith("torchao.prototype.qat") and "FakeQuantized" in name)
