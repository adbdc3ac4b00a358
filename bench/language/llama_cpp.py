"""llama.cpp's quantizer. Weights go from onnxruntime-genai's float Llama to GGUF, and back to be scored."""

import json
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from bench.harness import Skip
from bench.language import texts
from tools import packages
from tools.decoding import Array

#: The later of two builds can choose other formats, so the build is part of the result.
BUILD = 9222


def run(program: str, *arguments: object) -> None:
    try:
        programs = packages.programs("llama.cpp", f"llama.cpp={BUILD}=cpu*")
    except (FileNotFoundError, subprocess.CalledProcessError) as error:
        raise Skip(f"llama.cpp could not be installed: {error}") from error
    command = [str(programs / program), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{command} failed:\n{done.stderr[-2000:]}")


def gguf_package() -> Any:
    packages.make_importable("gguf", "gguf==0.19.0")
    import gguf

    return gguf


@dataclass(frozen=True)
class Piece:
    """A tensor of GGUF, which is some rows of the transpose of a weight of the ONNX file."""

    name: str
    weight: str
    rows: slice
    #: For queries and keys. llama.cpp rotates neighbouring channels, where ONNX rotates a head's two halves.
    head_size: int = 0

    def view(self, weights: dict[str, Array]) -> Array:
        """It has the tensor's values in their order, and can be written to."""
        rows = weights[self.weight].T[self.rows]
        if self.head_size:
            return rows.reshape(-1, 2, self.head_size // 2, rows.shape[1]).swapaxes(1, 2)
        return rows


def pieces(config: dict[str, Any]) -> Iterator[Piece]:
    depth, size, whole = config["num_hidden_layers"], config["head_dim"], slice(None)
    keys, shared = config["num_attention_heads"] * size, config["num_key_value_heads"] * size
    yield Piece("token_embd", "lm_head.MatMul.weight", whole)
    yield Piece("output_norm", f"model.layers.{depth}.final_norm_layernorm.weight", whole)
    plain = {
        "attn_norm": "input_layernorm",
        "attn_output": "attn.o_proj.MatMul",
        "ffn_norm": "post_attention_layernorm",
        **{f"ffn_{part}": f"mlp.{part}_proj.MatMul" for part in ("gate", "up", "down")},
    }
    for at in range(depth):
        joined = f"model.layers.{at}.attn.qkv_proj.MatMul.weight"
        yield Piece(f"blk.{at}.attn_q", joined, slice(keys), size)
        yield Piece(f"blk.{at}.attn_k", joined, slice(keys, keys + shared), size)
        yield Piece(f"blk.{at}.attn_v", joined, slice(keys + shared, None))
        for name, weight in plain.items():
            yield Piece(f"blk.{at}.{name}", f"model.layers.{at}.{weight}.weight", whole)


def weights_of(model: onnx.ModelProto) -> dict[str, Array]:
    return {each.name: numpy_helper.to_array(each).copy() for each in model.graph.initializer}


def write_float(source: Path, config: dict[str, Any], output: Path) -> None:
    """conda-forge's package has no converter. `config` is transformers' for the folder `source`."""
    gguf = gguf_package()
    writer = gguf.GGUFWriter(output, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(config["head_dim"])
    writer.add_rope_freq_base(config["rope_theta"])

    described = json.loads((source / "tokenizer.json").read_text(encoding="utf-8"))
    vocabulary, special = described["model"]["vocab"], {each["id"] for each in described["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types(
        [kinds.CONTROL if at in special else kinds.NORMAL for at in range(len(vocabulary))]
    )
    writer.add_token_merges([" ".join(pair) for pair in described["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)

    weights = weights_of(onnx.load(source / "model.onnx"))
    for piece in pieces(config):
        values = np.ascontiguousarray(piece.view(weights))
        writer.add_tensor(f"{piece.name}.weight", values.reshape(weights[piece.weight].T[piece.rows].shape))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def threads() -> int:
    return len(os.sched_getaffinity(0))


def write_importance(model: Path, source: Path, output: Path) -> None:
    """It takes only text, so the windows are joined, and a few tokens may be cut differently."""
    windows, text = texts.windows(source), output.with_suffix(".txt")
    # The first is there twice, so that the last window is full all the same.
    text.write_text(texts.tokenizer(source).decode([*windows.ravel(), *windows[0]]), encoding="utf-8")
    sizes = ["--ctx-size", texts.LENGTH, "--batch-size", texts.LENGTH, "--chunks", texts.SAMPLES]
    run("llama-imatrix", "-m", model, "-f", text, "-o", output, *sizes, "--no-ppl", "--threads", threads())
    text.unlink()


def quantize(model: Path, importance: Path, kind: str, output: Path) -> None:
    run("llama-quantize", "--imatrix", importance, model, output, kind, threads())


def write_back(quantized: Path, source: Path, config: dict[str, Any], output: Path) -> None:
    """The float model of the folder `source`, with the values of a GGUF file, in the folder `output`."""
    gguf, model = gguf_package(), onnx.load(source / "model.onnx")
    tensors, weights = {each.name: each for each in gguf.GGUFReader(quantized).tensors}, weights_of(model)
    for piece in pieces(config):
        tensor, view = tensors.pop(f"{piece.name}.weight"), piece.view(weights)
        if not np.shares_memory(view, weights[piece.weight]):
            raise RuntimeError(f"{piece.name} would be written to a copy")
        view[...] = gguf.dequantize(tensor.data, tensor.tensor_type).reshape(view.shape)
    if tensors:
        raise ValueError(f"{quantized} has {min(tensors)}, for which the ONNX file has no place")
    for each in model.graph.initializer:
        each.raw_data = weights.pop(each.name).tobytes()
    onnx.save(model, output / "model.onnx")
