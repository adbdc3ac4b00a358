"""Memory and time as a model gets deeper, on random weights in onnxruntime-genai's form of a Llama."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.harness import Row
from bench.language.ours import FOLDER, FOUR_BITS
from bench.language.texts import LENGTH, SAMPLES
from bench.process import measure_private
from bench.zoo.command import command
from tools.decoding import PAST, PRESENT, Array

DATA = "model.onnx.data"
DEPTHS = (4, 16)


@dataclass(frozen=True)
class Shape:
    """Of Llama 3.2 1B's layers. The vocabulary is small, so that the head does not hide what layers cost."""

    width: int = 2048
    hidden: int = 8192
    heads: int = 32
    shared_heads: int = 8
    vocabulary: int = 4096

    @property
    def head(self) -> int:
        return self.width // self.heads


class Writer:
    """Builds a graph. Each weight goes to `data` as soon as it is drawn."""

    def __init__(self, shape: Shape, data: BinaryIO) -> None:
        self.shape, self.data, self.random = shape, data, np.random.default_rng(0)
        self.graph = onnx.GraphProto(name="llama")

    def weight(self, name: str, values: Array) -> str:
        tensor = self.graph.initializer.add(name=name, data_type=TensorProto.FLOAT, dims=values.shape)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in (("location", DATA), ("offset", self.data.tell()), ("length", 4 * values.size)):
            tensor.external_data.add(key=key, value=str(value))
        self.data.write(np.ascontiguousarray(values, np.float32).data)
        return name

    def normal(self, name: str, rows: int, columns: int, deviation: float) -> str:
        values = self.random.standard_normal((rows, columns), np.float32)
        values *= deviation
        return self.weight(name, values)

    def integers(self, name: str, values: object) -> str:
        self.graph.initializer.append(numpy_helper.from_array(np.array(values, np.int64), name))
        return name

    def node(self, kind: str, name: str, *inputs: str, outputs: tuple[str, ...] = (), **settings: Any) -> str:
        self.graph.node.append(helper.make_node(kind, inputs, [name, *outputs], name, **settings))
        return name

    def linear(self, name: str, x: str, inputs: int, outputs: int, gain: float = 1) -> str:
        weight = self.normal(f"{name}.weight", inputs, outputs, gain / inputs**0.5)
        return self.node("MatMul", name, x, weight)

    def norm(self, name: str, x: str) -> str:
        gain = self.weight(f"{name}.weight", self.random.uniform(0.5, 1.5, self.shape.width))
        return self.node("SimplifiedLayerNormalization", name, x, gain, axis=-1, epsilon=1e-5)

    def start(self) -> str:
        """The embedded tokens, and what every layer's attention reads."""
        for name, length in (("input_ids", "sequence_length"), ("attention_mask", "total_sequence_length")):
            self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", length]))
        one, ones = self.integers("one", 1), self.integers("ones", [1])
        count = self.node("ReduceSum", "count", "attention_mask", ones, keepdims=0)
        self.node("Cast", "last", self.node("Sub", "count_less_one", count, ones), to=TensorProto.INT32)
        total = self.node("Gather", "length", self.node("Shape", "sizes", "attention_mask"), one)
        self.node("Cast", "total", total, to=TensorProto.INT32)
        angles = np.outer(np.arange(2 * LENGTH), 1e4 ** -np.linspace(0, 1, self.shape.head // 2, False))
        self.weight("cos_cache", np.cos(angles))
        self.weight("sin_cache", np.sin(angles))
        table = self.normal("table", self.shape.vocabulary, self.shape.width, 1)
        return self.node("Gather", "embedded", table, "input_ids")

    def cache(self, values: Any, prefix: str, length: str) -> tuple[str, ...]:
        names, shape = (f"{prefix}.key", f"{prefix}.value"), self.shape
        sides: list[str | int] = ["batch", shape.shared_heads, length, shape.head]
        values.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, sides) for name in names)
        return names

    def layer(self, at: int, x: str) -> str:
        shape, name = self.shape, f"layers.{at}"
        joined = shape.width + 2 * shape.shared_heads * shape.head
        mixed = self.node(
            "GroupQueryAttention",
            f"{name}.attention",
            self.linear(f"{name}.qkv", self.norm(f"{name}.first_norm", x), shape.width, joined),
            "",
            "",
            *self.cache(self.graph.input, f"{PAST}{at}", "past_sequence_length"),
            *("last", "total", "cos_cache", "sin_cache"),
            outputs=self.cache(self.graph.output, f"{PRESENT}{at}", "total_sequence_length"),
            domain="com.microsoft",
            num_heads=shape.heads,
            kv_num_heads=shape.shared_heads,
            do_rotary=1,
        )
        # As in a trained model, one layer changes the stream only a little.
        x = self.node(
            "Add", f"{name}.attended", x, self.linear(f"{name}.out", mixed, shape.width, shape.width, 0.5)
        )
        normal = self.norm(f"{name}.second_norm", x)
        gate, up = (
            self.linear(f"{name}.{part}", normal, shape.width, shape.hidden) for part in ("gate", "up")
        )
        silu = self.node("Mul", f"{name}.silu", gate, self.node("Sigmoid", f"{name}.sigmoid", gate))
        gated = self.node("Mul", f"{name}.gated", silu, up)
        return self.node("Add", name, x, self.linear(f"{name}.down", gated, shape.hidden, shape.width, 0.5))


def write_model(folder: Path, shape: Shape, depth: int) -> Path:
    with (folder / DATA).open("wb") as data:
        writer = Writer(shape, data)
        x = writer.start()
        sides: list[str | int] = ["batch", "sequence_length", shape.vocabulary]
        writer.graph.output.append(helper.make_tensor_value_info("logits", TensorProto.FLOAT, sides))
        for at in range(depth):
            x = writer.layer(at, x)
        writer.linear("logits", writer.norm("final_norm", x), shape.width, shape.vocabulary, 2)
    sets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(writer.graph, opset_imports=sets, ir_version=10), folder / "model.onnx")
    return folder / "model.onnx"


def measured(shape: Shape, depth: int) -> tuple[float, float]:
    """The seconds and private MB of `--bits 4`. Half of the samples are left for the check."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=FOLDER) as name:  # /tmp may be held in memory.
        model, data = write_model(Path(name), shape, depth), Path(name) / "tokens.npz"
        tokens = np.random.default_rng(1).integers(shape.vocabulary, size=(2 * SAMPLES, LENGTH))
        np.savez(data, input_ids=tokens, attention_mask=np.ones_like(tokens))
        flags = [*FOUR_BITS, "--samples", SAMPLES, "-o", Path(name) / "quantized.onnx"]
        return measure_private([*command(model, data), *flags])


def rows(shape: Shape) -> Iterator[Row]:
    case, costs = f"random Llama, {shape.width} and {shape.hidden} wide", []
    for depth in DEPTHS:
        seconds, peak = measured(shape, depth)
        costs.append((seconds / depth, peak))
        cell = f"{peak:.0f} MB in {seconds:.0f} s"
        yield Row(f"{case}, {depth} deep: private memory", cell, "", peak / 1e3, "GB", at_most=3)
    time, memory = (deep / shallow for shallow, deep in zip(*costs, strict=True))
    both = f"{DEPTHS[1]} deep over {DEPTHS[0]} deep"
    yield Row(f"{case}: private memory, {both}", "", "", memory, at_least=0.8, at_most=1.2)
    yield Row(f"{case}: time for each layer, {both}", "", "", time, at_most=1.2)
