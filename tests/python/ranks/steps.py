"""`sync="step"`: one all-reduce after the forward pass, and scales that are one step behind."""

import copy
import pickle

import pytest
import torch
import torch.ao.quantization as stock
import torch.distributed as dist
from torch.ao.quantization._learnable_fake_quantize import _LearnableFakeQuantize
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

import bitgauge.torch as ours
from bitgauge import oneflow
from observers.support import assert_same
from ranks.harness import assert_same_on_every_rank, collectives, collectives_so_far
from ranks.subjects import (
    assert_same_state,
    drifting,
    grids,
    observers,
    prepared_for_training,
    quantizers,
    share,
)


def by_step(model):
    return ours.accelerate(model, process_group=dist.group.WORLD, sync="step")


class Branches(torch.nn.ModuleList):
    def forward(self, x, taken=None):
        return [module(x) for index, module in enumerate(self) if taken in (None, index)]


def case_each_step_quantizes_with_the_scales_of_the_one_before(rank, size):
    model, reference = by_step(Branches(quantizers()[:4])), Branches(quantizers()[:4])
    for step, batch in enumerate(drifting((10, 5, 3), 4)):
        # The first step also agrees on the number of channels.
        with collectives(1 if step else 2):
            results = model(share(batch, rank, size))
        frozen = copy.deepcopy(reference).apply(lambda each: getattr(each, "disable_observer", bool)())
        expected = frozen(batch) if step else [batch] * 4
        assert_same(results, [share(each, rank, size) for each in expected])
        reference(batch)
        assert_same_state(model, reference)


def case_plain_observers_end_each_step_as_one_process(rank, size):
    model, reference = by_step(Branches(observers())), Branches(observers())
    for step, batch in enumerate(drifting((10, 5, 3))):
        batch[step, 0, 0] = torch.nan
        model(share(batch, rank, size))
        reference(batch)
        assert_same_state(model, reference)


def case_observers_add_one_collective_to_a_data_parallel_step(rank, size):
    counts = []
    for prepare in (ours.accelerate, by_step):
        model = prepare(prepared_for_training(batch_norm=True))
        parallel, optimizer = DistributedDataParallel(model), torch.optim.SGD(model.parameters(), 1e-3)
        for batch in drifting((3, 1, 3, 3), 4, seed=rank):
            before = collectives_so_far()
            optimizer.zero_grad()
            parallel(batch).square().mean().backward()
            optimizer.step()
        counts.append(collectives_so_far() - before)
    assert counts[1] - counts[0] == (size > 1)
    assert_same_on_every_rank(grids(model))
    model.apply(stock.disable_observer)
    with collectives(0):
        model(batch)


def case_ranks_may_take_different_branches(rank, size):
    model, reference = by_step(Branches(quantizers()[:4])), Branches(quantizers()[:4])
    batches = list(drifting((2, 5), size))
    for _ in range(2):
        model(batches[rank], rank)
        for other, batch in enumerate(batches):
            reference(batch, other)
    assert_same_state(model, reference)


def case_checkpointing_recomputes_with_the_same_scales(rank, size):
    class Block(torch.nn.Module):
        def __init__(self, reentrant):
            super().__init__()
            self.reentrant = reentrant
            self.quantizer = ours.FakeQuantize(averaging_constant=1)
            self.observer, self.rounding = oneflow.MovingAverageMinMaxObserver(9), oneflow.FakeQuantization()

        def inner(self, x):
            return self.quantizer(x).square() + self.rounding(x, *self.observer(x, 0)).square()

        def forward(self, x):
            if self.reentrant is None:
                return self.inner(x)
            return checkpoint(self.inner, x, use_reentrant=self.reentrant)

    models = [by_step(Block(reentrant)) for reentrant in (None, False, True)]
    for step, batch in enumerate(drifting((4, 5), seed=rank)):
        inputs = [batch.clone().requires_grad_() for _ in models]
        for model, x in zip(models, inputs, strict=True):
            # OneFlow's observer cannot wait for its first range.
            with collectives(1 if step else 2):
                model(x).sum().backward()
            assert_same(x.grad, inputs[0].grad)
            assert_same_state(model, models[0])
    assert_same_on_every_rank(models[0].state_dict())


def case_a_call_outside_the_model_synchronizes_at_once(rank, size):
    model = by_step(Branches([ours.MinMaxObserver()]))
    model[0](torch.tensor([float(rank)]))
    assert model[0].max_val == size - 1


def case_quantizers_that_ask_their_observer_for_a_scale_do_not_wait(rank, size):
    class Custom(stock.FakeQuantize):
        pass

    def make():
        return Branches([_LearnableFakeQuantize(stock.MovingAverageMinMaxObserver), Custom()])

    model, reference = by_step(make()), make()
    for batch in drifting((10, 5, 3)):
        with collectives(2):
            results = model(share(batch, rank, size))
        assert_same(results, [share(each, rank, size) for each in reference(batch)])


def case_a_pass_that_raises_is_forgotten(rank, size):
    model = by_step(torch.nn.Sequential(ours.MinMaxObserver(), torch.nn.Linear(2, 2)))
    with collectives(0), pytest.raises(RuntimeError):
        model(torch.full((3,), 99.0))
    model(torch.full((2,), float(rank)))
    assert model[0].max_val == size - 1


def case_copies_conversions_and_a_second_call_of_accelerate(rank, size):
    x = torch.randn(2, 1, 3, 3) * (rank + 1)
    model = by_step(by_step(prepared_for_training()))
    twin = copy.deepcopy(model)
    for each in (model, twin):
        with collectives(1):
            each(x)
    assert_same_state(twin, model)
    with collectives(0):
        stock.convert(model.eval())(x)
    with collectives(3):
        ours.accelerate(model, process_group=dist.group.WORLD)(x)
    assert not model._forward_hooks
    stored = pickle.dumps(by_step(torch.nn.Sequential(ours.FakeQuantize())))
    with collectives(0):
        assert_same(pickle.loads(stored)(x), ours.FakeQuantize()(x))
