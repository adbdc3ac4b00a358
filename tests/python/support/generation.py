"""Models with state, run step by step in NumPy and stock ONNX Runtime. They may be tiny or real."""

import numpy as np

from bench.runtime import session

#: The files for the first step and for later ones. "cache-free" runs the whole sequence at every step.
ROUTES = {
    "merged": ("decoder_model_merged", "decoder_model_merged"),
    "separate": ("decoder_model", "decoder_with_past_model"),
    "cache-free": ("decoder_model", "decoder_model"),
}


class Generator:
    """One sequence at a time. `source` is the encoder's inputs, if the folder has an encoder.

    `feeds` gathers the file's stem and the inputs of every run.
    """

    def __init__(self, folder, route="merged"):
        self.has_cache = route != "cache-free"
        has_encoder = (folder / "encoder_model.onnx").exists()
        self.first, self.later = ROUTES[route] if has_encoder else ("model", "model")
        names = {self.first, self.later, *["encoder_model"] * has_encoder}
        self.sessions = {name: session(folder / f"{name}.onnx") for name in names}
        self.feeds = []

    def forced(self, tokens, source=None, prompt=1):
        """Logits of shape [tokens, vocabulary]. The first run takes `prompt` tokens, and later runs one."""
        known = self._encode(source)
        pieces = [self._step(known, tokens[:prompt], 0)]
        pieces += [self._step(known, tokens[: at + 1], at) for at in range(prompt, len(tokens))]
        return np.concatenate(pieces)

    def greedy(self, prompt, steps, source=None, end=None):
        """The tokens after the prompt, up to and with `end`. No token is suppressed."""
        known, tokens, done = self._encode(source), list(prompt), 0
        for _ in range(steps):
            logits, done = self._step(known, tokens, done), len(tokens)
            tokens.append(int(logits[-1].argmax()))
            if tokens[-1] == end:
                break
        return tokens[len(prompt) :]

    def _run(self, name, known):
        running, feed = self.sessions[name], {}
        for each in running.get_inputs():
            if each.name.startswith("past_key_values.") and each.name not in known:
                feed[each.name] = np.zeros((1, each.shape[1], 0, each.shape[3]), np.float32)
            else:
                feed[each.name] = known[each.name]
        self.feeds.append((name, feed))
        return dict(zip((each.name for each in running.get_outputs()), running.run(None, feed), strict=True))

    def _encode(self, source):
        if source is None:
            return {}
        states = self._run("encoder_model", source)["last_hidden_state"]
        return {"encoder_hidden_states": states, "encoder_attention_mask": source.get("attention_mask")}

    def _step(self, known, tokens, done):
        """The logits of `tokens[done:]`. The cache in `known` grows."""
        start = done if self.has_cache else 0
        fresh = {
            "input_ids": np.array([tokens[start:]], np.int64),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": np.arange(start, len(tokens))[None],
            "use_cache_branch": np.array([start > 0]),
        }
        outputs = self._run(self.later if start else self.first, known | fresh)
        for name, value in outputs.items():
            # After the first step, a merged decoder gives empty keys and values for the encoder.
            if self.has_cache and name.startswith("present.") and value.size:
                known[name.replace("present.", "past_key_values.")] = value
        return outputs["logits"][0, done - start :]


def streamed(model, sound, rate=16000, carry=True):
    """The probability of speech in each chunk, as Silero's package computes it."""
    chunk, context = (512, 64) if rate == 16000 else (256, 32)
    padded = np.pad(np.asarray(sound, np.float32), (context, -len(sound) % chunk))
    running, state, probabilities = session(model), np.zeros((2, 1, 128), np.float32), []
    for at in range(0, len(sound), chunk):
        feed = {"input": padded[None, at : at + context + chunk], "state": state, "sr": np.array(rate)}
        probability, following = running.run(None, feed)
        probabilities.append(probability.item())
        state = following if carry else state
    return np.array(probabilities)


def divergence(exact, other):
    """Kullback-Leibler's, between two arrays of logits, for the mean token."""
    exact, other = (
        each - np.log(np.exp(each).sum(-1, keepdims=True)) for each in (np.float64(exact), np.float64(other))
    )
    return (np.exp(exact) * (exact - other)).sum(-1).mean()
