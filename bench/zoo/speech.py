"""What the speech models are fed, and how their outputs become text."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import scipy.signal
import soundfile
import torch

from bench.harness import clips, prose
from bench.zoo.tasks import Array, Batch, Outputs
from bench.zoo.transcripts import symbols, words
from tools import models, packages, text

RATE = 16_000
PIPER_RATE = 22_050
SPOKEN = {"calibration": 32, "evaluation": 24}
WHISPER_PROMPT = ("<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>")
#: Twice the longest transcript. It ends the loops into which a damaged model leads the decoder.
WHISPER_TOKENS = 80


@cache
def processor(name: str) -> Any:
    import transformers

    return transformers.AutoProcessor.from_pretrained(name)


@cache
def whisper() -> Any:
    import transformers

    return transformers.AutoModelForSpeechSeq2Seq.from_pretrained(models.WHISPER)


def resampled(sound: Array, rate: int) -> Array:
    return np.asarray(scipy.signal.resample_poly(sound, RATE, rate), np.float32)


def features(name: str, sound: Array, rate: int) -> Batch:
    extractor = processor(name).feature_extractor
    return dict(extractor(resampled(sound, rate), sampling_rate=RATE, return_tensors="np"))


def recordings(name: str, part: str) -> Iterator[Batch]:
    return (features(name, *soundfile.read(path)) for path in clips(part))


def wav2vec2_text(batch: Batch, outputs: Outputs) -> str:
    letters = processor(models.WAV2VEC2).tokenizer.convert_ids_to_tokens(symbols(batch, outputs))
    return "".join(letters).replace("|", " ")


@torch.no_grad()
def whisper_text(_: Batch, outputs: Outputs) -> str:
    """The float decoder's greedy reading of an encoder's output."""
    tokenizer, encoded = processor(models.WHISPER).tokenizer, (torch.from_numpy(outputs[0]),)
    fresh, past, tokens = tokenizer.convert_tokens_to_ids(WHISPER_PROMPT), None, list[int]()
    while len(tokens) < WHISPER_TOKENS and fresh != [tokenizer.eos_token_id]:
        step = whisper()(
            encoder_outputs=encoded, decoder_input_ids=torch.tensor([fresh]), past_key_values=past
        )
        fresh, past = [int(step.logits[0, -1].argmax())], step.past_key_values
        tokens += fresh
    return str(tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False))


@torch.no_grad()
def piper_text(batch: Batch, outputs: Outputs) -> str:
    heard = features(models.WHISPER, outputs[0].ravel(), PIPER_RATE)["input_features"]
    return whisper_text(batch, [whisper().model.encoder(torch.from_numpy(heard))[0].numpy()])


def script(part: str) -> list[str]:
    """Sentences of the commonest words, without names or numbers, whose spelling could vary."""
    uses = Counter(words(prose(part).read_text(encoding="utf-8")))
    plain = (
        each for each in text.sentences(prose(part)) if re.fullmatch(r"[A-Z][a-z]*(,? [a-z]+){9,24}\.", each)
    )
    return sorted(plain, key=lambda each: -min(uses[word] for word in words(each)))[: SPOKEN[part]]


def phonemes(part: str) -> Iterator[Batch]:
    packages.make_importable("piper-tts")
    from piper.phoneme_ids import phonemes_to_ids
    from piper.phonemize_espeak import EspeakPhonemizer

    voice, phonemizer = json.loads(models.piper(".onnx.json").read_bytes()), EspeakPhonemizer()
    scales = [voice["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]
    for sentence in script(part):
        sounds = [
            sound for each in phonemizer.phonemize(voice["espeak"]["voice"], sentence) for sound in each
        ]
        ids = phonemes_to_ids(sounds, voice["phoneme_id_map"])
        yield {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array(scales, np.float32),
        }
