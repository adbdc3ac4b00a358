"""The CUDA source: compiled by NVRTC, and run on the host, where it is plain C++."""

import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from scipy import special

import bitgauge
from bitgauge import _elementwise
from bitgauge.torch._bridge import host_twins

needs_nvrtc = pytest.mark.skipif(not _elementwise.cuda_compiler_available(), reason="NVRTC is not installed")
needs_gxx = pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")

GRIDS = [(0, 0), (1, 1), (3, 7, True), (8, 256)]


def scalar(x, y):
    if x < -1 or (x == y and not y <= 0):
        return -(x**3) / 3 + x**-2 + x**4 * 1e-3, min(y, math.inf) % 0.75
    smooth = math.exp(x) + math.expm1(y) * math.sin(x) - math.cos(y) * math.tanh(x) + math.erf(y)
    smooth += math.tan(x / 4) + math.atan2(x, y) + math.sinh(x) * math.cosh(y) + math.exp2(x) * math.erfc(y)
    smooth += math.log2(abs(y)) + special.expit(x)
    steps = math.floor(x) + math.ceil(y) + round(x) + (x != 0)
    return smooth + steps, math.sqrt(x) + math.log(x) + math.log1p(x) + x**y if x > 0 else abs(y)


function = bitgauge.elementwise(scalar)


@needs_gxx
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_the_threads_compute_what_python_does(dtype):
    torch.manual_seed(0)
    x, y = torch.randn(7, 29).to(dtype), torch.randn(7, 29).to(dtype)
    x[0] = y[0]
    pairs = zip(x.flatten().tolist(), y.flatten().tolist(), strict=True)
    expected = torch.tensor([scalar(*pair) for pair in pairs], dtype=torch.float64).T.view(2, 7, 29).to(dtype)
    torch.testing.assert_close(torch.stack(function(x, y)), expected)
    for grid in GRIDS:
        for layout in (x, x.T.contiguous().T):
            with host_twins(*grid):
                torch.testing.assert_close(torch.stack(function(layout, y)), expected)


def backward_with_sums():
    """The gradient of (x, y), given a number for that of the first result, where y is broadcast."""
    return function._lowered().gradient([0, 1], [0]), ["float32", "float32", "number", "float32", "sum"]


@needs_gxx
def test_the_backward_threads_sum_as_the_cpu_does():
    torch.manual_seed(0)
    x = torch.randn(5, 32, requires_grad=True)
    for shape in [(32,), (5, 1), ()]:
        y = torch.randn(shape, requires_grad=True)
        expected = torch.autograd.grad(function(x, y)[0].sum() * 0.5, (x, y))
        for grid in GRIDS:
            with host_twins(*grid):
                torch.testing.assert_close(
                    torch.autograd.grad(function(x, y)[0].sum() * 0.5, (x, y)), expected
                )


@needs_nvrtc
@pytest.mark.parametrize(
    ("architecture", "dtype"),
    [("sm_75", "float16"), ("sm_80", "bfloat16"), ("sm_90", "float32"), ("sm_90", "float64")],
)
def test_nvrtc_compiles_for_each_architecture(architecture, dtype):
    cubin = function.cubin(architecture, dtype=dtype)
    assert cubin.startswith(b"\x7fELF")
    assert all(name in cubin for name in (b"dense", b"strided", architecture.encode()))


@needs_nvrtc
def test_nvrtc_compiles_sums_once():
    backward, operands = backward_with_sums()
    before = backward.kernel_count
    assert backward.cubin("sm_80", "float32", operands) == backward.cubin("sm_80", "float32", operands)
    assert backward.kernel_count == before + 1


@needs_nvrtc
def test_an_unknown_architecture_is_refused():
    for architecture in ("sm_1", "hopper", "sm_90 -G"):
        with pytest.raises(ValueError, match=architecture):
            function.cubin(architecture)


@needs_nvrtc
def test_the_longest_and_widest_functions_compile():
    builder = _elementwise.Builder("wide", [f"x{k}" for k in range(62)])
    value = builder.argument(0)
    for k in range(300):
        value = builder.apply("multiply" if k % 2 else "add", [value, builder.argument(k % 62)])
    assert builder.finish([value]).cubin("sm_75", "float32", ["float32"] * 2 + ["number"] * 60 + ["float32"])


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
@pytest.mark.parametrize("sums", [False, True])
def test_the_kernels_move_16_bytes_at_a_time_and_spill_nothing(tmp_path, sums):
    backward = bitgauge.elementwise(lambda x, y: math.tanh(x) * y)._lowered().gradient([0, 1], [0])
    operands = ["float16"] * 4 + ["sum" if sums else "float16"]
    (tmp_path / "kernel.cu").write_text(backward.source("cuda", "float32", operands))
    options = ["-arch=sm_90", "--fmad=false", "-Xptxas=--warn-on-spills,--warning-as-error"]
    subprocess.run(["nvcc", *options, "--cubin", "--keep", "kernel.cu"], cwd=tmp_path, check=True)
    ptx = (tmp_path / "kernel.ptx").read_text()
    assert "atom." not in ptx and "red." not in ptx
    for kernel in ptx.split(".entry bitgauge_")[1:]:
        if kernel.startswith(("dense", "packed")):
            assert "ld.global.v4." in kernel
            assert "st.global.wb.v4." in kernel
            assert "global.v2." not in kernel


@needs_gxx
@needs_nvrtc
@pytest.mark.parametrize("folders", [("cu13/lib", "cu13/lib"), ("cuda_runtime/lib", "cuda_nvrtc/lib")])
def test_nvrtc_is_found_beside_the_runtime_that_pytorch_loaded(tmp_path, folders):
    mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    (nvrtc,) = (path for path in mapped if "/libnvrtc.so" in path)
    runtime, link = tmp_path / folders[0] / "libcudart.so.12", tmp_path / folders[1] / "libnvrtc.so.12"
    for path in (runtime, link):
        path.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["g++", "-shared", "-x", "c++", "/dev/null", "-o", runtime], check=True)
    # A library that only depends on NVRTC shows its functions, and is told apart from every installed copy.
    subprocess.run(
        ["g++", "-shared", "-Wl,--no-as-needed", nvrtc, f"-Wl,-rpath,{Path(nvrtc).parent}", "-o", link],
        check=True,
    )
    program = f"""
import ctypes
from bitgauge import _elementwise
ctypes.CDLL({str(runtime)!r})
assert _elementwise.cuda_compiler_available()
assert {str(link)!r} in open("/proc/self/maps").read()
"""
    environment = {name: value for name, value in os.environ.items() if name != "BITGAUGE_NVRTC"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


def test_source_checks_its_arguments():
    assert " x double>" in function.source("cpu", dtype=torch.float64, backward=True)
    with pytest.raises(ValueError, match="metal"):
        function.source("metal")
    with pytest.raises(TypeError, match="int8"):
        function.source("cuda", dtype="int8")
