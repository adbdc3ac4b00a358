"""Prints the table of bench/gpu.sh."""

import argparse
import contextlib
import json
import sys
import warnings
from functools import partial
from pathlib import Path

import torch

from bench.gpu import low_bit, observers, pooling, relu3, training
from bench.gpu.rig import Rig
from bench.table import collect, markdown
from bitgauge.torch._bridge import host_twins

PARTS = {
    "extremes": observers.extremes,
    "fake quantize": observers.fake_quantize,
    "low bit": low_bit.bandwidth,
    "histograms": observers.histograms,
    "pooling": pooling.largest,
    "pooling grid": pooling.grid,
    "relu3": relu3.bandwidth,
    "relu3 by hand": relu3.beside_hand,
    "relu3 compiled": relu3.beside_compiler,
    "ResNet-50": training.resnet50,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="a part of the table; default all")
    parser.add_argument("--rehearse", action="store_true", help="run on the CPU, with tiny sizes")
    parser.add_argument("--json", type=Path, help="where to write the rows as JSON too")
    parser.add_argument("--list", action="store_true", help="print the names of the parts")
    arguments = parser.parse_args()
    if arguments.list:
        print(*PARTS, sep="\n")
        return
    rig = Rig(arguments.rehearse)
    if not (rig.rehearsal or torch.cuda.is_available()):
        parser.error("PyTorch finds no CUDA device; --rehearse runs without one")
    machine = (
        "A rehearsal on the CPU, whose figures mean nothing"
        if rig.rehearsal
        else torch.cuda.get_device_name()
    )
    machine += f", with PyTorch {torch.__version__}"

    torch.manual_seed(0)
    warnings.simplefilter("ignore")  # torch.ao.quantization says many times that it is deprecated.
    with host_twins() if rig.rehearsal else contextlib.nullcontext():
        results = {name: collect(name, partial(PARTS[name], rig)) for name in arguments.only or PARTS}
    print(markdown(machine, results))
    if arguments.json:
        described = {name: result.as_json() for name, result in results.items()}
        arguments.json.write_text(json.dumps({"machine": machine, "benchmarks": described}, indent=1) + "\n")
    sys.exit(any(result.failed for result in results.values()))


main()
