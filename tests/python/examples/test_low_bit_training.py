import runpy
import sys
from pathlib import Path

import tokenizers
import torch
import transformers

from bench.runtime import kernels

ROOT = Path(__file__).parents[3]


def test_the_training_example_learns_and_exports_what_it_trained(tmp_path, monkeypatch, capsys):
    text = ROOT / "LICENSE"
    words = tokenizers.ByteLevelBPETokenizer()
    words.train([str(text)], vocab_size=300, show_progress=False)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4}
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=300, tie_word_embeddings=True, **sizes)
    )
    for part in model, transformers.PreTrainedTokenizerFast(tokenizer_object=words._tokenizer):
        part.save_pretrained(tmp_path / "tiny")

    monkeypatch.setattr(
        sys,
        "argv",
        ["example", str(text), str(tmp_path / "out"), "--model", str(tmp_path / "tiny"), "--tokens", "64"],
    )
    runpy.run_path(ROOT / "examples/low_bit_training.py")
    lines = capsys.readouterr().out.splitlines()
    before, after = (float(line.partition("perplexity ")[2].split()[0]) for line in lines[1:3])
    assert after < before
    assert float(lines[-1].split()[-1]) < 1e-4
    assert kernels(tmp_path / "out/model.onnx")["MatMulNBits"] == 5  # Queries, keys and values are one.
