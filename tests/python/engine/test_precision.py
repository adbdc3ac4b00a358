"""`init_inference(dtype=...)` casts a model as loading it in that type would."""

import pytest
import torch
import transformers
from torch.ao.quantization._learnable_fake_quantize import _LearnableFakeQuantize

import bitgauge

DECODER = {
    "vocab_size": 32,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "initializer_range": 0.5,
}
#: Rotary frequencies; a table of positions that does follow the type; and layers that float16 would overflow.
MODELS = {
    "llama": lambda: transformers.LlamaForCausalLM(transformers.LlamaConfig(**DECODER)),
    "xglm": lambda: transformers.XGLMForCausalLM(
        transformers.XGLMConfig(vocab_size=32, d_model=16, ffn_dim=16, num_layers=1, attention_heads=2)
    ),
    "t5": lambda: transformers.T5EncoderModel(
        transformers.T5Config(vocab_size=32, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2)
    ),
}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_the_results_are_those_of_from_pretrained(name, dtype, tmp_path):
    torch.manual_seed(0)
    model, tokens = MODELS[name](), torch.randint(2, 32, (1, 200))
    model.save_pretrained(tmp_path)
    loaded = type(model).from_pretrained(tmp_path, dtype=dtype)
    with torch.no_grad():
        expected = loaded(tokens)[0]
    found = bitgauge.init_inference(torch.nn.Sequential(model), dtype=dtype)(tokens)[0]
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_frequencies_and_scales_of_any_module_keep_their_values():
    module = torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.ao.quantization.FakeQuantize())
    module.register_buffer("inv_freq", torch.rand(8))
    module.register_buffer("rotations", torch.rand(8, dtype=torch.complex64))
    module(torch.randn(4, 2))
    before = [each.clone() for each in (module.inv_freq, module.rotations, module[1].scale)]
    engine = bitgauge.init_inference(module, dtype=torch.bfloat16)
    torch.testing.assert_close([module.inv_freq, module.rotations, module[1].scale], before, rtol=0, atol=0)
    assert engine(torch.randn(4, 2)).dtype == module[0].running_mean.dtype == torch.bfloat16


def learnable_of_pytorch():
    return _LearnableFakeQuantize(torch.ao.quantization.MinMaxObserver, scale=0.0123456, zero_point=131.0)


def learnable_of_torchao():
    qat = pytest.importorskip("torchao.quantization.qat")
    config = qat.IntxFakeQuantizeConfig(
        torch.int4, group_size=32, is_dynamic=False, range_learning=True, zero_point_precision=torch.float32
    )
    quantizer = qat.IntxFakeQuantizer(config)
    qat.initialize_fake_quantizers(quantizer, (torch.randn(4, 32),))
    return quantizer


@pytest.mark.parametrize("inject", [False, True])
@pytest.mark.parametrize("make", [learnable_of_pytorch, learnable_of_torchao])
def test_learned_scales_keep_their_values(make, inject):
    quantizer = make()
    before = quantizer.scale.detach().clone()
    engine = bitgauge.init_inference(torch.nn.Sequential(quantizer), torch.bfloat16, inject)
    torch.testing.assert_close(engine.module[0].scale.detach(), before, rtol=0, atol=0)
    assert engine(torch.randn(4, 32)).dtype == torch.bfloat16
