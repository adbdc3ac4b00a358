"""These tests need only PyTorch and pytest."""

import pytest
import torch

from bitgauge import _core
from bitgauge.torch._bridge import host_twins


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def gpu():
    """For a test that only hardware can run."""
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    if not _core.built_with_cuda():
        pytest.skip("this build of bitgauge has no CUDA")
    return torch.device("cuda", torch.cuda.current_device())


@pytest.fixture
def device():
    """The GPU, or without one the CPU, whose tensors then take the CUDA path through the host twins."""
    if torch.cuda.is_available() and _core.built_with_cuda():
        yield torch.device("cuda", torch.cuda.current_device())
    else:
        with host_twins():
            yield torch.device("cpu")
