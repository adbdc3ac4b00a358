"""Casts a model to another float type, except for the tensors that must keep their precision."""

import copy
import itertools
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor


def _named_tensors(module: torch.nn.Module) -> Iterator[tuple[str, Tensor]]:
    return itertools.chain(
        module.named_parameters(remove_duplicate=False), module.named_buffers(remove_duplicate=False)
    )


def _types_when_loaded(model: Any, dtype: torch.dtype) -> dict[str, torch.dtype]:
    """What `from_pretrained(dtype=dtype)` gives each tensor of a Transformers model.

    Only the constructor knows which tensors follow `dtype`, so this builds a twin that has no memory.
    """
    try:
        with torch.device("meta"), warnings.catch_warnings(action="ignore"):
            twin = type(model)._from_config(copy.deepcopy(model.config), dtype=dtype)
        types = {name: each.dtype for name, each in _named_tensors(twin) if each.is_floating_point()}
    except Exception:  # A subclass may need more arguments, or real tensors. The general rules serve it.
        types = {}
    patterns = [*(getattr(model, "_keep_in_fp32_modules_strict", None) or ())]
    if dtype == torch.float16:
        patterns += getattr(model, "_keep_in_fp32_modules", None) or ()
    if dtype.itemsize < 4:
        for name in model.state_dict():
            if any(re.search(pattern.replace("*", ".*"), name) for pattern in patterns):
                types[name] = torch.float32
    return types


def _is_quantizer(module: torch.nn.Module) -> bool:
    """An observer or a fake quantizer. Those for torchao's training have no `calculate_qparams`."""
    return hasattr(module, "calculate_qparams") or type(module).__name__.endswith("FakeQuantizer")


def _exceptions(module: torch.nn.Module, dtype: torch.dtype) -> dict[str, torch.dtype]:
    """The tensors that do not become `dtype`, and the type of each."""
    types = {name: each.dtype for name, each in _named_tensors(module) if each.is_complex()}
    transformers = sys.modules.get("transformers.modeling_utils")
    loaded: dict[str, torch.dtype] = {}
    covered: list[str] = []
    for path, part in module.named_modules():
        prefix = f"{path}." if path else ""
        # A position multiplies the error of a rotary frequency, and a level that of a scale.
        kept = {name: each for name, each in part.named_buffers(recurse=False) if name.endswith("inv_freq")}
        if _is_quantizer(part):
            kept |= dict(_named_tensors(part))
        types |= {prefix + name: each.dtype for name, each in kept.items()}
        is_outermost = not prefix.startswith(tuple(covered))
        if transformers and isinstance(part, transformers.PreTrainedModel) and is_outermost:
            covered.append(prefix)
            loaded |= {prefix + name: each for name, each in _types_when_loaded(part, dtype).items()}
    return {name: each for name, each in (types | loaded).items() if each != dtype}


def cast(module: torch.nn.Module, dtype: torch.dtype, device: Any) -> None:
    """`module.to(device, dtype)`, in place."""
    types = _exceptions(module, dtype)
    originals = {
        name: each.detach()
        for name, each in _named_tensors(module)
        if name in types and (each.is_floating_point() or each.is_complex())
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Casting complex values")
        module.to(device=device, dtype=dtype)
    for name, each in _named_tensors(module):
        if name in originals and each.dtype != types[name]:
            each.data = originals[name].to(each.device, types[name])
