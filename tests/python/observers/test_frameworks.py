"""A real ResNet-18 through the workflows of torch.ao and torchao, with their observers and ours."""

import copy
import csv
import functools
import os
import subprocess
import sys
from pathlib import Path

import pytest
import timm
import torch
import torch.ao.quantization as stock
import torchao.quantization.pt2e as ao
from PIL import Image
from torch.ao.quantization import quantize_fx
from torchao.quantization.pt2e import quantize_pt2e
from torchao.quantization.pt2e.quantizer import QuantizationAnnotation, QuantizationSpec, Quantizer
from torchvision.models.quantization import resnet18

import bitgauge.torch as ours
from observers.support import assert_same, batches, value_and_gradient

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::UserWarning", "ignore::FutureWarning"
)

IMAGES = Path(os.environ.get("BITGAUGE_IMAGES", "")) / "evaluation"
BATCH = 8
WEIGHTS = {"dtype": torch.qint8, "quant_min": -128, "quant_max": 127, "qscheme": torch.per_channel_symmetric}


@functools.cache
def pretrained():
    model = resnet18()
    model.load_state_dict(timm.create_model("resnet18.a1_in1k", pretrained=True).state_dict())
    return model.eval()


@pytest.fixture(scope="module")
def photographs():
    """One batch to calibrate or train on, then three to judge by. They are small, to keep the tests quick."""
    if not IMAGES.is_dir():
        pytest.skip(f"no photographs in {IMAGES}; set BITGAUGE_IMAGES")
    with (IMAGES / "labels.csv").open() as file:
        rows = list(csv.DictReader(file))[::15][: 4 * BATCH]
    transform = timm.data.create_transform(128)
    images = torch.stack([transform(Image.open(IMAGES / row["file"]).convert("RGB")) for row in rows])
    return images, torch.tensor([int(row["label"]) for row in rows])


def qconfig(lib, training):
    if not training:
        activation = lib.HistogramObserver.with_args(quant_min=0, quant_max=127)
        return stock.QConfig(activation, lib.PerChannelMinMaxObserver.with_args(**WEIGHTS))
    fused = lib.FusedMovingAvgObsFakeQuantize.with_args
    return stock.QConfig(
        fused(quant_min=0, quant_max=127),
        fused(observer=lib.MovingAveragePerChannelMinMaxObserver, **WEIGHTS),
    )


def prepare_eager(model, lib, training, _):
    model.fuse_model(is_qat=training)
    model.qconfig = qconfig(lib, training)
    return (stock.prepare_qat if training else stock.prepare)(model)


def prepare_fx(model, lib, training, example):
    mapping = stock.QConfigMapping().set_global(qconfig(lib, training))
    return (quantize_fx.prepare_qat_fx if training else quantize_fx.prepare_fx)(model, mapping, (example,))


class WeightedInputs(Quantizer):
    """Quantizes both inputs of each convolution and linear layer."""

    def __init__(self, activation, weight):
        super().__init__()
        self.specs = (
            QuantizationSpec(torch.uint8, activation, 0, 255, torch.per_tensor_affine),
            QuantizationSpec(torch.int8, weight, -127, 127, torch.per_channel_symmetric, ch_axis=0),
        )

    def annotate(self, model):
        for node in model.graph.nodes:
            if node.target in (torch.ops.aten.conv2d.default, torch.ops.aten.linear.default):
                inputs = dict(zip(node.args[:2], self.specs, strict=True))
                node.meta["quantization_annotation"] = QuantizationAnnotation(inputs, _annotated=True)
        return model

    def validate(self, model):
        pass


def prepare_pt2e(model, lib, training, example):
    if training and hasattr(model, "fuse_model"):
        # torchao takes most of a minute to match BatchNorm for training, whichever observers it has.
        model.eval().fuse_model(is_qat=False)
    graph = torch.export.export(model, (example,)).module()
    if not training:
        quantizer = WeightedInputs(lib.HistogramObserver.with_args(eps=2**-12), lib.PerChannelMinMaxObserver)
        return quantize_pt2e.prepare_pt2e(graph, quantizer)
    fused = lib.FusedMovingAvgObsFakeQuantize
    quantizer = WeightedInputs(fused, fused.with_args(observer=lib.MovingAveragePerChannelMinMaxObserver))
    return quantize_pt2e.prepare_qat_pt2e(graph, quantizer)


WORKFLOWS = {
    "eager": (stock, prepare_eager, lambda model: stock.convert(model.eval())),
    "fx": (stock, prepare_fx, lambda model: quantize_fx.convert_fx(model.eval())),
    "pt2e": (ao, prepare_pt2e, quantize_pt2e.convert_pt2e),
}


def count_ours(model):
    return sum(type(module).__module__.startswith("bitgauge") for module in model.modules())


@pytest.mark.parametrize("training", [False, True], ids=["calibration", "training"])
@pytest.mark.parametrize("workflow", WORKFLOWS)
def test_resnet18_converts_as_with_the_stock_observers(workflow, training, photographs):
    framework, prepare, convert = WORKFLOWS[workflow]
    images, labels = photographs
    logits = []
    for lib in (framework, ours):
        model = prepare(copy.deepcopy(pretrained()).train(training), lib, training, images[:BATCH])
        assert (count_ours(model) > 20) == (lib is ours)
        with torch.set_grad_enabled(training):
            loss = torch.nn.functional.cross_entropy(model(images[:BATCH]), labels[:BATCH])
        if training:
            loss.backward()
            torch.optim.SGD(model.parameters(), lr=1e-4).step()
        converted = convert(model)
        assert count_ours(converted) == 0
        with torch.no_grad():
            logits.append(torch.cat([converted(part) for part in images[BATCH:].split(BATCH)]))

    if training:
        assert_same(*logits)
        return
    with torch.no_grad():
        exact = pretrained()(images[BATCH:])
    their_error, our_error = ((each - exact).norm() for each in logits)
    their_hits, our_hits = ((each.argmax(1) == labels[BATCH:]).sum() for each in logits)
    assert 0 < our_error < 1.05 * their_error
    assert our_hits >= max(their_hits - 1, 8)


def small_model(training):
    layers = torch.nn.Conv2d(6, 4, 3), torch.nn.ReLU(), torch.nn.MaxPool2d(2), torch.nn.Conv2d(4, 2, 1)
    return torch.nn.Sequential(*layers).train(training)


@pytest.mark.parametrize("training", [False, True], ids=["calibration", "training"])
@pytest.mark.parametrize("workflow", ["fx", "pt2e"])
def test_accelerate_keeps_state_and_sharing(workflow, training):
    framework, prepare, convert = WORKFLOWS[workflow]
    first, *rest = batches(0)
    model = small_model(training)
    theirs, mine = (prepare(copy.deepcopy(model), framework, training, first) for _ in range(2))
    theirs(first), mine(first)
    modules = list(mine.modules())
    assert ours.accelerate(ours.accelerate(mine)) is mine
    assert len(list(mine.modules())) == len(modules)
    assert count_ours(mine) == sum(hasattr(module, "calculate_qparams") for module in modules) > 0
    for x in rest:
        assert_same(value_and_gradient(mine, x), value_and_gradient(theirs, x))
    torch.testing.assert_close(convert(mine)(first), convert(theirs)(first))


def test_accelerate_leaves_subclasses_and_keeps_hooks():
    class Custom(stock.MovingAverageMinMaxObserver):
        pass

    model = torch.nn.Sequential(
        Custom(), stock.FusedMovingAvgObsFakeQuantize(Custom), stock.HistogramObserver().half()
    )
    seen = []
    model[2].register_forward_hook(lambda *_: seen.append(True))
    ours.accelerate(model)(torch.randn(10))
    assert [type(module) for module in model] == [
        Custom,
        stock.FusedMovingAvgObsFakeQuantize,
        ours.HistogramObserver,
    ]
    assert seen and model[2].histogram.sum() == 10


def test_accelerate_takes_a_lone_module_and_one_used_twice():
    original = stock.FakeQuantize()
    model = ours.accelerate(torch.nn.Sequential(original, original))
    assert model[0] is model[1] and type(model[0]) is ours.FakeQuantize
    model(torch.tensor([0.0, 510.0]))
    assert original.scale == 2
    assert count_ours(ours.accelerate(stock.FakeQuantize())) == 2


def test_accelerate_refuses_another_device_before_changing_anything():
    class Elsewhere(torch.Tensor):
        device = torch.device("mps")

    model = torch.nn.Sequential(stock.MinMaxObserver(), stock.MinMaxObserver())
    model[1].eps = model[1].eps.as_subclass(Elsewhere)
    with pytest.raises(TypeError, match="'1' is on mps"):
        ours.accelerate(model)
    assert count_ours(model) == 0


@pytest.mark.parametrize("workflow", ["fx", "pt2e"])
def test_the_sketch_calibrates_a_model(workflow):
    class Sketches:
        HistogramObserver = ours.SketchObserver
        PerChannelMinMaxObserver = ours.PerChannelMinMaxObserver

    _, prepare, convert = WORKFLOWS[workflow]
    model, x = small_model(False), torch.randn(4, 6, 9, 9)
    prepared = prepare(copy.deepcopy(model), Sketches, False, x)
    prepared(x)
    assert 0 < (convert(prepared)(x) - model(x)).norm() < 0.05 * model(x).norm()


def test_torchao_recognises_an_observer_that_was_loaded_before_it(tmp_path):
    torch.save(ours.MinMaxObserver(), tmp_path / "observer.pt")
    program = """
import sys, torch
observer = torch.load(sys.argv[1], weights_only=False)
from torchao.quantization.pt2e import ObserverBase
sys.exit(not isinstance(observer, ObserverBase))
"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "observer.pt"], check=True)
