"""The other quantizers' models and scores, which are kept in build/models/language."""

import json
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from bench.harness import prose
from bench.language import llama_cpp, nbits, texts
from bench.language.scoring import Judge, Score
from bench.zoo.subject import stored
from tools import exports, models

FOLDER = models.CACHE / "language"

#: The builder's options for each of its 4-bit models. The default leaves the table in float. The others share
#: it with the head, and lose its zero points unless they are told that there are some.
GENAI = {
    "default": (),
    "rtn": ("int4_algo_config=rtn", "int4_is_symmetric=false"),
    "k_quant_last": ("int4_algo_config=k_quant_last", "int4_is_symmetric=false"),
    "k_quant_mixed": ("int4_algo_config=k_quant_mixed", "int4_is_symmetric=false"),
}
LLAMA_CPP = ("Q4_0", "IQ4_NL", "Q4_K_M")


@cache
def judge(export: str) -> Judge:
    """Both exports of SmolLM2 compute the same function, so they share the float model's answers."""
    name, text = export.removesuffix("-genai"), prose("evaluation")
    return Judge(exports.exported(name), text, FOLDER / name)


def exact(export: str) -> Score:
    judged = judge(export)
    return judged.remembered("float", partial(judged.score, judged.exact))


def scored(export: str, name: str, folder: Callable[[], Path]) -> Score:
    return judge(export).remembered(name, lambda: judge(export).score(folder()))


def genai_model(variant: str) -> Path:
    return judge("smollm2").kept(
        f"genai-{variant}", lambda folder: exports.genai(models.SMOLLM2, folder, "int4", *GENAI[variant])
    )


def genai(variant: str) -> Score:
    return scored("smollm2", f"genai-{variant}", partial(genai_model, variant))


def onnxruntime(export: str, method: str) -> Score:
    def make(output: Path) -> None:
        source = exports.exported(export)
        nbits.quantize(method, source, texts.windows(source), output)

    name = f"{export}-{method}"
    return scored(export, name, partial(judge(export).kept, name, make))


def llama(kind: str) -> Score:
    """Scored with float arithmetic, which flatters it a little. Its file holds the tokenizer too."""
    judged, name = judge("smollm2"), f"llama.cpp-{llama_cpp.BUILD}"

    def score() -> Score:
        source, folder = exports.exported("smollm2-genai"), judged.folder / name
        config = json.loads((judged.exact / "config.json").read_text())
        model = stored(folder / "float.gguf", partial(llama_cpp.write_float, source, config))
        importance = stored(folder / "importance.gguf", partial(llama_cpp.write_importance, model, source))
        quantized = stored(folder / f"{kind}.gguf", partial(llama_cpp.quantize, model, importance, kind))
        with tempfile.TemporaryDirectory(dir=folder) as restored:
            llama_cpp.write_back(quantized, source, config, Path(restored))
            return judged.score(Path(restored), quantized.stat().st_size)

    return judged.remembered(f"{name}-{kind}", score)
