"""A trained model becomes a QDQ model that runs on integer kernels and agrees with it."""

import copy
import warnings

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.ao import quantization as ao
from torch.ao.quantization.quantize_fx import prepare_qat_fx

import bitgauge.torch as bt
from bench.runtime import kernels, sqnr
from bitgauge.torch._export import _Frozen
from support.command import quantize_in
from support.graphs import FLOAT_LAYERS, operands, run
from support.tensorrt import assert_rules, rounded_inputs

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Please use quant_min")


class Network(nn.Module):
    def __init__(self, stub=True):
        super().__init__()
        self.quant, self.add = ao.QuantStub(), nn.quantized.FloatFunctional()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)
        )
        self.block = nn.Sequential(nn.Conv2d(16, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16))
        self.head = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            ao.QuantStub() if stub else nn.Identity(),
            nn.Flatten(),
            nn.Dropout(0.1),
            nn.Linear(16, 10),
        )
        for norm in (self.stem[1], self.block[1]):
            nn.init.normal_(norm.weight)

    def forward(self, x):
        x = self.stem(self.quant(x))
        return self.head(self.add.add_relu(self.block(x), x))


def qconfig(limit=64, highest=255, per_channel=True, dtype=torch.quint8):
    lowest = -128 if dtype == torch.qint8 else 0
    scheme = torch.per_tensor_symmetric if lowest else torch.per_tensor_affine
    return ao.QConfig(
        bt.FusedMovingAvgObsFakeQuantize.with_args(
            quant_min=lowest, quant_max=highest, dtype=dtype, qscheme=scheme
        ),
        bt.FakeQuantize.with_args(
            observer=bt.MovingAveragePerChannelMinMaxObserver
            if per_channel
            else bt.MovingAverageMinMaxObserver,
            qscheme=torch.per_channel_symmetric if per_channel else torch.per_tensor_symmetric,
            quant_min=-limit,
            quant_max=limit,
            dtype=torch.qint8,
        ),
    )


def batch(size=8):
    return torch.randn(size, 3, 16, 16) + torch.randn(size, 3, 1, 1)


def trained(flow, config, stub=True):
    torch.manual_seed(0)
    model = Network(stub).train()
    if flow == "fx":
        model = prepare_qat_fx(model, ao.QConfigMapping().set_global(config), (batch(),))
    else:
        if flow == "fused":
            model = ao.fuse_modules_qat(model, [["stem.0", "stem.1", "stem.2"], ["block.0", "block.1"]])
        model.qconfig = config
        model = ao.prepare_qat(model)
    return train(model).eval()


def train(model):
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(5):
        optimizer.zero_grad()
        model(batch()).square().mean().backward()
        optimizer.step()
    for module in model.modules():
        if hasattr(module, "disable_observer"):
            module.disable_observer()
    return model


def agreement(model, path, fused=True):
    x = batch(64) * 1.5
    return sqnr(model(x).detach().numpy(), run(onnx.load(path), x.numpy(), fused)[0])


@pytest.mark.parametrize("flow", ["fused", "fx"])
@pytest.mark.parametrize(
    "config", [qconfig(), qconfig(per_channel=False), qconfig(highest=127), qconfig(highest=15)]
)
def test_the_export_runs_in_integers_and_agrees(tmp_path, flow, config):
    model, path = trained(flow, config), tmp_path / "model.onnx"
    before = copy.deepcopy(model.state_dict())
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        bt.export(model, batch(1), path)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)

    written = onnx.load(path)
    onnx.checker.check_model(written, full_check=True)
    assert not {"BatchNormalization", "Div", "Mul"} & {node.op_type for node in written.graph.node}
    ran = kernels(path)
    assert (ran["QLinearConv"], ran["QLinearAdd"], ran["QGemm"]) == (2, 1, 1)
    assert not FLOAT_LAYERS & ran.keys()
    assert agreement(model, path) > (35 if config.activation().quant_max > 15 else 20)

    (head,) = (node.name for node in written.graph.node if node.op_type == "Gemm")
    learned = model.get_submodule("head.4").weight_fake_quant.scale
    np.testing.assert_array_equal(operands(written, head, 1)[1].ravel(), learned)
    assert operands(written, head, 2)[0].dtype == np.int32


@pytest.mark.parametrize("channel", ["dead", "positive", "negative"])
def test_a_filter_of_one_sign_runs_with_pytorchs_default_configuration(tmp_path, channel):
    torch.manual_seed(0)
    model, path = nn.Sequential(nn.Conv2d(3, 8, 3)), tmp_path / "model.onnx"
    model[0].weight.data[2].abs_().mul_({"dead": 1e-9, "positive": 1, "negative": -1}[channel])
    model = prepare_qat_fx(model, ao.get_default_qat_qconfig_mapping("x86"), (batch(),))
    model(batch(64) * 1.5)
    model.apply(ao.disable_observer)
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        bt.export(model, batch(), path)
    assert any("got coarser levels" in str(each.message) for each in caught) == (channel != "dead")
    assert kernels(path)["QLinearConv"] == 1
    assert agreement(model, path) > 33


@pytest.mark.parametrize("part", ["activation", "weight"])
def test_the_reference_for_a_language_models_export_rounds_as_the_fake_quantizer_does(part):
    quantizer, x = getattr(qconfig(), part)(), torch.linspace(-1, 3, 60).view(4, 15)
    quantizer(x)
    quantizer.disable_observer()
    torch.testing.assert_close(_Frozen(part, quantizer).rounded(x * 1.3), quantizer(x * 1.3))


def test_filters_with_zero_points_of_their_own_run_in_integers(tmp_path):
    torch.manual_seed(0)
    weight = ao.FakeQuantize.with_args(
        observer=ao.MovingAveragePerChannelMinMaxObserver,
        quant_min=-32,
        quant_max=31,
        dtype=torch.qint8,
        qscheme=torch.per_channel_affine,
    )
    mapping = ao.QConfigMapping().set_global(ao.QConfig(qconfig().activation, weight))
    model, path = (
        prepare_qat_fx(nn.Sequential(nn.Conv2d(3, 8, 3)), mapping, (batch(),)),
        tmp_path / "model.onnx",
    )
    model(batch(64) * 1.5)
    model.apply(ao.disable_observer)
    with warnings.catch_warnings(action="error", category=UserWarning):
        bt.export(model, batch(), path)
    assert kernels(path)["QLinearConv"] == 1
    assert agreement(model, path) > 45


def test_a_model_whose_layers_were_not_fused_still_agrees(tmp_path):
    model = trained("unfused", qconfig())
    bt.export(model, batch(1), tmp_path / "model.onnx")
    assert kernels(tmp_path / "model.onnx")["QLinearConv"] == 2
    assert agreement(model, tmp_path / "model.onnx") > 33


def test_a_pool_without_a_quantizer_keeps_its_input_grid(tmp_path):
    model = trained("fused", qconfig(), stub=False)
    bt.export(model, batch(1), tmp_path / "model.onnx")
    assert kernels(tmp_path / "model.onnx")["QGemm"] == 1
    assert agreement(model, tmp_path / "model.onnx") > 33


def test_full_range_weights_get_a_warning_only_where_they_saturate(tmp_path):
    model, path = trained("fx", qconfig(127)), tmp_path / "model.onnx"
    with pytest.warns(UserWarning, match="saturate"):
        bt.export(model, batch(1), path)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        bt.export(model, batch(1), path, target="vnni")
    assert agreement(model, path, fused=False) > 35


def test_stock_quantizers_with_7_bit_activations_cannot_saturate(tmp_path):
    model, path = trained("fused", ao.get_default_qat_qconfig("x86")), tmp_path / "model.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        bt.export(model, batch(1), path)
    assert agreement(model, path) > 33


def test_tensorrt_needs_symmetric_activations(tmp_path):
    path = tmp_path / "model.onnx"
    with pytest.warns(UserWarning, match="zero point"):
        bt.export(model := trained("fused", qconfig()), batch(1), path, "tensorrt")
    assert_rules(onnx.load(path))
    assert agreement(model, path, fused=False) > 25
    model = trained("fused", qconfig(127, 127, dtype=torch.qint8))
    bt.export(model, batch(1), path, "tensorrt")
    written = onnx.load(path)
    assert_rules(written)
    assert [rounded_inputs(written, node) for node in written.graph.node if node.op_type == "Add"] == [
        [False, True]
    ]
    assert agreement(model, path, fused=False) > 30


def test_a_graph_prepared_by_torchao(tmp_path):
    from torchao.quantization.pt2e import move_exported_model_to_eval
    from torchao.quantization.pt2e.quantize_pt2e import prepare_qat_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    torch.manual_seed(0)
    quantizer = x86.X86InductorQuantizer().set_global(
        x86.get_default_x86_inductor_quantization_config(is_qat=True)
    )
    graph = torch.export.export(
        Network(), (batch(),), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},)
    ).module()
    model = train(bt.accelerate(prepare_qat_pt2e(graph, quantizer)))
    bt.export(model, batch(), tmp_path / "model.onnx", "vnni")
    assert agreement(move_exported_model_to_eval(model), tmp_path / "model.onnx", fused=False) > 35


def test_quantize_keeps_the_scales_that_a_model_came_with(tmp_path):
    model, data = trained("fx", qconfig()), batch(16).numpy()
    bt.export(model, batch(1), tmp_path / "model.onnx")
    exported = onnx.load(tmp_path / "model.onnx")
    again = quantize_in(tmp_path / "again", exported, data * 9)
    np.testing.assert_array_equal(run(again.model, data)[0], run(exported, data)[0])


@pytest.mark.parametrize("rounds_input", [False, True])
@pytest.mark.parametrize("per_channel", [False, True])
def test_quantize_calibrates_the_layers_that_export_left_in_float(tmp_path, per_channel, rounds_input):
    torch.manual_seed(0)
    config, data = qconfig(per_channel=per_channel), batch(32)
    conv = torch.ao.nn.qat.Conv2d(3, 8, 3, qconfig=config)
    linear = torch.ao.nn.qat.Linear(14, 14, qconfig=config)
    model = nn.Sequential(config.activation() if rounds_input else nn.Identity(), conv, nn.Tanh(), linear)
    model(data)
    with pytest.warns(UserWarning, match="2 layer.s. stay float"):
        bt.export(model, batch(1), tmp_path / "model.onnx")
    result = quantize_in(
        tmp_path / "run", onnx.load(tmp_path / "model.onnx"), data.numpy(), "--mode", "static"
    )
    assert not FLOAT_LAYERS & set(result.kernels)
    assert result.sqnr() > 30
    for op_type, layer in ("Conv", conv), ("MatMul", linear):
        name = next(node.name for node in result.model.graph.node if node.op_type == op_type)
        np.testing.assert_array_equal(
            np.ravel(operands(result.model, name, 1)[1]), layer.weight_fake_quant.scale
        )


def test_quantize_completes_a_model_that_pytorch_exported_with_some_pairs(tmp_path):
    class Partly(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.second = nn.Conv2d(3, 8, 3), nn.Conv2d(8, 8, 3)

        def forward(self, x):
            x = torch.fake_quantize_per_tensor_affine(x, 0.03125, 0, -128, 127)
            weight = torch.fake_quantize_per_tensor_affine(self.conv.weight, 0.00390625, 0, -128, 127)
            return self.second(nn.functional.conv2d(x, weight, self.conv.bias).relu())

    torch.manual_seed(0)
    torch.onnx.export(Partly(), (batch(),), tmp_path / "model.onnx", opset_version=17, dynamo=False)
    result = quantize_in(tmp_path / "run", onnx.load(tmp_path / "model.onnx"), batch().numpy())
    first = next(node.name for node in result.model.graph.node if node.op_type == "Conv")
    assert [operands(result.model, first, position)[1] for position in (0, 1)] == [0.03125, 0.00390625]
    assert result.kernels["QLinearConv"] == 2
    assert result.sqnr() > 30


def test_bad_arguments_are_named_and_nothing_is_written(tmp_path):
    path, model = tmp_path / "model.onnx", trained("fused", qconfig())
    with pytest.raises(ValueError, match="no enabled fake quantizer"):
        bt.export(Network(), batch(), path)
    with pytest.raises(ValueError, match="observed nothing"):
        bt.export(nn.Sequential(bt.FakeQuantize()), batch(), path)
    with pytest.raises(ValueError, match="target must be one of"):
        bt.export(model, batch(), path, "gpu")
    with pytest.raises(TypeError, match="must be a tensor"):
        bt.export(model, batch().numpy(), path)
    assert not list(tmp_path.iterdir())
