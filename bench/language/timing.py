"""How fast our model of Optimum's export runs, and how long it takes to make."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from bench.harness import Row, race
from bench.language import ours, peers, texts
from bench.language.scoring import decoder
from bench.language.texts import LENGTH, SAMPLES
from tools.decoding import Array, Cache, Decoder

STEPS, ROUNDS = 32, 11


def decode(model: Decoder, tokens: Array, cache: Cache) -> None:
    for token in tokens:
        _, cache = model.read([token], cache)


def speed() -> Iterator[Row]:
    prompt, following = peers.judge("smollm2").windows[:2]
    models = {"ours": decoder(ours.four_bits("smollm2")), "peer": decoder(peers.genai_model("default"))}
    reading = {side: partial(model.read, prompt) for side, model in models.items()}
    decoding = {side: partial(decode, models[side], following[:STEPS], reading[side]()[1]) for side in models}
    cases: dict[str, tuple[Mapping[str, Callable[[], object]], int]] = {
        f"a prompt of {LENGTH}": (reading, LENGTH),
        f"decoding {STEPS} after it": (decoding, STEPS),
    }
    for case, (sides, count) in cases.items():
        times = race(sides, ROUNDS)
        mine, theirs = (f"{1e3 * count / each.ms:.0f} ±{each.spread / 2:.0%}" for each in times.values())
        ratio, note = times["peer"].ms / times["ours"].ms, "the peer is onnxruntime-genai's default"
        yield Row(f"--bits 4: tokens a second, {case}", mine, theirs, ratio, at_least=1, note=note)


def seconds_to_read(model: Decoder, windows: Array) -> float:
    model.read(windows[0])
    start = time.perf_counter()
    for window in windows:
        model.read(window)
    return time.perf_counter() - start


def cost() -> Iterator[Row]:
    """Half of the float pass comes before the command and half after it, since the machine's speed drifts."""
    judge, case = peers.judge("smollm2"), f"--bits 4 on {SAMPLES} × {LENGTH} tokens"
    data, output = ours.FOLDER / "passages.txt", ours.place("smollm2", "cost")
    data.parent.mkdir(parents=True, exist_ok=True)
    data.write_text("".join(each + "\n" for each in texts.passages()), encoding="utf-8")
    flags = *ours.FOUR_BITS, "--samples", str(SAMPLES), "--max-length", str(LENGTH)

    exact, windows = decoder(judge.exact), texts.windows(judge.exact)
    plain = seconds_to_read(exact, windows[::2])
    outcome = ours.quantize("smollm2", data, output, *flags)
    plain += seconds_to_read(exact, windows[1::2])
    yield outcome.row(case)
    if output.exists():
        cells = f"{outcome.seconds:.1f} s", f"{plain:.1f} s"
        yield Row(f"{case}: time over the float model's pass", *cells, outcome.seconds / plain, at_most=8)
        yield judge.score(output).row(case)
