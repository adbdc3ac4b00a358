"""The models and node tests that the onnx package ships."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import numpy_helper

from bench.harness import Row
from bench.process import quantize
from bench.runtime import session

DATA = Path(onnx.__file__).parent / "backend/test/data"
WEIGHTED = {"Conv", "ConvTranspose", "DeformConv", "Einsum", "Gemm", "GRU", "LSTM", "MatMul", "RNN"}

Feed = dict[str, NDArray[Any]]


def inputs_of(path: Path, model: onnx.ModelProto) -> Feed:
    """Those that come with it, or else random ones."""
    stored = {each.name for each in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in stored]
    if not (folder := path.parent / "test_data_set_0").exists():
        shapes = {each.name: [axis.dim_value for axis in each.type.tensor_type.shape.dim] for each in inputs}
        return {name: np.random.default_rng(0).random(shape, np.float32) for name, shape in shapes.items()}
    tensors = (onnx.load_tensor(folder / f"input_{number}.pb") for number in range(len(inputs)))
    return {each.name: numpy_helper.to_array(tensor) for each, tensor in zip(inputs, tensors, strict=True)}


def runs(model: onnx.ModelProto, feed: Feed | None) -> bool:
    try:
        runner = session(model.SerializeToString())
        if feed is not None:
            runner.run(None, feed)
    except Exception:  # ONNX Runtime's exceptions have no common type.
        return False
    return True


def subjects() -> Iterator[tuple[str, onnx.ModelProto, Feed | None]]:
    """Node tests take their weights as inputs, so each layer comes a second time with those as constants.
    A model with sequences or optional inputs has no feed."""
    for path in sorted(DATA.rglob("*.onnx")):
        model, name = onnx.load(path), path.parent.name if path.stem == "model" else path.stem
        has_tensors = all(each.type.HasField("tensor_type") for each in model.graph.input)
        feed = inputs_of(path, model) if has_tensors else None
        yield name, model, feed
        if feed and len(feed) > 1 and {node.op_type for node in model.graph.node} & WEIGHTED:
            first, *others = feed
            model.graph.initializer.extend(numpy_helper.from_array(feed[each], each) for each in others)
            del model.graph.input[1:]
            yield f"{name} with constant weights", model, {first: feed[first]}


def outcome(model: onnx.ModelProto, feed: Feed | None, folder: Path) -> str:
    path, data, output = (folder / name for name in ("model.onnx", "runs", "out.onnx"))
    onnx.save(model, path)
    data.mkdir(exist_ok=True)
    arrays = {name: each.astype(str) if each.dtype == object else each for name, each in (feed or {}).items()}
    np.savez(data / "0.npz", allow_pickle=False, **arrays)
    done = quantize(path, output, "--data", data, "--threads", 1)
    if done.returncode != 0:
        return (
            "nothing"
            if "has nothing to quantize" in done.stderr and done.stderr.count("\n") == 1
            else done.stderr
        )
    for expected, actual in zip(session(path).run(None, feed), session(output).run(None, feed), strict=True):
        if np.shape(expected) != np.shape(actual):
            return "an output has another shape"
        bound = 0.1 * np.abs(expected[np.isfinite(expected)]).max(initial=0)
        if not np.allclose(actual, expected, rtol=0, atol=bound, equal_nan=True):
            return "an output is far from float's"
    return "quantized"


def rows(folder: Path) -> Iterator[Row]:
    onnxruntime.set_default_logger_severity(4)
    outcomes = {name: outcome(model, feed, folder) for name, model, feed in subjects() if runs(model, feed)}
    counts = Counter(outcomes.values())
    failed = {name: each for name, each in outcomes.items() if each not in ("quantized", "nothing")}
    yield Row(
        "the onnx package's models that ONNX Runtime runs: refused or wrong",
        f"{counts['quantized']} quantized, {counts['nothing']} with nothing to quantize",
        "",
        len(failed),
        "models",
        at_most=0,
        note="; ".join(f"{name}: {cause}" for name, cause in failed.items()),
    )
