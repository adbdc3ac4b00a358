"""Captures a module's forward as a CUDA graph for each form of input, and replays it."""

import threading
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from bitgauge.torch._timer import Timer

#: Each graph keeps its own activations, so further shapes run without one.
MOST_GRAPHS = 8
_WARM_UPS = 3


def _form(leaves: list[Any], structure: Any) -> Hashable | None:
    """All that a graph bakes in, or None if an argument may change in ways that a replay would miss."""
    parts: list[Hashable] = [str(structure)]
    for leaf in leaves:
        if isinstance(leaf, Tensor):
            parts.append((leaf.shape, leaf.dtype, leaf.device))
        elif leaf is None or isinstance(leaf, bool | int | float | str):
            parts.append((type(leaf), leaf))
        else:
            return None
    return tuple(parts)


class _Graph:
    def __init__(
        self, module: torch.nn.Module, device: torch.device, leaves: list[Any], structure: Any
    ) -> None:
        # Tensors made in inference mode could not be refilled outside it.
        with torch.inference_mode(False), torch.no_grad(), torch.cuda.device(device):
            self.inputs = [leaf.clone() if isinstance(leaf, Tensor) else leaf for leaf in leaves]
            args, kwargs = pytree.tree_unflatten(self.inputs, structure)
            # Libraries allocate and choose their kernels on first use, which cannot be captured.
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                for _ in range(_WARM_UPS):
                    module(*args, **kwargs)
            torch.cuda.current_stream().wait_stream(side)
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, stream=side):
                self.outputs = module(*args, **kwargs)


class CudaGraphs:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._graphs: dict[Hashable, _Graph] = {}
        self._lock = threading.Lock()  # A graph has one set of inputs and outputs.

    def run(
        self, module: torch.nn.Module, timer: Timer, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        leaves, structure = pytree.tree_flatten((args, kwargs))
        form = _form(leaves, structure)
        with self._lock:
            if form is not None and form not in self._graphs and len(self._graphs) < MOST_GRAPHS:
                self._graphs[form] = timer.untimed(lambda: _Graph(module, self._device, leaves, structure))
            graph = self._graphs.get(form)
            if graph is None:
                return timer.timed(module, lambda: module(*args, **kwargs))
            for kept, leaf in zip(graph.inputs, leaves, strict=True):
                if isinstance(leaf, Tensor):
                    kept.copy_(leaf)
            timer.timed(module, graph.graph.replay)
            # The next replay overwrites the graph's own outputs.
            return pytree.tree_map_only(Tensor, Tensor.clone, graph.outputs)
