"""`init_inference`: chooses the engine for a model."""

import os
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bitgauge._deepspeed import merged_arguments

if TYPE_CHECKING:
    from bitgauge._engine import Placement

_SHORT_NAMES = {
    "fp16": "float16",
    "half": "float16",
    "bf16": "bfloat16",
    "bfloat": "bfloat16",
    "fp32": "float32",
    "float": "float32",
}
_INTEGER_TYPES = ("int8", "int4")
_TYPES = ("float16", "bfloat16", "float32", "float64", *_INTEGER_TYPES)


def _type_name(dtype: Any) -> str:
    """For a PyTorch type, a NumPy type or a word."""
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    name = _SHORT_NAMES.get(name, name)
    if name not in _TYPES:
        raise ValueError(f"init_inference: dtype must be one of {', '.join(_TYPES)}, but is {dtype!r}")
    return name


def init_inference(
    model: Any,
    dtype: Any = None,
    replace_with_kernel_inject: bool = False,
    enable_cuda_graph: bool = False,
    calibration: Any = None,
    *,
    device: Any = None,
    threads: int = 0,
    config: Any = None,
    **options: Any,
) -> Any:
    """A callable engine with `profile_model_time()` and `model_times()`, for an ONNX path or a module.

    A module is put in evaluation mode, cast to `dtype` and moved to `device`, in place. With
    `dtype=torch.int8` or `"int4"`, and `calibration`, an iterable of batches, the model is quantized and runs
    on ONNX Runtime with `threads` threads; `options` then go to `bitgauge.quantize`, and `save(path)` keeps
    it. A causal language model of transformers keeps its `generate`, and its `calibration` is optional:
    tokens, strings or a file of text.

    `replace_with_kernel_inject` runs an INT8 model with bitgauge's own operators, which are faster.

    `config` holds arguments in a dict or a JSON file. DeepSpeed's are taken too, or refused by name.
    """
    if config is None and (isinstance(dtype, Mapping) or str(dtype).endswith(".json")):
        dtype, config = None, dtype  # DeepSpeed has `config` in second place.
    named = {
        "dtype": dtype,
        "replace_with_kernel_inject": replace_with_kernel_inject or None,
        "enable_cuda_graph": enable_cuda_graph or None,
        "calibration": calibration,
        "device": device,
        "threads": threads or None,
    }
    options = merged_arguments(
        config, {key: each for key, each in named.items() if each is not None} | options
    )
    dtype, calibration, device = (options.pop(key, None) for key in ("dtype", "calibration", "device"))
    replace_with_kernel_inject = options.pop("replace_with_kernel_inject", False)
    enable_cuda_graph, threads = options.pop("enable_cuda_graph", False), options.pop("threads", 0)

    name = None if dtype is None else _type_name(dtype)
    quantizes = name in _INTEGER_TYPES
    if not quantizes and calibration is not None:
        raise ValueError('init_inference: calibration needs dtype=torch.int8 or "int4"')
    if not quantizes and options:
        raise TypeError(
            f"init_inference: {min(options)!r} is no argument, or is one only with dtype int8 or int4"
        )
    if name == "int4" and options.setdefault("bits", 4) != 4:
        raise ValueError(f"init_inference: dtype int4 means bits=4, but bits is {options['bits']!r}")
    torch = sys.modules.get("torch")
    is_module = torch is not None and isinstance(model, torch.nn.Module)
    if not is_module and not isinstance(model, str | os.PathLike):
        raise TypeError(
            f"init_inference: needs an ONNX path or a torch.nn.Module, but got {type(model).__name__}"
        )

    if is_module and not quantizes:
        from bitgauge.torch._engine import ModuleEngine

        if threads:
            raise ValueError(
                "init_inference: a float module runs on PyTorch's threads; use torch.set_num_threads"
            )
        return ModuleEngine(model, name, replace_with_kernel_inject, enable_cuda_graph, device)

    if enable_cuda_graph:
        warnings.warn("init_inference: enable_cuda_graph has no effect on ONNX Runtime", stacklevel=2)
    from bitgauge._engine import Placement

    placement = Placement("cpu" if device is None else str(device), threads, bool(replace_with_kernel_inject))
    if placement.inject and placement.device != "cpu":
        warnings.warn("init_inference: replace_with_kernel_inject has no effect off the CPU", stacklevel=2)
        placement = placement._replace(inject=False)
    if placement.device.startswith("cuda") and name in ("int8", "int4"):
        warnings.warn(
            "init_inference: ONNX Runtime's CUDA provider computes a quantized model's layers in float",
            stacklevel=2,
        )
    engine = _on_onnx_runtime(model, is_module, name, calibration, placement, options)
    if placement.inject and (objection := _objection_to_injection(engine)):
        warnings.warn(f"init_inference: replace_with_kernel_inject {objection}", stacklevel=2)
    return engine


def _objection_to_injection(engine: Any) -> str:
    if not engine.injected:
        return "found nothing to replace; it serves 8-bit layers"
    floats = engine.summary["float_nodes"] if engine.summary else []
    if slow := sum(node["reason"] == "it would be slower in integers" for node in floats):
        return (
            f'would gain more with target="injected": {slow} layer(s) compute in float only for the sake of '
            "stock ONNX Runtime"
        )
    return ""


def _on_onnx_runtime(
    model: Any,
    is_module: bool,
    name: str | None,
    calibration: Any,
    placement: "Placement",
    options: dict[str, Any],
) -> Any:
    """`name` is that of the type."""
    if is_module:
        from bitgauge.torch._language import causal_language_model

        if (language_model := causal_language_model(model)) is not None:
            from bitgauge.torch._language.engine import language_engine

            return language_engine(language_model, calibration, placement, options)
    # Blocks can be rounded without data, but a module is traced on its first batch.
    if calibration is None and (is_module or name == "int8"):
        raise ValueError(f"init_inference: dtype {name} needs calibration=, an iterable of batches")
    if is_module:
        from bitgauge.torch._int8_engine import Int8Engine

        return Int8Engine(model, calibration, placement, options)
    from bitgauge._engine import OnnxEngine

    if name in _INTEGER_TYPES:
        return OnnxEngine._quantized(Path(model), calibration, placement, options)
    if name not in (None, "float32"):
        raise ValueError(
            f"init_inference: an ONNX model cannot be cast to {name}; it runs as it is, or in int8 or int4"
        )
    return OnnxEngine(Path(model), placement)
