"""Which part of a batch this rank holds, and which ranks hold the rest."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from bitgauge.torch._ranks.group import AllReduce, Link


class Shard(NamedTuple):
    values: Tensor
    #: Over the ranks that hold the other parts. Those that hold the same part are not among them.
    all_reduce: AllReduce
    #: The length of the whole channel axis, where the tensor tells every rank alike; otherwise 0.
    channels: int = 0
    #: Which channels `values` holds, if that axis is split.
    positions: list[int] | None = None


def is_dtensor(x: object) -> bool:
    # Importing the class would cost every user of one process most of a second.
    return isinstance(x, Tensor) and hasattr(x, "placements")


def is_global(x: object, link: Link | None) -> bool:
    """Whether other ranks have a say in what `x` is."""
    return is_dtensor(x) if link is None else isinstance(x, Tensor)


def is_batch(x: Tensor) -> bool:
    """Whether a process group makes `x` one shard of a batch. A parameter is the same on every rank."""
    return not (is_dtensor(x) or isinstance(x, torch.nn.Parameter))


def summed(x: Any) -> Any:
    """`x` with every `Partial` placement reduced, since no statistic of a sum follows from its terms'."""
    if not (is_dtensor(x) and any(each.is_partial() for each in x.placements)):
        return x
    from torch.distributed.tensor import Replicate

    return x.redistribute(placements=[Replicate() if each.is_partial() else each for each in x.placements])


def whole(x: Any) -> Tensor:
    """All of `x`, on this rank."""
    gathered: Tensor = _arrived(x.full_tensor()) if is_dtensor(x) else x
    return gathered


def shard_of(x: Any, link: Link | None, axis: int | None = None) -> Shard:
    """For observing: the values have no gradient."""
    groups = [link.group] if link and not isinstance(x, torch.nn.Parameter) else []
    if not is_dtensor(x):
        return Shard(_arrived(x), AllReduce(groups, x.device))
    mesh = x.device_mesh
    if mesh.get_coordinate() is None:
        return Shard(x.to_local(), AllReduce([]))
    # A group that crosses the mesh is data parallelism around it. Any other would count some shard twice.
    groups = [group for group in groups if _crosses(group, mesh)]
    with torch.no_grad():
        x = summed(x)
        values = _arrived(x.to_local())
    groups += [mesh.get_group(dim) for dim, each in enumerate(x.placements) if not each.is_replicate()]
    if len(groups) > 1 and math.prod(group.size() for group in groups) == dist.get_world_size():
        groups = [dist.group.WORLD]  # type: ignore[list-item]
    if axis is None or not -x.ndim <= axis < x.ndim:  # C++ refuses a wrong axis.
        return Shard(values, AllReduce(groups, x.device))
    return Shard(values, AllReduce(groups, x.device), x.shape[axis], _positions(x, axis % x.ndim))


def map_shards(
    x: Any,
    function: Callable[[Tensor, Tensor, Tensor], Tensor],
    scale: Tensor,
    zero_point: Tensor,
    axis: int | None,
) -> Tensor:
    """`function(values, scale, zero_point)` on each shard, with the parameters of its own channels."""
    if not is_dtensor(x):
        return function(x, scale, zero_point)
    from torch.distributed.tensor import DTensor

    x = summed(x)
    if axis is not None and -x.ndim <= axis < x.ndim and x.numel():
        # No rank may go on alone because its own channels happen to be in bounds.
        if not scale.numel() == zero_point.numel() == x.shape[axis]:
            raise ValueError(
                f"fake_quantize: the tensor has {x.shape[axis]} channels, but there are "
                f"{scale.numel()} scales and {zero_point.numel()} zero points"
            )
        if (positions := _positions(x, axis % x.ndim)) is not None:
            scale, zero_point = scale.flatten()[positions], zero_point.flatten()[positions]
    values = x.to_local()
    result = function(values, scale, zero_point) if values.numel() else values.clone()
    # The result is dense, in the order of the input's strides, even where the input has gaps.
    stride = torch.empty_like(torch.empty_strided(x.shape, x.stride(), device="meta")).stride()
    return DTensor.from_local(result, x.device_mesh, x.placements, shape=x.shape, stride=stride)


def _arrived(values: Any) -> Tensor:
    """The result of an asynchronous collective has no memory of its own until it is waited for."""
    plain: Tensor = values.trigger_wait() if hasattr(values, "trigger_wait") else values
    return plain


def _crosses(group: dist.ProcessGroup, mesh: Any) -> bool:
    return len(set(dist.get_process_group_ranks(group)).intersection(mesh.mesh.flatten().tolist())) == 1


def _positions(x: Any, axis: int) -> list[int] | None:
    """Lets PyTorch split the channels' numbers as it split the tensor, whatever the kind of sharding."""
    from torch.distributed.tensor import Replicate, distribute_tensor

    splits = [not each.is_replicate() and each.dim % x.ndim == axis for each in x.placements]
    if not any(splits):
        return None
    placements = [each if split else Replicate() for each, split in zip(x.placements, splits, strict=True)]
    numbers = torch.arange(x.shape[axis]).view([-1 if dim == axis else 1 for dim in range(x.ndim)])
    return (
        distribute_tensor(numbers, x.device_mesh, placements, src_data_rank=None)
        .to_local()
        .flatten()
        .tolist()
    )
