"""BERT-base after ONNX Runtime's transformer optimiser, beside that runtime's own dynamic quantizer."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime.quantization import quantize_dynamic

from bench.harness import Row, prose, race, speed_row
from bench.process import quantize
from bench.runtime import session, sqnr
from tools import models, text


def rows(folder: Path) -> Iterator[Row]:
    calibration, evaluation = (
        text.batches(models.BERT, text.sentences(prose(part))[:128]) for part in ("calibration", "evaluation")
    )
    model = models.fused_bert()
    data = text.save(calibration, folder / "prose")

    def states(path: Path) -> NDArray[np.float32]:
        runner = session(path)
        return np.concatenate([runner.run(None, each)[0][each["attention_mask"] == 1] for each in evaluation])

    # The peer is the more accurate of its forms.
    expected, peers = states(model), {}
    for per_channel, reduce_range in ((False, False), (True, False), (True, True)):
        path = folder / f"peer-{per_channel}-{reduce_range}.onnx"
        options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        quantize_dynamic(
            model, path, per_channel=per_channel, reduce_range=reduce_range, extra_options=options
        )
        peers[path] = sqnr(expected, states(path))
    peer = max(peers, key=lambda path: peers[path])

    output = folder / "ours.onnx"
    quantize(model, output, "--data", data).check_returncode()
    ours, theirs = output.stat().st_size, peer.stat().st_size
    yield Row(
        "fused BERT-base: size", f"{ours / 1e6:.2f} MB", f"{theirs / 1e6:.2f} MB", ours / theirs, at_most=1
    )
    decibels = sqnr(expected, states(output))
    yield Row(
        "fused BERT-base: signal-to-noise",
        f"{decibels:.1f} dB",
        f"{peers[peer]:.1f} dB",
        decibels - peers[peer],
        "dB",
        0,
        note=peer.stem,
    )
    times = race({path.name: partial(session(path).run, None, evaluation[0]) for path in (output, peer)})
    yield speed_row("fused BERT-base: speed", times[output.name], times[peer.name])
