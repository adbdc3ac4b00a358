"""bitgauge's own operators, from Python and the command. tests/cpp/engine compares each with its graph."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import bitgauge
from bench.runtime import sqnr
from support import networks
from support.command import bitgauge as command
from support.command import refusal, summary_of
from support.graphs import Graph, run

FIXTURES = Path(__file__).parents[1] / "command/fixtures"


def session_with_operators(path):
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(bitgauge.operator_library())
    return onnxruntime.InferenceSession(path, options)


@pytest.fixture
def int8(model, samples, tmp_path):
    bitgauge.quantize(model, samples, tmp_path / "int8.onnx", mode="static", verify=0)
    return tmp_path / "int8.onnx"


def test_an_engine_gives_the_same_and_saves_the_standard_file(int8, samples, tmp_path):
    engine = bitgauge.init_inference(int8, replace_with_kernel_inject=True)
    assert engine.injected["Product"] >= 3
    assert sqnr(bitgauge.init_inference(int8)(samples), engine(samples)) > 40
    assert engine(samples[:0]).shape == (0, 10)
    engine.save(tmp_path / "saved.onnx")
    assert not any(node.domain for node in onnx.load(tmp_path / "saved.onnx").graph.node)


def test_a_module_is_quantized_and_injected():
    torch.manual_seed(0)
    layers = (
        torch.nn.Conv2d(3, 24, 3),
        torch.nn.SiLU(),
        torch.nn.Conv2d(24, 24, 3, groups=24),
        torch.nn.Hardswish(),
    )
    module, x = torch.nn.Sequential(*layers).eval(), torch.randn(16, 3, 12, 12)
    engine = bitgauge.init_inference(module, torch.int8, True, calibration=x.split(4), target="injected")
    assert engine.injected == {"Product": 1, "Depthwise": 1}
    assert sqnr(module(x).detach().numpy(), engine(x).numpy()) > 28


def test_a_model_that_was_planned_for_stock_kernels_gets_advice():
    module = torch.nn.Sequential(torch.nn.Conv2d(4, 4, 1), torch.nn.Tanh(), torch.nn.Conv2d(4, 4, 1)).eval()
    with pytest.warns(UserWarning, match='gain more with target="injected": 2 layer'):
        bitgauge.init_inference(module, torch.int8, True, calibration=[torch.randn(2, 4, 160, 160)], verify=0)


@pytest.mark.parametrize("target", ["portable", "injected", "openvino", "tensorrt"])
@pytest.mark.parametrize("network", ["HardSwish", "SiLU", "Clip", "encoder"])
def test_a_saved_graph_runs_in_a_users_own_session(tmp_path, target, network):
    g = Graph()
    is_text = network == "encoder"
    onnx.save(
        networks.encoder(g, size=30) if is_text else networks.separable(g, network), tmp_path / "float.onnx"
    )
    data = networks.sentences(g, 32) if is_text else {"x": g.normal(32, 16, 12, 12)}
    bitgauge.quantize(
        tmp_path / "float.onnx", data, tmp_path / "int8.onnx", mode="static", verify=0, target=target
    )
    counts = bitgauge.inject(tmp_path / "int8.onnx", tmp_path / "injected.onnx")
    assert counts["Attention" if is_text else "Depthwise"] == 1
    (expected,) = run(onnx.load(tmp_path / "int8.onnx"), data, fused=False)
    assert sqnr(expected, session_with_operators(tmp_path / "injected.onnx").run(None, data)[0]) > 45


def test_a_rounding_behind_a_reshape_leaves_an_operators_output_alone(tmp_path):
    g = Graph()
    x = g.Sigmoid(networks.linear(g, g.input(["n", 16]), 16, 64))
    onnx.save(g.model(g.conv(g.Reshape(x, np.int64([0, 4, 4, 4])), 4, 8)), tmp_path / "float.onnx")
    data = g.normal(16, 16)
    bitgauge.quantize(tmp_path / "float.onnx", data, tmp_path / "int8.onnx", mode="static", verify=0)
    engine = bitgauge.init_inference(tmp_path / "int8.onnx", replace_with_kernel_inject=True)
    assert sqnr(bitgauge.init_inference(tmp_path / "int8.onnx")(data), engine(data)) > 40


def test_a_graph_that_version_1_saved_still_runs():
    stored = dict(np.load(FIXTURES / "injected_version1.npz"))
    session = session_with_operators(FIXTURES / "injected_version1.onnx")
    for index, output in enumerate(session.run(None, {"x": stored["x"]})):
        assert sqnr(stored[f"y{index}"], output) > 45


def test_the_command_profiles_and_saves_the_injected_graph(model, int8, tmp_path):
    summary = summary_of("profile", model, int8, "--inject", "--layers", "--runs", 3)
    assert summary["injected"][0] == {}
    operators = {each["op_type"] for each in summary["batches"][0]["models"][1]["operators"]}
    assert set(summary["injected"][1]) <= operators > {"Product"}
    assert "libbitgauge_operators.so" in command("inject", int8, "-o", tmp_path / "injected.onnx").stdout
    assert summary_of("profile", tmp_path / "injected.onnx", "--runs", 3)["batches"]
    assert "operators already" in refusal("inject", tmp_path / "injected.onnx", "-o", tmp_path / "twice.onnx")


def test_what_cannot_be_injected_is_refused_and_nothing_is_lost(model, int8, tmp_path):
    before = int8.read_bytes()
    assert "nothing in" in refusal("inject", model, "-o", tmp_path / "never.onnx")
    assert "nothing to replace" in refusal("profile", model, "--inject")
    assert "int8.onnx" in refusal("inject", int8, "-o", int8)
    assert int8.read_bytes() == before
    assert not (tmp_path / "never.onnx").exists()


@pytest.mark.filterwarnings("ignore:quantize. ")
def test_the_attention_of_a_module_from_transformers_is_replaced():
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4}
    module = transformers.BertModel(transformers.BertConfig(vocab_size=100, **sizes))

    def batch(rows, tokens):
        mask = torch.arange(tokens) < torch.randint(2, tokens + 1, (rows, 1))
        return {"input_ids": torch.randint(100, (rows, tokens)), "attention_mask": mask.long()}

    calibration, later = [batch(4, 9) for _ in range(8)], batch(3, 14)
    engine = bitgauge.init_inference(module, torch.int8, True, calibration=calibration, target="injected")
    assert engine.injected["Attention"] == 1
    assert sqnr(module(**later)[0].detach().numpy(), engine(**later)[0].numpy()) > 25
