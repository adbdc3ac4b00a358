"""Size and divergence from float: ours and the peers'."""

from collections.abc import Generator, Iterator
from dataclasses import replace

from bench.harness import Row, prose
from bench.language import nbits, ours, peers
from bench.language.ours import FOUR_BITS
from bench.language.scoring import WINDOWS, Score
from bench.language.texts import LENGTH

#: Our divergence over that of ONNX Runtime's best method.
MOST_OF_PEERS = 0.5


def scored(case: str, export: str, *flags: str, data: bool = True) -> Generator[Row, None, Score | None]:
    """Yields the command's row, and returns the score of its model if it wrote one."""
    text, judge = prose("calibration") if data else None, peers.judge(export)
    output = ours.place(export, *flags, *([] if data else ["no data"]), *([] if flags else ["no flags"]))
    outcome = ours.quantize(export, text, output, *flags)
    row = outcome.row(case)
    yield replace(row, ours=f"{row.ours} in {outcome.seconds:.0f} s")
    return judge.score(output) if output.exists() else None


def smollm2(
    case: str, *flags: str, peer: str = "", most_mb: float, at_most: float | None = None, data: bool = True
) -> Iterator[Row]:
    if score := (yield from scored(case, "smollm2", *flags, data=data)):
        yield Row(f"{case}: size", "", "", score.size / 1e6, "MB", at_most=most_mb)
        yield score.row(case, peer, at_most)


def four_bits() -> Iterator[Row]:
    peer = f"llama.cpp's IQ4_NL: {peers.llama('IQ4_NL')}"
    return smollm2("--bits 4", *FOUR_BITS, peer=peer, most_mb=93, at_most=0.07)


def without_data() -> Iterator[Row]:
    peer = f"onnxruntime-genai's k_quant_last: {peers.genai('k_quant_last')}"
    return smollm2("--bits 4 without data", *FOUR_BITS, peer=peer, most_mb=93, data=False)


def max_size() -> Iterator[Row]:
    peer = f"llama.cpp's Q4_K_M: {peers.llama('Q4_K_M')}"
    return smollm2("--max-size 105MB", "--max-size", "105MB", peer=peer, most_mb=105, at_most=0.035)


def no_flags() -> Iterator[Row]:
    return smollm2("no flags", most_mb=150, at_most=0.005)


def beside_onnxruntime(export: str) -> Iterator[Row]:
    """`--bits 4` may be much smaller than the peer. Unless it is good enough so, ours gets as many bytes."""
    others = {method: peers.onnxruntime(export, method) for method in nbits.METHODS}
    method, peer = min(others.items(), key=lambda each: each[1].divergence)
    cell = f"ONNX Runtime's {method}: {peer}"
    for flags in (FOUR_BITS, ("--max-size", str(peer.size))):
        case = f"{export}, {' '.join(flags)}"
        if not (score := (yield from scored(case, export, *flags))):
            return
        yield score.row(case, cell)
        if score.size <= peer.size and score.divergence <= MOST_OF_PEERS * peer.divergence:
            break
    assert score
    yield Row(f"{case}: size over the peer's", "", "", score.size / peer.size, at_most=1)
    share = score.divergence / peer.divergence
    yield Row(f"{case}: divergence over the peer's", str(score), cell, share, at_most=MOST_OF_PEERS)


def of_peers() -> Iterator[Row]:
    def row(case: str, score: Score) -> Row:
        return replace(score.row(case, str(score)), ours="")

    for export in ("smollm2", "gpt2"):
        exact, note = peers.exact(export), f"{WINDOWS} windows of {LENGTH} tokens"
        yield Row(
            f"{export}, float: perplexity", "", f"{exact.size / 1e6:.0f} MB", exact.perplexity, "", note=note
        )
    for variant in peers.GENAI:
        yield row(f"smollm2, onnxruntime-genai's {variant}", peers.genai(variant))
    for kind in peers.LLAMA_CPP:
        yield row(f"smollm2, llama.cpp's {kind}", peers.llama(kind))
    for export in ("smollm2-genai", "gpt2"):
        for method in nbits.METHODS:
            yield row(f"{export}, ONNX Runtime's {method}", peers.onnxruntime(export, method))
