"""PyTorch's arguments for an observer, and what they mean for the levels."""

from typing import Any, ClassVar, cast

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from bitgauge import _core
from bitgauge._warnings import warn_of_gaps
from bitgauge.torch import _operators
from bitgauge.torch._bridge import (
    is_eager,
    is_exporting_onnx,
    is_traced_inside_a_model,
    outside_compiler,
    record_call,
)
from bitgauge.torch._module import StatefulModule
from bitgauge.torch._ranks.group import Link, link_to
from bitgauge.torch._transforms import is_wrapping, observe_values

EPS = torch.finfo(torch.float32).eps
PER_TENSOR = (torch.per_tensor_affine, torch.per_tensor_symmetric)
PER_CHANNEL = (torch.per_channel_affine, torch.per_channel_symmetric, torch.per_channel_affine_float_qparams)
SYMMETRIC = (torch.per_tensor_symmetric, torch.per_channel_symmetric)

_BYTES = (torch.quint8, torch.uint8, torch.qint8, torch.int8)
_LEVELS = {
    **dict.fromkeys((torch.quint8, torch.uint8), (0, 255)),
    **dict.fromkeys((torch.qint8, torch.int8), (-128, 127)),
    **dict.fromkeys((torch.qint32, torch.int32), (-(2**31), 2**31 - 1)),
    **dict.fromkeys((torch.quint4x2, torch.float8_e5m2, torch.float8_e4m3fn), (0, 15)),
    torch.uint16: (0, 2**16 - 1),
    torch.int16: (-(2**15), 2**15 - 1),
}
# Plain integers, which compilers and operator schemas understand.
_AFFINE, _SYMMETRIC, _FLOAT_ZERO_POINT, FUSED_AFFINE, FUSED_SYMMETRIC = (int(each) for each in _core.Scheme)
_ZERO_POINT_TYPES = {_AFFINE: torch.int32, _SYMMETRIC: torch.int64, _FLOAT_ZERO_POINT: torch.float32}


class Observer(StatefulModule):
    """What the observers share: the levels, the scheme and `eps`."""

    _version = 3  # PyTorch ignores `eps` and looks for other keys in a checkpoint of an earlier version.
    _stands_for: ClassVar[tuple[str, ...]] = ("observer.UniformQuantizationObserverBase",)
    _schemes: ClassVar[tuple[torch.qscheme, ...]] = PER_TENSOR
    #: Whether `reduce_range` is taken for a symmetric quint8. Of PyTorch's, only the histogram takes it.
    _reduces_any_range: ClassVar[bool] = False
    _link: Link | None = None
    eps: Tensor
    min_val: Any
    max_val: Any

    def __init__(
        self,
        dtype: torch.dtype,
        qscheme: torch.qscheme,
        reduce_range: bool,
        quant_min: int | None,
        quant_max: int | None,
        factory_kwargs: dict[str, Any] | None,
        eps: float,
        is_dynamic: bool,
        process_group: ProcessGroup | None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        if dtype not in _LEVELS:
            raise TypeError(f"{name}: dtype must be one of {', '.join(map(str, _LEVELS))}, but is {dtype}")
        if qscheme not in self._schemes:
            raise ValueError(
                f"{name}: qscheme must be {' or '.join(map(str, self._schemes))}, but is {qscheme}"
            )
        if reduce_range and qscheme in SYMMETRIC and dtype == torch.quint8 and not self._reduces_any_range:
            raise NotImplementedError(f"{name}: reduce_range does not work with {qscheme} and {dtype}")
        self._link = link_to(process_group, name)
        self.dtype = dtype
        self.qscheme = qscheme
        self.reduce_range = reduce_range
        self.is_dynamic = is_dynamic
        self.has_customized_qrange = quant_min is not None and quant_max is not None

        low, high = _LEVELS[dtype] if quant_min is None or quant_max is None else (quant_min, quant_max)
        _core.check_quantization(low, high, eps)
        if dtype in (torch.qint8, torch.int8) and high - low > 255:
            raise ValueError(f"{name}: quant_min {low} to quant_max {high} is more levels than {dtype} has")
        if reduce_range and (self.has_customized_qrange or dtype in _BYTES):
            low, high = low // 2, high // 2
            _core.check_quantization(low, high, eps)
        self.quant_min, self.quant_max = low, high
        device = (factory_kwargs or {}).get("device")
        self.register_buffer("eps", torch.tensor([eps], dtype=torch.float32, device=device))

    def forward(self, x_orig: Tensor) -> Tensor:
        """Observes the tensor and returns it."""
        if is_eager(x_orig):
            self._observe(x_orig, True)
        elif is_traced_inside_a_model(self, x_orig):
            return cast(Tensor, record_call(self, "_replay", x_orig))
        elif is_wrapping():
            outside_compiler(observe_values)(self, self._replay, _operators.detached(x_orig), self._axis())
        elif not is_exporting_onnx():
            self._observe(x_orig, False)
        return x_orig

    def _replay(self, x: Tensor) -> Tensor:
        """`forward` without what a subclass adds to it, which has been done already."""
        return Observer.forward(self, x)

    def _observe(self, x: Tensor, eager: bool) -> None:
        """`eager` is `is_eager(x)`."""
        raise NotImplementedError

    def _axis(self) -> int | None:
        return None

    def _refuse_dynamic(self) -> None:
        if self.is_dynamic:
            raise NotImplementedError(f"{type(self).__name__}: is_dynamic=True is not supported")

    def _has_range(self) -> bool:
        return bool((self.min_val <= self.max_val).any())

    def _rule(self) -> _operators.Rule:
        low, high = self.quant_min, self.quant_max
        if self.qscheme not in SYMMETRIC:
            has_float = self.qscheme == torch.per_channel_affine_float_qparams
            return low, high, _FLOAT_ZERO_POINT if has_float else _AFFINE, 0
        if self.dtype in (torch.quint8, torch.uint8):
            return low, high, _SYMMETRIC, (low + high) // 2 if self.has_customized_qrange else 128
        return low, high, _SYMMETRIC, 2**15 if self.dtype == torch.uint16 else 0

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        state_dict.setdefault(prefix + "eps", self.eps)  # PyTorch's oldest checkpoints lack it.
        super()._load_from_state_dict(state_dict, prefix, *args)


class RangeObserver(Observer):
    """An observer with the buffers `min_val` and `max_val`, and `non_finite`, which is not saved."""

    min_val: Tensor
    max_val: Tensor
    non_finite: Tensor
    #: How much of `non_finite` other ranks have counted too.
    _common_non_finite = 0

    def _add_range(self, shape: tuple[int, ...]) -> None:
        self.register_buffer("min_val", self.eps.new_full(shape, torch.inf))
        self.register_buffer("max_val", self.eps.new_full(shape, -torch.inf))
        self._add_count()

    def _add_count(self) -> None:
        self.register_buffer("non_finite", self.eps.new_zeros((), dtype=torch.int64), persistent=False)

    def _adopt(self) -> None:
        super()._adopt()
        self.eps, self.min_val, self.max_val = self.eps.float(), self.min_val.float(), self.max_val.float()
        self._add_count()

    def _range(self) -> tuple[Tensor, Tensor, Tensor]:
        buffers = self._buffers  # Several times faster than the attributes.
        return buffers["min_val"], buffers["max_val"], buffers["non_finite"]

    def _chosen_range(self) -> tuple[Tensor, Tensor]:
        return self._range()[:2]

    def _choose(self, min_val: Tensor, max_val: Tensor) -> tuple[tuple[Tensor, Tensor], bool]:
        """The parameters of a range, and whether some of it was never observed."""
        if min_val.numel() == 0:
            return (min_val.new_ones(1), min_val.new_zeros(1, dtype=torch.int64)), True
        rule = self._rule()
        scale = min_val.new_empty(min_val.shape or (1,))
        zero_point = torch.empty_like(scale, dtype=_ZERO_POINT_TYPES[rule[2]])
        eps = self._buffers["eps"].item()
        return (scale, zero_point), _operators.write_qparams(
            min_val, max_val, scale, zero_point, eps, rule
        ) > 0

    def _calculate_qparams(self, min_val: Tensor, max_val: Tensor) -> tuple[Tensor, Tensor]:
        """Subclasses that were written for PyTorch's observers call this."""
        return self._choose(min_val.float().contiguous(), max_val.float().contiguous())[0]

    def _qparams(self) -> tuple[tuple[Tensor, Tensor], bool]:
        return self._choose(*self._chosen_range())

    def calculate_qparams(self) -> tuple[Tensor, Tensor]:
        """The scale and the zero point. Warns if nothing was observed, or if values were skipped."""
        qparams, unobserved = outside_compiler(self._qparams)()
        warn_of_gaps(unobserved, int(self._buffers["non_finite"]))
        return qparams

    def reset_min_max_vals(self) -> None:
        """Forgets everything that was observed."""
        shape = (0,) * self.min_val.dim()
        self._resize("min_val", shape, torch.inf)
        self._resize("max_val", shape, -torch.inf)
        self._resize("non_finite", (), 0)
        self._common_non_finite = 0

    def extra_repr(self) -> str:
        return f"min_val={self.min_val}, max_val={self.max_val}"
