"""A PyTorch module, exported, quantized and run on ONNX Runtime."""

import copy
import inspect
import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils.data import DataLoader, Dataset, IterableDataset

from bitgauge._engine import OnnxEngine, Placement
from bitgauge._images import ImageFolder
from bitgauge._quantize import batches_of
from bitgauge.torch._engine import Wrapper
from bitgauge.torch._trace import TOKEN_TYPES, forward_parameters, positional_names, trace
from bitgauge.torch._trace_check import compared

#: How many batches are read ahead, to see which axes vary.
_PEEKED = 8
_LABELS = ("label", "labels")
#: Stands for a tensor in the remembered form of the module's result.
_TENSOR = Ellipsis


def _as_input(name: str, value: Any) -> Tensor:
    if isinstance(value, np.ndarray):
        value = torch.from_numpy(value.copy())
    if not isinstance(value, Tensor):
        raise TypeError(f"calibration: input {name!r} must be a tensor, but is {type(value).__name__}")
    tensor: Tensor = value.detach().cpu()
    return tensor.float() if tensor.is_floating_point() else tensor


class _Arguments:
    """Picks a module's inputs out of a loader's batches, which may hold labels too."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._module = module
        self._parameters = forward_parameters(module)
        self._kinds = {each.kind for each in self._parameters.values()}
        self.by_name = False

    def __call__(self, batch: Any) -> dict[str, Tensor]:
        self.by_name = isinstance(batch, Mapping)
        named = self._by_name(batch) if self.by_name else self._by_position(batch)
        if not named:
            raise ValueError(f"calibration: a batch has no tensor for any of {list(self._parameters)}")
        return {name: _as_input(name, value) for name, value in named.items()}

    def _by_name(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        takes_any = inspect.Parameter.VAR_KEYWORD in self._kinds
        return {
            name: value
            for name, value in batch.items()
            if self._is_required(name)
            or (
                isinstance(value, Tensor | np.ndarray)
                and name not in _LABELS
                and (takes_any or name in self._parameters)
            )
        }

    def _by_position(self, batch: Any) -> dict[str, Any]:
        values = list(batch) if isinstance(batch, tuple | list) else [batch]
        named = dict(zip(positional_names(self._module, len(values)), values, strict=False))
        if inspect.Parameter.VAR_POSITIONAL not in self._kinds:
            named = {name: value for name, value in named.items() if name in self._parameters}
        if len(named) == 2:
            name, value = list(named.items())[1]
            is_classes = isinstance(value, Tensor) and value.dim() == 1 and value.dtype == torch.int64
            if is_classes and not self._is_required(name):
                del named[name]
        return named

    def _is_required(self, name: str) -> bool:
        return name in self._parameters and self._parameters[name].default is inspect.Parameter.empty


def _varying_axes(
    batches: list[dict[str, Tensor]], asked: Mapping[str, Iterable[int]]
) -> dict[str, set[int]]:
    """A trace can bake a length in, so an axis is free only for token ids, where it varies, or if asked."""
    if unknown := asked.keys() - batches[0].keys():
        raise ValueError(f"dynamic_axes names {min(unknown)!r}, but the inputs are {list(batches[0])}")
    axes = {}
    for name, first in batches[0].items():
        is_tokens = first.dtype in TOKEN_TYPES
        shapes = [
            batch[name].shape for batch in batches if name in batch and batch[name].dim() == first.dim()
        ]
        axes[name] = {
            axis for axis in range(first.dim()) if is_tokens or len({shape[axis] for shape in shapes}) > 1
        }
        for axis in asked.get(name, ()):
            if not -first.dim() <= axis < first.dim():
                raise ValueError(f"dynamic_axes gives axis {axis} of {name!r}, which has {first.dim()} axes")
            axes[name].add(axis % first.dim())
    return axes


def _unlike(batch: Mapping[str, Tensor], axes: Mapping[str, set[int]]) -> dict[str, Tensor]:
    """A batch of ones, with another length on each dynamic axis."""
    return {
        name: each.new_ones([2 * n if k in {0, *axes[name]} else n for k, n in enumerate(each.shape)])
        for name, each in batch.items()
    }


class _Form:
    """The module's result without its tensors, which are all that the ONNX model computes."""

    def __init__(self, result: Any) -> None:
        leaves, self._structure = pytree.tree_flatten(result)
        # An object such as a cache of keys and values cannot come out of the ONNX model.
        self._leaves = [
            _TENSOR if isinstance(leaf, Tensor) else leaf if isinstance(leaf, int | float | str) else None
            for leaf in leaves
        ]

    def has_constants(self) -> bool:
        return any(leaf is not _TENSOR and leaf is not None for leaf in self._leaves)

    def drop_what_differs(self, result: Any) -> None:
        """A number or string that follows the input is no constant, and must not be repeated."""
        if len(others := pytree.tree_leaves(result)) == len(self._leaves):
            self._leaves = [
                leaf if leaf is _TENSOR or (isinstance(other, int | float | str) and other == leaf) else None
                for leaf, other in zip(self._leaves, others, strict=True)
            ]

    def filled(self, tensors: Iterator[Tensor]) -> Any:
        leaves = [next(tensors) if leaf is _TENSOR else leaf for leaf in self._leaves]
        return pytree.tree_unflatten(leaves, self._structure)


def in_float32_on_cpu(module: torch.nn.Module) -> torch.nn.Module:
    tensors = itertools.chain(module.parameters(), module.buffers())
    if all(each.is_cpu and (each.dtype == torch.float32 or not each.is_floating_point()) for each in tensors):
        return module
    return copy.deepcopy(module).cpu().float()


class QuantizedEngine(Wrapper):
    """Stands in for a module whose quantized form runs on ONNX Runtime."""

    _own: ClassVar[tuple[str, ...]] = ("_engine", "summary", "injected", "device", "dtype")

    def _adopt(self, engine: OnnxEngine) -> None:
        self._engine, self.summary, self.injected = engine, engine.summary, engine.injected
        self.device, self.dtype = torch.device("cpu"), torch.float32

    def profile_model_time(self, use_cuda_events: bool = True, *, enabled: bool = True) -> None:
        """Keeps the time of each call from now on."""
        self._engine.profile_model_time(use_cuda_events, enabled=enabled)

    def model_times(self) -> list[float]:
        """The milliseconds of each call since the last reading. Raises RuntimeError if profiling is off."""
        return self._engine.model_times()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the quantized model as ONNX, whole or not at all."""
        self._engine.save(path)


class Int8Engine(QuantizedEngine):
    """Takes the arguments that calibration gave the module, and returns results of the module's form."""

    _own = (*QuantizedEngine._own, "_form", "_names", "_unused")

    def __init__(
        self, module: torch.nn.Module, calibration: Any, placement: Placement, options: dict[str, Any]
    ) -> None:
        super().__init__(module)
        if isinstance(calibration, str | os.PathLike):
            calibration = ImageFolder(calibration, options.pop("batch", None))
        elif isinstance(calibration, Dataset) and not isinstance(calibration, IterableDataset):
            calibration = DataLoader(calibration, options.pop("batch", 1))  # Its items have no batch axis.
        arguments = _Arguments(module)
        batches = map(arguments, batches_of(calibration, options.pop("batch", None)))
        peeked = list(itertools.islice(batches, None if isinstance(calibration, Sequence) else _PEEKED))
        if not peeked:
            raise ValueError("calibration gave no batch; an iterator can be used only once")
        example, axes = peeked[0], _varying_axes(peeked, options.pop("dynamic_axes", {}))

        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "float.onnx")
            inputs = example if arguments.by_name else tuple(example.values())
            exact = in_float32_on_cpu(module)
            self._form = _Form(trace(exact, inputs, path, axes))

            def call(batch: Mapping[str, Tensor]) -> Any:
                result = exact(**batch) if arguments.by_name else exact(*batch.values())
                self._form.drop_what_differs(result)
                return result

            checked = compared(
                itertools.chain(peeked, batches), call, OnnxEngine(path, Placement(threads=placement.threads))
            )
            self._adopt(OnnxEngine._quantized(path, checked, placement, options))
        if self._form.has_constants():
            # All batches may have had one shape. The module need not accept this one.
            with torch.no_grad(), suppress(RuntimeError, ValueError, AssertionError, IndexError):
                call(_unlike(example, axes))
        self._names = positional_names(module, 0 if arguments.by_name else len(example))
        self._unused = example.keys() - set(self._engine.input_names)

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) > len(self._names):
            raise ValueError(
                f"got {len(args)} inputs by position, but the model takes {self._engine.input_names}"
            )
        named = dict(zip(self._names, args, strict=False))
        if twice := named.keys() & kwargs.keys():
            raise ValueError(f"input {min(twice)!r} is given both by position and by name")
        named = {
            name: each
            for name, each in (named | kwargs).items()
            if each is not None and name not in self._unused
        }
        return self._form.filled(map(torch.as_tensor, self._engine._run((), named)))

    def generate(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError(
            "once quantized, only a causal language model of transformers can generate; "
            "engine.module.generate runs in float"
        )
