"""PyTorch's own samples and error inputs for adaptive average pooling, from the installed package."""

import pytest
import torch

import bitgauge.torch as ours

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


@pytest.fixture(scope="module", params=["adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d"])
def pair(request):
    from torch.testing._internal.common_methods_invocations import op_db

    (info,) = (each for each in op_db if each.name == f"nn.functional.{request.param}")
    return info, getattr(ours, request.param)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_sample(pair, dtype):
    info, function = pair
    samples = list(info.reference_inputs("cpu", dtype, requires_grad=True))
    assert samples
    for sample in samples + [each.noncontiguous() for each in samples]:
        x, rest = sample.input, sample.args
        y, theirs = function(x, *rest, **sample.kwargs), info.op(x, *rest, **sample.kwargs)
        assert (y.dtype, y.shape) == (theirs.dtype, theirs.shape)
        # PyTorch's kernels round on the way in 16 bits, so the values are those of float64.
        wide = x.detach().double().requires_grad_()
        exact, gradient = info.op(wide, *rest, **sample.kwargs), torch.randn_like(y)
        expected = exact, torch.autograd.grad(exact, wide, gradient.double())[0]
        torch.testing.assert_close(
            [y, torch.autograd.grad(y, x, gradient)[0]], [each.to(dtype) for each in expected]
        )


def test_every_derivative(pair):
    info, function = pair
    for sample in info.sample_inputs("cpu", torch.float64, requires_grad=True):

        def call(x, sample=sample):
            return function(x, *sample.args, **sample.kwargs)

        assert torch.autograd.gradcheck(
            call, sample.input, fast_mode=True, check_forward_ad=True, check_batched_grad=True
        )
        assert torch.autograd.gradgradcheck(call, sample.input, fast_mode=True, check_fwd_over_rev=True)


def test_every_error_input(pair):
    info, function = pair
    errors = list(info.error_inputs("cpu"))
    assert errors
    for error in errors:
        sample = error.sample_input
        with pytest.raises(error.error_type, match=error.error_regex):
            function(sample.input, *sample.args, **sample.kwargs)
