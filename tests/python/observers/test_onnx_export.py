"""`torch.onnx.export` of models that hold our observers and fake quantizers."""

import copy

import onnx
import onnxruntime
import pytest
import torch
import torch.ao.quantization as stock

import bitgauge.torch as ours
from observers.support import assert_same

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


class SideBySide(torch.nn.ModuleList):
    def forward(self, x):
        return tuple(each(x * 2**k).neg() for k, each in enumerate(self))


def quantizers(lib):
    by_channel = lib.MovingAveragePerChannelMinMaxObserver
    signed = {"dtype": torch.qint8, "qscheme": torch.per_channel_symmetric}
    return [
        lib.FakeQuantize(),
        lib.FakeQuantize(lib.HistogramObserver, 0, 127),
        lib.FakeQuantize(by_channel, -128, 127, ch_axis=1, **signed),
        lib.FakeQuantize(quant_min=0, quant_max=15),
        lib.FusedMovingAvgObsFakeQuantize(),
        lib.FusedMovingAvgObsFakeQuantize(by_channel, -7, 7, **signed),
    ]


def export(model, x, path, dynamo=False, **options):
    torch.onnx.export(model.eval(), (x,), path, input_names=["x"], dynamo=dynamo, verbose=False, **options)
    return [node.op_type for node in onnx.load(path).graph.node]


@pytest.mark.parametrize("dynamo", [False, True])
def test_onnx_runtime_gives_the_values_of_pytorchs_quantizers(dynamo, tmp_path):
    theirs = SideBySide([*quantizers(stock), stock.FakeQuantize(), stock.HistogramObserver()])
    theirs(torch.randn(4, 50) / 2)
    theirs[-2].disable_fake_quant()
    mine, x = ours.accelerate(copy.deepcopy(theirs)), torch.randn(4, 50)
    before = copy.deepcopy(mine.state_dict())
    operators = export(mine, x, tmp_path / "model.onnx", dynamo)
    assert_same(mine.state_dict(), before)
    assert (operators.count("QuantizeLinear"), operators.count("DequantizeLinear")) == (6, 6)
    assert "Where" not in operators
    found = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": x.numpy()})
    assert_same(tuple(map(torch.from_numpy, found)), theirs.apply(stock.disable_observer)(x))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("dynamo", [False, True])
def test_a_trained_model_exports_with_a_free_batch_size(dynamo, tmp_path):
    layers = torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.AdaptiveAvgPool2d(1)
    model, x = stock.QuantWrapper(torch.nn.Sequential(*layers)), torch.randn(4, 3, 8, 8)
    model.qconfig = stock.get_default_qat_qconfig("x86")
    theirs = stock.prepare_qat(model)
    theirs(x)
    free = {"dynamic_shapes": ({0: "n"},)} if dynamo else {"dynamic_axes": {"x": {0: "n"}}}
    operators = export(ours.accelerate(copy.deepcopy(theirs)), x, tmp_path / "model.onnx", dynamo, **free)
    assert operators.count("DequantizeLinear") == 3
    (found,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": x[:3].numpy()})
    expected = theirs.apply(stock.disable_observer)(x[:3])
    # ONNX Runtime may run the convolution in integers, which can move a value by a level.
    level = theirs.module[0].activation_post_process.scale.item()
    torch.testing.assert_close(torch.from_numpy(found), expected, rtol=0, atol=level)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_the_nodes_are_those_of_pytorchs_quantizers(tmp_path):
    theirs, x = SideBySide(quantizers(stock)[:3]), torch.randn(4, 50)
    theirs(x)
    theirs.apply(stock.disable_observer)
    mine = ours.accelerate(copy.deepcopy(theirs))
    assert export(mine, x, tmp_path / "mine.onnx") == export(theirs, x, tmp_path / "theirs.onnx")


@pytest.mark.parametrize(
    ("arguments", "observes", "message"),
    [
        ({}, False, "has observed nothing"),
        ({"quant_min": 0, "quant_max": 1023, "dtype": torch.int32}, True, "quant_max 1023 does not fit"),
        (
            {"observer": ours.PerChannelMinMaxObserver, "qscheme": torch.per_channel_affine_float_qparams},
            True,
            "float zero point",
        ),
    ],
)
def test_what_onnx_cannot_hold_is_refused(arguments, observes, message, tmp_path):
    model, x = SideBySide([ours.FakeQuantize(**arguments)]), torch.randn(4, 6)
    if observes:
        model(x)
    with pytest.raises(ValueError, match=message):
        export(model, x, tmp_path / "model.onnx")
