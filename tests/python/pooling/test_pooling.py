"""Values and gradients of adaptive average pooling, against PyTorch in float64."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

import bitgauge.torch as ours

HALVES = [torch.float16, torch.bfloat16]
FLOATS = [*HALVES, torch.float32, torch.float64]


def pool(x, size, axes, library=ours):
    return getattr(library, f"adaptive_avg_pool{axes}d")(x, size)


def uniform(*shape, dtype=torch.float32):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64).to(dtype)


def assert_accurate(actual, exact, magnitude):
    """Within one unit in the last place, plus 2^-18 of the mean magnitude."""
    info = torch.finfo(actual.dtype)
    unit = info.eps * exact.abs().clamp(min=info.tiny).log2().floor().exp2()
    relative = 2**-40 if actual.dtype is torch.float64 else 2**-18
    assert actual.shape == exact.shape
    assert ((actual.double() - exact).abs() <= unit + relative * magnitude).all()


def exact_gradient(x, size, axes, gradient):
    leaf = x.detach().double().contiguous().requires_grad_()
    return torch.autograd.grad(pool(leaf, size, axes, functional), leaf, gradient.double())[0]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.data(), st.integers(1, 3), st.sampled_from(FLOATS))
def test_any_shape_and_strides_match_float64(data, axes, dtype):
    leading = data.draw(st.lists(st.integers(1, 10), min_size=1, max_size=2))
    shape = leading + data.draw(st.lists(st.integers(1, 19), min_size=axes, max_size=axes))
    size = data.draw(st.lists(st.integers(1, 12), min_size=axes, max_size=axes))
    order = data.draw(st.permutations(range(len(shape))))
    step = data.draw(st.integers(1, 2))
    stored = uniform(*(shape[axis] for axis in order), dtype=dtype) - 0.3
    x = stored.permute(*np.argsort(order))[..., ::step].requires_grad_()

    y = pool(x, size, axes)
    wide = x.detach().double().contiguous()
    assert y.dtype is dtype
    assert_accurate(y, pool(wide, size, axes, functional), pool(wide.abs(), size, axes, functional))

    gradient = uniform(*y.shape, dtype=dtype) - 0.3
    (actual,) = torch.autograd.grad(y, x, gradient)
    assert_accurate(
        actual, exact_gradient(x, size, axes, gradient), exact_gradient(x, size, axes, gradient.abs())
    )


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last_3d])
def test_windows_of_millions_stay_accurate(dtype, size, layout):
    x = uniform(1, 2, 20, 500, 450, dtype=dtype).contiguous(memory_format=layout)
    exact = functional.adaptive_avg_pool3d(x.double(), size)
    assert_accurate(ours.adaptive_avg_pool3d(x, size), exact, exact)


def test_mean_fp16_error_is_that_of_correct_rounding():
    x = uniform(2, 16, 16, 32, 32, dtype=torch.float16)
    exact = functional.adaptive_avg_pool3d(x.double(), 7)
    best = (exact.half() - exact).abs().mean()
    assert (ours.adaptive_avg_pool3d(x, 7) - exact).abs().mean() <= 1.01 * best


@pytest.mark.parametrize("dtype", HALVES)
def test_half_sums_do_not_stall_or_overflow(dtype):
    assert ours.adaptive_avg_pool2d(torch.full((1, 1, 256, 256), 2, dtype=dtype), 1).item() == 2
    x = torch.ones(1, 1, 1, 1, dtype=dtype, requires_grad=True)
    ours.adaptive_avg_pool2d(x, 64).backward(torch.ones(1, 1, 64, 64, dtype=dtype))
    assert x.grad.item() == 4096


@pytest.mark.parametrize(
    ("length", "expected"), [(10, [1.5, 4.5, 7.5]), (2, [0, 0, 1, 1]), (5, [0.5, 2, 3.5]), (2, [0, 0.5, 1])]
)
def test_windows_run_from_the_floor_to_the_ceiling(length, expected):
    x = torch.arange(float(length)).unsqueeze(0)
    assert ours.adaptive_avg_pool1d(x, len(expected)).tolist() == [expected]


@pytest.mark.parametrize(
    ("axes", "size"),
    [
        (1, 3),
        (1, (3,)),
        (2, (None, 2)),
        (2, [4, None]),
        (3, torch.Size([2, 3, 9])),
        (3, (None, None, None)),
        (2, 0),
    ],
)
def test_modules_take_pytorchs_arguments(axes, size):
    x = uniform(2, *(5, 6, 7)[:axes])
    ours_module, theirs = (getattr(library, f"AdaptiveAvgPool{axes}d")(size) for library in (ours, torch.nn))
    torch.testing.assert_close(ours_module(x), theirs(x))
    assert isinstance(ours_module, type(theirs))


@pytest.mark.parametrize("size", [np.int64(2), np.array([2, 2]), torch.tensor([2, 2])])
def test_sizes_may_be_any_kind_of_integer(size):
    assert ours.adaptive_avg_pool2d(uniform(1, 4, 4), size).shape == (1, 2, 2)


@pytest.mark.parametrize(("axes", "layout"), [(2, torch.channels_last), (3, torch.channels_last_3d)])
def test_channels_last_is_kept_both_ways(axes, layout):
    x = uniform(2, 5, *[7] * axes).contiguous(memory_format=layout).requires_grad_()
    y = pool(x, 3, axes)
    (gradient,) = torch.autograd.grad(y.sum(), x)
    assert y.is_contiguous(memory_format=layout)
    assert gradient.is_contiguous(memory_format=layout)
    torch.testing.assert_close(gradient.double(), exact_gradient(x, 3, axes, torch.ones_like(y)))


MEMORY_PROBE = """
import re, pathlib, torch
from bitgauge.torch import adaptive_avg_pool1d, adaptive_avg_pool3d

def pool_in_each_layout(x):
    for view in (x, x.permute(0, 4, 1, 2, 3), x[..., ::2]):
        for size in (1, 7):
            adaptive_avg_pool3d(view, size)
            adaptive_avg_pool1d(x.view(1, -1)[:, ::size], size)

def peak_kib():
    return int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])

torch.set_num_threads(2)
x = torch.ones(1, 16, 128, 128, 64, dtype=torch.float16)
pool_in_each_layout(x[:, :2])
pathlib.Path("/proc/self/clear_refs").write_text("5")
before = peak_kib()
pool_in_each_layout(x)
print(peak_kib() - before)
"""


def test_32_mib_in_any_layout_are_pooled_without_a_copy():
    run = subprocess.run([sys.executable, "-c", MEMORY_PROBE], capture_output=True, text=True, check=True)
    assert int(run.stdout) < 2048


def test_empty_batches_and_outputs():
    assert ours.adaptive_avg_pool2d(torch.empty(0, 3, 4, 4), 2).shape == (0, 3, 2, 2)
    x = uniform(1, 2, 4, 4).requires_grad_()
    ours.adaptive_avg_pool2d(x, (0, 2)).sum().backward()
    assert torch.equal(x.grad, torch.zeros_like(x))


@pytest.mark.parametrize(
    ("shape", "size"), [((1, 1, 40, 90, 90), 1), ((3, 7, 9, 31, 33), 1), ((2, 5, 9, 40, 50), 7)]
)
def test_bits_do_not_depend_on_threads(shape, size):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0), requires_grad=True)
    results = []
    before = torch.get_num_threads()
    try:
        for threads in (1, 2, 5):
            torch.set_num_threads(threads)
            y = ours.adaptive_avg_pool3d(x, size)
            results.append((y, *torch.autograd.grad(y, x, y.detach())))
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(results[1:], [results[0]] * 2, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("shape", "size"), [((2, 7), (3,)), ((1, 2, 5, 3), (3, 4)), ((1, 2, 3, 4, 5), (2, 5, 1))]
)
def test_first_and_second_derivatives(shape, size):
    x = uniform(*shape, dtype=torch.float64).requires_grad_()

    def cubed(x):
        return pool(x, size, len(size)) ** 3

    assert torch.autograd.gradcheck(cubed, x, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(cubed, x)


@pytest.mark.parametrize(
    ("x", "size", "error", "message"),
    [
        (torch.ones(4, 4), 2, ValueError, r"rank 3 or 4, but got shape \[4, 4\]"),
        (torch.ones(1, 1, 1, 4, 4), 2, ValueError, "rank 3 or 4"),
        (torch.ones(1, 3, 0, 4), 2, ValueError, "axis 2 of the input is empty"),
        (torch.ones(1, 4, 4), (2, -1), ValueError, r"output_size must not be negative, but is \(2, -1\)"),
        (torch.ones(1, 4, 4), (2, 2, 2), ValueError, "output_size needs 2 entries"),
        (torch.ones(1, 4, 4), 2.5, TypeError, "output_size needs integers"),
        (torch.ones(1, 4, 4, dtype=torch.int64), 2, TypeError, "int64"),
        (np.ones((1, 4, 4)), 2, TypeError, "needs a tensor, but got ndarray"),
    ],
)
def test_bad_arguments_are_named(x, size, error, message):
    with pytest.raises(error, match=f"adaptive_avg_pool2d: .*{message}"):
        ours.adaptive_avg_pool2d(x, size)
