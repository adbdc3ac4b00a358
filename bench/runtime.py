"""Models in stock ONNX Runtime, which judges ours and the peers' alike."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray


def session_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Otherwise one session's threads go on spinning while the next is timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def session(model: Path | bytes, optimised: Path | None = None) -> onnxruntime.InferenceSession:
    options = session_options()
    if optimised:
        options.optimized_model_filepath = str(optimised)
    return onnxruntime.InferenceSession(model, options)


def nodes_of(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Those of nested graphs too."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def with_external_data(model: Path) -> set[Path]:
    graph = onnx.load(model, load_external_data=False).graph
    graphs = [graph, *(each.g for node in nodes_of(graph) for each in node.attribute)]
    entries = (entry for each in graphs for tensor in each.initializer for entry in tensor.external_data)
    return {model, *(model.parent / entry.value for entry in entries if entry.key == "location")}


def loaded_bytes(model: Path) -> int:
    """Of the files that a loader opens. Beside a merged decoder it ignores the separate ones."""
    files = list(model.glob("*.onnx")) if model.is_dir() else [model]
    if (merged := model / "decoder_model_merged.onnx") in files:
        files = [model / "encoder_model.onnx", merged]
    return sum(path.stat().st_size for path in {each for file in files for each in with_external_data(file)})


def optimised_nodes(model: Path | bytes) -> list[onnx.NodeProto]:
    with tempfile.TemporaryDirectory() as folder:
        optimised = Path(folder) / "optimised.onnx"
        session(model, optimised)
        return list(nodes_of(onnx.load(optimised).graph))


def kernels(model: Path | bytes) -> Counter[str]:
    """The operators that really run."""
    return Counter(node.op_type for node in optimised_nodes(model))


def sqnr(expected: NDArray[np.float32], actual: NDArray[np.float32]) -> float:
    expected = np.asarray(expected, np.float64)
    return float(10 * np.log10(np.sum(expected**2) / max(np.sum((actual - expected) ** 2), 1e-300)))
