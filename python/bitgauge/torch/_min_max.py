"""The four min-max observers."""

from numbers import Integral
from typing import Any, ClassVar, cast

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from bitgauge import _core
from bitgauge.torch import _operators
from bitgauge.torch._bridge import capsule, outside_compiler, refuse_capture, stream_of
from bitgauge.torch._observer_base import EPS, PER_CHANNEL, RangeObserver
from bitgauge.torch._ranks.observe import observe_range
from bitgauge.torch._ranks.shard import is_global
from bitgauge.torch._ranks.tally import seen_of, write_seen


class MinMaxBase(RangeObserver):
    """One forward pass for all four, which differ in their axis and their averaging."""

    def _averaging(self) -> float | None:
        return None

    def _meet(self, x: Tensor, eager: bool) -> None:
        """Gives a per-channel range its length, once a batch shows what that is."""
        axis = self._axis()
        if axis is None or self._buffers["min_val"].numel() or not isinstance(x, Tensor):
            return
        if x.numel():
            self._make_room(_core.channel_count(capsule(x), axis) if eager else x.shape[axis])

    def _channels(self) -> int:
        return self._range()[0].numel()

    def _make_room(self, channels: int) -> None:
        if not self._channels():
            refuse_capture(self._buffers["min_val"], self)
            self._resize("min_val", (channels,), torch.inf)
            self._resize("max_val", (channels,), -torch.inf)

    def _observe(self, x: Tensor, eager: bool) -> None:
        if (self._link or not eager) and is_global(x, self._link):
            outside_compiler(observe_range)(self, x)
            return
        x = x if eager else _operators.detached(x)
        self._meet(x, eager)
        observe = _operators.observe_min_max if eager else _operators.observe_min_max_op
        observe(x, *self._range(), self._axis(), self._averaging())

    def _take(self, merged: _core.Measurement) -> None:
        self._make_room(merged.channels)
        state = self._range()
        merged.update_range([capsule(each) for each in state], self._averaging(), stream_of(state[0]))
        if non_finite := merged.non_finite:
            self._common_non_finite += non_finite

    def _tally(self) -> _core.Tally:
        kind = _core.TallyKind.min_max if self._averaging() is None else _core.TallyKind.moving_average
        seen = seen_of(int(self.non_finite), self.min_val, self.max_val)
        return _core.Tally(kind, seen, seen_of(self._common_non_finite))

    def _settle(self, merged: _core.Seen) -> None:
        self._make_room(len(merged.min))
        write_seen(merged, *self._range())
        self._common_non_finite = merged.non_finite


class MinMaxObserver(MinMaxBase):
    """The least and greatest value seen."""

    _stands_for: ClassVar[tuple[str, ...]] = ("observer.MinMaxObserver",)

    def __init__(
        self,
        dtype: torch.dtype = torch.quint8,
        qscheme: torch.qscheme = torch.per_tensor_affine,
        reduce_range: bool = False,
        quant_min: int | None = None,
        quant_max: int | None = None,
        factory_kwargs: dict[str, Any] | None = None,
        eps: float = EPS,
        is_dynamic: bool = False,
        *,
        process_group: ProcessGroup | None = None,
    ) -> None:
        super().__init__(
            dtype, qscheme, reduce_range, quant_min, quant_max, factory_kwargs, eps, is_dynamic, process_group
        )
        self._add_range(())


class MovingAverageMinMaxObserver(MinMaxObserver):
    """A range that moves `averaging_constant` of the way to that of each batch."""

    _stands_for = ("observer.MovingAverageMinMaxObserver",)

    def __init__(
        self,
        averaging_constant: float = 0.01,
        dtype: torch.dtype = torch.quint8,
        qscheme: torch.qscheme = torch.per_tensor_affine,
        reduce_range: bool = False,
        quant_min: int | None = None,
        quant_max: int | None = None,
        eps: float = EPS,
        is_dynamic: bool = False,
        factory_kwargs: dict[str, Any] | None = None,
        *,
        process_group: ProcessGroup | None = None,
    ) -> None:
        super().__init__(
            dtype,
            qscheme,
            reduce_range,
            quant_min,
            quant_max,
            factory_kwargs,
            eps,
            is_dynamic,
            process_group=process_group,
        )
        _core.check_share(averaging_constant, "averaging_constant")
        if is_dynamic and averaging_constant != 1:
            raise NotImplementedError(
                f"is_dynamic=True needs averaging_constant=1, but it is {averaging_constant}"
            )
        self.averaging_constant = averaging_constant

    def _averaging(self) -> float | None:
        return self.averaging_constant


class PerChannelMinMaxObserver(MinMaxBase):
    """The least and greatest value seen at each index along `ch_axis`."""

    _stands_for: ClassVar[tuple[str, ...]] = ("observer.PerChannelMinMaxObserver",)
    _schemes = PER_CHANNEL
    _resizable = ("min_val", "max_val")

    def __init__(
        self,
        ch_axis: int = 0,
        dtype: torch.dtype = torch.quint8,
        qscheme: torch.qscheme = torch.per_channel_affine,
        reduce_range: bool = False,
        quant_min: int | None = None,
        quant_max: int | None = None,
        factory_kwargs: dict[str, Any] | None = None,
        eps: float = EPS,
        is_dynamic: bool = False,
        *,
        process_group: ProcessGroup | None = None,
    ) -> None:
        super().__init__(
            dtype, qscheme, reduce_range, quant_min, quant_max, factory_kwargs, eps, is_dynamic, process_group
        )
        self._refuse_dynamic()
        if not isinstance(cast(object, ch_axis), Integral):
            raise TypeError(f"{type(self).__name__}: ch_axis must be an integer, but is {ch_axis!r}")
        self.ch_axis = ch_axis
        self._add_range((0,))

    def _axis(self) -> int | None:
        return self.ch_axis


class MovingAveragePerChannelMinMaxObserver(PerChannelMinMaxObserver):
    """A moving average of the range at each index along `ch_axis`."""

    _stands_for = ("observer.MovingAveragePerChannelMinMaxObserver",)

    def __init__(
        self,
        averaging_constant: float = 0.01,
        ch_axis: int = 0,
        dtype: torch.dtype = torch.quint8,
        qscheme: torch.qscheme = torch.per_channel_affine,
        reduce_range: bool = False,
        quant_min: int | None = None,
        quant_max: int | None = None,
        eps: float = EPS,
        is_dynamic: bool = False,
        factory_kwargs: dict[str, Any] | None = None,
        *,
        process_group: ProcessGroup | None = None,
    ) -> None:
        super().__init__(
            ch_axis,
            dtype,
            qscheme,
            reduce_range,
            quant_min,
            quant_max,
            factory_kwargs,
            eps,
            is_dynamic,
            process_group=process_group,
        )
        _core.check_share(averaging_constant, "averaging_constant")
        self.averaging_constant = averaging_constant

    def _averaging(self) -> float | None:
        return self.averaging_constant
