"""The models of the zoo, each with its samples and its targets."""

import csv
import random
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from bench import peer_quantizer
from bench.harness import Row, Skip, clips, images, prose, rows_of_models
from bench.zoo import boxes, printed, speech, tasks, transcripts, untrained_yolo, yolo
from bench.zoo.subject import Subject
from bench.zoo.tasks import Array, Batch, Task
from tools import models, text

SENTENCES = {"calibration": 512, "evaluation": 1024}
WINDOWS = {"calibration": 32, "evaluation": 16}


def stretched(size: int, mean: Array | float, deviation: Array | float, path: Path) -> Array:
    image = Image.open(path).convert("RGB").resize((size, size), Image.Resampling.BILINEAR)
    return np.ascontiguousarray(
        ((np.asarray(image, np.float32) / 255 - mean) / deviation).transpose(2, 0, 1)[None]
    )


def chosen(part: str, count: int | None = None) -> list[Path]:
    """Shuffled, since the files are in the order of their classes."""
    paths = peer_quantizer.photographs(images(part))
    random.Random(0).shuffle(paths)
    return paths[:count]


def pictures(
    name: str, read: Callable[[Path], Array], calibration: int | None = None, evaluation: int | None = None
) -> Callable[[str], Iterator[Batch]]:
    paths = {
        "calibration": chosen("calibration", calibration),
        "evaluation": chosen("evaluation", evaluation),
    }
    return lambda part: ({name: read(path)} for path in paths[part])


def imagenet(least_agreement: float = 95) -> Task:
    with (images("evaluation") / "labels.csv").open() as file:
        labels = {row["file"]: int(row["label"]) for row in csv.DictReader(file)}
    return tasks.classification([labels[path.name] for path in chosen("evaluation")], least_agreement)


def timm(weights: str, name: str, least_agreement: float = 95) -> Subject:
    samples, task = pictures("image", peer_quantizer.preprocess), imagenet(least_agreement)
    return Subject(name, models.pretrained(weights), samples, task, takes_photographs=True)


def transformer(name: str, model: Path, samples: Callable[[str], Iterator[Batch]], task: Task) -> Subject:
    return Subject(name, model, samples, task, is_transformer=True, has_convolutions=False)


def vit(name: str) -> Subject:
    samples = pictures("pixel_values", partial(stretched, 224, 0.5, 0.5))
    return transformer(name, models.vit(), samples, imagenet())


def dinov2(name: str) -> Subject:
    samples = pictures("pixel_values", peer_quantizer.preprocess, None, 100)
    return transformer(name, models.dinov2(), samples, tasks.EMBEDDING)


def encoder(tokenizer: str, model: Callable[[], Path], task: Task, name: str, types: bool = False) -> Subject:
    files = {part: prose(part) for part in SENTENCES}
    inputs = ["input_ids", "attention_mask"] + ["token_type_ids"] * types

    def samples(part: str) -> Iterator[Batch]:
        for batch in text.batches(tokenizer, text.sentences(files[part])[: SENTENCES[part]]):
            yield {each: batch[each] for each in inputs}

    return transformer(name, model(), samples, task)


def language_model(weights: str, name: str) -> Subject:
    files = {part: prose(part) for part in WINDOWS}

    def samples(part: str) -> Iterator[Batch]:
        """Calibration's windows are spread over the whole text. Evaluation's are the first."""
        windows, count = text.windows(weights, files[part]), WINDOWS[part]
        return iter(windows[:: len(windows) // count if part == "calibration" else 1][:count])

    return transformer(name, models.language_model(weights), samples, tasks.LANGUAGE)


def detr(name: str) -> Subject:
    read = partial(stretched, models.DETR_SIZE, peer_quantizer.MEAN, peer_quantizer.STD)
    samples = pictures("pixel_values", read, 32, 100)
    return Subject(name, models.detr(), samples, boxes.task(boxes.detr_detections), is_transformer=True)


def random_yolo(name: str) -> Subject:
    samples = pictures("image", partial(stretched, 256, 0.0, 1.0), 32, 100)
    path = models.CACHE / "yolo-untrained.onnx"
    if not path.exists():
        photographs = [torch.from_numpy(batch["image"]) for batch in samples("calibration")]
        untrained_yolo.export(path, torch.cat(photographs))
    return Subject(name, path, samples, boxes.task(boxes.yolo_detections))


def trained_yolo(name: str) -> Subject:
    seeds = {"calibration": range(64), "evaluation": range(64, 264)}
    path = models.CACHE / "yolo-shapes.onnx"
    if not path.exists():
        yolo.train(path, first_seed=seeds["evaluation"].stop)

    def samples(part: str) -> Iterator[Batch]:
        return ({"image": yolo.scene(seed)[0][None].numpy()} for seed in seeds[part])

    return Subject(name, path, samples, boxes.task(boxes.yolo_detections))


def ocr(part: str, samples: Callable[[str], Iterator[Batch]], task: Task, name: str) -> Subject:
    prose("evaluation")  # Without the text, skip before downloading.
    return Subject(name, models.rapidocr(part), samples, task)


def listener(weights: str, model: Callable[[], Path], task: Task, name: str) -> Subject:
    clips("evaluation")  # Without the clips, skip before downloading.
    return Subject(name, model(), partial(speech.recordings, weights), task, is_transformer=True)


def piper(name: str) -> Subject:
    task = transcripts.speaking(speech.piper_text, speech.script("evaluation"))
    return Subject(name, models.piper(), speech.phonemes, task, is_random=True)


#: Each is called with its name.
SUBJECTS: dict[str, Callable[[str], Subject]] = {
    "resnet18": partial(timm, "resnet18.a1_in1k"),
    "resnet50": partial(timm, "resnet50.a1_in1k"),
    "mobilenetv2": partial(timm, "mobilenetv2_100.ra_in1k"),
    "mobilenetv3-small": partial(timm, "mobilenetv3_small_100.lamb_in1k", least_agreement=93),
    "mobilenetv3-large": partial(timm, "mobilenetv3_large_100.ra_in1k"),
    "efficientnet": partial(timm, "efficientnet_b0.ra_in1k"),
    "vit": vit,
    "dinov2": dinov2,
    "minilm": partial(encoder, models.MINILM, models.minilm, tasks.EMBEDDING, types=True),
    "distilbert": partial(encoder, models.DISTILBERT, models.distilbert, tasks.same_predictions(99)),
    "ner": partial(encoder, models.NER, models.ner, tasks.same_predictions(99)),
    "detr": detr,
    "yolo": random_yolo,
    "yolo-trained": trained_yolo,
    "ocr-detector": partial(ocr, "det", printed.pages, boxes.task(boxes.text_detections)),
    "ocr-recogniser": partial(ocr, "rec", printed.lines, transcripts.READING),
    "wav2vec2": partial(
        listener, models.WAV2VEC2, models.wav2vec2, transcripts.hearing(speech.wav2vec2_text)
    ),
    "whisper-encoder": partial(
        listener, models.WHISPER, models.whisper_encoder, transcripts.hearing(speech.whisper_text)
    ),
    "piper": piper,
    "smollm2": partial(language_model, models.SMOLLM2),
    "gpt2": partial(language_model, models.GPT2),
}
#: It has to be trained first.
ONLY_IN_FULL = {"yolo-trained"}


def load(name: str) -> Subject:
    try:
        return SUBJECTS[name](name)
    except OSError as error:  # What the hub's client and transformers raise.
        raise Skip(f"could not be fetched ({type(error).__name__}: {error})") from error


def rows_of_each(judge: Callable[[Subject], Iterator[Row]], full: bool) -> Iterator[Row]:
    return rows_of_models(lambda name: judge(load(name)), SUBJECTS, () if full else ONLY_IN_FULL)
