"""The arguments of DeepSpeed's `init_inference`: which ones are ours, need nothing done, or are refused."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

_ALIASES = {
    "kernel_inject": "replace_with_kernel_inject",
    "tp": "tensor_parallel",
    "injection_dict": "injection_policy",
    "max_tokens": "max_out_tokens",
    "min_tokens": "min_out_tokens",
    "tm": "triangular_masking",
    "ckpt_config": "checkpoint_config",
}


def _is_unset(value: Any) -> bool:
    return not value or (isinstance(value, Mapping) and value.get("enabled") is False)


def _is_one_device(value: Any) -> bool:
    return _is_unset(value) or (
        isinstance(value, Mapping)
        and value.get("tp_size", 1) == 1
        and not any(value[key] for key in value.keys() - {"tp_size", "enabled", "tp_grain_size"})
    )


def _only_names_layers(policy: Any) -> bool:
    """Such a policy says where to split a model, and so has nothing to do on one device."""
    return not policy or (
        isinstance(policy, Mapping) and all(isinstance(each, str | tuple | list) for each in policy.values())
    )


#: Arguments, the test for a value that asks nothing of us, and why any other is refused.
_RULES: tuple[tuple[str, Callable[[Any], bool], str], ...] = (
    ("mp_size training_mp_size ep_size", lambda size: size == 1, "a model is never split, so it must be 1"),
    ("tensor_parallel", _is_one_device, "a model is never split, so it may only set tp_size to 1"),
    ("mpu ep_group ep_mp_group moe zero", _is_unset, "a model is never split or offloaded"),
    (
        "checkpoint checkpoint_config base_dir save_mp_checkpoint_path set_empty_params",
        _is_unset,
        "DeepSpeed's checkpoints are not read or written; load the weights into the model first",
    ),
    ("quant quantization_setting", _is_unset, "to quantize, pass dtype=torch.int8 and calibration="),
    ("injection_policy", _only_names_layers, "transformer layers are not replaced"),
    (
        "injection_policy_tuple use_triton triton_autotune transposed_mode",
        _is_unset,
        "transformer layers are not replaced",
    ),
    ("triangular_masking return_tuple", bool, "transformer layers are not replaced"),
    ("replace_method", lambda method: not method or method == "auto", 'it must be "auto"'),
    # They size DeepSpeed's cache of keys and values. The model's own cache grows as needed.
    (
        "max_out_tokens min_out_tokens",
        lambda count: isinstance(count, int) and count > 0,
        "it must be a positive integer",
    ),
)


def _read(config: Any) -> Mapping[str, Any]:
    if isinstance(config, str | os.PathLike):
        try:
            config = json.loads(Path(config).read_bytes())
        except ValueError as error:
            raise ValueError(f"init_inference: config {str(config)!r} is not JSON: {error}") from None
    if not isinstance(config, Mapping):
        raise TypeError(
            f"init_inference: config must be a dict, or a JSON file of one, but is {type(config).__name__}"
        )
    return config


def merged_arguments(config: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """`config` and `keywords` together, under our names, and without those that only DeepSpeed has."""
    merged: dict[str, Any] = {}
    for given, value in (*_read({} if config is None else config).items(), *keywords.items()):
        name = _ALIASES.get(given, given)
        if name in merged and merged[name] != value:
            raise ValueError(f"init_inference: {name} is given twice, as {merged[name]!r} and as {value!r}")
        merged[name] = value
    for names, is_harmless, reason in _RULES:
        for name in names.split():
            if name in merged and not is_harmless(value := merged.pop(name)):
                raise ValueError(f"init_inference: {name}={value!r} is not supported: {reason}")
    return merged
