"""The two fake quantizers."""

from typing import Any, ClassVar, cast

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from bitgauge.torch import _operators
from bitgauge.torch._bridge import (
    is_eager,
    is_exporting_onnx,
    is_traced_inside_a_model,
    outside_compiler,
    record_call,
    stream_of,
)
from bitgauge.torch._fake_quantize_export import round_for_export
from bitgauge.torch._histogram import HistogramObserver
from bitgauge.torch._min_max import (
    MinMaxObserver,
    MovingAverageMinMaxObserver,
    MovingAveragePerChannelMinMaxObserver,
    PerChannelMinMaxObserver,
)
from bitgauge.torch._module import StatefulModule, is_stock, take_over
from bitgauge.torch._observer_base import (
    FUSED_AFFINE,
    FUSED_SYMMETRIC,
    PER_CHANNEL,
    PER_TENSOR,
    SYMMETRIC,
    Observer,
)
from bitgauge.torch._ranks.group import link_to
from bitgauge.torch._ranks.quantize import quantize_globally
from bitgauge.torch._ranks.shard import is_global
from bitgauge.torch._sketch import SketchObserver
from bitgauge.torch._transforms import is_wrapping, observe_values

MOVING_OBSERVERS = (MovingAverageMinMaxObserver, MovingAveragePerChannelMinMaxObserver)
_MIN_MAX_OBSERVERS = (MinMaxObserver, PerChannelMinMaxObserver, *MOVING_OBSERVERS)
#: Those that PyTorch has too.
OBSERVERS = (*_MIN_MAX_OBSERVERS, HistogramObserver)


class FakeQuantize(StatefulModule):
    """Observes a tensor, and rounds it to the levels that the observer then gives."""

    _stands_for: ClassVar[tuple[str, ...]] = ("fake_quantize.FakeQuantize",)
    _resizable = ("scale", "zero_point")
    _switch_type: ClassVar[torch.dtype] = torch.uint8
    #: The switch under which each call refreshes the parameters.
    _refreshed_if: ClassVar[str] = "observing"
    activation_post_process: Any
    fake_quant_enabled: Tensor
    observer_enabled: Tensor
    scale: Tensor
    zero_point: Tensor

    def __init__(
        self,
        observer: Any = MovingAverageMinMaxObserver,
        quant_min: int | None = None,
        quant_max: int | None = None,
        is_dynamic: bool = False,
        *,
        process_group: ProcessGroup | None = None,
        **observer_kwargs: Any,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        if quant_min is not None and quant_max is not None:
            observer_kwargs |= {"quant_min": quant_min, "quant_max": quant_max}
        made = observer(is_dynamic=is_dynamic, **observer_kwargs)
        for ours in OBSERVERS:
            if is_stock(made, ours):
                made = take_over(made, ours)
        if process_group is not None:
            if not isinstance(made, Observer):
                raise TypeError(
                    f"{name}: process_group does not work with {type(made).__name__}, which is not bitgauge's"
                )
            made._link = link_to(process_group, name)
        if made.qscheme not in PER_TENSOR + PER_CHANNEL:
            raise ValueError(
                f"{name}: the observer's qscheme must be per tensor or per channel: {made.qscheme}"
            )
        if quant_min is not None and quant_max is not None:
            bounds = torch.iinfo(made.dtype)
            if quant_min < bounds.min or quant_max > bounds.max:
                raise ValueError(
                    f"{name}: quant_min {quant_min} to quant_max {quant_max} does not fit {made.dtype}"
                )

        self.activation_post_process = made
        self.quant_min, self.quant_max = made.quant_min, made.quant_max
        self.dtype, self.qscheme, self.is_dynamic = made.dtype, made.qscheme, made.is_dynamic
        self.ch_axis: int = getattr(made, "ch_axis", -1)
        self.is_per_channel = made.qscheme in PER_CHANNEL
        has_float = made.qscheme == torch.per_channel_affine_float_qparams
        device = made.eps.device if isinstance(made, Observer) else None
        self.register_buffer("fake_quant_enabled", torch.ones(1, dtype=self._switch_type, device=device))
        self.register_buffer("observer_enabled", torch.ones(1, dtype=self._switch_type, device=device))
        self.register_buffer("scale", torch.ones(1, dtype=torch.float32, device=device))
        self.register_buffer(
            "zero_point", torch.zeros(1, dtype=torch.float32 if has_float else torch.int32, device=device)
        )

    def forward(self, X: Tensor) -> Tensor:
        """Returns the rounded tensor. Its gradient passes wherever no clamping was needed."""
        eager = is_eager(X)
        if not eager:
            if is_traced_inside_a_model(self, X):
                return cast(Tensor, record_call(self, "_replay", X))
            if is_exporting_onnx():
                return round_for_export(self, X)
        observer: Any = self._modules["activation_post_process"]
        link = getattr(observer, "_link", None)
        if (link or not eager) and is_global(X, link):
            return outside_compiler(quantize_globally)(self, X)
        axis = self.ch_axis if self.is_per_channel else None
        if eager:
            self._track(X, True)
        elif is_wrapping():
            outside_compiler(observe_values)(
                self, lambda values: self._track(values, is_eager(values)), _operators.detached(X), axis
            )
        else:
            self._track(_operators.detached(X), False)
        buffers = self._buffers
        grid = buffers["scale"], buffers["zero_point"], buffers["fake_quant_enabled"]
        return _operators.fake_quantize(X, *grid, axis, observer.quant_min, observer.quant_max, eager)

    def calculate_qparams(self) -> tuple[Tensor, Tensor]:
        """The observer's scale and zero point."""
        qparams: tuple[Tensor, Tensor] = self.activation_post_process.calculate_qparams()
        return qparams

    def enable_fake_quant(self, enabled: bool = True) -> None:
        """Switches the rounding on or off."""
        self.fake_quant_enabled.fill_(bool(enabled))

    def disable_fake_quant(self) -> None:
        """Lets tensors through unchanged."""
        self.enable_fake_quant(False)

    def enable_observer(self, enabled: bool = True) -> None:
        """Switches observation on or off. `eval()` does not."""
        self.observer_enabled.fill_(bool(enabled))

    def disable_observer(self) -> None:
        """Freezes the range."""
        self.enable_observer(False)

    def extra_repr(self) -> str:
        shown = (
            "fake_quant_enabled observer_enabled quant_min quant_max dtype qscheme ch_axis scale zero_point"
        )
        return ", ".join(f"{name}={getattr(self, name)}" for name in shown.split())

    def _replay(self, x: Tensor) -> Tensor:
        """`forward` without what a subclass adds to it, which has been done already."""
        return FakeQuantize.forward(self, x)

    def _track(self, x: Tensor, eager: bool) -> None:
        """Observes, and refreshes the parameters, as far as the switches say."""
        observer: Any = self._modules["activation_post_process"]
        if not self._can_track(observer):
            outside_compiler(self._ask_observer)(x)
            return
        axis = self.ch_axis if self.is_per_channel else None
        if axis is not None:
            self._meet(observer, x, eager)
        buffers = self._buffers
        track: Any = _operators.track if eager else _operators.track_op
        track(
            x,
            *observer._range(),
            buffers["scale"],
            buffers["zero_point"],
            observer._buffers["eps"],
            buffers["observer_enabled"],
            buffers["fake_quant_enabled"],
            axis,
            observer._averaging(),
            self._rule(observer),
        )

    def _adopt(self) -> None:
        super()._adopt()
        self.scale = self.scale.float()
        if self.zero_point.is_floating_point():
            self.zero_point = self.zero_point.float()

    def _can_track(self, observer: Any) -> bool:
        """Whether one operator can do the observer's work: not if a subclass or a hook expects a call."""
        return type(observer) in _MIN_MAX_OBSERVERS and not (
            observer._forward_hooks or observer._forward_pre_hooks
        )

    def _rule(self, observer: Any) -> _operators.Rule:
        rule: _operators.Rule = observer._rule()
        return rule

    def _meet(self, observer: Any, x: Tensor, eager: bool) -> None:
        """Gives the per-channel buffers their length."""
        buffers = self._buffers
        if not observer._buffers["min_val"].numel():
            # A compiled graph cannot read the switches, and a GPU would wait for them; for those, room that
            # goes unused does no harm.
            can_read = eager and stream_of(x) is None
            if can_read and not (buffers["observer_enabled"].item() or buffers["fake_quant_enabled"].item()):
                return
            observer._meet(x, eager)
        self._match_channels(observer)

    def _match_channels(self, observer: Any) -> None:
        shape = observer._buffers["min_val"].shape
        if shape != self._buffers["scale"].shape and shape[0]:
            self._resize("scale", shape, 1)
            self._resize("zero_point", shape, 0)

    def _ask_observer(self, x: Tensor) -> None:
        if x.is_meta or not self.observer_enabled.item():
            return
        observer = self.activation_post_process
        observer(x.detach())
        self._copy_qparams(observer)

    def _refresh(self) -> None:
        """Brings `scale` and `zero_point` up to date with the observer."""
        observer: Any = self._modules["activation_post_process"]
        if not self._can_track(observer):
            self._copy_qparams(observer)
        elif observer._channels():
            if self.is_per_channel:
                self._match_channels(observer)
            grid = self._buffers["scale"], self._buffers["zero_point"]
            low, high, non_finite = observer._range()
            _operators.refresh(low, high, non_finite, *grid, observer._buffers["eps"], self._rule(observer))

    def _copy_qparams(self, observer: Any) -> None:
        # Ours would otherwise repeat their warnings at every step.
        is_ours = type(observer) in (*OBSERVERS, SketchObserver)
        qparams = observer._qparams()[0] if is_ours else self.calculate_qparams()
        for name, value in zip(("scale", "zero_point"), qparams, strict=True):
            self._resize(name, value.shape, 0)
            self._buffers[name].copy_(value)


class FusedMovingAvgObsFakeQuantize(FakeQuantize):
    """A fake quantizer that trains with the parameters of PyTorch's fused operator.

    They are in `scale` and `zero_point`, and can differ a little from those of `calculate_qparams`.
    """

    _stands_for = ("fake_quantize.FusedMovingAvgObsFakeQuantize",)
    _switch_type = torch.int64
    _refreshed_if = "quantizing"

    def __init__(
        self,
        observer: Any = MovingAverageMinMaxObserver,
        quant_min: int = 0,
        quant_max: int = 255,
        **observer_kwargs: Any,
    ) -> None:
        super().__init__(observer, quant_min, quant_max, **observer_kwargs)
        if not isinstance(self.activation_post_process, MOVING_OBSERVERS):
            kind = type(self.activation_post_process).__name__
            raise TypeError(f"{type(self).__name__}: needs a moving-average observer, but got {kind}")
        self.is_symmetric_quant = self.qscheme in SYMMETRIC

    def _can_track(self, observer: Any) -> bool:
        return True

    def _rule(self, observer: Any) -> _operators.Rule:
        scheme = FUSED_SYMMETRIC if self.is_symmetric_quant else FUSED_AFFINE
        return observer.quant_min, observer.quant_max, scheme, 0
