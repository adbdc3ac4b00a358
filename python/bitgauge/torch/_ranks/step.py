"""`sync="step"`: the extremes of a whole forward pass travel in one all-reduce at its end."""

from typing import Any

import torch
from torch import Tensor

from bitgauge import _core
from bitgauge.torch._bridge import capsule, outside_compiler, stream_of
from bitgauge.torch._module import StatefulModule
from bitgauge.torch._ranks.group import AllReduce, Link
from bitgauge.torch._ranks.shard import is_batch, shard_of
from bitgauge.torch._ranks.switches import Switches, read_from_gpus, read_switches


def needs_only_extremes(module: object) -> bool:
    """Whether `module` is an observer that can wait for the end of a step. Counts need the values."""
    return isinstance(module, StatefulModule) and hasattr(type(module), "_take")


def _in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


class Step:
    """What the observers of one model measured since its forward pass began. Its methods are the hooks."""

    def __init__(self) -> None:
        self.is_open = False
        self.measured: dict[torch.nn.Module, _core.Measurement] = {}
        #: What each module worked with in the last pass, which activation checkpointing will run again.
        self.used: dict[torch.nn.Module, Any] = {}
        #: Those of the fake quantizers on GPUs, as they were when the pass began.
        self.switches: dict[torch.nn.Module, Switches] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Step, ()

    def attach(self, model: torch.nn.Module) -> None:
        model.register_forward_pre_hook(self.begin, prepend=True)
        model.register_forward_hook(self.finish)
        model.register_forward_hook(self.close, always_call=True)

    @staticmethod
    def detach(model: torch.nn.Module) -> None:
        for module in model.modules():
            for hooks in (module._forward_pre_hooks, module._forward_hooks):
                for key, hook in list(hooks.items()):
                    if isinstance(getattr(hook, "__self__", None), Step):
                        del hooks[key]
                        module._forward_hooks_always_called.pop(key, None)

    def measure(self, observer: Any, x: Tensor) -> None:
        if observer not in self.measured:
            self.measured[observer] = _core.Measurement(observer._channels())
        values = shard_of(x, None).values
        self.measured[observer].add(capsule(values), observer._axis(), None, stream_of(values))

    def begin(self, model: torch.nn.Module, *_: Any) -> None:
        outside_compiler(self._begin)(model)

    def finish(self, model: torch.nn.Module, *_: Any) -> None:
        outside_compiler(self._finish)(model)

    def close(self, *_: Any) -> None:
        """Runs after a pass that raised too, whose measurements are dropped."""
        self.is_open = False

    def _begin(self, model: torch.nn.Module) -> None:
        if _in_backward():
            return
        self.is_open, self.measured, self.used, self.switches = True, {}, {}, {}
        buffer = next(model.buffers(), None)
        if buffer is not None and stream_of(buffer):
            observers, owners = self._search(model)
            self.switches = read_from_gpus(
                [each for observer in observers for each in owners.get(observer, ())]
            )

    def _search(self, model: torch.nn.Module) -> tuple[list[Any], dict[Any, list[Any]]]:
        """This step's observers, and the fake quantizers of each.

        The model is searched anew each time, because `convert` removes observers and keeps hooks.
        """
        observers: list[Any] = []
        owners: dict[Any, list[Any]] = {}
        module: Any
        for module in model.modules():
            if needs_only_extremes(module):
                if module._link and module._link.step is self:
                    observers.append(module)
            elif isinstance(module, StatefulModule) and "activation_post_process" in module._modules:
                owners.setdefault(module._modules["activation_post_process"], []).append(module)
        return observers, owners

    def _finish(self, model: torch.nn.Module) -> None:
        if not self.is_open:
            return
        # The model says what is sent, not the calls that were made: ranks may have taken different branches.
        observers, owners = self._search(model)
        if all(_is_frozen(observer, owners.get(observer)) for observer in observers):
            return
        measurements = [self.measured.get(each) or _core.Measurement(each._channels()) for each in observers]
        all_reduce = AllReduce([observers[0]._link.group], observers[0]._range()[0].device)
        _core.merge_measurements(measurements, all_reduce)
        for observer, measurement in zip(observers, measurements, strict=True):
            if measurement.channels:
                observer._take(measurement)
                for quantizer in owners.get(observer, ()):
                    quantizer._refresh()


def switches_of(quantizer: Any) -> Switches:
    link = getattr(quantizer._modules["activation_post_process"], "_link", None)
    step = link.step if link else None
    return (step.switches.get(quantizer) if step and step.is_open else None) or read_switches(quantizer)


def _is_frozen(observer: Any, quantizers: list[Any] | None) -> bool:
    if quantizers:
        return not any(switches_of(each).observing for each in quantizers)
    return bool(getattr(observer, "_is_frozen", False))


def open_step(link: Link | None, module: torch.nn.Module, x: Tensor) -> Step | None:
    """The step whose end `module` may wait for. A call outside the model's forward pass has none."""
    if link is None or link.step is None:
        return None
    step: Step = link.step
    if step.is_open and is_batch(x):
        step.used[module] = None
        return step
    step.used.pop(module, None)
    return None


def repeats_step(link: Link | None, module: torch.nn.Module) -> Step | None:
    """The step, if this call only recomputes one that `module` made in it."""
    step = link.step if link else None
    return step if step and module in step.used and _in_backward() else None
