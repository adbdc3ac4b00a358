"""Observers and fake quantizers on the device, against themselves on the CPU, bit for bit."""

import copy
import pickle
import warnings

import pytest
import torch
import torch.ao.quantization as stock

import bitgauge.torch as ours
from gpu.subjects import (
    QUANTIZERS,
    SUBJECTS,
    assert_follows_the_cpu,
    assert_same_bits,
    cpu_kernels,
    state,
    step,
)
from observers.support import FLOATS, LAYOUTS, batches

SHAPE = (3, 8, 5, 16)


@pytest.mark.small
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", SUBJECTS)
def test_every_layout_gives_the_cpus_bits(device, name, dtype):
    module, reference = SUBJECTS[name]().to(device), SUBJECTS[name]()
    layouts = [*LAYOUTS.values(), lambda x: torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape)]
    for layout, batch in zip(layouts, batches(1, SHAPE, len(layouts)), strict=True):
        batch[0, 0, 0, :4] = torch.tensor([torch.nan, torch.inf, -torch.inf, -0.0])
        assert_follows_the_cpu(module, reference, layout(batch.to(device, dtype)))


@pytest.mark.small
@pytest.mark.parametrize("name", SUBJECTS)
def test_unusual_batches_give_the_cpus_bits(device, name):
    module, reference = SUBJECTS[name]().to(device), SUBJECTS[name]()
    ones = torch.ones(SHAPE)
    octaves = torch.logspace(-44, 38, ones.numel()).view(SHAPE)
    for batch in (
        ones[:, :, :0],
        ones * torch.nan,
        ones * 0,
        ones * 3,
        ones[:, :, :0],
        octaves,
        ones * -3.4e38,
    ):
        assert_follows_the_cpu(module, reference, batch.to(device))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", SUBJECTS)
def test_activations_that_fill_the_gpu_give_the_cpus_bits(gpu, name, dtype):
    module, reference = SUBJECTS[name]().to(gpu), SUBJECTS[name]()
    x = torch.randn(16, 64, 56, 56, device=gpu).to(dtype)
    for batch in (x, (2 * x).relu(), x.contiguous(memory_format=torch.channels_last), x[:, :, 1:]):
        assert_follows_the_cpu(module, reference, batch)


@pytest.mark.small
@pytest.mark.parametrize("bins", [1, 12_288, 12_289])
def test_histograms_on_both_sides_of_shared_memory(device, bins):
    module, reference = ours.HistogramObserver(bins).to(device), ours.HistogramObserver(bins)
    for spread in (1, 3):
        assert_follows_the_cpu(module, reference, (spread * torch.randn(40_000)).relu().to(device))


def test_more_than_two_to_the_32_values(gpu):
    if torch.cuda.mem_get_info(gpu)[0] < 24 << 30:
        pytest.skip("needs 24 GB on the GPU")
    x = torch.ones(2**32 + 11, dtype=torch.float16, device=gpu)
    x[2**31 + 1], x[2**32 + 1], x[-1] = 0, 255, 2.25
    histogram, sketch = ours.HistogramObserver(255).to(gpu), ours.SketchObserver().to(gpu)
    histogram(sketch(x))
    assert histogram.histogram[[0, 1, 2, -1]].tolist() == [1, len(x) - 3, 1, 1]
    assert sketch.state_dict()["counts"].tolist() == [len(x) - 3, 1, 1]
    y = ours.FakeQuantize().to(gpu)(x)
    assert y[[2**31, 2**31 + 1, 2**32 + 1, -1]].tolist() == [1, 0, 255, 2]


@pytest.mark.small
@pytest.mark.parametrize("name", QUANTIZERS)
def test_the_kernels_follow_the_switches(device, name):
    module, reference = QUANTIZERS[name]().to(device), QUANTIZERS[name]()
    switches = [(True, False), (False, True), (False, False), (True, True)]
    for (observing, quantizing), batch in zip(switches, batches(2, SHAPE), strict=True):
        for each in (module, reference):
            each.enable_observer(observing)
            each.enable_fake_quant(quantizing)
        assert_follows_the_cpu(module, reference, batch.to(device))


@pytest.mark.parametrize("name", [name for name in SUBJECTS if not name.startswith("oneflow")])
def test_parameters_checkpoints_and_copies(device, name):
    module, reference = SUBJECTS[name]().to(device), SUBJECTS[name]()
    first, second = batches(1, SHAPE, 2)
    assert_follows_the_cpu(module, reference, first.to(device))
    assert_same_bits(module.calculate_qparams(), reference.calculate_qparams())
    assert {each.device.type for each in module.calculate_qparams()} == {torch.device(device).type}

    loaded = SUBJECTS[name]().to(device)
    loaded(second.to(device))
    loaded.load_state_dict(reference.state_dict())
    for other in (loaded, copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert_follows_the_cpu(other, copy.deepcopy(reference), second.to(device))
    with cpu_kernels():
        assert_follows_the_cpu(module.cpu(), reference, second)


@pytest.mark.small
@pytest.mark.parametrize("symmetric", [False, True])
def test_the_fused_scale_has_no_floor_as_in_pytorchs_cuda_kernel(device, symmetric):
    """Without a floor, a power of two changes the scale and the result, and nothing else."""
    scheme = torch.per_tensor_symmetric if symmetric else torch.per_tensor_affine
    module, reference = (lib.FusedMovingAvgObsFakeQuantize(qscheme=scheme) for lib in (ours, stock))
    x, tiny = torch.randn(1000) + 0.5, 2.0**-20
    found = module.to(device)((x * tiny).to(device)), module.scale, module.zero_point
    assert_same_bits(found, (reference(x) * tiny, reference.scale * tiny, reference.zero_point))
    assert module.scale < 6.1e-5


def test_sketches_merge_and_reset(device):
    first, second, whole = (ours.SketchObserver().to(device) for _ in range(3))
    x = torch.randn(2, 1000, device=device)
    with torch.inference_mode():
        whole(x + 9)
    whole.reset_min_max_vals()
    for observer, batch in ((first, x[0]), (second, x[1]), (whole, x)):
        observer(batch)
    assert_same_bits(state(first.merge(second)), state(whole))


def test_a_wrong_batch_changes_nothing(device):
    for name in ("first_axis", "histogram", "sketch", "fused_by_channel"):
        module = SUBJECTS[name]().to(device)
        module(torch.randn(3, 4, device=device))
        before = [each.clone() for each in state(module)]
        with pytest.raises(TypeError, match="int64"):
            module(torch.ones(3, 4, dtype=torch.int64, device=device))
        if name in ("first_axis", "fused_by_channel"):
            with pytest.raises(ValueError, match="has 5 channels"):
                module(torch.randn(5, 5, device=device))
        assert_same_bits(state(module), before)


def test_a_wrong_scale_gives_nan(device):
    quantizer = ours.FakeQuantize().to(device)
    quantizer.disable_observer()
    quantizer.scale.zero_()
    assert quantizer(torch.ones(9, device=device)).isnan().all()


@pytest.mark.parametrize("name", ["min_max", "histogram", "fused", "oneflow_affine"])
def test_state_and_input_must_share_a_device(gpu, name):
    with pytest.raises(TypeError, match="move both to one device"):
        SUBJECTS[name]()(torch.ones(3, device=gpu))
    with pytest.raises(TypeError, match="move both to one device"):
        SUBJECTS[name]().to(gpu)(torch.ones(3))


def test_an_accelerated_model_trains(device):
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        stock.QuantStub(), torch.nn.Linear(16, 8), torch.nn.ReLU(), torch.nn.Linear(8, 1)
    )
    with warnings.catch_warnings(action="ignore"):
        model.qconfig = stock.get_default_qat_qconfig("x86")
        model = ours.accelerate(stock.prepare_qat(model.to(device)))
    assert type(model[1].weight_fake_quant) is ours.FusedMovingAvgObsFakeQuantize
    optimizer, x = torch.optim.SGD(model.parameters(), 0.05), torch.randn(64, 16, device=device)
    losses = []
    for _ in range(60):
        optimizer.zero_grad()
        losses.append((model(x) - x[:, :1] / 4).square().mean())
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize("name", ["histogram", "fused_by_channel", "oneflow_affine"])
def test_under_torch_compile(device, name):
    torch.compiler.reset()
    module, reference = SUBJECTS[name]().to(device), SUBJECTS[name]()
    compiled = torch.compile(module, backend="aot_eager", fullgraph=True)
    for batch in batches(4, SHAPE, 2):
        results = step(compiled, batch.to(device))
        with cpu_kernels():
            expected = step(reference, batch)
        assert_same_bits([*results, *state(module)], [*expected, *state(reference)])
