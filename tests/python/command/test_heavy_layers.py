"""Every layer with weights gets at least integer weights, and an integer kernel where there is one."""

import onnx
import pytest

from bench.runtime import kernels, sqnr
from support.command import refusal, summary_of
from support.graphs import FLOAT_LAYERS, parsed, residual_network, run, stored

#: The node, the shapes of `x` and of its constants, and the kernel that it can have.
LAYERS = {
    "LSTM": (
        "LSTM<hidden_size=32>(x, w, r)",
        (5, 4, 48),
        {"w": (1, 128, 48), "r": (1, 128, 32)},
        "DynamicQuantizeLSTM",
    ),
    "LSTM both ways": (
        'LSTM<hidden_size=32, direction="bidirectional">(x, w, r, b)',
        (5, 4, 48),
        {"w": (2, 128, 48), "r": (2, 128, 32), "b": (2, 256)},
        "DynamicQuantizeLSTM",
    ),
    "GRU": ("GRU<hidden_size=32>(x, w, r)", (5, 4, 48), {"w": (1, 96, 48), "r": (1, 96, 32)}, None),
    "RNN": ("RNN<hidden_size=32>(x, w, r)", (5, 4, 48), {"w": (1, 32, 48), "r": (1, 32, 32)}, None),
    "ConvTranspose": ("ConvTranspose<strides=[2,2]>(x, w)", (2, 32, 4, 4), {"w": (32, 16, 2, 2)}, None),
    "Attention": (
        "com.microsoft.Attention<num_heads=4>(x, w, b)",
        (2, 6, 64),
        {"w": (64, 192), "b": (192,)},
        "QAttention",
    ),
    "stacked weight": ("MatMul(x, w)", (4, 6, 64), {"w": (4, 64, 32)}, "MatMulInteger"),
    "weight on the left": ("MatMul(w, x)", (4, 64, 6), {"w": (32, 64)}, "MatMulInteger"),
    "Gemm with its weight on the left": ("Gemm<transB=1>(w, x)", (6, 64), {"w": (32, 64)}, None),
    "Einsum": ('Einsum<equation="bi,oi->bo">(x, w)', (6, 64), {"w": (32, 64)}, None),
}


@pytest.mark.parametrize("mode", ["static", "weights"])
@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_has_integer_weights_and_the_best_kernel(g, quantize, layer, mode):
    call, shape, shapes, kernel = LAYERS[layer]
    constants = {name: g.normal(*each, scale=0.15) for name, each in shapes.items()}
    model = parsed(f"g (float{list(shape)} x) => (float[] y) {{ [layer] y = {call} }}", **constants)
    rank = run(model, x := g.normal(*shape))[0].ndim
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", 1, [None] * rank))
    result = quantize(model, [x], "--mode", mode)
    assert stored(result.model, onnx.TensorProto.FLOAT) < stored(model, onnx.TensorProto.FLOAT) / 10
    if kernel and mode == "static":
        assert result.kernels[kernel] == 1
        assert result.summary["float_nodes"] == []
    else:
        assert result.kernels == {model.graph.node[0].op_type: 1} or "ConvTranspose" in result.kernels
        assert [node["integer_weights"] for node in result.summary["float_nodes"]] == [True]
    assert 26 < result.sqnr() < 60


def test_integer_weights_need_no_data_and_leave_the_runtime_the_float_graph(files, g):
    summary = summary_of("quantize", "model.onnx", "--mode", "weights")
    assert summary["integer_nodes"] == {}
    assert sum(node["integer_weights"] for node in summary["float_nodes"]) == 4
    model, written = onnx.load("model.onnx"), onnx.load("model.int8.onnx")
    assert kernels(written.SerializeToString()) == kernels(model.SerializeToString())
    assert written.ByteSize() < 0.45 * model.ByteSize()
    x = g.normal(8, 3, 16, 16)
    assert sqnr(run(model, x)[0], run(written, x)[0]) > 40


@pytest.mark.parametrize("mode", ["static", "dynamic", "weights"])
def test_a_model_without_weights_has_nothing_to_quantize(files, mode):
    onnx.save(parsed("g (float[n,3,16,16] x) => (float[n,3,16,16] y) { y = Tanh(x) }"), "model.onnx")
    assert "has nothing to quantize" in refusal(
        "quantize", "model.onnx", "--data", "data.npy", "--mode", mode
    )
    assert not (files / "model.int8.onnx").exists()


@pytest.mark.parametrize(
    ("words", "excluded"),
    [
        ("/body/*", ["/body/0/Conv", "/body/1/Conv"]),
        ("/body/?/Conv,/head[0]*", ["/body/0/Conv", "/body/1/Conv", "/head[0]"]),
    ],
)
def test_exclude_takes_patterns(g, quantize, words, excluded):
    model = residual_network(g)
    names = {"middle": "/body/0/Conv", "last": "/body/1/Conv", "head": "/head[0]"}
    for node in model.graph.node:
        node.name = names.get(node.name, node.name)
    result = quantize(model, g.normal(8, 3, 16, 16), "--exclude", words)
    assert [name for name, reason in result.reasons.items() if reason == "excluded"] == excluded
    assert sum(result.kernels[name] for name in FLOAT_LAYERS) == len(excluded)


def test_a_pattern_that_matches_nothing_is_an_error(files):
    message = refusal("quantize", "model.onnx", "--data", "data.npy", "--exclude", "stem,/decoder/*")
    assert '"/decoder/*" matches no node' in message
