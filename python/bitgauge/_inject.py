"""bitgauge's own operators, for a program that opens its own ONNX Runtime session."""

import os
from pathlib import Path


def inject(model: str | os.PathLike[str], output: str | os.PathLike[str]) -> dict[str, int]:
    """Writes an INT8 model with bitgauge's operators in it, and returns how many nodes of each it has.

    Its session needs `options.register_custom_ops_library(bitgauge.operator_library())`.
    """
    from bitgauge import _onnx

    return _onnx.inject(Path(model), Path(output))


def operator_library() -> str:
    """The path of the shared library that holds the operators."""
    return str(Path(__file__).with_name("bin") / "libbitgauge_operators.so")
