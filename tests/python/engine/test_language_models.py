"""Causal language models of transformers in the quantized engine, against their float modules."""

import copy
import functools
import time

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
from transformers.models.gemma3.modeling_gemma3 import Gemma3RotaryEmbedding

import bitgauge
from bench.runtime import kernels, sqnr
from bitgauge._engine import OnnxEngine, Placement
from bitgauge.torch._language.export import layout_of
from bitgauge.torch._language.samples import samples_for
from bitgauge.torch._trace import trace
from support import published

pytestmark = pytest.mark.filterwarnings("ignore:quantize. ")

WORDS = published.vocabulary(published.CHAT_TOKENS)
#: Large weights make attention sharp, so that a wrong mask, position or cache shows in the logits.
COMMON = {
    "vocab_size": WORDS,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.12,
    "pad_token_id": 0,
    "bos_token_id": None,
    "eos_token_id": None,
}
GROUPED = {"intermediate_size": 128, "num_key_value_heads": 2}
FAMILIES = {
    "llama": GROUPED | {"tie_word_embeddings": True},
    "qwen2": GROUPED,
    "gpt2": {},
    "mistral": GROUPED | {"sliding_window": 4},
    "gemma2": GROUPED | {"sliding_window": 4, "head_dim": 16},
    "opt": {"ffn_dim": 128, "word_embed_proj_dim": 64, "init_std": 0.12},
}
#: 8 bits give about 35 dB on these models, and a mistake in the mask or the positions under 15.
LEAST_SQNR = 25

IDS = torch.randint(3, WORDS, (3, 7), generator=torch.Generator().manual_seed(0))
MASK = torch.tensor([[1] * 7, [0] * 4 + [1] * 3, [0] + [1] * 6])


def make(family, **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **COMMON | FAMILIES.get(family, {}) | settings)
    module = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for vector in (each for each in module.parameters() if each.dim() == 1):
        vector += 0.1 * torch.randn_like(vector)
    return module


@functools.cache
def engine_of(family):
    return bitgauge.init_inference(make(family), dtype=torch.int8, threads=1)


def closeness(expected, actual):
    return sqnr(expected.numpy(), actual.numpy())


def float_logits(module, sequences, mask):
    """For each token after the prompt, from one pass with no cache."""
    whole = torch.nn.functional.pad(mask, (0, sequences.shape[1] - mask.shape[1]), value=1)
    positions = (whole.cumsum(1) - 1).clamp(min=0)
    logits = module(sequences, attention_mask=whole, position_ids=positions, use_cache=False).logits
    return logits[:, mask.shape[1] - 1 : -1]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = published.language_model(tmp_path_factory.mktemp("checkpoint"))
    (folder / "model.onnx").unlink()
    make("llama").save_pretrained(folder)
    return folder


@pytest.mark.parametrize("family", FAMILIES)
def test_a_plain_call_gives_the_modules_logits_and_loss(family):
    engine = engine_of(family)
    inputs = {"attention_mask": MASK, "labels": IDS.masked_fill(MASK.roll(1, 1) * MASK == 0, -100)}
    expected, actual = engine.module(IDS, **inputs), engine(IDS, **inputs)
    assert LEAST_SQNR < closeness(expected.logits[MASK == 1], actual.logits[MASK == 1]) < 80
    assert float(actual.loss) == pytest.approx(float(expected.loss), rel=0.01)
    assert closeness(engine.module(IDS[:1, :1]).logits, engine(IDS[:1, :1]).logits) > LEAST_SQNR


@pytest.mark.parametrize("family", FAMILIES)
def test_each_step_of_a_padded_batch_follows_the_module(family):
    engine = engine_of(family)
    engine.profile_model_time()
    start = time.perf_counter()
    result = engine.generate(
        IDS, attention_mask=MASK, max_new_tokens=9, return_dict_in_generate=True, output_logits=True
    )
    whole, times = 1e3 * (time.perf_counter() - start), engine.model_times()
    assert len(times) == 9 and min(times) > 0.01 and sum(times) < whole
    assert result.past_key_values.get_seq_length() == 7 + 8
    expected = float_logits(engine.module, result.sequences, MASK)
    for row, logits in enumerate(torch.stack(result.logits, 1)):
        assert closeness(expected[row], logits) > LEAST_SQNR


@pytest.mark.parametrize("family", ["llama", "gpt2", "mistral"])
def test_beams_are_scored_as_the_module_scores_them(family):
    engine = engine_of(family)
    options = {"length_penalty": 0.0, "return_dict_in_generate": True, "output_scores": True}
    result = engine.generate(IDS, attention_mask=MASK, max_new_tokens=6, num_beams=3, **options)
    scores = float_logits(engine.module, result.sequences, MASK).log_softmax(2)
    expected = scores.gather(2, result.sequences[:, 7:, None]).sum((1, 2))
    torch.testing.assert_close(result.sequences_scores, expected, rtol=0, atol=0.25)


@pytest.mark.parametrize("family", ["qwen2", "gpt2", "mistral"])
def test_a_batch_goes_on_from_its_cache_with_several_tokens(family):
    engine = engine_of(family)
    cache = engine(IDS[:, :5], attention_mask=MASK[:, :5]).past_key_values
    later = engine(IDS[:, 5:], attention_mask=MASK, past_key_values=cache).logits
    assert closeness(engine.module(IDS, attention_mask=MASK).logits[:, 5:], later) > LEAST_SQNR


def test_without_rounding_every_way_of_generating_gives_the_modules_tokens(monkeypatch):
    monkeypatch.setattr(OnnxEngine, "_quantized", lambda path, *_: OnnxEngine(path, Placement(threads=1)))
    module = make("mistral")
    engine = bitgauge.init_inference(module, dtype=torch.int8)
    ways = [
        {},
        {"use_cache": False},
        {"do_sample": True, "top_k": 20, "num_return_sequences": 2},
        {"num_beams": 3},
        {"prefill_chunk_size": 5},
    ]
    for way in ways:
        results = []
        for model in module, engine:
            torch.manual_seed(1)
            results.append(model.generate(IDS, attention_mask=MASK, max_new_tokens=10, **way))
        assert torch.equal(*results), way
    repeating = IDS[:1].repeat(1, 2)
    assert torch.equal(
        engine.generate(repeating, max_new_tokens=10, prompt_lookup_num_tokens=3),
        module.generate(repeating, max_new_tokens=10),
    )


def test_a_streamer_gets_each_token_until_a_criterion_stops_it():
    class Streamer(list):
        put = list.append

        def end(self):
            self.append(None)

    streamer, enough = Streamer(), lambda ids, *_: torch.tensor([ids.shape[1] == 10])
    tokens = engine_of("llama").generate(
        IDS[:1], max_new_tokens=20, streamer=streamer, stopping_criteria=[enough]
    )
    assert [int(each) for each in streamer[1:-1]] == tokens[0, 7:].tolist()
    assert tokens.shape == (1, 10) and streamer[-1] is None


def test_the_saved_model_has_optimums_names_and_blocks(tmp_path):
    engine_of("llama").save(tmp_path / "model.onnx")
    assert kernels(tmp_path / "model.onnx")["MatMulNBits"] >= 8
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    cache = [f"{layer}.{part}" for layer in range(2) for part in ("key", "value")]
    assert [each.name for each in session.get_outputs()] == ["logits", *(f"present.{each}" for each in cache)]
    inputs = {"input_ids": IDS[:1].numpy(), "attention_mask": MASK[:1].numpy(), "position_ids": [range(7)]}
    inputs |= {f"past_key_values.{each}": np.zeros((1, 2, 0, 16), np.float32) for each in cache}
    assert closeness(make("llama")(IDS[:1]).logits, torch.tensor(session.run(None, inputs)[0])) > LEAST_SQNR


def test_a_pipeline_takes_an_engine_calibrated_on_strings(checkpoint, caplog):
    pipe = transformers.pipeline("text-generation", model=str(checkpoint), device="cpu")
    texts = [f"Sample {number} says {number**7}." for number in range(8)]
    pipe.model = bitgauge.init_inference(pipe.model, dtype="int4", calibration=texts, threads=1)
    assert (pipe.model.summary["data"]["kind"], pipe.model.summary["data"]["samples"]) == ("text", 8)
    pipe.model.profile_model_time()
    options = {"max_new_tokens": 5, "do_sample": False}
    answer = pipe("Hello", **options)
    assert len(pipe.model.model_times()) == 5
    tokens = pipe.model.generate(**pipe.tokenizer("Hello", return_tensors="pt"), **options)
    assert answer == [{"generated_text": pipe.tokenizer.decode(tokens[0], skip_special_tokens=True)}]

    transformers.logging.get_logger().addHandler(caplog.handler)
    try:
        again = transformers.pipeline("text-generation", model=pipe.model, tokenizer=pipe.tokenizer)
    finally:
        transformers.logging.get_logger().removeHandler(caplog.handler)
    assert again("Hello", **options) == answer
    assert "not supported" not in caplog.text


def test_calibration_lowers_the_error_of_4_bits_and_leaves_the_module_as_it_was():
    module = make("qwen2").bfloat16()
    exact = copy.deepcopy(module).float()
    # Few distinct tokens give the layers correlated inputs, as real text does.
    tokens = torch.randint(3, 20, (20, 64), generator=torch.Generator().manual_seed(0))
    plain, guided = (
        closeness(
            exact(tokens[16:]).logits,
            bitgauge.init_inference(module, "int4", calibration=data, threads=1)(tokens[16:]).logits,
        )
        for data in (None, tokens[:16])
    )
    assert 8 < plain < guided - 1 < LEAST_SQNR
    assert module.dtype == torch.bfloat16


def test_every_form_of_tokens_gives_the_same_samples(tmp_path):
    module = make("llama")
    layout = layout_of(module)
    rows = [row[real == 1] for row, real in zip(IDS, MASK, strict=True)]
    lists = [row.tolist() for row in rows]
    dataset = torch.utils.data.TensorDataset(IDS, MASK)
    forms = [
        rows,
        lists,
        (row[None].int().numpy() for row in rows),
        {"input_ids": lists},
        transformers.BatchEncoding({"input_ids": IDS, "attention_mask": MASK}),
        [{"input_ids": ids.tolist(), "attention_mask": mask.tolist(), "text": ""} for ids, mask in dataset],
        (IDS, MASK),
        dataset,
        torch.utils.data.DataLoader(dataset, 2),
        [(row[None], row[None]) for row in rows],
    ]

    def samples(data, **options):
        return [
            each["input_ids"][0].tolist() for each in samples_for(module, layout, data, tmp_path, options)
        ]

    for form in forms:
        assert samples(form) == lists
    assert samples(IDS) == IDS.tolist()
    assert samples(iter(lambda: IDS.flatten(), None), max_length=7, samples=4) == IDS[[0, 1, 2, 0]].tolist()


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"calibration": ["some text"]}, ValueError, "text needs tokenizer=, as the model has no name"),
        ({"calibration": "some text"}, ValueError, "no file 'some text'; put text itself in a list"),
        ({"calibration": IDS + WORDS}, ValueError, f"calibration holds the token .* has 0 to {WORDS - 1}"),
        ({"calibration": IDS.float()}, TypeError, "row of integers, but is torch.float32"),
        ({"calibration": {"ids": IDS}}, ValueError, r"needs input_ids, but has \['ids'\]"),
        (
            {"calibration": {"input_ids": IDS, "attention_mask": MASK[:, 1:]}},
            TypeError,
            "mask of their shape",
        ),
        ({"calibration": iter([])}, ValueError, "gave no tokens"),
        ({"calibration": IDS, "max_length": 0}, ValueError, "max_length must be at least 1"),
        ({"bits": 8}, ValueError, "int4 means bits=4"),
        ({"blocks": 32}, TypeError, "'blocks' is no argument"),
    ],
)
def test_bad_arguments_are_named(options, kind, message):
    with pytest.raises(kind, match=message):
        bitgauge.init_inference(make("llama"), "int4", **options)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda engine: engine(IDS[0]), ValueError, r"input_ids needs the shape \[batch, tokens\]"),
        (lambda engine: engine(-IDS), ValueError, "input_ids holds the token -"),
        (lambda engine: engine(IDS, MASK[:, 1:]), ValueError, r"attention_mask needs the shape \[3, 7\]"),
        (lambda engine: engine(IDS, position_ids=IDS[:2]), ValueError, "position_ids needs the shape"),
        (lambda engine: engine(IDS, output_hidden_states=True), ValueError, "has no output_hidden_states"),
        (lambda engine: engine(inputs_embeds=torch.ones(1, 2, 64)), ValueError, "has no inputs_embeds"),
        (
            lambda engine: engine(IDS, past_key_values=engine.module(IDS).past_key_values),
            ValueError,
            "filled by another model",
        ),
        (
            lambda engine: engine.generate(IDS, max_new_tokens=2, cache_implementation="static"),
            TypeError,
            "must be a DynamicCache, but is StaticCache",
        ),
    ],
)
def test_bad_calls_are_named(call, kind, message):
    with pytest.raises(kind, match=message):
        call(engine_of("mistral"))


def test_a_cache_that_is_not_keys_and_values_is_refused():
    module = make("lfm2", **GROUPED, layer_types=["conv", "full_attention"])
    with pytest.raises(ValueError, match=r"plain keys and values .* Lfm2ForCausalLM keeps \w+Layer"):
        bitgauge.init_inference(module, torch.int8)


def test_a_model_that_branches_on_its_length_is_refused():
    module = make("gpt2", num_hidden_layers=1)
    module.lm_head.register_forward_hook(lambda _, __, logits: logits if logits.shape[1] > 1 else -logits)
    with pytest.raises(ValueError, match="on a step on its cache, the export of GPT2LMHeadModel gives other"):
        bitgauge.init_inference(module, torch.int8)


ORIGINAL_LENGTH = 14
LONG_IDS = IDS.reshape(1, -1)


def with_changing_frequencies(kind):
    if kind == "dynamic":
        family, settings, rope = "llama", {"max_position_embeddings": ORIGINAL_LENGTH}, {"factor": 4.0}
    else:
        family = "phi3"
        settings = {"max_position_embeddings": 64, "original_max_position_embeddings": ORIGINAL_LENGTH}
        rope = {"short_factor": [1.5] * 8, "long_factor": [4.0] * 8}
    rope |= {"rope_type": kind, "rope_theta": 1e4}
    return make(family, **GROUPED | settings, num_hidden_layers=1, rope_parameters=rope)


@functools.cache
def changing_engine(kind):
    return bitgauge.init_inference(with_changing_frequencies(kind), torch.int8, threads=1)


@pytest.mark.parametrize("kind", ["dynamic", "longrope"])
def test_the_saved_model_changes_its_frequencies_with_the_length(kind, tmp_path):
    engine, module = changing_engine(kind), with_changing_frequencies(kind)
    assert "forward" not in vars(engine.module.model.rotary_emb)
    assert torch.equal(engine.module.model.rotary_emb.inv_freq, module.model.rotary_emb.inv_freq)
    engine.save(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    cache = {f"past_key_values.0.{part}": np.zeros((1, 2, 0, 16), np.float32) for part in ("key", "value")}
    for length in ORIGINAL_LENGTH, ORIGINAL_LENGTH + 1, 21:
        ids = LONG_IDS[:, :length]
        inputs = {"input_ids": ids.numpy(), "attention_mask": [[1] * length], "position_ids": [range(length)]}
        actual = torch.tensor(session.run(None, inputs | cache)[0])
        assert closeness(module(ids).logits, actual) > LEAST_SQNR, length
    assert kernels(tmp_path / "model.onnx")["RotaryEmbedding"] == 2


@pytest.mark.parametrize("kind", ["dynamic", "longrope"])
def test_the_longest_row_of_a_batch_chooses_the_frequencies(kind):
    ids, mask = LONG_IDS.repeat(2, 1), torch.tensor([[1] * 21, [0] * 10 + [1] * 11])
    positions, results = (mask.cumsum(1) - 1).clamp(min=0), []
    for model in with_changing_frequencies(kind), changing_engine(kind):
        cache = model(ids[:, :16], mask[:, :16], positions[:, :16]).past_key_values
        results.append(model(ids[:, 16:], mask, positions[:, 16:], cache).logits)
        assert cache.get_seq_length() == 21
    for expected, actual in zip(*results, strict=True):
        assert closeness(expected, actual) > LEAST_SQNR


@pytest.mark.parametrize("kind", ["dynamic", "longrope"])
def test_generating_goes_beyond_the_original_length(kind):
    options = {"max_new_tokens": 8, "return_dict_in_generate": True, "output_logits": True}
    result = changing_engine(kind).generate(LONG_IDS[:, :12], **options)
    module, cache = with_changing_frequencies(kind), None
    for length, actual in enumerate(result.logits, 12):
        start = 0 if cache is None else length - 1
        step = module(result.sequences[:, start:length], past_key_values=cache)
        assert closeness(step.logits[:, -1], actual) > LEAST_SQNR, length
        # Phi-3 drops the keys that have the old frequencies, and Llama keeps them.
        cache = None if kind == "longrope" else step.past_key_values


def test_a_trace_with_an_example_changes_the_frequencies_of_each_type_of_layer(tmp_path):
    rope = {
        "sliding_attention": {"rope_type": "default", "rope_theta": 1e2},
        "full_attention": {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 4.0},
    }
    config = transformers.Gemma3TextConfig(head_dim=16, max_position_embeddings=14, rope_parameters=rope)

    class Angles(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.rotary = Gemma3RotaryEmbedding(config)

        def forward(self, positions):
            return torch.cat([self.rotary(positions.float(), positions, each)[1] for each in rope], 2)

    module = Angles().eval()
    trace(module, torch.arange(6).view(2, 3), tmp_path / "model.onnx", {"positions": [1]})
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for length in 14, 15, 40:
        positions = torch.arange(length)[None]
        actual = torch.tensor(session.run(None, {"positions": positions.numpy()})[0])
        torch.testing.assert_close(actual, module(positions), rtol=0, atol=1e-4)


def test_frequencies_that_change_in_an_unknown_way_are_refused():
    module = with_changing_frequencies("dynamic")
    module.model.rotary_emb.register_forward_hook(
        lambda rotary, _, tables: tables[::-1] if rotary.max_seq_len_cached > ORIGINAL_LENGTH else tables
    )
    with pytest.raises(ValueError, match="on positions beyond its original length, the export of Llama"):
        bitgauge.init_inference(module, torch.int8)


def test_a_float_engine_times_each_step_in_a_pipeline(checkpoint):
    pipe = transformers.pipeline("text-generation", model=str(checkpoint), device="cpu")
    pipe.model = bitgauge.init_inference(pipe.model, dtype=torch.bfloat16)
    pipe.model.profile_model_time()
    pipe("Hello", max_new_tokens=5, num_beams=2, do_sample=False)
    assert len(pipe.model.model_times()) == 5


def test_a_folder_of_token_arrays_needs_no_tokenizer(tmp_path):
    module = make("llama")
    (folder := tmp_path / "tokens").mkdir()
    np.save(folder / "0.npy", IDS.numpy())
    assert samples_for(module, layout_of(module), folder, tmp_path, {}) == folder
