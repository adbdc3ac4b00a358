"""A decoder's attention, rotary embedding and normalisation become ONNX Runtime's own operators."""

import copy
import shutil
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from bench.runtime import nodes_of, session
from support import decoders, published
from support.command import contents_of, summary_of
from support.decoders import LAYERS, WINDOW

#: Without rounding, nothing but fusion can change the outputs.
IN_FLOAT = ("--exclude", "MatMul", "--exclude", "Gemm", "--exclude", "Gather", "--threads", 1)
NORMS_IN_A_LAYER = {"qwen3": 4, "gemma2": 4, "gemma3_text": 6, "phi": 0, "gpt2": 0}
EXPORTS = [f"{family}-{attention}" for family in decoders.FAMILIES for attention in ("sdpa", "eager")]


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    return decoders.export(tmp_path_factory.mktemp("decoders"))


@pytest.fixture
def llama(exports, tmp_path):
    """A folder that the test may change."""
    return shutil.copytree(exports / "llama-sdpa", tmp_path / "llama")


def fuse(folder, output, flags=IN_FLOAT):
    """The counts of attentions, rotary embeddings and normalisations, and the warnings about them."""
    summary = summary_of("quantize", folder, "-o", output, *flags)
    counts = summary["blocks"]["fusions"]
    warnings = [each for each in summary["warnings"] if "fused" in each]
    return (counts["attentions"], counts["rotary_embeddings"], counts["normalisations"]), warnings


def operators(path):
    return Counter(node.op_type for node in nodes_of(onnx.load(path).graph))


def read(files, mask, stops):
    """Each output's values for the tokens that are no padding. A run ends at each of `stops`."""
    first, later = session(files[0]), session(files[-1])
    ids = np.random.default_rng(0).integers(3, 96, mask.shape)
    positions = np.maximum(mask.cumsum(1) - 1, 0)
    known, logits = {}, []
    for start, stop in zip([0, *stops], stops, strict=False):
        running = later if start else first
        known |= {
            "input_ids": ids[:, start:stop],
            "attention_mask": mask[:, :stop],
            "position_ids": positions[:, start:stop],
            "use_cache_branch": np.array([start > 0]),
        }
        for each in running.get_inputs():
            if each.name not in known:
                dtype = np.float16 if "float16" in each.type else np.float32
                known[each.name] = np.zeros((len(mask), each.shape[1], 0, each.shape[3]), dtype)
        results = running.run(None, {each.name: known[each.name] for each in running.get_inputs()})
        outputs = {each.name: result for each, result in zip(running.get_outputs(), results, strict=True)}
        logits.append(outputs.pop("logits"))
        known |= {name.replace("present", "past_key_values"): each for name, each in outputs.items()}
    by_token = {name: each.swapaxes(1, 2) for name, each in outputs.items()}
    return {name: each[mask == 1] for name, each in (by_token | {"logits": np.hstack(logits)}).items()}


def situations():
    length = 2 * WINDOW
    steps = range(length - 3, length + 1)
    yield np.ones((1, length), np.int64), [1, 2, WINDOW + 5, *steps]
    left = (np.arange(length) >= np.array([[0], [3], [WINDOW + 4]])).astype(np.int64)
    yield left, steps
    yield left[:, ::-1].copy(), [length]
    holes = np.ones((2, length), np.int64)
    holes[1, 5:9] = 0
    yield holes, steps


def assert_same_function(before, after, names=("model.onnx",), tolerance=2e-4):
    for mask, stops in situations():
        expected, actual = (read([each / name for name in names], mask, stops) for each in (before, after))
        assert list(actual) == list(expected)
        for name, values in expected.items():
            assert np.isfinite(values).all()
            limit = tolerance * np.abs(values).max()
            np.testing.assert_allclose(actual[name], values, rtol=0, atol=limit, err_msg=name)
    for name in names:
        old, new = (onnx.load(each / name).graph for each in (before, after))
        assert (new.input, new.output) == (old.input, old.output)


def rewrite(folder, op_type, change):
    """`change` is given each node of this type, and returns the nodes that take its place."""
    model = onnx.load(folder / "model.onnx")
    assert any(node.op_type == op_type for node in model.graph.node)
    nodes = [
        new for node in model.graph.node for new in (change(node) if node.op_type == op_type else [node])
    ]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    onnx.save(model, folder / "model.onnx")


def constant(name, value):
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.array(value)))


@pytest.mark.parametrize("name", EXPORTS)
def test_each_family_is_fused_and_keeps_its_function(exports, tmp_path, name):
    family = name.split("-")[0]
    norms = NORMS_IN_A_LAYER.get(family, 2) * LAYERS
    counts = LAYERS, 0 if family == "gpt2" else 2 * LAYERS, norms and norms + 1
    assert fuse(exports / name, tmp_path / "out") == (counts, [])
    assert_same_function(exports / name, tmp_path / "out")
    left = operators(tmp_path / "out/model.onnx")
    assert left["GroupQueryAttention"] == LAYERS
    assert not {"Softmax", "Neg", "ReduceMean", "Pow", "Split"} & set(left)
    # Only the angles are turned, once for all the layers that share them.
    assert left["Transpose"] == left["Cos"]


def test_a_layer_is_left_with_no_shape_arithmetic(exports, tmp_path):
    fuse(exports / "llama-sdpa", tmp_path / "out")
    before, after = (
        onnx.load(each / "model.onnx").graph for each in (exports / "llama-sdpa", tmp_path / "out")
    )
    producers = {name: node for node in after.node for name in node.output}

    def needed(name):
        node = producers.get(name) if name else None
        return (
            {node.name: node.op_type} | {k: v for x in node.input for k, v in needed(x).items()}
            if node
            else {}
        )

    first, second = needed("present.0.key"), needed("present.1.key")
    assert Counter(op_type for name, op_type in second.items() if name not in first) == {
        "MatMul": 7,
        "SkipSimplifiedLayerNormalization": 2,
        "RotaryEmbedding": 2,
        "GroupQueryAttention": 1,
        "Sigmoid": 1,
        "Mul": 2,
    }

    def layers(graph):
        weights = {each.name: each for each in graph.initializer if len(each.dims) == 2}
        return {
            node.name: numpy_helper.to_array(weights[name]).tobytes()
            for node in graph.node
            for name in node.input
            if name in weights
        }

    assert layers(after) == layers(before)


def test_a_spelled_out_layer_normalisation_is_fused(exports, tmp_path):
    assert fuse(exports / "gpt2-opset14", tmp_path / "out") == ((LAYERS, 0, 2 * LAYERS + 1), [])
    assert_same_function(exports / "gpt2-opset14", tmp_path / "out")
    stored = onnx.load(tmp_path / "out/model.onnx").graph.initializer
    assert [each.name for each in stored if len(each.dims) == 4] == [], "the triangle of the causal mask"


def test_a_float16_model_is_fused(exports, tmp_path):
    assert fuse(exports / "llama-float16", tmp_path / "out") == ((LAYERS, 2 * LAYERS, 2 * LAYERS + 1), [])
    assert_same_function(exports / "llama-float16", tmp_path / "out", tolerance=2e-2)


def test_keys_may_be_turned_as_torch_export_does(llama, tmp_path):
    def in_three_axes(node):
        if list(node.attribute[0].ints) != [0, 1, 3, 2]:
            return [node]
        keys, name = node.input[0], node.name
        lengths = {"front": (0, 2), "total": (2, 3), "size": (3, 4)}
        return [
            *(helper.make_node("Shape", [keys], [name + k], start=a, end=b) for k, (a, b) in lengths.items()),
            constant(name + "rest", [-1]),
            helper.make_node("Concat", [name + "rest", name + "total", name + "size"], [name + "3"], axis=0),
            helper.make_node("Concat", [name + "front", name + "size", name + "total"], [name + "4"], axis=0),
            helper.make_node("Reshape", [keys, name + "3"], [name + "merged"]),
            helper.make_node("Transpose", [name + "merged"], [name + "turned"], perm=[0, 2, 1]),
            helper.make_node("Reshape", [name + "turned", name + "4"], node.output),
        ]

    rewrite(llama, "Transpose", in_three_axes)
    assert fuse(llama, tmp_path / "out") == ((LAYERS, 2 * LAYERS, 2 * LAYERS + 1), [])
    assert_same_function(llama, tmp_path / "out")


@pytest.mark.parametrize(
    "names", [["decoder_model_merged.onnx"], ["decoder_model.onnx", "decoder_with_past_model.onnx"]]
)
def test_a_graph_for_the_first_step_and_one_for_the_others(llama, tmp_path, names):
    later = onnx.load(llama / "model.onnx")
    (llama / "model.onnx").unlink()
    first = copy.deepcopy(later)
    for node in first.graph.node:
        if node.input and node.input[0].startswith("past"):
            without = helper.make_node("Identity", node.input[1:], node.output)
            node.CopyFrom(constant(node.output[0], [1, 2, 0, 16]) if node.op_type == "Shape" else without)
    del first.graph.input[3:]
    if len(names) == 1:
        first.graph.CopyFrom(published.merged(first.graph, later.graph))
    for name, model in zip(names, (first, later), strict=False):
        onnx.save(model, llama / name)

    assert fuse(llama, tmp_path / "out") == ((2 * LAYERS, 4 * LAYERS, 4 * LAYERS + 2), [])
    assert_same_function(llama, tmp_path / "out", names)


def test_an_unknown_attention_stays_and_still_works(llama, tmp_path):
    rewrite(llama, "Softmax", lambda node: [helper.make_node("Sigmoid", node.input, node.output)])
    assert fuse(llama, tmp_path / "out") == ((0, 2 * LAYERS, 2 * LAYERS + 1), [])
    assert_same_function(llama, tmp_path / "out")


def test_heads_of_a_size_that_the_runtime_refuses_stay(exports, tmp_path):
    assert fuse(exports / "llama-odd-heads", tmp_path / "out") == ((0, 2 * LAYERS, 2 * LAYERS + 1), [])
    assert_same_function(exports / "llama-odd-heads", tmp_path / "out")


def see_one_token_ahead(node):
    keys, queries = node.input
    return [
        constant("one", 1),
        helper.make_node("Add", [queries, "one"], ["ahead"]),
        helper.make_node("LessOrEqual", [keys, "ahead"], node.output),
    ]


def turn_the_halves_apart(node):
    if list(node.input) != [node.input[0]] * 2:
        return [node]
    back = helper.make_node("Neg", node.input[:1], ["back"])
    return [back, helper.make_node("Concat", [node.input[0], "back"], node.output, axis=-1)]


@pytest.mark.parametrize(
    ("op_type", "change"), [("LessOrEqual", see_one_token_ahead), ("Concat", turn_the_halves_apart)]
)
def test_a_model_that_fusion_would_change_is_left_alone(llama, tmp_path, op_type, change):
    rewrite(llama, op_type, change)
    counts, [warning] = fuse(llama, tmp_path / "out")
    assert counts == (0, 0, 0)
    assert 'for a prompt, output "logits" would change' in warning
    assert operators(tmp_path / "out/model.onnx")["Softmax"] == LAYERS
    assert_same_function(llama, tmp_path / "out")


def test_a_model_that_cannot_be_tried_is_left_alone(llama, tmp_path):
    model = onnx.load(llama / "model.onnx")
    model.graph.input.append(helper.make_tensor_value_info("style", onnx.TensorProto.FLOAT, ["n"]))
    onnx.save(model, llama / "model.onnx")
    counts, [warning] = fuse(llama, tmp_path / "out")
    assert counts == (0, 0, 0)
    assert 'no values can be made up for input "style"' in warning


def test_blocks_run_in_a_fused_model_and_threads_change_no_byte(exports, tmp_path):
    for threads in (1, 3):
        fuse(exports / "qwen3-sdpa", tmp_path / f"out{threads}", ("--threads", threads))
    assert contents_of(tmp_path / "out1") == contents_of(tmp_path / "out3")
    left = operators(tmp_path / "out1/model.onnx")
    assert (left["GroupQueryAttention"], left["MatMulNBits"]) == (LAYERS, 5 * LAYERS + 1)
    assert_same_function(exports / "qwen3-sdpa", tmp_path / "out1", tolerance=0.1)
