"""Compiled elementwise functions beside eager PyTorch and a vectorised torch.compile."""

import ctypes
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from bench.harness import ROOT, Row, Skip, Timing, race, speed_row

SIZES = (16, 65_025, 1_048_576)
Activation = Callable[[torch.Tensor], torch.Tensor]


def relu3(x: float) -> float:
    if x < 0.0:
        return 0.0
    elif x < 1.0:
        return x**3 / 3
    return x - 2 / 3


def gelu(x: float) -> float:
    return x / 2 * (1 + math.erf(x / math.sqrt(2)))


def tensor_relu3(x: torch.Tensor) -> torch.Tensor:
    return torch.where(x < 0.0, 0.0, torch.where(x < 1.0, x**3 / 3, x - 2 / 3))


def tensor_gelu(x: torch.Tensor) -> torch.Tensor:
    return x / 2 * (1 + torch.erf(x / math.sqrt(2)))


def compiled_by_torch(function: Activation) -> Activation:
    """torch.compile at its best: vectorised, and specialised for each size."""
    # conda-forge's PyTorch fails Inductor's test of vector code, and silently falls back to scalars,
    # because it leaves Sleef out of the link.
    os.environ["TORCHINDUCTOR_VEC_ISA_OK"] = "1"
    if (sleef := Path(sys.prefix) / "lib/libsleef.so").exists():
        ctypes.CDLL(str(sleef), mode=ctypes.RTLD_GLOBAL)
    from torch._inductor import config, cpu_vec_isa

    config.cpp.vec_isa_ok = True
    if not cpu_vec_isa.pick_vec_isa():
        raise Skip("torch.compile would generate scalar code here")
    return torch.compile(function, dynamic=False, fullgraph=True)


def compiled_by_bitgauge(function: Callable[[float], float]) -> Activation:
    import bitgauge

    return bitgauge.elementwise(function)


def task(mode: str, function: Activation, x: torch.Tensor) -> Callable[[], Any]:
    if mode == "inference":
        return lambda: function(x)
    leaf = x.detach().requires_grad_()
    if mode == "forward":
        return lambda: function(leaf)
    y, incoming = function(leaf), torch.rand_like(x)
    return lambda: torch.autograd.grad(y, leaf, incoming, retain_graph=True)


def speed(scalar: Callable[[float], float], eager: Activation) -> Iterator[Row]:
    ours, peer = compiled_by_bitgauge(scalar), compiled_by_torch(eager)
    for size in SIZES:
        x = torch.randn(size, generator=torch.Generator().manual_seed(size))
        torch.testing.assert_close(ours(x), eager(x))
        for mode in ("inference", "forward", "backwards"):
            case = f"{scalar.__name__} {mode}, {size:,}"
            headline = scalar is relu3 and mode == "inference"
            sides = {
                "ours": task(mode, ours, x),
                "compile": task(mode, peer, x),
                "eager": task(mode, eager, x),
            }
            if headline and size == SIZES[-1]:
                sides["neg"] = task(mode, torch.neg, x)
            times = race(sides, rounds=21)
            target = {65_025: 2.0, 1_048_576: 1.2}.get(size, 1.0) if headline else 1.0
            note = f"eager {times['eager']}, {times['eager'].ms / times['ours'].ms:.3g}×"
            yield speed_row(f"{case}, beside torch.compile", times["ours"], times["compile"], target, note)
            if "neg" in times:
                mine, floor = times["ours"], times["neg"]
                yield speed_row(f"{case}, beside eager", mine, times["eager"], 15)
                yield Row(
                    f"{case}, time over torch.neg", str(mine), str(floor), mine.ms / floor.ms, at_most=1.4
                )


def first_call(side: str) -> None:
    """Runs in a new process. Each side's clock includes its own imports, but not `import torch`."""
    x = torch.randn(65_025, requires_grad=True)
    start = time.perf_counter()
    function = compiled_by_bitgauge(relu3) if side == "ours" else compiled_by_torch(tensor_relu3)
    function(x).sum().backward()
    print((time.perf_counter() - start) * 1e3)


def peak_memory(_: str) -> None:
    """Runs in a new process. Prints the growth in a forward and backward pass, over their results' size."""

    def peak_bytes() -> int:
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])

    function = compiled_by_bitgauge(relu3)
    task("backwards", function, torch.randn(1 << 16))()
    x, incoming = torch.randn(1 << 25, requires_grad=True), torch.randn(1 << 25)
    before = peak_bytes()
    y = function(x)
    (gradient,) = torch.autograd.grad(y, x, incoming)
    print((peak_bytes() - before) / (y.nbytes + gradient.nbytes))


def in_new_process(function: Callable[[str], None], side: str) -> float:
    program = f"from {__name__} import {function.__name__} as run; run({side!r})"
    with tempfile.TemporaryDirectory() as empty:
        # Inductor keeps its precompiled headers under the temporary folder, apart from its cache.
        environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": empty, "TMPDIR": empty}
        command = [sys.executable, "-c", program]
        return float(subprocess.check_output(command, cwd=ROOT, env=environment, text=True))


def run(full: bool) -> Iterator[Row]:
    # A compiled backward pass that donates its buffers cannot be repeated.
    from torch._functorch import config

    config.donated_buffer = False
    yield from speed(relu3, tensor_relu3)
    yield from speed(gelu, tensor_gelu)
    ours = Timing.of([in_new_process(first_call, "ours") for _ in range(3)])
    peer = Timing.of([in_new_process(first_call, "peer") for _ in range(3 if full else 1)])
    yield speed_row("relu3, first forward and backward in a new process", ours, peer, 50)
    growth = in_new_process(peak_memory, "ours")
    yield Row("relu3, forward and backward: peak memory over the results' size", "", "", growth, at_most=1.02)
