"""The published models, each with its data, its loader and its targets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bench.harness import ROOT, clips, images, prose
from bench.published import loaders, samples, tasks
from bench.zoo import subjects
from bench.zoo import tasks as zoo
from bench.zoo.subject import SHRINKAGE, stored
from tools import exports, models

FOLDER = ROOT / "build" / "published"


@dataclass(frozen=True)
class Job:
    #: A folder, or a lone file.
    model: Path
    #: For `--data`.
    calibration: Path
    evaluation: Sequence[Any]
    load: Callable[[Path], loaders.Loaded]
    task: zoo.Task
    least_shrinkage: float | None = SHRINKAGE
    least_speed: float | None = None
    #: How many of the samples are timed.
    timed: int = 2


def vit(name: str) -> Job:
    data = images("calibration"), subjects.chosen("evaluation")
    return Job(exports.exported(name), *data, loaders.ImageClassifier, subjects.imagenet())


def encoder(head: str, task: zoo.Task, name: str) -> Job:
    data = prose("calibration"), samples.sentence_batches()
    return Job(exports.exported(name), *data, partial(loaders.TextEncoder, head), task)


def reranker(name: str) -> Job:
    data = stored(FOLDER / name / "pairs.jsonl", samples.write_pairs), samples.searches("evaluation")
    return Job(exports.exported(name), *data, loaders.Reranker, tasks.RANKING)


def recordings() -> tuple[Path, Sequence[zoo.Array]]:
    return clips("calibration")[0].parent, samples.sounds()


def wav2vec2(name: str) -> Job:
    data = recordings()
    return Job(exports.exported(name), *data, loaders.Wav2Vec2, tasks.TRANSCRIPTS)


def whisper(name: str) -> Job:
    data = recordings()
    model = exports.exported(name)
    return Job(model, *data, loaders.Whisper, tasks.TRANSCRIPTS, least_shrinkage=2.5, least_speed=1.3)


def t5(name: str) -> Job:
    calibration = stored(FOLDER / name / "instructions.txt", samples.write_instructions)
    data = calibration, samples.instructions("evaluation")
    return Job(exports.exported(name), *data, loaders.T5, tasks.NEXT_TOKENS, timed=1)


def silero(_: str) -> Job:
    data = recordings()
    (model,) = (path for path in models.silero() if path.name == "silero_vad.onnx")
    return Job(model, *data, loaders.Silero, tasks.SPEECH_DECISIONS, least_shrinkage=None)


def language_model(load: Callable[[Path], loaders.Loaded], name: str) -> Job:
    data = prose("calibration"), samples.long_paragraphs()
    return Job(exports.exported(name), *data, load, tasks.LANGUAGE, timed=1)


#: Each is called with its name. The data comes first, so that without it nothing is downloaded.
JOBS: dict[str, Callable[[str], Job]] = {
    "vit": vit,
    "minilm": partial(encoder, "FeatureExtraction", zoo.EMBEDDING),
    "reranker": reranker,
    "ner": partial(encoder, "TokenClassification", zoo.same_predictions(99)),
    "wav2vec2": wav2vec2,
    "whisper-tiny": whisper,
    "whisper-base": whisper,
    "flan-t5-small": t5,
    "silero": silero,
    "smollm2": partial(language_model, loaders.OptimumLanguageModel),
    "smollm2-genai": partial(language_model, loaders.GenaiLanguageModel),
}
