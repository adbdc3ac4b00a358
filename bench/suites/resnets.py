"""INT8 ResNets, beside the best of ONNX Runtime's calibrators at the same weight range."""

import csv
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench import peer_quantizer
from bench.harness import Row, images, race, speed_row
from bench.process import measure
from bench.runtime import kernels, session, sqnr
from tools.models import pretrained


def judge(
    name: str, folder: Path, pixels: list[NDArray[np.float32]], labels: NDArray[np.int64]
) -> Iterator[Row]:
    model, data = pretrained(f"{name}.a1_in1k"), images("calibration")
    paths = {side: folder / f"{side}.onnx" for side in ("ours", *peer_quantizer.METHODS)}
    measure(["bitgauge", "quantize", model, "--data", data, "-o", paths["ours"], "--verify", 0])
    for method in peer_quantizer.METHODS:
        measure([sys.executable, peer_quantizer.__file__, model, data, paths[method], method])

    sessions = {side: session(path) for side, path in (paths | {"float": model}).items()}
    logits = {
        side: np.concatenate([each.run(None, {"image": x})[0] for x in pixels])
        for side, each in sessions.items()
    }
    top = {side: values.argmax(1) for side, values in logits.items()}
    for figure, unit, scores in (
        ("signal-to-noise", "dB", {side: sqnr(logits["float"], logits[side]) for side in paths}),
        (
            "top-1 agreement in %",
            "points",
            {side: 100 * np.mean(top[side] == top["float"]) for side in paths},
        ),
    ):
        best = max(peer_quantizer.METHODS, key=scores.__getitem__)
        lead = float(scores["ours"] - scores[best])
        yield Row(
            f"{name}: {figure}",
            f"{scores['ours']:.1f}",
            f"{scores[best]:.1f} ({best})",
            lead,
            unit,
            at_least=0,
        )

    ours, exact = (100 * float(np.mean(top[side] == labels)) for side in ("ours", "float"))
    yield Row(
        f"{name}: top-1 lost beside float",
        f"{ours:.1f}%",
        f"{exact:.1f}%",
        round(exact - ours, 6),
        "points",
        at_most=1,
    )

    # In pairs, so that each side always follows the other into the cache.
    for other, label, target in (("minmax", "the peer's INT8 model", 1), ("float", "float", None)):
        times = race(
            {side: partial(sessions[side].run, None, {"image": pixels[0]}) for side in ("ours", other)},
            300 if target else 50,
        )
        yield speed_row(f"{name}: speed beside {label}", times["ours"], times[other], target)
    convolutions = [ran["QLinearConv"] for ran in (kernels(paths["ours"]), kernels(paths["minmax"]))]
    share = 100 * convolutions[0] / kernels(model)["Conv"]
    yield Row(
        f"{name}: Convs on an integer kernel",
        str(convolutions[0]),
        str(convolutions[1]),
        share,
        "%",
        at_least=100,
    )


def run(full: bool) -> Iterator[Row]:
    with (images("evaluation") / "labels.csv").open() as file:
        rows = list(csv.DictReader(file))
    pixels = [peer_quantizer.preprocess(images("evaluation") / row["file"]) for row in rows]
    for name in ("resnet18", "resnet50"):
        with tempfile.TemporaryDirectory() as folder:
            yield from judge(name, Path(folder), pixels, np.array([int(row["label"]) for row in rows]))
