"""With a process group, each rank's plain tensor is one shard of the batch."""

import copy
import io
import time
import weakref
from unittest import mock

import pytest
import torch
import torch.ao.quantization as stock
import torch.distributed as dist
from torch.ao.quantization.quantize_fx import prepare_qat_fx
from torch.nn.parallel import DistributedDataParallel

import bitgauge.torch as ours
from bitgauge import oneflow
from observers.support import assert_same
from ranks.harness import assert_same_on_every_rank, collectives
from ranks.subjects import (
    assert_same_state,
    drifting,
    grids,
    observers,
    prepared_for_training,
    quantizers,
    share,
)


def case_uneven_batches_equal_one_process(rank, size):
    modules = observers(process_group=dist.group.WORLD) + quantizers(process_group=dist.group.WORLD)
    for module, reference in zip(modules, observers() + quantizers(), strict=True):
        for batch in drifting((10, 5, 3)):
            assert_same(module(share(batch, rank, size)), share(reference(batch), rank, size))
            assert_same_state(module, reference)


def case_a_narrow_a_wide_and_an_empty_rank(rank, size):
    shards = [torch.linspace(0, 1, 60).view(-1, 3), torch.linspace(-10, 10, 90).view(-1, 3)][:size]
    # Such a tensor does not even say how many channels there are.
    mine = shards[rank] if rank < 2 else torch.empty(0)
    for observer, reference in zip(observers(process_group=dist.group.WORLD), observers(), strict=True):
        for _ in range(2):
            observer(mine)
            reference(torch.cat(shards))
        assert_same_state(observer, reference)
        assert observer.max_val.max() == (10 if size > 1 else 1)


def case_oneflow_observers(rank, size):
    group = {"process_group": dist.group.WORLD}
    moving, alone = (oneflow.MovingAverageMinMaxObserver(1, "cambricon", **each) for each in (group, {}))
    for step, batch in enumerate(drifting((10, 4))):
        mine = share(batch, rank, size)
        with collectives(1 if step <= 1 else 0):
            assert_same(moving(mine, step), alone(batch, step))
        assert_same(oneflow.MinMaxObserver(**group)(mine), oneflow.MinMaxObserver()(batch))
        per_channel = oneflow.MinMaxObserver(per_layer_quantization=False, **group)(mine.T)
        assert_same(per_channel, oneflow.MinMaxObserver(per_layer_quantization=False)(batch.T))


def case_a_subgroup_keeps_to_itself(rank, size):
    groups = [dist.new_group(list(range(parity, size, 2))) for parity in range(min(size, 2))]
    observer = ours.MinMaxObserver(process_group=groups[rank % 2])
    observer(torch.tensor([float(rank)]))
    assert (observer.min_val, observer.max_val) == (rank % 2, max(range(rank % 2, size, 2)))
    if size > 1:
        with pytest.raises(ValueError, match="not a member"):
            ours.MinMaxObserver(process_group=groups[1 - rank % 2])


def case_data_parallel_training_has_the_scales_of_one_process(rank, size):
    model = ours.accelerate(prepared_for_training(), process_group=dist.group.WORLD)
    parallel, reference = DistributedDataParallel(model), prepared_for_training()
    for batch in drifting((12, 1, 3, 3)):
        y, expected = parallel(batch.chunk(size)[rank]), reference(batch)
        assert_same(y, expected.chunk(size)[rank])
        assert_same(grids(model), grids(reference))
        (y.sum() * size).backward()
        expected.sum().backward()
        torch.testing.assert_close(model.first.weight.grad, reference.first.weight.grad)


def case_weights_and_frozen_observers_do_not_communicate(rank, size):
    x = torch.randn(2, 1, 3, 3) * (rank + 1)
    model = ours.accelerate(prepared_for_training(batch_norm=True), process_group=dist.group.WORLD)
    with collectives(3):
        model(x)
    model.apply(stock.disable_observer)
    with collectives(0):
        model(x)
    weight = torch.nn.Parameter(torch.arange(20.0).view(4, 5))
    modules = observers(process_group=dist.group.WORLD) + quantizers(process_group=dist.group.WORLD)
    for module, reference in zip(modules, observers() + quantizers(), strict=True):
        with collectives(0):
            assert_same(module(weight), reference(weight))
        assert_same_state(module, reference)


def case_weights_in_a_graph_do_not_communicate(rank, size):
    class Functional(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.randn(3, 4))

        def forward(self, x):
            return torch.nn.functional.linear(x, self.weight * 2)

    x = torch.randn(2, 4) * (rank + 1)
    model = prepare_qat_fx(Functional(), stock.get_default_qat_qconfig_mapping("x86"), (x,))
    ours.accelerate(model, process_group=dist.group.WORLD)
    with collectives(2):
        model(x)
    assert_same_on_every_rank(grids(model))


def case_weights_in_an_exported_graph_do_not_communicate(rank, size):
    if size != 2:  # Exporting takes seconds.
        return
    from torchao.quantization import pt2e
    from torchao.quantization.pt2e import quantize_pt2e, quantizer

    class LinearInputs(quantizer.Quantizer):
        def annotate(self, model):
            spec = quantizer.QuantizationSpec(
                torch.uint8, pt2e.HistogramObserver, 0, 255, torch.per_tensor_affine
            )
            for node in model.graph.find_nodes(op="call_function", target=torch.ops.aten.linear.default):
                inputs = dict.fromkeys(node.args[:2], spec)
                node.meta["quantization_annotation"] = quantizer.QuantizationAnnotation(
                    inputs, _annotated=True
                )
            return model

        def validate(self, model):
            pass

    x = torch.randn(2, 4) * (rank + 1)
    graph = torch.export.export(torch.nn.Linear(4, 3), (x,)).module()
    model = ours.accelerate(quantize_pt2e.prepare_pt2e(graph, LinearInputs()), process_group=dist.group.WORLD)
    with collectives(2):  # The range and the counts of the input.
        model(x)
    assert_same_on_every_rank(quantize_pt2e.convert_pt2e(model)(torch.ones(2, 4)))


def case_copies_keep_the_group_and_pickles_drop_it(rank, size):
    activation = ours.FakeQuantize.with_args(process_group=dist.group.WORLD)
    model = torch.nn.Sequential(stock.QuantStub())
    model.qconfig = stock.QConfig(activation, stock.default_weight_fake_quant)
    model = copy.deepcopy(stock.prepare_qat(model))
    with collectives(1):
        model(torch.tensor([rank + 1.0]))
    quantizer = model[0].activation_post_process
    assert quantizer.activation_post_process.max_val == size
    assert quantizer.state_dict().keys() == stock.FakeQuantize().state_dict().keys()
    stored = io.BytesIO()
    torch.save(quantizer, stored)
    with collectives(0):
        torch.load(io.BytesIO(stored.getvalue()), weights_only=False)(torch.ones(1))


def case_one_bad_batch_raises_on_every_rank_and_changes_nothing(rank, size):
    good = torch.ones(2, 3)
    for observer, reference in zip(observers(process_group=dist.group.WORLD), observers(), strict=True):
        with pytest.raises((TypeError, ValueError), match="another rank" if rank else "int64"):
            observer(good if rank else good.long())
        observer(good)
        reference(good.repeat(size, 1))
        assert_same_state(observer, reference)
    if size > 1:
        with pytest.raises(ValueError, match=f"1 channels on one rank and {size} on another"):
            ours.PerChannelMinMaxObserver(process_group=dist.group.WORLD)(torch.ones(rank + 1, 2))


def case_observers_that_cannot_take_part_are_named(rank, size):
    class Custom(stock.MinMaxObserver):
        pass

    model = torch.nn.ModuleDict({"ours": ours.MinMaxObserver(), "custom": Custom()})
    with pytest.warns(UserWarning, match="'custom' will not agree"):
        ours.accelerate(model, process_group=dist.group.WORLD)
    with pytest.warns(UserWarning, match="'custom' will not agree"):
        ours.synchronize(model)
    with pytest.raises(TypeError, match="does not work with Custom"):
        ours.FakeQuantize(Custom, process_group=dist.group.WORLD)

    class Fused(stock.FusedMovingAvgObsFakeQuantize):
        pass

    with pytest.warns(UserWarning, match="'fused' will not agree"):
        ours.accelerate(torch.nn.ModuleDict({"fused": Fused()}), process_group=dist.group.WORLD)


def case_a_compiled_model_communicates_between_its_graphs(rank, size):
    for sync in ("call", "step") if size == 2 else ():
        model, reference = (
            ours.accelerate(prepared_for_training(), process_group=dist.group.WORLD, sync=sync)
            for _ in range(2)
        )
        compiled = torch.compile(model, backend="eager")
        for batch in drifting((2, 1, 3, 3), seed=rank):
            assert_same(compiled(batch), reference(batch))
        assert_same_state(model, reference)


def case_gloos_thread_is_not_left_to_free_the_last_message(rank, size):
    """That takes the GIL, and so would abort a script that has begun to exit."""
    sent, all_reduce = [], dist.all_reduce

    def watch(tensor, *args, **kwargs):
        sent.append(weakref.ref(tensor))
        return all_reduce(tensor, *args, **kwargs)

    with mock.patch.object(dist, "all_reduce", watch):
        ours.MinMaxObserver(process_group=dist.group.WORLD)(torch.randn(8))
    time.sleep(0.1)  # For that thread to let go.
    assert size == 1 or sent[-1]() is not None
