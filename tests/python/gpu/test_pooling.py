"""Adaptive pooling on the device, against PyTorch's on the CPU in float64."""

import pytest
import torch
from torch.nn import functional

import bitgauge.torch

DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def pool(library, x, sizes):
    return getattr(library, f"adaptive_avg_pool{len(sizes)}d")(x, sizes)


def both_passes(library, x, sizes, gradient):
    leaf = x.detach().requires_grad_()
    y = pool(library, leaf, sizes)
    return y.detach(), *torch.autograd.grad(y, leaf, gradient)


def check(x, sizes):
    """Both passes are within the documented bound."""
    gradient = torch.randn(*x.shape[: -len(sizes)], *sizes, device=x.device).to(x.dtype)
    wide, wide_gradient = (each.cpu().double().contiguous() for each in (x, gradient))
    results = both_passes(bitgauge.torch, x, sizes, gradient)
    exact = both_passes(functional, wide, sizes, wide_gradient)
    magnitudes = both_passes(functional, wide.abs(), sizes, wide_gradient.abs())
    info, relative = torch.finfo(x.dtype), 2**-36 if x.dtype is torch.float64 else 2**-18
    for result, expected, magnitude in zip(results, exact, magnitudes, strict=True):
        assert (result.device, result.dtype) == (x.device, x.dtype)
        bound = info.eps * expected.abs().clamp(min=info.tiny) + relative * magnitude
        assert ((result.cpu().double() - expected).abs() <= bound).all()


@pytest.mark.small
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("shape", "sizes"),
    [
        ((2, 5, 6, 20, 24), (4, 3, 5)),
        ((1, 3, 12, 12, 12), (13, 13, 13)),
        ((2, 16, 7, 7), (1, 1)),
        ((1, 8, 40, 56), (3, 3)),
        ((1, 8, 96, 96), (1, 1)),
        ((1, 2, 1, 2), (50, 200)),
        ((3, 70_001), (2,)),
    ],
)
def test_both_passes_are_accurate_in_every_layout(device, dtype, shape, sizes):
    torch.manual_seed(0)
    x = (torch.randn(shape, device=device) + 1).to(dtype)
    check(x, sizes)
    check(x[..., 1:], sizes)
    if len(sizes) > 1:
        check(x.contiguous(memory_format=CHANNELS_LAST[x.dim()]), sizes)


@pytest.mark.small
def test_half_precision_sums_do_not_stall_or_overflow(device):
    twos = torch.full((1, 1, 256, 256), 2, dtype=torch.float16, device=device)
    assert pool(bitgauge.torch, twos, (1, 1)).item() == 2
    one = twos[..., :1, :1]
    assert both_passes(bitgauge.torch, one, (64, 64), twos[..., :64, :64] / 2)[1].item() == 4096
    check(torch.full((1, 2, 16, 40), 3e38, device=device), (1, 3))


@pytest.mark.small
def test_empty_tensors(device):
    x = torch.ones(2, 3, 4, 8, device=device)
    assert pool(bitgauge.torch, x[:0], (2, 2)).shape == (0, 3, 2, 2)
    assert not both_passes(bitgauge.torch, x, (0, 2), x.new_empty(2, 3, 0, 2))[1].any()


@pytest.mark.parametrize("size", [1, 3, 7, 13])
def test_video_features_give_the_same_bits_each_time(gpu, size):
    x = torch.rand(2, 27, 16, 112, 112, device=gpu).half()
    check(x, (size,) * 3)
    assert torch.equal(pool(bitgauge.torch, x, (size,) * 3), pool(bitgauge.torch, x, (size,) * 3))


# One plane needs 64-bit indices. Each of eight fits 32, so those are cut into several launches.
@pytest.mark.parametrize("planes", [1, 8])
def test_more_than_two_to_the_31_values(gpu, planes):
    if torch.cuda.mem_get_info()[0] < 12e9:
        pytest.skip("needs 12 GB on the GPU")
    x = torch.zeros(1, planes, (2**31 + 2**20) // planes, dtype=torch.float16, device=gpu)
    x[0, -1, -(x.shape[2] // 8) :] = 4
    y, gradient = both_passes(bitgauge.torch, x, (2,), torch.full_like(x[..., :2], 2**15))
    assert y.flatten().tolist() == [0] * (2 * planes - 1) + [1]
    expected = torch.tensor(2**16 / x.shape[2]).half().item()
    assert [each.item() for each in gradient.aminmax()] == [expected, expected]


def test_both_passes_follow_the_stream_into_a_graph(gpu):
    x, gradient = torch.zeros(1, 2, 200, 200, device=gpu), torch.ones(1, 2, 1, 1, device=gpu)
    both_passes(bitgauge.torch, x, (1, 1), gradient)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = both_passes(bitgauge.torch, x, (1, 1), gradient)
    for _ in range(2):
        x.uniform_(), gradient.uniform_()
        graph.replay()
        torch.testing.assert_close(results, both_passes(functional, x, (1, 1), gradient))


def test_pooling_under_torch_compile(device):
    module, x = bitgauge.torch.AdaptiveAvgPool2d(3), torch.randn(2, 4, 8, 8, device=device)
    assert torch.equal(torch.compile(module, fullgraph=True, backend="aot_eager")(x), module(x))
