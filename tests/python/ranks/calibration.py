"""`synchronize` merges what the ranks observed alone."""

import pytest
import torch
import torch.ao.quantization as stock
import torch.distributed as dist

import bitgauge.torch as ours
from bitgauge import oneflow
from observers.support import assert_same
from ranks.harness import assert_same_on_every_rank, collectives_so_far
from ranks.subjects import Network, assert_same_state, drifting, observers, quantizers


def exact(**arguments):
    """The modules whose merge is exact, in a row: none changes its input."""
    quantizer = ours.FakeQuantize(ours.SketchObserver, method="minmax", **arguments)
    quantizer.disable_fake_quant()
    minmax, _, per_channel, _, _, sketch = observers(**arguments)
    return torch.nn.Sequential(minmax, per_channel, sketch, quantizer)


def calibrate(model, reference, rank, size, seed):
    for index, batch in enumerate(drifting((6, 5), 2 * size + 1, seed)):
        batch[0, 0] = torch.nan
        reference(batch)
        if index % size == rank:
            model(batch)


def case_merging_equals_one_process_however_often_it_is_done(rank, size):
    model, reference = exact(), exact()
    for seed in range(3):
        calibrate(model, reference, rank, size, seed)
        for _ in range(2):
            ours.synchronize(model)
            assert_same_state(model, reference)
    for each in (model, reference):
        each[2].reset_min_max_vals()
    calibrate(model, reference, rank, size, 3)
    ours.synchronize(model)
    assert_same_state(model, reference)


def case_a_narrow_a_wide_and_an_empty_rank(rank, size):
    shards = [torch.linspace(0, 1, 60).view(-1, 3), torch.linspace(-10, 10, 90).view(-1, 3)][:size]
    model, reference = (exact().append(ours.HistogramObserver(20)) for _ in range(2))
    if rank < 2:
        with torch.inference_mode():
            model(shards[rank])
    reference(torch.cat(shards))
    ours.synchronize(model)
    assert_same_state(model[:4], reference[:4])
    # Resampling may move the one value that lies on an edge.
    torch.testing.assert_close(model[4].histogram, reference[4].histogram, rtol=0, atol=3)
    assert model[4].histogram.sum() == reference[4].histogram.sum()
    assert_same_on_every_rank(model.state_dict())


def case_histograms_of_one_range_merge_exactly(rank, size):
    observer, reference = ours.HistogramObserver(), ours.HistogramObserver()
    for _ in range(2):
        batches = [
            torch.cat([torch.tensor([0.0, 1.0]), torch.rand(999) ** (other + 1)]) for other in range(size)
        ]
        observer(batches[rank])
        reference(torch.cat(batches))
        for _ in range(2):
            ours.synchronize(observer)
            assert_same_state(observer, reference)


def case_histograms_whose_ranges_grow_keep_every_count(rank, size):
    observer, everything = ours.HistogramObserver(256), []
    for round in range(3):
        for index in range(3 * size):
            everything.append(torch.randn(2000) * (1 + round + index / 5))
            everything[-1][:1000] = 0.3
            if index % size == rank:
                observer(everything[-1])
        ours.synchronize(observer)
        values = torch.cat(everything)
        assert_same((observer.min_val, observer.max_val), (values.min(), values.max()))
        assert observer.histogram.min() >= 0
        assert observer.histogram.sum().item() == pytest.approx(len(values), rel=1e-12)
        # Each resampling spreads a count by a bin at most, so the distributions are about a bin apart.
        distance = (observer.histogram - torch.histc(values, 256)).cumsum(0).abs().sum() / len(values)
        assert distance < 1
    before = observer.histogram.clone()
    ours.synchronize(observer)
    assert_same(observer.histogram, before)
    assert_same_on_every_rank(before)


def case_what_a_process_group_merged_is_not_counted_again(rank, size):
    group = {"process_group": dist.group.WORLD}
    model, reference = (torch.nn.Sequential(*observers(**group), *quantizers(**group)) for _ in range(2))
    for batch in drifting((6, 5), seed=rank):
        batch[0, 0] = torch.inf
        model(batch)
        reference(batch)
    ours.synchronize(model)
    assert_same_state(model, reference)


def case_a_checkpoint_counts_once_if_ranks_share_it(rank, size):
    for shared in (True, False):
        batches = [torch.cat([torch.tensor([0.0, 1.0]), torch.rand(50)]) for _ in range(2 * size)]
        saved, model, reference = (
            torch.nn.Sequential(ours.SketchObserver(), ours.HistogramObserver()) for _ in range(3)
        )
        saved(batches[0 if shared else rank])
        model.load_state_dict(saved.state_dict())
        model(batches[size + rank])
        ours.synchronize(model)
        reference(torch.cat(batches[: 1 if shared else size] + batches[size:]))
        assert_same_state(model, reference)


def case_subgroups_can_merge_first(rank, size):
    groups = [dist.new_group(list(range(parity, size, 2))) for parity in range(min(size, 2))]
    model, reference = ours.SketchObserver(), ours.SketchObserver()
    calibrate(model, reference, rank, size, 0)
    ours.synchronize(model, groups[rank % 2])
    ours.synchronize(model)
    assert_same_state(model, reference)


def case_moving_averages_become_the_mean_of_the_ranks_that_have_one(rank, size):
    quantizer, per_channel = ours.FakeQuantize(), ours.MovingAveragePerChannelMinMaxObserver(ch_axis=1)
    moving = oneflow.MovingAverageMinMaxObserver(quantization_scheme="affine")
    if rank < 3:
        x = torch.tensor([[-1.0], [2.0]]) * (rank + 1)
        quantizer(per_channel(x))
        moving(x, 0)
    mean = (min(size, 3) + 1) / 2
    for _ in range(2):
        ours.synchronize(torch.nn.ModuleList([quantizer, per_channel, moving]))
        for observer in (quantizer.activation_post_process, per_channel):
            assert (observer.min_val, observer.max_val) == (-mean, 2 * mean)
        assert (moving.moving_min, moving.moving_max) == (-mean, 2 * mean)
        assert_same(quantizer.scale, torch.tensor([3 * mean]) / 255)


def case_a_scale_that_was_set_by_hand_stays(rank, size):
    quantizer = ours.FakeQuantize()
    quantizer.scale.fill_(0.25)
    ours.synchronize(quantizer)
    assert quantizer.scale == 0.25


def case_the_number_of_collectives_does_not_grow_with_the_model(rank, size):
    counts = []
    for copies in (1, 8):
        model = torch.nn.Sequential(*(each for _ in range(copies) for each in observers()))
        model(torch.randn(4, 3) + rank)
        before = collectives_so_far()
        ours.synchronize(model)
        counts.append(collectives_so_far() - before)
    assert counts[0] == counts[1] <= 8


def case_every_rank_converts_to_the_same_model(rank, size):
    model = Network().eval()
    model.qconfig = stock.get_default_qconfig("x86")
    model = ours.accelerate(stock.prepare(model))
    for batch in drifting((4, 1, 5, 5), seed=rank):
        model(batch * (rank + 1))
    ours.synchronize(model)
    assert_same_on_every_rank(stock.convert(model)(torch.linspace(-9, 9, 25).view(1, 1, 5, 5)))


def case_different_models_are_refused_on_every_rank(rank, size):
    if size == 1:
        return
    per_channel = ours.PerChannelMinMaxObserver()
    per_channel(torch.ones(3 if rank else 2))
    for model, message in (
        (torch.nn.ModuleList(observers()[: 3 if rank else 2]), "one rank has 2 observers and another 3"),
        (ours.HistogramObserver(8 if rank else 9), "number of bins"),
        (ours.SketchObserver() if rank else ours.MinMaxObserver(), "differ in kind"),
        (per_channel, "2 channels on one rank and 3 on another"),
    ):
        with pytest.raises(ValueError, match=message):
            ours.synchronize(model)
