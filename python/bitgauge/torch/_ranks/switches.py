"""What the host must know of a fake quantizer to agree with other ranks on which collectives to make."""

from typing import Any, NamedTuple

import torch

from bitgauge.torch._bridge import stream_of


class Switches(NamedTuple):
    observing: bool
    quantizing: bool
    #: If not, it may still have one.
    known_to_have_range: bool = False


def read_switches(quantizer: Any) -> Switches:
    buffers = quantizer._buffers
    return Switches(bool(buffers["observer_enabled"].item()), bool(buffers["fake_quant_enabled"].item()))


def read_from_gpus(quantizers: list[Any]) -> dict[torch.nn.Module, Switches]:
    """Those of the quantizers that are on a GPU, with one wait for each device."""
    by_device: dict[torch.device, list[Any]] = {}
    for quantizer in quantizers:
        if stream_of(switch := quantizer._buffers["observer_enabled"]):
            by_device.setdefault(switch.device, []).append(quantizer)
    found: dict[torch.nn.Module, Switches] = {}
    for together in by_device.values():
        numbers = iter(torch.cat([part for each in together for part in _parts(each)]).tolist())
        for each in together:
            observing, quantizing = next(numbers), next(numbers)
            has_range = each.activation_post_process._channels() > 0 and next(numbers) <= next(numbers)
            found[each] = Switches(bool(observing), bool(quantizing), has_range)
    return found


def _parts(quantizer: Any) -> list[torch.Tensor]:
    """Both switches, and the ends of the first channel's range if there are channels yet."""
    switches = quantizer._buffers["observer_enabled"], quantizer._buffers["fake_quant_enabled"]
    return [each.view(-1)[:1] for each in (*switches, *quantizer.activation_post_process._range()[:2])]
