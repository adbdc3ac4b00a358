"""What the observer tests share."""

import torch

FLOATS = [torch.float32, torch.float16, torch.bfloat16, torch.float64]

LAYOUTS = {
    "contiguous": lambda x: x,
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "transposed": lambda x: x.transpose(0, 3).contiguous().transpose(0, 3),
    "every_other": lambda x: x.repeat_interleave(2, dim=3)[..., ::2],
    "cropped": lambda x: torch.nn.functional.pad(x, (1, 2, 1, 2), value=99.0)[:, :, 1:-2, 1:-2],
    "expanded": lambda x: x[:1, :, :, :1].expand(x.shape),
}


def batches(seed, shape=(4, 6, 9, 11), count=4):
    """Normal batches whose spread and centre change."""
    generator = torch.Generator().manual_seed(seed)
    unit = 10 ** (4 * torch.rand((), generator=generator).item() - 3)
    for _ in range(count):
        spread, centre = torch.rand(2, generator=generator).tolist()
        yield (torch.randn(shape, generator=generator) * (0.5 + spread) + 3 * centre - 1) * unit


def assert_same(ours, theirs):
    """The same types, shapes and values, through any nesting."""
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def state_from(entries):
    """A `state_dict` from its JSON form, in which each entry is a type's name and the values."""
    return {key: torch.tensor(value, dtype=getattr(torch, dtype)) for key, (dtype, value) in entries.items()}


def value_and_gradient(module, x):
    x = x.detach().requires_grad_()
    y = module(x)
    weights = torch.arange(1, y.numel() + 1).remainder(97).view(y.shape).to(x.dtype)
    return y.detach(), torch.autograd.grad(y, x, weights)[0]
