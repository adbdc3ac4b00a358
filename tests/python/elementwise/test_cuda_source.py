"""The CUDA source: compiled by NVRTC, and run on the host, where it is plain C++."""

import ctypes
import math
import shutil
import subprocess

import pytest
import torch

import bitgauge
from bitgauge import _elementwise

needs_nvrtc = pytest.mark.skipif(not _elementwise.cuda_compiler_available(), reason="NVRTC is not installed")
needs_gxx = pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")

DRIVER = """
extern "C" void launch(const Operands* operands, const Layout* layout, int64 count, int64 threads) {
  for (int64 thread = 0; thread < threads; ++thread) {
    if (layout) strided_thread(*operands, *layout, count, thread, threads);
    else dense_thread(*operands, count, thread, threads);
  }
}
"""


def scalar(x, y):
    if x < -1 or (x == y and not y <= 0):
        return -(x**3) / 3 + x**-2 + x**4 * 1e-3, min(y, math.inf) % 0.75
    smooth = math.exp(x) + math.expm1(y) * math.sin(x) - math.cos(y) * math.tanh(x) + math.erf(y)
    steps = math.floor(x) + math.ceil(y) + round(x) + (x != 0)
    return smooth + steps, math.sqrt(x) + math.log(x) + math.log1p(x) + x**y if x > 0 else abs(y)


function = bitgauge.elementwise(scalar)


def build(source, folder):
    (folder / "kernel.cpp").write_text(source + DRIVER)
    command = ["g++", "-std=c++17", "-ffp-contract=off", "-shared", "-fPIC", "kernel.cpp", "-o", "kernel.so"]
    subprocess.run(command, cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "kernel.so"))


def launch(library, operands, shape, threads, strided):
    words = [ctypes.c_double(x) if isinstance(x, float) else ctypes.c_void_p(x.data_ptr()) for x in operands]
    layout = None
    if strided:
        strides = [torch.as_tensor(each).expand(shape).stride()[::-1] for each in operands]
        values = [len(shape), *shape[::-1], *[0] * (16 - len(shape))]
        values += [stride for axis in zip(*strides, strict=True) for stride in axis]
        layout = (ctypes.c_int64 * (17 + 16 * len(operands)))(*values)
    library.launch(
        b"".join(map(bytes, words)), layout, ctypes.c_int64(math.prod(shape)), ctypes.c_int64(threads)
    )


@needs_gxx
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_the_threads_compute_what_python_does(dtype, tmp_path):
    library = build(function.source("cuda", dtype=dtype), tmp_path)
    torch.manual_seed(0)
    x, y = torch.randn(7, 29).to(dtype), torch.randn(7, 29).to(dtype)
    x[0] = y[0]
    pairs = zip(x.flatten().tolist(), y.flatten().tolist(), strict=True)
    expected = torch.tensor([scalar(*pair) for pair in pairs], dtype=torch.float64).T.view(2, 7, 29).to(dtype)
    torch.testing.assert_close(torch.stack(function(x, y)), expected)
    for threads in (1, 6, 1000):
        for strided in (False, True):
            results = [torch.full_like(x, math.nan) for _ in range(2)]
            launch(library, [x.T.contiguous().T if strided else x, y, *results], x.shape, threads, strided)
            torch.testing.assert_close(torch.stack(results), expected)


def backward_with_sums():
    """The gradient of (x, y), given a number for that of the first result, where y is broadcast."""
    return function._lowered().gradient([0, 1], [0]), ["float32", "float32", "number", "float32", "sum"]


@needs_gxx
def test_the_backward_threads_take_numbers_and_sum(tmp_path):
    backward, operands = backward_with_sums()
    library = build(backward.source("cuda", "float32", operands), tmp_path)
    torch.manual_seed(0)
    x = torch.randn(5, 31, requires_grad=True)
    for shape, strided in [((31,), True), ((5, 1), True), ((), False)]:
        y = torch.randn(shape, requires_grad=True)
        expected = torch.autograd.grad(function(x, y)[0].sum() * 0.5, (x, y))
        for threads in (1, 7, 400):
            dx, dy = torch.empty_like(x), torch.zeros(shape, dtype=torch.float64)
            launch(library, [x, y if strided else y.repeat(5, 31), 0.5, dx, dy], x.shape, threads, strided)
            torch.testing.assert_close((dx, dy.float()), expected)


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


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_the_dense_kernel_moves_16_bytes_at_a_time(tmp_path):
    (tmp_path / "kernel.cu").write_text(bitgauge.elementwise(lambda x: x * x).source("cuda"))
    subprocess.run(["nvcc", "--ptx", "kernel.cu"], cwd=tmp_path, check=True)
    ptx = (tmp_path / "kernel.ptx").read_text()
    assert "ld.global.v4." in ptx
    assert "st.global.v4." in ptx


def test_source_checks_its_arguments():
    assert " x double>" in function.source("cpu", dtype=torch.float64, backward=True)
    with pytest.raises(ValueError, match="metal"):
        function.source("metal")
    with pytest.raises(TypeError, match="int8"):
        function.source("cuda", dtype="int8")
