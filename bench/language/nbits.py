"""ONNX Runtime's MatMulNBits quantizer, with the help that it needs to do its best.

Alone it skips Gemm, and either leaves a tied table in float or stores it twice. Here every layer has 4 bits
in blocks of 32 with zero points, and the table is stored once in 8 bits, as onnxruntime-genai stores it.
"""

import contextlib
import logging
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime.quantization import matmul_nbits_quantizer as quantizer

from bench.language import scoring
from bench.runtime import session
from tools.decoding import Array

Feeds = list[dict[str, Array]]
BLOCK = 32
HEAD = "tied_table"

#: Its two best. Its default, rounding to the nearest, is among the peers as onnxruntime-genai's.
METHODS: dict[str, Callable[[Feeds], Any]] = {
    "k_quant": lambda _: quantizer.KQuantWeightOnlyQuantConfig(),
    # With wider panels than blocks, it would take a block's range from weights that are out of date.
    "GPTQ": lambda feeds: quantizer.GPTQWeightOnlyQuantConfig(feeds, block_size=BLOCK),
}


class RememberingSession:
    """Its GPTQ runs the whole model over all the data for each layer. One pass gives the same values."""

    def __init__(self, running: onnxruntime.InferenceSession) -> None:
        self.running, self.get_inputs = running, running.get_inputs
        self.answers: dict[bytes, dict[str, Array]] = {}

    def run(self, names: list[str], feed: dict[str, Array]) -> list[Array]:
        if (key := feed["input_ids"].tobytes()) not in self.answers:
            pairs = zip(self.running.get_outputs(), self.running.run(None, feed), strict=True)
            self.answers[key] = {output.name: value for output, value in pairs}
        return [self.answers[key][name] for name in names]


def replace_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    """Drops the nodes and weights that no output needs."""
    needed, kept = {each.name for each in graph.output}, []
    for node in reversed(nodes):
        if needed & set(filter(None, node.output)):
            needed.update(node.input)
            kept.append(node)
    graph.ClearField("node")
    graph.node.extend(reversed(kept))
    for at in reversed(range(len(graph.initializer))):
        if graph.initializer[at].name not in needed:
            del graph.initializer[at]


def without_gemm(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    if node.op_type != "Gemm":
        return [node]
    settings = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if not settings.items() <= {"alpha": 1, "beta": 1, "transA": 0, "transB": 0}.items():
        raise ValueError(f"{node.name} is no plain product: it has {settings}")
    product = f"{node.name}/product"
    return [
        helper.make_node("MatMul", node.input[:2], [product], f"{node.name}/MatMul"),
        helper.make_node("Add", [product, node.input[2]], node.output, f"{node.name}/Add"),
    ]


def constant(graph: onnx.GraphProto, name: str) -> Array:
    """A weight, or the transpose of one."""
    for node in graph.node:
        if node.op_type == "Transpose" and node.output[0] == name:
            return constant(graph, node.input[0]).T
    return numpy_helper.to_array(next(each for each in graph.initializer if each.name == name))


def processed(model: onnx.ModelProto, **options: Any) -> onnx.ModelProto:
    work = quantizer.MatMulNBitsQuantizer(model, block_size=BLOCK, accuracy_level=4, **options)
    work.process()
    result: onnx.ModelProto = work.model.model
    return result


def with_shared_table(model: onnx.ModelProto) -> onnx.ModelProto:
    graph = model.graph
    head = [node for node in graph.node if node.op_type == "MatMul"][-1]
    matrix = constant(graph, head.input[1])
    head.input[1] = HEAD
    graph.initializer.append(numpy_helper.from_array(matrix, HEAD))
    others = [node.name for node in graph.node if node.name != head.name]
    model = processed(model, bits=8, nodes_to_exclude=others)

    graph = model.graph
    (width, vocabulary), nodes = matrix.shape, list(graph.node)
    graph.initializer.append(numpy_helper.from_array(np.array([vocabulary, width]), f"{HEAD}_shape"))
    # The tokens' Gather comes before that of any positions.
    tables = {each.name for each in graph.initializer if len(each.dims) == 2}
    tables |= {node.output[0] for node in nodes if node.op_type == "Transpose" and node.input[0] in tables}
    at = next(at for at, node in enumerate(nodes) if node.op_type == "Gather" and node.input[0] in tables)
    if not np.array_equal(constant(graph, nodes[at].input[0]), matrix.T):
        raise ValueError(f"{nodes[at].name} does not read the table of the head")
    inputs = [f"{HEAD}_rows", nodes[at].input[1], f"{HEAD}_scales", f"{HEAD}_zero_points"]
    settings: dict[str, Any] = {"domain": "com.microsoft", "bits": 8, "block_size": BLOCK, "quantize_axis": 1}
    nodes[at : at + 1] = [
        helper.make_node("Reshape", [f"{HEAD}_Q8", f"{HEAD}_shape"], inputs[:1], f"{HEAD}/Reshape"),
        helper.make_node("GatherBlockQuantized", inputs, nodes[at].output, nodes[at].name, **settings),
    ]
    replace_nodes(graph, [each for node in nodes for each in without_gemm(node)])
    return model


def quantize(method: str, source: Path, windows: Array, output: Path) -> None:
    """From the folder `source` to the folder `output`."""
    feeds = list(map(scoring.decoder(source).feed, windows))
    logging.getLogger().setLevel(logging.ERROR)
    remembering = mock.Mock(wraps=onnxruntime)
    remembering.InferenceSession = lambda model, *_, **__: RememberingSession(session(model))
    inside = "onnxruntime.quantization.neural_compressor.weight_only.ort"
    with contextlib.redirect_stdout(sys.stderr), mock.patch(inside, remembering):
        model = with_shared_table(onnx.load(source / "model.onnx"))
        model = processed(model, algo_config=METHODS[method](feeds))
    weights = {each.name for each in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type in ("MatMul", "Gemm") and node.input[1] in weights:
            raise RuntimeError(f"ONNX Runtime's {method} left {node.name} in float")
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir()
    onnx.save(model, output / "model.onnx")
