"""Each kind of model in its usual loader, with the tokenizer or preprocessor of its own folder.

Making one needs `tools.exports.environment()`.
"""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from bench.published.samples import PROMPT, WINDOW, Search
from bench.runtime import session_options
from bench.zoo.speech import RATE, WHISPER_TOKENS
from bench.zoo.tasks import Array, Batch, Outputs
from tools import packages

#: The most that a text model generates.
NEW_TOKENS = 32

Run = tuple[Batch, Outputs]


def optimum(task: str, folder: Path) -> Any:
    from optimum import onnxruntime

    loader = getattr(onnxruntime, f"ORTModelFor{task}")
    return loader.from_pretrained(folder, session_options=session_options())


def auto(kind: str, folder: Path) -> Any:
    import transformers

    return getattr(transformers, f"Auto{kind}").from_pretrained(folder)


class Loaded(ABC):
    @abstractmethod
    def use(self, sample: Any) -> Run:
        """What a user does with one raw sample. This is timed."""

    def scored(self, sample: Any, exact: Any = None) -> Run:
        """`exact` is the float model's answer, unless this is the float model."""
        return self.use(sample)


class ImageClassifier(Loaded):
    def __init__(self, folder: Path) -> None:
        self.model, self.processor = optimum("ImageClassification", folder), auto("ImageProcessor", folder)

    def use(self, sample: Path) -> Run:
        batch = dict(self.processor(Image.open(sample).convert("RGB"), return_tensors="np"))
        return batch, [self.model(**batch).logits]


class TextEncoder(Loaded):
    def __init__(self, task: str, folder: Path) -> None:
        self.model, self.tokenizer = optimum(task, folder), auto("Tokenizer", folder)

    def use(self, sample: Any) -> Run:
        batch = dict(self.tokenizer(sample, padding=True, truncation=True, return_tensors="np"))
        return batch, [self.model(**batch)[0]]


class Reranker(TextEncoder):
    def __init__(self, folder: Path) -> None:
        super().__init__("SequenceClassification", folder)

    def use(self, sample: Search) -> Run:
        query, passages = sample
        return super().use([(query, each) for each in passages])


class Wav2Vec2(Loaded):
    def __init__(self, folder: Path) -> None:
        self.model, self.processor = optimum("CTC", folder), auto("Processor", folder)

    def use(self, sample: Array) -> Run:
        batch = dict(self.processor(sample, sampling_rate=RATE, return_tensors="np"))
        return batch, [np.array(self.processor.decode(self.model(**batch).logits[0].argmax(-1)))]


class Whisper(Loaded):
    def __init__(self, folder: Path) -> None:
        self.model, self.processor = optimum("SpeechSeq2Seq", folder), auto("Processor", folder)

    def use(self, sample: Array) -> Run:
        batch = self.processor(sample, sampling_rate=RATE, return_tensors="pt")
        tokens = self.model.generate(**batch, language="en", task="transcribe", max_new_tokens=WHISPER_TOKENS)
        return {}, [np.array(self.processor.decode(tokens[0], skip_special_tokens=True))]


class T5(Loaded):
    def __init__(self, folder: Path) -> None:
        self.model, self.tokenizer = optimum("Seq2SeqLM", folder), auto("Tokenizer", folder)
        # Optimum takes the width over the number of heads, with which even float Flan-T5-small fails.
        self.model.decoder.embed_size_per_head = self.model.config.d_kv

    def generate(self, sample: str, **options: Any) -> Any:
        return self.model.generate(**self.tokenizer(sample, return_tensors="pt"), **options)

    def use(self, sample: str) -> Run:
        """Always as many tokens, so that a model cannot seem fast by saying less."""
        return {}, [self.generate(sample, min_new_tokens=NEW_TOKENS, max_new_tokens=NEW_TOKENS).numpy()]

    def scored(self, sample: str, exact: Array | None = None) -> Run:
        """The token that it prefers at each step, while it is made to take float's."""
        forcing = {}
        if exact is not None:
            forcing["prefix_allowed_tokens_fn"] = lambda _, tokens: [int(exact[len(tokens) - 1])]
        result = self.generate(
            sample, max_new_tokens=NEW_TOKENS, output_logits=True, return_dict_in_generate=True, **forcing
        )
        return {}, [torch.cat(result.logits).argmax(-1).numpy()]


class LanguageModel(Loaded):
    def __init__(self, folder: Path) -> None:
        self.tokenizer = auto("Tokenizer", folder)

    @abstractmethod
    def follow(self, pieces: list[Array]) -> list[Array]:
        """The logits after each piece of one sequence, through the cache."""

    def window(self, sample: str) -> Array:
        return np.array(self.tokenizer(sample).input_ids[:WINDOW])

    def scored(self, sample: str, exact: Any = None) -> Run:
        tokens = self.window(sample)
        logits = self.follow(np.split(tokens, range(PROMPT, len(tokens))))
        return {"input_ids": tokens[None, PROMPT - 1 :]}, [np.stack(logits)[None]]


class OptimumLanguageModel(LanguageModel):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.model = optimum("CausalLM", folder)

    def use(self, sample: str) -> Run:
        prompt = torch.from_numpy(self.window(sample)[None, :PROMPT])
        tokens = self.model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            min_new_tokens=NEW_TOKENS,
            max_new_tokens=NEW_TOKENS,
        )
        return {}, [tokens.numpy()]

    def follow(self, pieces: list[Array]) -> list[Array]:
        logits, past, length = [], None, 0
        for piece in pieces:
            start, length = length, length + len(piece)
            step = self.model(
                input_ids=torch.from_numpy(piece[None]),
                attention_mask=torch.ones(1, length, dtype=torch.int64),
                position_ids=torch.arange(start, length)[None],
                past_key_values=past,
            )
            past = step.past_key_values
            logits.append(step.logits[0, -1].numpy())
        return logits


class GenaiLanguageModel(LanguageModel):
    def __init__(self, folder: Path) -> None:
        import onnxruntime_genai

        super().__init__(folder)
        self.genai, self.model = onnxruntime_genai, onnxruntime_genai.Model(str(folder))

    def generator(self, length: int) -> Any:
        settings = self.genai.GeneratorParams(self.model)
        settings.set_search_options(do_sample=False, min_length=length, max_length=length)
        return self.genai.Generator(self.model, settings)

    def use(self, sample: str) -> Run:
        generator = self.generator(PROMPT + NEW_TOKENS)
        generator.append_tokens(self.window(sample)[:PROMPT])
        while not generator.is_done():
            generator.generate_next_token()
        return {}, [np.array(generator.get_sequence(0))]

    def follow(self, pieces: list[Array]) -> list[Array]:
        generator, logits = self.generator(WINDOW + 1), []
        for piece in pieces:
            generator.append_tokens(piece)
            logits.append(np.array(generator.get_logits()).ravel())
        return logits


class Silero(Loaded):
    def __init__(self, model: Path) -> None:
        packages.make_importable("silero-vad")
        from silero_vad.utils_vad import OnnxWrapper

        self.model = OnnxWrapper(str(model), force_onnx_cpu=True)

    def use(self, sample: Array) -> Run:
        return {}, [self.model.audio_forward(torch.from_numpy(sample), RATE).numpy()]
