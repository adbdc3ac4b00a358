import pytest
import torch

from bitgauge.torch._bridge import host_twins


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(params=["vectors", "twins"])
def kernels(request):
    """The CPU's kernels, and then the GPU's on the host, in an order and a grid that no GPU would have."""
    if request.param == "vectors":
        yield
        return
    with host_twins(3, 32, backwards=True):
        yield
