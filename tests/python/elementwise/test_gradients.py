"""Derivatives, against PyTorch's autograd and finite differences."""

import math

import pytest
import torch

import bitgauge


@bitgauge.elementwise
def relu3(x: float) -> float:
    if x < 0.0:
        return 0.0
    elif x < 1.0:
        return x**3 / 3
    return x - 2 / 3


@bitgauge.elementwise
def snake(x, alpha, shift):
    return x + math.sin(alpha * x) ** 2 / alpha + shift


def leaf(*values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def derivative(y, x):
    return torch.autograd.grad(y.sum(), x, create_graph=True)[0]


def test_relu3():
    x = torch.tensor([-1.0, 0.0, 0.5, 1.0, 3.0], requires_grad=True)
    y = relu3(x)
    y.sum().backward()
    assert y.tolist() == pytest.approx([0, 0, 1 / 24, 1 / 3, 7 / 3])
    assert x.grad.tolist() == [0, 0, 0.25, 1, 1]


def test_the_fourth_power_differentiates_again_and_again():
    x = leaf(-2, 0, 0.5, 3)
    y = bitgauge.elementwise(lambda x: x**4)(x)
    for expected in (4 * x**3, 12 * x**2, 24 * x, 24 + 0 * x, 0 * x):
        y = derivative(y, x)
        assert y.tolist() == expected.tolist()


def test_a_guarded_square_root_has_no_nan():
    x = leaf(-1, 0, 4)
    y = bitgauge.elementwise(lambda x: math.sqrt(x) if x > 0 else 0)(x)
    assert y.tolist() == [0, 0, 2]
    assert derivative(y, x).tolist() == [0, 0, 0.25]
    assert derivative(derivative(y, x), x).tolist() == [0, 0, -1 / 32]


def test_a_value_computed_before_the_branch_leaks_no_nan():
    @bitgauge.elementwise
    def function(x):
        logarithm, growth = math.log(x), math.exp(x)
        if x > 100:
            return logarithm
        return logarithm * growth if x > 0 else max(2 * x, 1 / x - math.inf)

    x = leaf(-1, 0, 1, 1000)
    assert derivative(function(x), x).tolist() == pytest.approx([2, 2, math.e, 1e-3])


def test_corners_follow_pytorch():
    x, y = leaf(0, 0, 0, 2, -2), leaf(0, 1, 2, 0, 3)
    ours = torch.autograd.grad(bitgauge.elementwise(lambda x, y: x**y + abs(x))(x, y).sum(), (x, y))
    torch.testing.assert_close(ours, torch.autograd.grad((x**y + abs(x)).sum(), (x, y)), equal_nan=True)


def test_every_operation_to_second_order():
    @bitgauge.elementwise
    def function(x, y):
        return (
            math.exp(x) * math.expm1(y) - math.log(x) / math.log1p(y),
            math.sin(x * y) + math.cos(x - y) * math.tanh(y) + math.erf(x / y) * math.sqrt(x),
            x**y + 2**x + y**-2 + x**2.5 + abs(x - y) * min(x, y) + (5 * x) % y + x // y + round(x) * y,
        )

    inputs = (leaf(0.3, 1.1, 2.7), leaf(0.83, 0.41, 1.9))
    assert torch.autograd.gradcheck(function, inputs)
    assert torch.autograd.gradgradcheck(function, inputs)


def test_broadcast_arguments_to_second_order():
    shapes = [(2, 1, 3), (4, 1), ()]
    inputs = [torch.rand(shape, dtype=torch.float64).add(0.5).requires_grad_() for shape in shapes]
    assert torch.autograd.gradcheck(snake, inputs)
    assert torch.autograd.gradgradcheck(snake, inputs)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize(
    "shapes",
    [
        [(8, 16, 31, 33), (16, 1, 1), ()],
        [(2, 100_000), (100_000,), (2, 1)],
        [(30_000, 3), (3,), (30_000, 1)],
        [(300, 1), (1, 400), (1,)],
        [(0, 4), (4,), ()],
    ],
)
def test_gradients_sum_over_broadcast_axes(shapes, dtype):
    torch.manual_seed(0)
    inputs = [torch.rand(shape).add(0.5).to(dtype).requires_grad_() for shape in shapes]
    y = snake(*inputs)
    incoming = (torch.rand(y.shape) / 4).to(dtype)
    x, alpha, shift = wide = [each.detach().double().requires_grad_() for each in inputs]
    expected = torch.autograd.grad(x + torch.sin(alpha * x) ** 2 / alpha + shift, wide, incoming.double())
    actual = torch.autograd.grad(y, inputs, incoming)
    torch.testing.assert_close(actual, tuple(each.to(dtype) for each in expected))


def test_sums_do_not_depend_on_the_number_of_threads():
    x = torch.randn(64, 32, 20, 20, dtype=torch.float64).contiguous(memory_format=torch.channels_last)
    alpha = torch.rand(32, 1, 1, dtype=torch.float64, requires_grad=True)
    before, gradients = torch.get_num_threads(), []
    try:
        for threads in (1, 2, 5):
            torch.set_num_threads(threads)
            gradients.append(derivative(snake(x, alpha, 0), alpha))
    finally:
        torch.set_num_threads(before)
    assert all(torch.equal(gradients[0], other) for other in gradients[1:])


def test_an_unused_result_adds_nothing():
    x = leaf(-1, 4)
    first, _ = bitgauge.elementwise(lambda x: (3 * x, math.sqrt(x)))(x)
    assert derivative(first, x).tolist() == [3, 3]


def test_only_the_inputs_are_saved():
    x, alpha, saved = leaf(1, 2), leaf(3), []
    with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each) or each, lambda each: each):
        snake(x, alpha, 1)
    assert [each.data_ptr() for each in saved] == [x.data_ptr(), alpha.data_ptr()]


def test_autograd_notices_a_changed_input_and_allows_a_changed_result():
    x = leaf(2)
    relu3(x).mul_(3).backward()
    assert x.grad.item() == 3
    copy = x.clone()
    y = relu3(copy)
    copy.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_no_graph_is_made_without_need():
    with torch.no_grad():
        assert not relu3(leaf(1)).requires_grad
    with torch.inference_mode():
        assert relu3(torch.tensor(-1.0)) == 0


def test_a_gradient_of_zeros_without_memory_is_accepted():
    x = leaf(0.5, 2)
    assert derivative(torch.sgn(relu3(x)), x).tolist() == [0, 0]
