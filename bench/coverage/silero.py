"""Silero's voice detector: branches, an LSTM, and a state that each run hands to the next."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import scipy.signal
import soundfile
from numpy.typing import NDArray

from bench.harness import Row, clips, race, speed_row
from bench.process import quantize
from bench.runtime import session
from tools import models

RATE = 16_000
#: A frame is a step of new sound after some that the last frame had too.
STEP, CONTEXT = 512, 64

Feed = dict[str, NDArray[Any]]


def frames(path: Path) -> NDArray[np.float32]:
    """With half a second of faint noise at each end, since the clips are cut close to the speech."""
    sound, rate = soundfile.read(path)
    quiet = np.random.default_rng(0).normal(0, 1e-3, RATE // 2)
    whole = np.concatenate([quiet, scipy.signal.resample_poly(sound, RATE, rate), quiet]).astype(np.float32)
    return np.lib.stride_tricks.sliding_window_view(whole, CONTEXT + STEP)[::STEP].copy()


def listen(model: onnxruntime.InferenceSession, sound: NDArray[np.float32]) -> tuple[list[float], list[Feed]]:
    """Each frame's probability of speech, and the inputs of each run."""
    names = {each.name for each in model.get_inputs()}
    state = np.zeros((2, 1, 128), np.float32)
    if "h" in names:  # This form takes all frames at once.
        feeds: list[Feed] = [{"input": sound, "h": state[:1], "c": state[1:]}]
        return list(model.run(None, feeds[0])[0]), feeds
    probabilities, feeds = [], []
    for frame in sound:
        feeds.append(
            {"input": frame[None], "state": state} | ({"sr": np.array(RATE)} if "sr" in names else {})
        )
        probability, state = model.run(None, feeds[-1])
        probabilities.append(probability.item())
    return probabilities, feeds


def compare(path: Path, folder: Path) -> Iterator[Row]:
    exact = session(path)
    calibration, evaluation = (
        [frames(clip) for clip in clips(part)] for part in ("calibration", "evaluation")
    )
    feeds = [feed for sound in calibration for feed in listen(exact, sound)[1][::8]]
    (data := folder / path.stem).mkdir()
    for number, feed in enumerate(feeds):
        np.savez(data / f"{number}.npz", allow_pickle=False, **feed)

    def decisions(model: onnxruntime.InferenceSession) -> NDArray[np.bool_]:
        return np.concatenate([listen(model, sound)[0] for sound in evaluation]) > 0.5

    expected = decisions(exact)
    for mode in ("weights", "dynamic", "static"):
        case, output = f"{path.name}, {mode}", folder / "out.onnx"
        done = quantize(path, output, "--mode", mode, *(("--data", data) if mode == "static" else ()))
        if done.returncode != 0:
            raise RuntimeError(f"{case}: {done.stderr}")
        rounded, bound = session(output), mode == "weights"
        ours, theirs = output.stat().st_size, path.stat().st_size
        yield Row(
            f"{case}: size",
            f"{ours / 1e6:.2f} MB",
            f"{theirs / 1e6:.2f} MB",
            ours / theirs,
            at_most=0.5 if bound else None,
        )
        agreement = 100 * float(np.mean(decisions(rounded) == expected))
        yield Row(
            f"{case}: decisions equal to float's",
            "",
            f"{len(expected)} frames",
            agreement,
            "%",
            99 if bound else None,
        )
        times = race(
            {name: partial(each.run, None, feeds[0]) for name, each in (("ours", rounded), ("float", exact))},
            31,
        )
        yield speed_row(f"{case}: speed", times["ours"], times["float"], 0.97 if bound else None)


def rows(folder: Path) -> Iterator[Row]:
    for path in models.silero():
        yield from compare(path, folder)
