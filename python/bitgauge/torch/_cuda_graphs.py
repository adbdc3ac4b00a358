"""Captures a module's forward as a CUDA graph for each form of input, and replays it."""

import contextlib
import threading
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from bitgauge.torch._timer import Timer, cuda_device, is_capturing

#: Each graph keeps its own activations, so further shapes run without one.
MOST_GRAPHS = 8
#: TorchScript optimises a module during its first runs, which must not happen inside a capture.
_SCRIPT_WARM_UPS = 2


def _is_on(tensor: Tensor, device: torch.device) -> bool:
    return tensor.device == device


def _autocast_type() -> torch.dtype | None:
    return torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else None


def _form(
    module: torch.nn.Module, leaves: list[Any], structure: Any, device: torch.device
) -> Hashable | None:
    """All that a graph bakes in, or None if an argument may change in ways that a replay would miss."""
    parts: list[Hashable] = [str(structure), getattr(module, "training", None), _autocast_type()]
    for leaf in leaves:
        if isinstance(leaf, Tensor) and _is_on(leaf, device):
            parts.append((leaf.shape, leaf.dtype))
        elif leaf is None or isinstance(leaf, bool | int | float | str):
            parts.append((type(leaf), leaf))
        else:
            return None
    return tuple(parts)


class _Graph:
    """Made after the module has run on such input, since libraries set themselves up on first use."""

    def __init__(self, module: torch.nn.Module, leaves: list[Any], structure: Any) -> None:
        self._stream = torch.cuda.current_stream()
        with contextlib.ExitStack() as modes:
            # Tensors made in inference mode could not be refilled outside it.
            modes.enter_context(torch.inference_mode(False))
            modes.enter_context(torch.no_grad())
            # A capture that fails leaves its own stream current.
            modes.enter_context(torch.cuda.stream(self._stream))
            if dtype := _autocast_type():  # Its cached weights are freed when the caller leaves autocast.
                modes.enter_context(torch.autocast("cuda", dtype, cache_enabled=False))
            self._inputs = [leaf.clone() if isinstance(leaf, Tensor) else leaf for leaf in leaves]
            args, kwargs = pytree.tree_unflatten(self._inputs, structure)
            for _ in range(_SCRIPT_WARM_UPS if isinstance(module, torch.jit.ScriptModule) else 0):
                module(*args, **kwargs)
            self._graph = torch.cuda.CUDAGraph()
            # Other threads, such as a data loader's, may go on using the device.
            with torch.cuda.graph(self._graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"):
                self._outputs = module(*args, **kwargs)

    def run(self, module: torch.nn.Module, timer: Timer, leaves: list[Any]) -> Any:
        if (stream := torch.cuda.current_stream()) != self._stream:
            stream.wait_stream(self._stream)  # The last call may still be using the inputs and outputs.
            self._stream = stream
        for kept, leaf in zip(self._inputs, leaves, strict=True):
            if isinstance(leaf, Tensor):
                kept.copy_(leaf)
        timer.timed(module, self._graph.replay)
        # The next replay overwrites the graph's own outputs.
        return pytree.tree_map_only(Tensor, Tensor.clone, self._outputs)


class CudaGraphs:
    """Each call does the module's work exactly once, so an observer in it sees each batch once."""

    def __init__(self) -> None:
        self._device: torch.device | None = None
        self._graphs: dict[Hashable, _Graph] = {}
        self._lock = threading.Lock()  # A graph has one set of inputs and outputs.

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy of the module has other memory, and needs graphs of its own.
        return CudaGraphs, ()

    def run(
        self, module: torch.nn.Module, timer: Timer, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        def directly() -> Any:
            return timer.timed(module, lambda: module(*args, **kwargs))

        self._device = self._device or cuda_device(module)
        if self._device is None or is_capturing():
            return directly()
        leaves, structure = pytree.tree_flatten((args, kwargs))
        form = _form(module, leaves, structure, self._device)
        with self._lock, torch.cuda.device(self._device):
            if graph := self._graphs.get(form):
                return graph.run(module, timer, leaves)
            result = directly()
            if form is not None and len(self._graphs) < MOST_GRAPHS:
                try:
                    self._graphs[form] = timer.untimed(lambda: _Graph(module, leaves, structure))
                except torch.OutOfMemoryError:
                    raise
                except RuntimeError as error:
                    raise RuntimeError(
                        "enable_cuda_graph: the module's forward could not be captured; it must not wait for "
                        "the device, as `.item()`, `.cpu()` and a branch on a tensor's value do"
                    ) from error
            return result
