"""Extremes, fake quantization and the two histograms, beside a copy and PyTorch's observer."""

from collections.abc import Iterator
from functools import partial

import torch
import torch.ao.quantization as stock

import bitgauge.torch as ours
from bench.gpu.rig import Rig
from bench.harness import Row, speed_row


def extremes(rig: Rig) -> Iterator[Row]:
    x, half = rig.large(), rig.large(torch.float16)
    last = x.contiguous(memory_format=torch.channels_last)
    for case, observer, values in (
        ("per tensor, fp32", ours.MinMaxObserver(), x),
        ("per tensor, fp16", ours.MinMaxObserver(), half),
        ("per channel, fp32", ours.PerChannelMinMaxObserver(ch_axis=1), x),
        ("per channel, fp32, channels-last", ours.PerChannelMinMaxObserver(ch_axis=1), last),
    ):
        yield rig.bandwidth_row(case, partial(observer.to(rig.device), values), values.nbytes, 85)


def fake_quantize(rig: Rig) -> Iterator[Row]:
    per_channel = {
        "observer": ours.MovingAveragePerChannelMinMaxObserver,
        "qscheme": torch.per_channel_affine,
        "ch_axis": 1,
    }
    for case, quantizer, dtype in (
        ("per tensor, fp32", ours.FakeQuantize(), torch.float32),
        ("per tensor, fp16", ours.FakeQuantize(), torch.float16),
        ("per channel, fp32", ours.FakeQuantize(**per_channel), torch.float32),  # type: ignore[arg-type]
    ):
        x = rig.large(dtype)
        quantizer.to(rig.device)(x)
        quantizer.disable_observer()
        yield rig.bandwidth_row(f"{case}, forward", partial(quantizer, x), 2 * x.nbytes, 85)
        leaf = x.detach().requires_grad_()
        backward = partial(torch.autograd.grad, quantizer(leaf), leaf, x, retain_graph=True)
        note = "with a byte of mask for each value"
        yield rig.bandwidth_row(f"{case}, backward", backward, 2 * x.nbytes + x.numel(), 85, note)


def histograms(rig: Rig) -> Iterator[Row]:
    for data, x in (("normal", rig.large()), ("Relu", rig.large().relu_())):
        for name, observer, passes, note in (
            (
                "histogram",
                ours.HistogramObserver(2048),
                2,
                "counts both passes: for the range, then the bins",
            ),
            ("sketch", ours.SketchObserver(), 1, ""),
        ):
            call = partial(observer.to(rig.device), x)
            yield rig.bandwidth_row(f"{name}, {data} data", call, passes * x.nbytes, 50, note)
            # PyTorch's observer waits for the device, so only the host's clock can time it.
            times = rig.wall_times(
                {"ours": call, "peer": partial(stock.HistogramObserver(2048).to(rig.device), x)}
            )
            yield speed_row(
                f"{name}, {data} data, beside HistogramObserver", times["ours"], times["peer"], 10
            )
