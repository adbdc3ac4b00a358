"""Holds a summary against the graph that stock ONNX Runtime runs."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx

from bench.runtime import optimised_nodes

FLOAT_LAYERS = {
    "Conv",
    "FusedConv",
    "ConvTranspose",
    "Gemm",
    "FusedGemm",
    "MatMul",
    "FusedMatMul",
    "LSTM",
    "GRU",
    "RNN",
}
INTEGER_LAYERS = {
    "QLinearConv", "QGemm", "QLinearMatMul", "MatMulInteger", "MatMulIntegerToFloat", "DynamicQuantizeMatMul",
    "DynamicQuantizeLSTM",
}  # fmt: skip
FLOAT_ONLY = {"AveragePool", "GlobalAveragePool", "Sigmoid", "LeakyRelu", "Softmax"}


def _is_integer(kernel: onnx.NodeProto) -> bool:
    return kernel.op_type in INTEGER_LAYERS or kernel.op_type.startswith("QLinear")


def untruths(summary: dict[str, Any], model: Path) -> Iterator[str]:
    """For a model whose nodes are called `nNUMBER_`. A kernel has the name of its node, or of its output."""
    listed_float = {node["name"]: node["op_type"] for node in summary["float_nodes"]}
    kernels = optimised_nodes(model)
    for kernel in kernels:
        name = re.match(r"n\d+_(?!float_input|channels_first|bias)", kernel.name)
        if name and _is_integer(kernel) and name[0] in listed_float:
            yield f"{name[0]} is listed as float, but runs as {kernel.op_type}"
        if name and kernel.op_type in FLOAT_LAYERS | FLOAT_ONLY and name[0] not in listed_float:
            yield f"{name[0]} is not listed as float, but runs as {kernel.op_type}"
    # The runtime may merge equal nodes, but makes no new layers.
    counts = (
        ("float", FLOAT_LAYERS, sum(op_type in FLOAT_LAYERS for op_type in listed_float.values())),
        (
            "integer",
            INTEGER_LAYERS,
            sum(summary["integer_nodes"].get(op_type, 0) for op_type in FLOAT_LAYERS),
        ),
    )
    for kind, op_types, listed in counts:
        if (running := sum(kernel.op_type in op_types for kernel in kernels)) > listed:
            yield f"{running} {kind} layers run, but {listed} are listed"
