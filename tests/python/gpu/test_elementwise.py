"""Compiled elementwise functions on the device, against the same formulas in PyTorch in float64."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import bitgauge


@bitgauge.elementwise
def relu3(x):
    return 0.0 if x < 0 else x**3 / 3 if x < 1 else x - 2 / 3


def tensor_relu3(x):
    return torch.where(x < 0, 0, torch.where(x < 1, x**3 / 3, x - 2 / 3))


@bitgauge.elementwise
def gate(x, scale, shift):
    return math.tanh(x * scale + shift) * x


def tensor_gate(x, scale, shift):
    return torch.tanh(x * scale + shift) * x


def both_passes(function, arguments, gradient):
    leaves = [each.detach().requires_grad_() for each in arguments]
    y = function(*leaves)
    return [y.detach(), *torch.autograd.grad(y, leaves, gradient.to(y.dtype))]


def check(ours, theirs, *arguments, **tolerance):
    gradient = torch.randn_like(ours(*arguments))
    results = both_passes(ours, arguments, gradient)
    exact = both_passes(theirs, [each.double() for each in arguments], gradient)
    for result, expected in zip(results, exact, strict=True):
        torch.testing.assert_close(result, expected.to(result.dtype), **tolerance)


@pytest.mark.small
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_an_activation_in_every_layout(device, dtype):
    torch.manual_seed(0)
    x = torch.randn(3, 37, 24, device=device).to(dtype)
    for view in (
        x,
        x.flatten()[:1001],
        x.flatten()[1:],
        x.transpose(0, 2),
        x[:, :30],
        x[..., ::2],
        x[0, 0, 0],
        x[:0],
    ):
        check(relu3, tensor_relu3, view)


@pytest.mark.small
@pytest.mark.parametrize(("scale", "shift"), [((), ()), ((5, 1), (24,)), ((3, 1, 24), (1,))])
def test_gradients_sum_over_broadcast_axes(device, scale, shift):
    torch.manual_seed(0)
    arguments = [torch.randn(shape, device=device) for shape in ((3, 5, 24), scale, shift)]
    check(gate, tensor_gate, *arguments, atol=1e-4, rtol=1e-5)
    check(gate, tensor_gate, arguments[0][None][:0], *arguments[1:])


def test_second_derivatives_and_numbers(device):
    x = torch.linspace(-1, 2, 50, device=device, requires_grad=True)
    (slope,) = torch.autograd.grad(relu3(x).sum(), x, create_graph=True)
    torch.testing.assert_close(torch.autograd.grad(slope.sum(), x)[0], 2 * x * ((x > 0) & (x < 1)))
    torch.testing.assert_close(gate(x, 0.5, 2), tensor_gate(x, 0.5, 2))
    compiled = torch.compile(lambda x: gate(x, 0.5, 2), fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(x), gate(x, 0.5, 2))


def test_a_tensor_without_axes_may_stay_on_the_cpu(gpu):
    x = torch.randn(100, device=gpu)
    check(gate, tensor_gate, x, torch.tensor(0.5), torch.tensor(2.0, device=gpu), atol=1e-4, rtol=1e-5)
    assert gate(torch.tensor(1.0), x[0], 0).device == x.device
    with pytest.raises(TypeError, match='"scale" is on the CPU'):
        gate(x, x.cpu(), 0)


def test_large_sums_give_the_same_bits_each_time(gpu):
    arguments = [torch.randn(shape, device=gpu) for shape in ((32, 64, 56, 56), (64, 1, 1), ())]
    check(gate, tensor_gate, *arguments, atol=2e-3, rtol=1e-4)
    wide = [each.double() for each in arguments]
    first, second = (both_passes(gate, wide, wide[0]) for _ in range(2))
    assert all(map(torch.equal, first, second))


def test_more_than_two_to_the_31_values(gpu):
    if torch.cuda.mem_get_info()[0] < 12e9:
        pytest.skip("needs 12 GB on the GPU")
    x = torch.zeros(2**31 + 11, dtype=torch.float16, device=gpu)
    x[-9:] = 2
    for start in (0, 1):
        y = relu3(x[start:])
        assert torch.equal(y[-10:], tensor_relu3(x[-10:].float()).half())
        assert y[:-9].max() == 0
        del y


def test_both_passes_follow_the_stream_into_a_graph(gpu):
    arguments = [torch.zeros(shape, device=gpu) for shape in ((300, 1000), (1000,), ())]
    both_passes(gate, arguments, arguments[0])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = both_passes(gate, arguments, arguments[0])
    for _ in range(2):
        for each in arguments:
            each.normal_()
        graph.replay()
        assert all(map(torch.equal, results, both_passes(gate, arguments, arguments[0])))


def test_every_device_from_new_threads(gpu):
    inputs = [torch.randn(1000, device=index) for index in range(torch.cuda.device_count())] * 4
    with ThreadPoolExecutor(4) as threads:
        for x, y in zip(inputs, threads.map(relu3, inputs), strict=True):
            torch.testing.assert_close(y, tensor_relu3(x))
