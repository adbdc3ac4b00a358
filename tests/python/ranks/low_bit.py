"""Low-bit training under DDP and FSDP2, beside torchao's own modules."""

import copy

import torch
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import bitgauge.torch


def _trained(model, rank):
    optimizer, generator = torch.optim.SGD(model.parameters(), 0.01), torch.Generator().manual_seed(rank)
    for _ in range(2):
        optimizer.zero_grad()
        model(torch.randn(3, 32, generator=generator)).square().mean().backward()
        optimizer.step()
    return [each.full_tensor() if hasattr(each, "placements") else each for each in model.parameters()]


def case_training_ends_with_torchaos_weights_and_scales(rank, size):
    if size != 2:  # Each process would take seconds to import torchao.
        return
    from torchao.quantization import quantize_
    from torchao.quantization.qat import IntxFakeQuantizeConfig, QATConfig, initialize_fake_quantizers

    model = nn.Sequential(nn.Linear(32, 16), nn.Linear(16, 6))
    tokens = IntxFakeQuantizeConfig(torch.int8, "per_token", is_symmetric=False)
    weights = IntxFakeQuantizeConfig(torch.int4, group_size=16, is_dynamic=False, range_learning=True)
    quantize_(model, QATConfig(activation_config=tokens, weight_config=weights, step="prepare"))
    initialize_fake_quantizers(model, (torch.randn(3, 32),))
    mesh = init_device_mesh("cpu", (size,))

    def sharded(model):
        for part in (*model, model):
            fully_shard(part, mesh=mesh)
        return model

    for spread in nn.parallel.DistributedDataParallel, sharded:
        ours = _trained(spread(bitgauge.torch.accelerate(copy.deepcopy(model))), rank)
        torch.testing.assert_close(ours, _trained(spread(copy.deepcopy(model)), rank))
        assert not torch.equal(ours[2], model[0].weight_fake_quantizer.scale)
