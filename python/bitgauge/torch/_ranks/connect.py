"""Gives the observers of a model their process group."""

import warnings
from typing import Any

import torch

from bitgauge.torch._module import StatefulModule
from bitgauge.torch._ranks.group import Link, checked_group
from bitgauge.torch._ranks.step import Step
from bitgauge.torch._ranks.weights import weight_observers


def is_ours(module: torch.nn.Module) -> bool:
    return isinstance(module, StatefulModule) and hasattr(type(module), "_link")


def _observes_alone(module: torch.nn.Module, ignored: set[torch.nn.Module]) -> bool:
    # PyTorch's fused fake quantizer writes into its observer's buffers, and never calls it.
    if hasattr(module, "is_symmetric_quant") and not isinstance(module, StatefulModule):
        observer: Any = module.activation_post_process
        return is_ours(observer) and observer not in ignored
    return "min_val" in module._buffers and not is_ours(module) and module not in ignored


def warn_of_foreign_observers(model: torch.nn.Module, ignored: set[torch.nn.Module], caller: str) -> None:
    names = [name for name, module in model.named_modules() if _observes_alone(module, ignored)]
    if names:
        others = f" and {len(names) - 1} more" if len(names) > 1 else ""
        warnings.warn(
            f"{caller}: observer {names[0]!r}{others} will not agree across ranks: only bitgauge's do, "
            "and those that accelerate(model) replaces",
            stacklevel=4,
        )


def requested_link(process_group: Any, sync: str) -> Link | None:
    """From the arguments of `accelerate`."""
    if sync not in ("call", "step"):
        raise ValueError(f'accelerate: sync must be "call" or "step", but is {sync!r}')
    if process_group is not None:
        return Link(checked_group(process_group, "accelerate"), Step() if sync == "step" else None)
    if sync == "step":
        raise ValueError(
            'accelerate: sync="step" needs a process_group, such as torch.distributed.group.WORLD after '
            "init_process_group"
        )
    return None


def _asked_at_once(model: torch.nn.Module) -> set[torch.nn.Module | None]:
    """The observers of the frameworks' fake quantizers, which want a scale right after each call."""
    return {
        module._modules.get("activation_post_process")
        for module in model.modules()
        if hasattr(module, "fake_quant_enabled") and not isinstance(module, StatefulModule)
    }


def connect(model: torch.nn.Module, link: Link) -> None:
    """Replaces whatever group and manner the observers had."""
    weights = weight_observers(model)
    warn_of_foreign_observers(model, weights, "accelerate")
    Step.detach(model)
    at_once = _asked_at_once(model)
    observer: Any
    for observer in filter(is_ours, model.modules()):
        observer._link = None if observer in weights else Link(link.group) if observer in at_once else link
    if link.step:
        link.step.attach(model)
