"""The exchange for tensors on GPUs, through the host twins of the CUDA kernels."""

import torch

from bitgauge.torch._bridge import host_twins
from gpu.subjects import Reads
from ranks import dtensors, groups, steps
from ranks.subjects import quantizers


def case_groups_steps_and_dtensors_take_the_cuda_path(rank, size):
    with host_twins(2, 4):
        groups.case_uneven_batches_equal_one_process(rank, size)
        groups.case_a_narrow_a_wide_and_an_empty_rank(rank, size)
        groups.case_oneflow_observers(rank, size)
        steps.case_each_step_quantizes_with_the_scales_of_the_one_before(rank, size)
        steps.case_plain_observers_end_each_step_as_one_process(rank, size)
        dtensors.case_a_group_that_is_the_mesh_counts_once(rank, size)


def case_a_step_reads_the_device_once_before_its_end(rank, size):
    model, x = steps.by_step(steps.Branches(quantizers()[:4])), torch.randn(4, 5, 3)
    reads, before_the_end = Reads(), []
    model[-1].register_forward_hook(lambda *_: before_the_end.append(list(reads.seen)))
    with host_twins(2, 4):
        model(x)
        with reads:
            model(x)
    assert before_the_end[-1] == ["tolist"]
