"""Tiny decoders of each family, with random weights, as Optimum exports them.

Optimum needs packages of its own, so `export` runs this file as a program.
"""

import subprocess
import sys
from pathlib import Path

LAYERS = 2
#: Longer than any sequence that the command tries by itself.
WINDOW = 20

_COMMON = {
    "vocab_size": 96,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    # With the usual 0.02, attention would be nearly even, and its faults would hardly show.
    "initializer_range": 0.2,
}
_GEMMA = {"head_dim": 32, "sliding_window": WINDOW, "query_pre_attn_scalar": 50}
_LONG_ROPE = {"type": "longrope", "short_factor": [1.5] * 6, "long_factor": [3.0] * 6}

#: By transformers' name for the family.
FAMILIES = {
    "llama": {},
    "qwen2": {},
    "qwen3": {"head_dim": 32},
    "gemma": {"head_dim": 32, "num_key_value_heads": 1},
    "gemma2": _GEMMA | {"attn_logit_softcapping": 2.0},
    "gemma3_text": _GEMMA | {"layer_types": ["sliding_attention", "full_attention"]},
    "phi": {"num_key_value_heads": 4, "partial_rotary_factor": 0.5},
    "phi3": {
        "partial_rotary_factor": 0.75,
        "original_max_position_embeddings": 32,
        "rope_scaling": _LONG_ROPE,
    },
    "gpt2": {"scale_attn_by_inverse_layer_idx": True},
}
#: Each is a family, its attention, other settings, and arguments of the exporter.
MODELS = {
    f"{family}-{attention}": (family, attention, {}, {})
    for family in FAMILIES
    for attention in ("sdpa", "eager")
} | {
    "gpt2-opset14": ("gpt2", "eager", {}, {"opset": 14}),
    "llama-float16": ("llama", "sdpa", {"dtype": "float16"}, {}),
    "llama-odd-heads": ("llama", "sdpa", {"head_dim": 12}, {}),
}


def export(folder):
    """Makes a folder within `folder` for each of `MODELS`."""
    from tools.exports import environment

    done = subprocess.run(
        [sys.executable, "-P", __file__, folder],
        env=environment(),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return folder


def _export_all(folder):
    import torch
    from optimum.exporters.onnx import onnx_export_from_model
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.set_num_threads(1)
    for name, (family, attention, settings, arguments) in MODELS.items():
        torch.manual_seed(0)
        config = AutoConfig.for_model(family, **_COMMON | FAMILIES[family] | settings)
        model = AutoModelForCausalLM.from_config(config, attn_implementation=attention).eval()
        for each in model.parameters():
            if each.dim() == 1:
                each.data += 0.2 * torch.randn_like(each)
        onnx_export_from_model(
            model, folder / name, task="text-generation-with-past", do_validation=False, **arguments
        )


if __name__ == "__main__":
    _export_all(Path(sys.argv[1]))
