"""Our one collective through NCCL, with one rank."""

import struct

import torch.distributed as dist

from bitgauge.torch._ranks.group import AllReduce


def test_statistics_come_back_from_the_gpu(gpu, tmp_path):
    dist.init_process_group("nccl", f"file://{tmp_path}/store", rank=0, world_size=1, device_id=gpu)
    try:
        all_reduce = AllReduce([], gpu)
        all_reduce.groups = [dist.group.WORLD]  # It would skip a group of one.
        numbers = struct.pack("3d", 1.5, -float("inf"), 2.0**53 - 1)
        for is_sum in True, False:
            all_reduce(buffer := bytearray(numbers), is_sum)
            assert buffer == numbers
    finally:
        dist.destroy_process_group()
