"""The sketch as a PyTorch observer."""

import copy
from typing import Any, Self

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from bitgauge import _core
from bitgauge._methods import Method
from bitgauge._warnings import warn_of_gaps
from bitgauge.torch._bridge import capsule, outside_compiler, refuse_capture, stream_of
from bitgauge.torch._observer_base import EPS, SYMMETRIC, Observer
from bitgauge.torch._operators import detached
from bitgauge.torch._ranks.observe import observe_sketch
from bitgauge.torch._ranks.shard import is_global

# The entries of the state_dict beside `eps`, in the order of `_core.Sketch.state`: type and number of axes.
_STORED = {
    "keys": (torch.int32, 1),
    "counts": (torch.int64, 1),
    "zeros": (torch.int64, 0),
    "non_finite": (torch.int64, 0),
    "min_val": (torch.float32, 0),
    "max_val": (torch.float32, 0),
}


class SketchObserver(Observer):
    """Exact counts that merge exactly, in any order, and a search for the best range of 2 to 16 bits."""

    #: The part of the sketch that other ranks may hold too.
    _common: _core.Sketch | None = None

    def __init__(
        self,
        method: Method = "mse",
        dtype: torch.dtype = torch.quint8,
        qscheme: torch.qscheme = torch.per_tensor_affine,
        reduce_range: bool = False,
        quant_min: int | None = None,
        quant_max: int | None = None,
        factory_kwargs: dict[str, Any] | None = None,
        eps: float = EPS,
        is_dynamic: bool = False,
        percentile: float = 99.99,
        *,
        process_group: ProcessGroup | None = None,
    ) -> None:
        super().__init__(
            dtype, qscheme, reduce_range, quant_min, quant_max, factory_kwargs, eps, is_dynamic, process_group
        )
        self._refuse_dynamic()
        self.method = method
        self.percentile = percentile
        self._sketch = _core.Sketch()
        #: What each GPU has counted besides. They stay there, since a CUDA graph adds to them without a call.
        self._counters: dict[torch.device, Tensor] = {}
        self._qparams()  # Refuses wrong arguments now, not after calibration.

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__() | {"_sketch": self._total()}
        del state["_counters"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_counters": {}})

    @property
    def min_val(self) -> Tensor:
        """The least finite value."""
        return self._tensor(self._total().extremes()[0], torch.float32)

    @property
    def max_val(self) -> Tensor:
        """The greatest finite value."""
        return self._tensor(self._total().extremes()[1], torch.float32)

    @property
    def non_finite(self) -> Tensor:
        """How many NaN and infinite values were skipped."""
        return self._tensor(self._total().extremes()[2], torch.int64)

    def merge(self, other: "SketchObserver") -> Self:
        """Adds what `other` has seen."""
        if not isinstance(other, SketchObserver):
            raise TypeError(f"merge: needs a bitgauge.torch.SketchObserver, but got {type(other).__name__}")
        self._sketch.merge(other._total())
        return self

    def calculate_qparams(self) -> tuple[Tensor, Tensor]:
        """The scale and the zero point. Warns if nothing was observed, or if values were skipped."""
        qparams, unobserved = outside_compiler(self._qparams)()
        warn_of_gaps(unobserved, outside_compiler(lambda: self._total().extremes()[2])())
        return qparams

    def reset_min_max_vals(self) -> None:
        """Forgets everything that was observed."""
        self._replace(_core.Sketch())
        self._common = None

    def extra_repr(self) -> str:
        return f"method={self.method!r}, min_val={self.min_val}, max_val={self.max_val}"

    def _observe(self, x: Tensor, eager: bool) -> None:
        outside_compiler(self._count)(x if isinstance(x, Tensor) else detached(x))

    def _count(self, x: Tensor) -> None:
        if x.is_meta:
            return
        if is_global(x, self._link):
            observe_sketch(self, x)
        elif stream := stream_of(x):
            if x.device not in self._counters:
                refuse_capture(x, self)
                with torch.inference_mode(False):
                    self._counters[x.device] = torch.zeros(
                        _core.SKETCH_COUNTERS, dtype=torch.int64, device=x.device
                    )
            _core.count_into_sketch(capsule(x), capsule(self._counters[x.device]), stream)
        else:
            self._sketch.observe(capsule(x))

    def _total(self) -> _core.Sketch:
        total = copy.copy(self._sketch) if self._counters else self._sketch
        for counters in self._counters.values():
            total.add_counters(capsule(counters.cpu()))
        return total

    def _replace(self, sketch: _core.Sketch) -> None:
        self._sketch = sketch
        for counters in self._counters.values():
            counters.zero_()

    def _tensor(self, values: Any, dtype: torch.dtype) -> Tensor:
        return torch.tensor(values, dtype=dtype, device=self.eps.device if self.eps.is_cuda else None)

    def _tally(self) -> _core.Tally:
        seen, common = _core.Seen(), _core.Seen()
        seen.sketch, common.sketch = self._total().state(), (self._common or _core.Sketch()).state()
        return _core.Tally(_core.TallyKind.sketch, seen, common)

    def _settle(self, merged: _core.Seen) -> None:
        self._replace(_core.Sketch(merged.sketch))
        self._common = copy.copy(self._sketch)

    def _qparams(self) -> tuple[tuple[Tensor, Tensor], bool]:
        eps = torch.finfo(torch.float32).eps if self.eps.is_meta else self.eps.item()
        total = self._total()
        scale, zero_point = total.qparams(
            self.method, self.percentile, self.quant_min, self.quant_max, self.qscheme in SYMMETRIC, eps
        )
        low, high, _ = total.extremes()
        return (self._tensor([scale], torch.float32), self._tensor([zero_point], torch.int64)), low > high

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        for (name, (dtype, _)), value in zip(_STORED.items(), self._total().state(), strict=True):
            destination[prefix + name] = torch.tensor(value, dtype=dtype)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        _, _, missing_keys, _, errors = args
        keys = [prefix + name for name in _STORED]
        if absent := [key for key in keys if key not in state_dict]:
            missing_keys.extend(absent)
        else:
            try:
                self._replace(_restore([state_dict[key] for key in keys]))
                self._common = copy.copy(self._sketch)
            except ValueError as error:
                errors.append(
                    f"the state of {prefix.rstrip('.') or 'the SketchObserver'} is damaged: {error}"
                )
                return
        rest = {key: value for key, value in state_dict.items() if key.startswith(prefix) and key not in keys}
        super()._load_from_state_dict(rest, prefix, *args)


def _restore(tensors: list[Any]) -> _core.Sketch:
    for (name, (dtype, axes)), tensor in zip(_STORED.items(), tensors, strict=True):
        if not isinstance(tensor, Tensor) or tensor.dtype != dtype or tensor.dim() != axes:
            raise ValueError(f"{name} must be a {dtype} tensor with {axes} axes")
    state: Any = tuple(tensor.tolist() for tensor in tensors)
    return _core.Sketch(state)
