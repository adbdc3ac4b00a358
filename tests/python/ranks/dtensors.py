"""A DTensor gives, on every rank, what one process gets from the whole tensor."""

import functools
import itertools

import pytest
import torch
import torch.ao.quantization as stock
import torch.distributed as dist
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.placement_types import _StridedShard

import bitgauge.torch as ours
from bitgauge import oneflow
from observers.support import FLOATS, assert_same
from ranks.harness import collectives
from ranks.subjects import assert_same_state, drifting, observers, quantizers

# Axis 0 leaves shards empty, and the others split unevenly; five channels leave the fourth rank none.
SHAPE = (2, 5, 7)


@functools.cache
def mesh_of(*shape):
    return init_device_mesh("cpu", shape)


def layouts(size):
    for placement in (Shard(0), Shard(1), Shard(2), Replicate(), Partial()):
        yield mesh_of(size), [placement]
    if size == 4:
        for placements in itertools.product((Shard(0), Shard(1), Replicate(), Partial()), repeat=2):
            yield mesh_of(2, 2), placements
    elif size > 1:
        yield mesh_of(1, size), [Shard(1), Shard(1)]
        yield mesh_of(size, 1), [Partial(), Shard(0)]


def spread(full, mesh, placements):
    """`full` as a DTensor. The terms of a partial sum have a far wider range than the sum."""
    settled = [Replicate() if each.is_partial() else each for each in placements]
    local = distribute_tensor(full, mesh, settled, src_data_rank=None).to_local()
    for dim, placement in enumerate(placements):
        if placement.is_partial():
            first = mesh.get_local_rank(dim) == 0
            local = local + 100 * (mesh.size(dim) - 1) if first else torch.full_like(local, -100)
    return DTensor.from_local(local, mesh, placements, shape=full.shape, stride=full.stride())


def case_observers_in_every_layout(rank, size):
    for mesh, placements in layouts(size):
        pairs = list(zip(observers(), observers(), strict=True))
        for full in drifting(SHAPE, 2):
            x = spread(full, mesh, placements)
            for observer, reference in pairs:
                assert observer(x) is x
                reference(full)
        for observer, reference in pairs:
            assert_same_state(observer, reference)


def case_fake_quantizers_in_every_layout(rank, size):
    first, second = drifting(SHAPE, 2)
    weights = torch.arange(1.0, first.numel() + 1).view(SHAPE)
    for mesh, placements in layouts(size):
        settled = [Replicate() if each.is_partial() else each for each in placements]
        for quantizer, reference in zip(quantizers(), quantizers(), strict=True):
            quantizer(first)
            reference(first)
            x, full = spread(second, mesh, placements).requires_grad_(), second.clone().requires_grad_()
            y, expected = quantizer(x), reference(full)
            assert (y.shape, list(y.placements)) == (full.shape, settled)
            y.backward(spread(weights, mesh, settled))
            expected.backward(weights)
            for result, whole in ((y, expected), (x.grad, full.grad)):
                assert_same(result.to_local(), spread(whole.detach(), mesh, settled).to_local())
            assert_same_state(quantizer, reference)


def case_oneflow_in_every_layout(rank, size):
    rounding = oneflow.FakeQuantization(quantization_scheme="affine")
    full = next(drifting((5, 3, 2)))
    for (mesh, placements), per_layer in itertools.product(layouts(size), (True, False)):
        observer = oneflow.MinMaxObserver("google", 8, "affine", per_layer)
        x = spread(full, mesh, placements).requires_grad_()
        qparams = observer(x)
        assert_same(qparams, observer(full))
        y = rounding(x, *qparams)
        assert_same(y.full_tensor(), rounding(full, *qparams))
        (3 * y.full_tensor()).sum().backward()
        assert_same(x.grad.full_tensor(), torch.full_like(full, 3))
    split = [spread(each, mesh_of(size), [Shard(0)]) for each in qparams]
    assert_same(rounding(x, *split).full_tensor(), rounding(full, *qparams))


def case_ten_steps_at_8_and_2_bits_in_both_schemes(rank, size):
    schemes = {"affine": torch.per_tensor_affine, "symmetric": torch.per_tensor_symmetric}
    batches = list(drifting((9, 48, 24, 10), 10))
    split = [spread(full, mesh_of(size), [Shard(step % 4)]) for step, full in enumerate(batches)]
    for bits, (scheme, qscheme) in itertools.product((8, 2), schemes.items()):
        levels = {"qscheme": qscheme, "quant_min": 0, "quant_max": 2**bits - 1}
        pairs = [
            (ours.MinMaxObserver(**levels), stock.MinMaxObserver(**levels)),
            (ours.MovingAverageMinMaxObserver(**levels), stock.MovingAverageMinMaxObserver(**levels)),
            (ours.HistogramObserver(**levels), ours.HistogramObserver(**levels)),
            (ours.SketchObserver(**levels), ours.SketchObserver(**levels)),
        ]
        moving, alone = (oneflow.MovingAverageMinMaxObserver(7, "google", bits, scheme) for _ in range(2))
        for step, (x, full) in enumerate(zip(split, batches, strict=True)):
            assert_same(moving(x, torch.tensor([step])), alone(full, step))
            for observer, reference in pairs:
                observer(x)
                reference(full)
        for observer, reference in pairs:
            assert_same(observer.state_dict(), reference.state_dict())
            assert_same(observer.calculate_qparams(), reference.calculate_qparams())


def case_every_float_type_with_nan_and_infinity(rank, size):
    full = next(drifting(SHAPE))
    full[0, 0, 0], full[1, 4, 6], full[:, 2] = torch.nan, -torch.inf, torch.inf
    for dtype, placement in itertools.product(FLOATS, (Shard(1), Replicate())):
        for observer, reference in zip(observers(), observers(), strict=True):
            observer(spread(full.to(dtype), mesh_of(size), [placement]))
            reference(full.to(dtype))
            assert_same_state(observer, reference)
            assert observer.non_finite == 16


def case_a_tensor_without_values_changes_nothing(rank, size):
    for module, untouched in zip(observers(), observers(), strict=True):
        module(spread(torch.empty(0, 5), mesh_of(size), [Shard(1)]))
        assert_same_state(module, untouched)


def case_views_scalars_and_pending_collectives(rank, size):
    full = next(drifting((12, 5, 6)))
    x = spread(full, mesh_of(size), [Shard(0)])
    pending = functools.partial(x.redistribute, placements=[Replicate()], async_op=True)
    for make, expected in (
        (lambda: x.transpose(0, 2), full.transpose(0, 2)),
        (lambda: x[:, :, ::2], full[:, :, ::2]),
        (pending, full),
    ):
        for quantizer, reference in zip(quantizers(-2), quantizers(-2), strict=True):
            assert_same(quantizer(make()).full_tensor(), reference(expected))
    assert_same(ours.FakeQuantize()(x.max()).full_tensor(), ours.FakeQuantize()(full.max()))


def case_channels_interleaved_as_in_fully_sharded_tensor_parallelism(rank, size):
    if size != 4:
        return
    full = next(drifting((8, 3)))
    x = spread(full, mesh_of(2, 2), [_StridedShard(0, split_factor=2), Shard(0)])
    quantizer, reference = quantizers(0)[1], quantizers(0)[1]
    assert_same(quantizer(x).full_tensor(), reference(full))
    assert_same_state(quantizer, reference)


def case_a_group_that_crosses_the_mesh_adds_its_batches(rank, size):
    if size != 4:
        return
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
    halves = list(drifting(SHAPE, 2))
    x = spread(halves[mesh.get_local_rank("data")], mesh["tensor"], [Shard(1)])
    for observer, reference in zip(observers(process_group=mesh.get_group("data")), observers(), strict=True):
        observer(x)
        reference(torch.cat(halves))
        assert_same_state(observer, reference)


def case_a_group_that_is_the_mesh_counts_once(rank, size):
    full = next(drifting(SHAPE))
    for observer, reference in zip(observers(process_group=dist.group.WORLD), observers(), strict=True):
        observer(spread(full, mesh_of(size), [Shard(1)]))
        reference(full)
        assert_same_state(observer, reference)


def case_an_observer_of_another_library_gets_the_whole_tensor(rank, size):
    class Custom(stock.MinMaxObserver):
        pass

    full = next(drifting(SHAPE))
    y = ours.FakeQuantize(Custom)(spread(full, mesh_of(size), [Shard(2)]))
    assert_same(y.full_tensor(), stock.FakeQuantize(Custom)(full))


def case_a_split_tensor_costs_one_small_collective_and_a_replicated_one_none(rank, size):
    observer = ours.MovingAverageMinMaxObserver()
    for full in (torch.randn(4, 4), torch.randn(300, 400)):
        x, replicated = (spread(full, mesh_of(size), [each]) for each in (Shard(0), Replicate()))
        with collectives(1) as payloads:
            observer(x)
        assert sum(payloads) <= 64
        with collectives(0):
            for module in observers() + quantizers():
                module(replicated)
    if size == 4:
        x = spread(full, mesh_of(2, 2), [Shard(0), Shard(1)])
        with collectives(1):
            observer(x)


def case_bad_tensors_are_refused_on_every_rank(rank, size):
    x = spread(torch.ones(SHAPE), mesh_of(size), [Shard(0)])
    for observer in observers():
        with pytest.raises((TypeError, ValueError), match="int64" if rank < 2 else "another rank"):
            observer(x.long())
    with pytest.raises(ValueError, match="no channel axis 3" if rank < 2 else "another rank"):
        ours.PerChannelMinMaxObserver(3)(x)
    quantizer = quantizers()[1]
    quantizer(torch.ones(2, 4))
    with pytest.raises(ValueError, match="5 channels, but the observer has seen 4"):
        quantizer(x)
    quantizer.disable_observer()
    with pytest.raises(ValueError, match="5 channels, but there are 4 scales"):
        quantizer(x)
