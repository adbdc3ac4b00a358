"""A PyTorch module behind the engine's interface."""

import warnings
from typing import Any, ClassVar

import torch
from torch import Tensor

from bitgauge.torch._accelerate import swap_in
from bitgauge.torch._cuda_graphs import CudaGraphs
from bitgauge.torch._precision import cast
from bitgauge.torch._timer import Timer, cuda_device


class Wrapper(torch.nn.Module):
    """Stands in for its `module`: any attribute that is not its own is read, set and deleted there."""

    module: torch.nn.Module
    #: The attributes that a subclass sets on itself.
    _own: ClassVar[tuple[str, ...]] = ()

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.training = False
        self.module = module
        # A graph from torch.export has its mode built in, and says so by overriding `eval` to raise.
        if "eval" not in vars(module):
            module.eval()

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name == "module" or name.startswith("__"):
                raise
        return getattr(self.module, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._owns(name):
            super().__setattr__(name, value)
        else:
            setattr(self.module, name, value)

    def __delattr__(self, name: str) -> None:
        if self._owns(name):
            super().__delattr__(name)
        else:
            delattr(self.module, name)

    def _owns(self, name: str) -> bool:
        tables = ("module", *self._own), vars(self), self._modules, self._parameters, self._buffers
        return hasattr(type(self), name) or any(name in table for table in tables)


class ModuleEngine(Wrapper):
    """Runs `module` without gradients, and times its forwards on request."""

    _own = ("_input_type", "_timer", "_graphs")

    def __init__(
        self, module: torch.nn.Module, dtype: str | None, inject: bool, graphs: bool, device: Any
    ) -> None:
        if device is not None and torch.device(device).type == "cuda" and not torch.cuda.is_available():
            raise RuntimeError(f"init_inference: device is {str(device)!r}, but PyTorch finds no CUDA device")
        if inject:
            module, complaint = swap_in(module)
            if complaint:
                warnings.warn(
                    f"init_inference: replace_with_kernel_inject has no effect: {complaint}", stacklevel=3
                )
        super().__init__(module)
        self._input_type: torch.dtype | None = getattr(torch, dtype) if dtype else None
        if self._input_type is not None:
            cast(self.module, self._input_type, device)
        elif device is not None:
            self.module.to(device=device)
        self._timer = Timer()
        self._graphs = CudaGraphs() if graphs else None
        if graphs and cuda_device(self.module) is None:
            warnings.warn(
                "init_inference: enable_cuda_graph has no effect, as the module is not on a CUDA device",
                stacklevel=3,
            )

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._input_type is not None:
            args = tuple(map(self._cast, args))
            kwargs = {name: self._cast(value) for name, value in kwargs.items()}
        with torch.no_grad():
            if self._graphs is not None:
                return self._graphs.run(self.module, self._timer, args, kwargs)
            return self._timer.timed(self.module, lambda: self.module(*args, **kwargs))

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        # `to`, `half` and their like give the weights new memory, which the graphs would not follow.
        if self._graphs is not None:
            self._graphs = CudaGraphs()
        return super()._apply(*args, **kwargs)

    def _cast(self, value: Any) -> Any:
        return (
            value.to(self._input_type) if isinstance(value, Tensor) and value.is_floating_point() else value
        )

    def profile_model_time(self, use_cuda_events: bool = True, *, enabled: bool = True) -> None:
        """Keeps the time of each forward of the module from now on, so of each step of `generate`.

        On a CUDA device, events are read later and the host does not wait. Without them it waits for the
        device before and after each forward.
        """
        if enabled:
            self._timer.enable(self.module, use_cuda_events)
        else:
            self._timer.disable()

    def model_times(self) -> list[float]:
        """The milliseconds of each forward since the last reading. Raises if profiling is off."""
        return self._timer.take()
