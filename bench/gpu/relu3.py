"""A compiled elementwise function beside a copy, a hand-written kernel and torch.compile."""

import importlib.util
import os
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch

import bitgauge
from bench.gpu.rig import Call, Rig
from bench.harness import Row, Timing, speed_row
from bench.suites.elementwise import Activation, relu3, task, tensor_relu3

ours = bitgauge.elementwise(relu3)


def build_by_hand(architecture: str | None) -> Any:
    """relu3.cu as a module, for a GPU such as "sm_90" or else for the host."""
    compiler = ["g++", "-x", "c++", "-fPIC"]
    if architecture:
        compiler = [os.environ.get("CUDACXX", "nvcc"), f"-arch={architecture}", "-Xcompiler=-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "relu3.so"), Path(__file__).with_suffix(".cu")
        options = ["-O3", "-std=c++17", "-shared", f"-I{sysconfig.get_path('include')}"]
        subprocess.run([*compiler, *options, source, "-o", library], check=True)
        spec = importlib.util.spec_from_file_location("relu3", library)
        assert spec is not None
        return importlib.util.module_from_spec(spec)


def by_hand(rig: Rig) -> Activation:
    kernels = build_by_hand(None if rig.rehearsal else "sm_{}{}".format(*torch.cuda.get_device_capability()))
    stream: Any = int if rig.rehearsal else torch._C._cuda_getCurrentRawStream

    def forward(x: torch.Tensor) -> torch.Tensor:
        y = torch.empty_like(x)
        kernels.forward(x.data_ptr(), 0, y.data_ptr(), x.numel(), stream(x.get_device()))
        return y

    class Relu3(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
            ctx.save_for_backward(x)
            return forward(x)

        @staticmethod
        def backward(ctx: Any, gradient: torch.Tensor) -> torch.Tensor:
            (x,), gradient = ctx.saved_tensors, gradient.contiguous()
            result = torch.empty_like(x)
            kernels.backward(
                x.data_ptr(), gradient.data_ptr(), result.data_ptr(), x.numel(), stream(x.get_device())
            )
            return result

    return lambda x: Relu3.apply(x) if x.requires_grad else forward(x)


def with_transfers(mode: str, function: Activation, x: torch.Tensor) -> Call:
    """From pinned memory on the host, and back to it."""
    there, back = (x.cpu().pin_memory() if x.is_cuda else x.clone() for _ in range(2))

    def call() -> None:
        leaf = there.to(x.device, non_blocking=True, copy=True).requires_grad_(mode != "inference")
        result = function(leaf)
        if mode == "backwards":
            (result,) = torch.autograd.grad(result, leaf, x)
        back.copy_(result.detach(), non_blocking=True)

    return call


def races(rig: Rig, peer: Activation) -> Iterator[tuple[str, Timing, Timing, str]]:
    """For each size and mode: its name, our time, the peer's, and a note with both times with transfers."""
    sides: dict[str, Activation] = {"ours": ours, "peer": peer}
    for size in rig.pick((65_025, 1_048_576), (25, 64)):
        x = torch.randn(size, device=rig.device)
        leaf = x.detach().requires_grad_()
        for function in sides.values():
            pair = [function(leaf), tensor_relu3(leaf)]
            torch.testing.assert_close(*[(y, torch.autograd.grad(y, leaf, x)) for y in pair])
        for mode in ("inference", "forward", "backwards"):
            times = rig.wall_times({name: task(mode, each, x) for name, each in sides.items()}, rounds=21)
            moving = rig.wall_times({name: with_transfers(mode, each, x) for name, each in sides.items()})
            also = " and the forward pass" if mode == "backwards" else ""
            note = f"with transfers{also}: {moving['ours']} beside {moving['peer']}"
            yield f"{mode}, {size:,} values", times["ours"], times["peer"], note


def bandwidth(rig: Rig) -> Iterator[Row]:
    for name, dtype in (("fp32", torch.float32), ("fp16", torch.float16)):
        x = rig.large(dtype)
        yield rig.bandwidth_row(f"{name}, forward", partial(ours, x), 2 * x.nbytes, 85)
        yield rig.bandwidth_row(f"{name}, backward", task("backwards", ours, x), 3 * x.nbytes, 85)


def beside_hand(rig: Rig) -> Iterator[Row]:
    for case, mine, peer, note in races(rig, by_hand(rig)):
        case += ": time over a hand-written kernel's"
        yield Row(case, str(mine), str(peer), mine.ms / peer.ms, at_most=1.1, note=note)


def beside_compiler(rig: Rig) -> Iterator[Row]:
    # A compiled backward pass that donates its buffers cannot be repeated.
    from torch._functorch import config

    config.donated_buffer = False
    peer = torch.compile(
        tensor_relu3, dynamic=False, fullgraph=True, backend=rig.pick("inductor", "aot_eager")
    )
    for case, mine, theirs, note in races(rig, peer):
        yield speed_row(f"{case}, beside torch.compile", mine, theirs, 1, note)
