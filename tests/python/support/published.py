"""Tiny models with the files, inputs and outputs of Optimum's exports and of Silero VAD.

Each has one layer of seeded weights. As in real exports, a weight has the same values in every file
that holds it, under different names. `support.generation` runs them.
"""

import json
import zlib

import numpy as np
import onnx
from onnx import helper, numpy_helper
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from support.graphs import Graph

WIDTH, HEADS, HEAD = 64, 4, 16
MELS = 80
#: Whisper's decoder fails on a longer sequence, since its table of positions ends.
WHISPER_POSITIONS = 64
SILERO_STATE = 128

DECODERS = ("decoder_model", "decoder_with_past_model", "decoder_model_merged")
#: Each tokenizer has these, and a token for each byte.
T5_TOKENS = ("<pad>", "</s>", "<unk>")
CHAT_TOKENS = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
#: These come after the bytes, since Whisper takes any id above the last of them for a timestamp.
WHISPER_TOKENS = tuple(
    f"<|{name}|>"
    for name in ("endoftext", "startoftranscript", "en", "de", "translate", "transcribe", "notimestamps")
)
#: For an English transcript without timestamps.
WHISPER_PROMPT = (257, 258, 261, 262)
CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)

SOURCE = ["batch_size", "encoder_sequence_length"]


def vocabulary(special):
    return len(special) + 256


def _ints(*values):
    return np.array(values, np.int64)


def _cache(length):
    return ["batch_size", HEADS, length, HEAD]


class _Layers(Graph):
    def __init__(self, seed):
        super().__init__(seed)
        self.seed, self.outputs = seed, []

    def weight(self, name, *shape, scale=1.0):
        random = np.random.default_rng([self.seed, zlib.crc32(name.encode())])
        return (random.standard_normal(shape) * scale).astype(np.float32)

    def output(self, value, name, shape):
        """Renames `value`, which later nodes may still read under the name returned."""
        for node in self.nodes:
            for names in (node.input, node.output):
                names[:] = [name if each == value else each for each in names]
        self.outputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        return name

    def linear(self, x, name, inputs=WIDTH, outputs=WIDTH, gain=1.0):
        weight = self.weight(name, inputs, outputs, scale=gain * inputs**-0.5)
        product = self.MatMul(x, weight, name=f"/{name}/MatMul")
        return self.Add(self.weight(f"{name}/bias", outputs, scale=0.1), product, name=f"/{name}/Add")

    def convolve(self, x, name, inputs, size, stride, pad):
        weight = self.weight(name, WIDTH, inputs, size, scale=2 * (inputs * size) ** -0.5)
        bias = self.weight(f"{name}/bias", WIDTH, scale=0.01)
        return self.Conv(x, weight, bias, strides=[stride], pads=[pad, pad], name=f"/{name}/Conv")

    def norm(self, x, name):
        # Without random signs, a head that is tied to the embedding would repeat its input for ever.
        gain = np.sign(self.weight(f"{name}/sign", WIDTH)) + self.weight(name, WIDTH, scale=0.1)
        bias = self.weight(f"{name}/bias", WIDTH, scale=0.1)
        return self.LayerNormalization(x, gain, bias, name=f"/{name}/LayerNormalization")

    def length(self, x, axis):
        return self.Gather(self.Shape(x), np.int64(axis))

    def count(self, stop, start=None):
        return self.Range(np.int64(0) if start is None else start, stop, np.int64(1))

    def waves(self, positions):
        column = self.Unsqueeze(self.Cast(positions, to=onnx.TensorProto.FLOAT), _ints(-1))
        return self.Sin(self.Mul(column, self.weight("frequencies", WIDTH)))

    def heads(self, x, name, gain=1.0):
        split = self.Reshape(self.linear(x, name, gain=gain), _ints(0, 0, HEADS, HEAD))
        return self.Transpose(split, perm=[0, 2, 1, 3])

    def unpadded(self, mask):
        return self.Unsqueeze(self.Cast(mask, to=onnx.TensorProto.BOOL), _ints(1, 2))

    def attend(self, x, name, key, value, allowed):
        # Sharp attention makes the answer depend on single entries of the cache.
        query = self.heads(x, f"{name}/query", gain=2 * HEAD**-0.5)
        scores = self.MatMul(query, self.Transpose(key, perm=[0, 1, 3, 2]))
        if allowed:
            scores = self.Add(scores, self.Where(allowed, np.float32(0), np.finfo(np.float32).min))
        mixed = self.Transpose(self.MatMul(self.Softmax(scores), value), perm=[0, 2, 1, 3])
        return self.linear(self.Reshape(mixed, _ints(0, 0, WIDTH)), f"{name}/out", gain=2)

    def feed_forward(self, x, name):
        hidden = self.Relu(self.linear(self.norm(x, f"{name}/norm"), f"{name}/up", outputs=4 * WIDTH))
        return self.norm(self.Add(x, self.linear(hidden, f"{name}/down", 4 * WIDTH)), f"{name}/final_norm")

    def encode(self, x, allowed, shape):
        normal = self.norm(x, "encoder/self/norm")
        key, value = (self.heads(normal, f"encoder/self/{part}") for part in ("key", "value"))
        x = self.Add(x, self.attend(normal, "encoder/self", key, value, allowed))
        self.output(self.feed_forward(x, "encoder"), "last_hidden_state", shape)

    def look_back(self, x, past, present, length, allowed=None):
        """Causal attention to `x` and `past`, which maps "key" and "value" to inputs, or is empty."""
        normal, whole = self.norm(x, "decoder/self/norm"), []
        for part in ("key", "value"):
            fresh = self.heads(normal, f"decoder/self/{part}")
            joined = self.Concat(past[part], fresh, axis=2) if past else fresh
            whole.append(self.output(joined, f"{present}.{part}", _cache(length)))
        total = self.length(whole[0], 2)
        rows = self.Unsqueeze(self.count(total, self.Sub(total, self.length(x, 1))), _ints(1))
        causal = self.LessOrEqual(self.count(total), rows)
        allowed = self.And(causal, allowed) if allowed else causal
        return self.Add(x, self.attend(normal, "decoder/self", *whole, allowed))

    def predict(self, x, table, shape):
        # Logits with a deviation of 3 are about as sure of themselves as a real model's.
        states = self.Mul(self.feed_forward(x, "decoder"), np.float32(3 * WIDTH**-0.5))
        logits = self.MatMul(states, table.T, name="/lm_head/MatMul")
        self.output(logits, "logits", [*shape, len(table)])
        self.outputs.insert(0, self.outputs.pop())

    def past(self, prefix, length):
        return {part: self.input(_cache(length), f"{prefix}.{part}") for part in ("key", "value")}

    def graph(self):
        """As PyTorch writes it, only weights are initializers."""
        weights = [each for each in self.initializers if each.dims and each.data_type == each.FLOAT]
        constants = [
            helper.make_node("Constant", [], [each.name], f"constant_{each.name}", value=each)
            for each in self.initializers
            if each not in weights
        ]
        return helper.make_graph([*constants, *self.nodes], "main_graph", self.inputs, self.outputs, weights)


def _save(graph, path):
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    onnx.save(model, path)
    return path


def _write(folder, **files):
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content, indent=2))


def _write_tokenizer(folder, special, template=None, **settings):
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokens = [*letters, *special] if special == WHISPER_TOKENS else [*special, *letters]
    tokenizer = Tokenizer(models.BPE({token: at for at, token in enumerate(tokens)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(list(special))
    if template:
        named = [(token, tokens.index(token)) for token in special if token in template.split()]
        tokenizer.post_processor = processors.TemplateProcessing(single=template, special_tokens=named)
    tokenizer.save(str(folder / "tokenizer.json"))
    common = {"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": 512}
    _write(folder, tokenizer_config=common | settings)


def _decoder(seed, is_whisper, has_past):
    g, target = _Layers(seed), ["batch_size", "decoder_sequence_length"]
    allowed = None if is_whisper else g.unpadded(g.input(SOURCE, "encoder_attention_mask", np.int64))
    ids = g.input(target, "input_ids", np.int64)
    past = g.past("past_key_values.0.decoder", "past_decoder_sequence_length") if has_past else {}
    start = g.length(past["key"], 2) if has_past else g.constant(np.int64(0))
    positions = g.count(g.Add(start, g.length(ids, 1)), start)
    table = g.weight("embedding", vocabulary(WHISPER_TOKENS if is_whisper else T5_TOKENS), WIDTH)
    if is_whisper:
        place = g.Gather(g.weight("positions", WHISPER_POSITIONS, WIDTH), positions, name="/positions/Gather")
    else:
        place = g.waves(positions)
    x = g.Add(g.Gather(table, ids, name="/decoder/embedding/Gather"), place)
    x = g.look_back(x, past, "present.0.decoder", "past_decoder_sequence_length + decoder_sequence_length")
    if has_past:
        key, value = g.past("past_key_values.0.encoder", SOURCE[1]).values()
    else:
        source = g.input([*SOURCE, WIDTH], "encoder_hidden_states")
        key, value = (
            g.output(g.heads(source, f"decoder/cross/{part}"), f"present.0.encoder.{part}", _cache(SOURCE[1]))
            for part in ("key", "value")
        )
    x = g.Add(x, g.attend(g.norm(x, "decoder/cross/norm"), "decoder/cross", key, value, allowed))
    head = table if is_whisper else g.weight("head", *table.shape)
    g.predict(x, head, ["batch_size", "1"] if is_whisper and has_past else target)
    return g.graph()


def merged(first, later):
    """As Optimum merges them: one copy of each weight in the outer graph, and an If."""
    weights, branches = {}, {}
    for side, (name, graph) in enumerate({"no_past": first, "with_past": later}.items()):
        outer = {}
        for each in graph.initializer:
            copy = numpy_helper.from_array(numpy_helper.to_array(each), f"{each.name}_merged_{side}")
            outer[each.name] = weights.setdefault(each.raw_data, copy).name
        branch = branches[name] = helper.make_graph(graph.node, name, [], first.output)
        for node in branch.node:
            node.input[:] = [outer.get(each, each) for each in node.input]
    empty = numpy_helper.from_array(np.zeros((0, HEADS, 1, HEAD), np.float32))
    for each in first.output[len(later.output) :]:
        branches["with_past"].node.append(helper.make_node("Constant", [], [each.name], value=empty))
    choice = helper.make_node(
        "If",
        ["use_cache_branch"],
        [each.name for each in first.output],
        "optimum::if",
        then_branch=branches["with_past"],
        else_branch=branches["no_past"],
    )
    inputs = {each.name: each for each in (*first.input, *later.input)}
    switch = helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1])
    return helper.make_graph([choice], "merged", [*inputs.values(), switch], first.output, weights.values())


def _save_pipeline(folder, encoder, decoder_files, is_whisper):
    folder.mkdir(parents=True, exist_ok=True)
    _save(encoder.graph(), folder / "encoder_model.onnx")
    first, later = (_decoder(encoder.seed, is_whisper, has_past) for has_past in (False, True))
    graphs = dict(zip(DECODERS, (first, later, merged(first, later)), strict=True))
    for name in decoder_files:
        _save(graphs[name], folder / f"{name}.onnx")


def t5(folder, decoder_files=DECODERS, seed=0):
    """The encoder and the decoders share the embedding. The head is a weight of its own, as in Flan-T5."""
    g, size = _Layers(seed), vocabulary(T5_TOKENS)
    ids, mask = (g.input(SOURCE, name, np.int64) for name in ("input_ids", "attention_mask"))
    words = g.Gather(g.weight("embedding", size, WIDTH), ids, name="/encoder/embedding/Gather")
    g.encode(g.Add(words, g.waves(g.count(g.length(ids, 1)))), g.unpadded(mask), [*SOURCE, WIDTH])
    _save_pipeline(folder, g, decoder_files, is_whisper=False)

    tokens = {"decoder_start_token_id": 0, "eos_token_id": 1, "pad_token_id": 0}
    config = {
        "architectures": ["T5ForConditionalGeneration"],
        "model_type": "t5",
        "is_encoder_decoder": True,
        "d_model": WIDTH,
        "d_kv": HEAD,
        "num_heads": HEADS,
        "num_layers": 1,
        "num_decoder_layers": 1,
        "n_positions": 512,
        "tie_word_embeddings": False,
        "use_cache": True,
        "vocab_size": size,
    }
    _write(folder, config=config | tokens, generation_config=tokens)
    _write_tokenizer(folder, T5_TOKENS, "$A </s>", pad_token="<pad>", eos_token="</s>", unk_token="<unk>")
    return folder


def whisper(folder, decoder_files=DECODERS, seed=0, chunk_length=2):
    """It hears `chunk_length` seconds. The head is a transposed copy of the embedding."""
    g, frames = _Layers(seed), 100 * chunk_length
    x = g.Relu(g.convolve(g.input(["batch_size", MELS, frames], "input_features"), "conv1", MELS, 3, 1, 1))
    x = g.Transpose(g.Relu(g.convolve(x, "conv2", WIDTH, 3, 2, 1)), perm=[0, 2, 1])
    x = g.Add(x, g.weight("encoder/positions", frames // 2, WIDTH, scale=0.5))
    g.encode(x, None, ["batch_size", frames // 2, WIDTH])
    _save_pipeline(folder, g, decoder_files, is_whisper=True)

    end, start, english, german, translate, transcribe, no_timestamps = range(256, vocabulary(WHISPER_TOKENS))
    tokens = {"bos_token_id": end, "eos_token_id": end, "pad_token_id": end, "decoder_start_token_id": start}
    config = {
        "architectures": ["WhisperForConditionalGeneration"],
        "model_type": "whisper",
        "is_encoder_decoder": True,
        "d_model": WIDTH,
        "encoder_attention_heads": HEADS,
        "decoder_attention_heads": HEADS,
        "encoder_layers": 1,
        "decoder_layers": 1,
        "forced_decoder_ids": [[1, english], [2, transcribe], [3, no_timestamps]],
        "max_source_positions": frames // 2,
        "max_target_positions": WHISPER_POSITIONS,
        "num_mel_bins": MELS,
        "use_cache": True,
        "vocab_size": vocabulary(WHISPER_TOKENS),
    }
    generation = {
        "begin_suppress_tokens": [end],
        "suppress_tokens": [start, translate, transcribe],
        "forced_decoder_ids": [[1, None], [2, transcribe]],
        "is_multilingual": True,
        "lang_to_id": {"<|en|>": english, "<|de|>": german},
        "task_to_id": {"translate": translate, "transcribe": transcribe},
        "no_timestamps_token_id": no_timestamps,
        "return_timestamps": False,
        "max_length": WHISPER_POSITIONS,
    }
    features = {
        "feature_extractor_type": "WhisperFeatureExtractor",
        "processor_class": "WhisperProcessor",
        "chunk_length": chunk_length,
        "dither": 0.0,
        "feature_size": MELS,
        "hop_length": 160,
        "n_fft": 400,
        "n_samples": 160 * frames,
        "nb_max_frames": frames,
        "padding_side": "right",
        "padding_value": 0.0,
        "return_attention_mask": False,
        "sampling_rate": 16000,
    }
    _write(
        folder, config=config | tokens, generation_config=generation | tokens, preprocessor_config=features
    )
    template = "<|startoftranscript|> <|notimestamps|> $A <|endoftext|>"
    _write_tokenizer(folder, WHISPER_TOKENS, template, pad_token="<|endoftext|>", eos_token="<|endoftext|>")
    return folder


def language_model(folder, seed=0):
    """A decoder alone, as SmolLM2 is exported. The head is a transposed copy of the embedding."""
    g, fresh, total = (
        _Layers(seed),
        ["batch_size", "sequence_length"],
        "past_sequence_length + sequence_length",
    )
    ids = g.input(fresh, "input_ids", np.int64)
    mask = g.input(["batch_size", total], "attention_mask", np.int64)
    positions = g.input(fresh, "position_ids", np.int64)
    past = g.past("past_key_values.0", "past_sequence_length")
    table = g.weight("embedding", vocabulary(CHAT_TOKENS), WIDTH)
    x = g.Add(g.Gather(table, ids, name="/decoder/embedding/Gather"), g.waves(positions))
    g.predict(g.look_back(x, past, "present.0", total, g.unpadded(mask)), table, fresh)
    folder.mkdir(parents=True, exist_ok=True)
    _save(g.graph(), folder / "model.onnx")

    tokens = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2}
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "hidden_size": WIDTH,
        "head_dim": HEAD,
        "num_attention_heads": HEADS,
        "num_key_value_heads": HEADS,
        "num_hidden_layers": 1,
        "max_position_embeddings": 512,
        "tie_word_embeddings": True,
        "use_cache": True,
        "vocab_size": len(table),
    }
    _write(folder, config=config | tokens, generation_config=tokens)
    _write_tokenizer(
        folder, CHAT_TOKENS, bos_token="<|im_start|>", eos_token="<|im_end|>", pad_token="<|im_end|>"
    )
    (folder / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    return folder


def _detector(seed, name, window):
    """One of Silero's branches. It holds its own weights, and reads `input` and `state` from outside."""
    g, size = _Layers(seed), SILERO_STATE
    spectrum = g.Abs(g.convolve(g.Unsqueeze("input", _ints(1)), f"{name}/stft", 1, window, window // 2, 0))
    loudness = g.Tanh(g.Mul(g.ReduceMean(spectrum, _ints(2), keepdims=0), np.float32(10)))
    x = g.Unsqueeze(g.linear(g.Sub(loudness, np.float32(0.5)), f"{name}/encoder", WIDTH, size, 2), _ints(0))
    weights = (g.weight(f"{name}/{part}", 1, 4 * size, size, scale=2 * size**-0.5) for part in "WR")
    before = (g.Slice("state", _ints(at), _ints(at + 1)) for at in (0, 1))
    g.LSTM(x, *weights, "", "", *before, hidden_size=size, output=["", f"{name}/h", f"{name}/c"])
    score = g.linear(g.Squeeze(f"{name}/h", _ints(0)), f"{name}/decoder", size, 1, gain=8)
    g.output(g.Sigmoid(score), f"{name}/output", [None, 1])
    g.output(g.Concat(f"{name}/h", f"{name}/c", axis=0), f"{name}/stateN", [2, None, size])
    return g.graph()


def silero(folder, seed=0):
    """Returns the file, which like the real one has no configuration and does not say its chunk's length."""
    g = _Layers(seed)
    g.input([None, None], "input")
    g.input([2, None, SILERO_STATE], "state")
    is_16k = g.Equal(g.input([], "sr", np.int64), g.constant(np.int64(16000), "16000"))
    branches = {"then_branch": _detector(seed, "16k", 256), "else_branch": _detector(seed, "8k", 128)}
    g.If(is_16k, output=["output", "stateN"], **branches)
    g.output("output", "output", [None, 1])
    g.output("stateN", "stateN", [2, None, SILERO_STATE])
    folder.mkdir(parents=True, exist_ok=True)
    return _save(g.graph(), folder / "silero_vad.onnx")
