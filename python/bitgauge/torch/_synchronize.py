"""Merges the observers of all ranks after calibration."""

from typing import Any

import torch
import torch.distributed as dist

from bitgauge import _core
from bitgauge.torch._fake_quantize import FakeQuantize
from bitgauge.torch._ranks.connect import is_ours, warn_of_foreign_observers
from bitgauge.torch._ranks.group import AllReduce, checked_group


def _observers(model: torch.nn.Module) -> list[Any]:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"synchronize: needs a torch.nn.Module, but got {type(model).__name__}")
    observers = [module for module in model.modules() if is_ours(module) and hasattr(module, "_tally")]
    if not observers:
        raise ValueError(
            "synchronize: the model has none of bitgauge's observers; call accelerate(model) first"
        )
    warn_of_foreign_observers(model, set(), "synchronize")
    return observers


def synchronize(model: torch.nn.Module, process_group: dist.ProcessGroup | None = None) -> None:
    """Gives each observer in `model` what it has seen on all ranks together. Every rank must call it.

    What ranks already share is counted once, so it may be called again. A moving average becomes the mean
    over the ranks that have one. Without a `process_group` it uses the default group, and does nothing if
    there is none.
    """
    observers = _observers(model)
    if process_group is None and not (dist.is_available() and dist.is_initialized()):
        return
    group = checked_group(dist.group.WORLD if process_group is None else process_group, "synchronize")
    all_reduce = AllReduce([group], next(observers[0].buffers()).device)
    tallies = _core.synchronize(
        [observer._tally() for observer in observers], group.rank(), group.size(), all_reduce
    )
    for observer, tally in zip(observers, tallies, strict=True):
        observer._settle(tally.all)
    for module in model.modules():
        if isinstance(module, FakeQuantize):
            observer = module.activation_post_process
            # One that never observed may have been given its scale by hand.
            if is_ours(observer) and observer._has_range():
                module._refresh()
