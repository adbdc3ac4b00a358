"""The eight models of the benchmark of speed, and each one's quantized forms."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path

from onnxruntime.transformers.optimizer import optimize_model

from bench.harness import prose
from bench.speed import runtimes
from bench.zoo import command, quantizers, subjects, tasks
from bench.zoo.subject import Subject, stored
from bench.zoo.tasks import Batch
from tools import models, text

MOBILE = ["mobilenetv3-small", "mobilenetv3-large", "efficientnet"]
NAMES = ["resnet18", "resnet50", "mobilenetv2", *MOBILE, "bert", "vit"]
TOKENS = 128


def load(name: str) -> Subject:
    if name != "bert":
        return subjects.load(name)
    files = {part: prose(part) for part in ("calibration", "evaluation")}

    def samples(part: str) -> Iterator[Batch]:
        windows = text.windows(models.BERT, files[part], TOKENS)
        return iter(windows[:: len(windows) // 64][:64])

    return subjects.transformer(name, models.bert(), samples, tasks.EMBEDDING)


def ours(subject: Subject, name: str, *flags: str) -> Path:
    """Kept until the command is built anew."""
    path = subject.folder / f"{name}.onnx"
    built = Path(shutil.which("bitgauge") or "bitgauge").stat().st_mtime
    if not path.exists() or path.stat().st_mtime < built:
        outcome = command.run(subject.model, subject.data("calibration"), path, *flags)
        if outcome.status != 0:
            raise RuntimeError(f"{subject.name}: {outcome.complaint}")
    return path


def injected(model: Path) -> Path:
    path = model.with_suffix(".injected.onnx")
    subprocess.run(["bitgauge", "inject", model, "-o", path], check=True, capture_output=True)
    return path


def fused_dynamic(subject: Subject, output: Path) -> None:
    """ONNX Runtime's optimiser needs BERT in an older spelling, and to be told what a ViT is."""
    fused = models.fused_bert() if subject.name == "bert" else output.with_name("fused-float.onnx")
    if subject.name != "bert":
        optimize_model(str(subject.model), "vit", 12, 768, opt_level=0).save_model_to_file(str(fused))
    quantizers.dynamic(replace(subject, model=fused), output)


def by_onnxruntime(subject: Subject, method: str = "minmax") -> Path:
    """Its fastest form. The calibrator changes only its accuracy."""
    if subject.is_transformer:
        return subject.measured("fused-dynamic.onnx", partial(fused_dynamic, subject))
    make = partial(quantizers.static, subject, method=method, layers_only=False)
    with redirect_stdout(sys.stderr):
        return subject.measured(f"{method}.onnx", make)


def by_nncf(subject: Subject) -> Path:
    """At its defaults, from OpenVINO's own form of the model."""

    def make(folder: Path) -> None:
        openvino = runtimes.openvino()
        quantizers.install_nncf()
        import nncf

        samples = nncf.Dataset(list(subject.batches("calibration")))
        kind = nncf.ModelType.TRANSFORMER if subject.is_transformer else None
        with redirect_stdout(sys.stderr):
            quantized = nncf.quantize(openvino.convert_model(subject.model), samples, model_type=kind)
        openvino.save_model(quantized, folder / "model.xml", compress_to_fp16=False)

    return stored(subject.folder / "nncf", make) / "model.xml"
