import numpy as np
import onnx
import pytest
import torch
import transformers
from torch.jit._script import script

import bitgauge
from bench.runtime import kernels, sqnr
from bitgauge.torch._trace import trace
from support.graphs import run

pytestmark = pytest.mark.filterwarnings(
    "ignore:quantize. the INT8 model is slower", "ignore::torch.jit.TracerWarning", "ignore:Exporting aten"
)


@pytest.fixture
def network():
    torch.manual_seed(0)
    nn = torch.nn
    layers = (
        nn.Conv2d(3, 16, 3),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(16, 8),
    )
    return nn.Sequential(*layers)


def test_one_call_exports_quantizes_and_runs(network, samples, tmp_path):
    x = torch.from_numpy(samples)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, torch.arange(12)))
    engine = bitgauge.init_inference(network, dtype=torch.int8, calibration=iter(loader))
    assert engine.summary["data"]["samples"] == 12
    engine.profile_model_time()
    result = engine(x)
    assert len(engine.model_times()) == 1
    assert 25 < sqnr(network(x).detach().numpy(), result.numpy()) < 100
    engine.save(tmp_path / "kept.onnx")
    assert kernels(tmp_path / "kept.onnx")["QLinearConv"] == 1
    np.testing.assert_allclose(run(onnx.load(tmp_path / "kept.onnx"), samples)[0], result, atol=1e-5)
    with pytest.raises(ValueError, match=r"needs shape \[N, 3, 16, 16\]"):
        engine(x[..., :9])
    with pytest.raises(ValueError, match=r'"pixels" is unknown.*"input"'):
        engine(pixels=x)


def test_axes_are_free_where_the_data_varies_or_on_request(network, samples):
    x = torch.from_numpy(samples)
    engine = bitgauge.init_inference(
        network, "int8", calibration=[x, x[..., :12]], dynamic_axes={"input": [-2]}
    )
    assert sqnr(network(x[..., :9, :10]).detach().numpy(), engine(x[..., :9, :10]).numpy()) > 25


def test_photographs_calibrate_a_half_precision_module_without_changing_it(network, photos):
    engine = bitgauge.init_inference(
        network.half(), torch.int8, calibration=bitgauge.ImageFolder(photos, 2, size=16)
    )
    assert engine(torch.zeros(3, 3, 16, 16)).shape == (3, 8)
    assert network[0].weight.dtype == torch.float16


def test_results_keep_their_form_and_unused_inputs_are_accepted():
    class Nested(torch.nn.Linear):
        def forward(self, x, ignored):
            y = super().forward(x)
            return {"both": [y, y.argmax(1)], "none": None, "name": "nested"}

    torch.manual_seed(0)
    module, x = Nested(16, 16), torch.randn(32, 16)
    result = bitgauge.init_inference(module, torch.int8, calibration=[(x, x)], verify=0)(x, ignored=x)
    assert (result["none"], result["name"]) == (None, "nested")
    assert sqnr(module(x, x)["both"][0].detach().numpy(), result["both"][0].numpy()) > 25
    assert torch.equal(result["both"][1], result["both"][0].argmax(1))


def test_a_number_that_follows_the_input_is_not_repeated_from_calibration():
    class Counting(torch.nn.Linear):
        def forward(self, x):
            return {"y": super().forward(x), "rows": x.shape[0], "peak": x.max().item(), "stride": 8}

    x = torch.randn(32, 16)
    result = bitgauge.init_inference(Counting(16, 16), torch.int8, calibration=[x], verify=0)(x[:3])
    assert (result["rows"], result["peak"], result["stride"]) == (None, None, 8)


def test_a_text_model_takes_other_lengths_and_returns_its_own_class():
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=50, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32
    )
    module = transformers.BertForMaskedLM(config)

    def batch(rows, length):
        return {
            "input_ids": torch.randint(50, (rows, length)),
            "attention_mask": torch.ones(rows, length).long(),
        }

    data = [batch(4, 12) | {"labels": torch.zeros(4, 12).long(), "text": ["a"] * 4} for _ in range(4)]
    engine = bitgauge.init_inference(module, torch.int8, calibration=data, verify=0)
    inputs = batch(2, 7)
    expected, actual = module(**inputs), engine(**inputs)
    assert type(actual) is type(expected)
    assert sqnr(expected.logits.detach().numpy(), actual.logits.numpy()) > 15
    assert engine.config is module.config


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_is_calibrated_on_a_dataset_of_single_samples(network, samples):
    x = torch.from_numpy(samples)
    dataset = torch.utils.data.TensorDataset(x, torch.arange(12))
    engine = bitgauge.init_inference(script(network.eval()), torch.int8, calibration=dataset, verify=0)
    assert sqnr(network(x).detach().numpy(), engine(x).numpy()) > 25


def test_no_batches_are_refused(network):
    with pytest.raises(ValueError, match="gave no batch"):
        bitgauge.init_inference(network, torch.int8, calibration=iter([]))


class Branching(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x if x.sum() > 0 else -x)


def test_a_module_that_branches_on_its_values_is_refused():
    positive = [torch.rand(4, 16) for _ in range(20)]
    bitgauge.init_inference(Branching(16, 16), dtype=torch.int8, calibration=positive)
    with pytest.raises(ValueError, match="on batch 20 the module gives another result than its trace"):
        bitgauge.init_inference(
            Branching(16, 16), dtype=torch.int8, calibration=iter([*positive, -positive[0]])
        )


class Sampling(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x + torch.randn_like(x))


def test_a_module_that_draws_random_numbers_is_not_taken_for_one_that_branches():
    engine = bitgauge.init_inference(Sampling(16, 16), dtype=torch.int8, calibration=[torch.randn(32, 16)])
    assert engine.summary["verdict"]["status"] == "passed"


@pytest.mark.filterwarnings("ignore:quantize. ")
def test_int4_serves_any_module_and_a_file_without_data(tmp_path):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.ReLU(), torch.nn.Linear(256, 128))
    x = torch.randn(64, 256)
    with pytest.raises(ValueError, match="dtype int4 needs calibration"):
        bitgauge.init_inference(module, "int4")
    trace(module.eval(), x, tmp_path / "float.onnx")
    for model, data in (module, [x]), (tmp_path / "float.onnx", None):
        engine = bitgauge.init_inference(model, torch.int4, calibration=data)
        assert 15 < sqnr(module(x).detach().numpy(), engine(x).numpy()) < 32
        engine.save(tmp_path / "kept.onnx")
        assert kernels(tmp_path / "kept.onnx")["MatMulNBits"] == 2
