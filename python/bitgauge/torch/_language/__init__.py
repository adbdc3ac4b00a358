"""Causal language models of transformers, quantized with their cache. Only the submodules import that."""

import sys

import torch

from bitgauge.torch._engine import Wrapper


def causal_language_model(module: torch.nn.Module) -> torch.nn.Module | None:
    """The module, or the one inside an engine, if it writes tokens from tokens alone."""
    while isinstance(module, Wrapper):
        module = module.module
    if "transformers" not in sys.modules or not hasattr(module, "generation_config"):
        return None
    from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

    # An adapter, or code that comes with a checkpoint, is not in the table.
    names = [each.__name__ for each in type(module).__mro__]
    is_causal = any(
        name.endswith("ForCausalLM") or name in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values() for name in names
    )
    return module if is_causal else None
