"""OneFlow's observers and fake quantization, as modules on PyTorch tensors."""

import sys
from typing import Any

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from bitgauge import _core
from bitgauge.torch._bridge import (
    capsule,
    define_operator,
    is_eager,
    is_transformed,
    on_host,
    outside_compiler,
    stream_of,
)
from bitgauge.torch._module import StatefulModule
from bitgauge.torch._operators import detached
from bitgauge.torch._ranks.group import Link, link_to
from bitgauge.torch._ranks.observe import measure, observe_range
from bitgauge.torch._ranks.shard import is_dtensor, is_global, map_shards, shard_of, whole
from bitgauge.torch._ranks.step import repeats_step
from bitgauge.torch._ranks.tally import seen_of, write_seen
from bitgauge.torch._transforms import (
    is_functionalizing,
    is_wrapping,
    observe_values,
    one_by_one,
    straight_through,
)

__all__ = ["FakeQuantization", "MinMaxObserver", "MovingAverageMinMaxObserver"]

_FORMAT = "str formula, int bits, str scheme"


def _empty_qparams(x: Tensor, channels: int = 1) -> tuple[Tensor, Tensor]:
    return x.new_empty(channels, dtype=torch.float32), x.new_empty(channels, dtype=torch.float32)


def _observe_batch(x: Tensor, per_layer: bool, formula: str, bits: int, scheme: str) -> tuple[Tensor, Tensor]:
    values, axis = capsule(x), None if per_layer else 0
    scale, zero_point = _empty_qparams(x, 1 if per_layer or not x.dim() else len(x))
    _core.OneFlowFormat(formula, bits, scheme).observe_batch(
        values, axis, capsule(scale), capsule(zero_point), stream_of(x)
    )
    return scale, zero_point


def _observe_moving(
    x: Tensor,
    moving_min: Tensor,
    moving_max: Tensor,
    non_finite: Tensor,
    step: Any,
    last_step: int | None,
    momentum: float,
    formula: str,
    bits: int,
    scheme: str,
) -> tuple[Tensor, Tensor]:
    values, deadline = None, (None, 0)
    if last_step is not None:
        if stream_of(x) and isinstance(step, Tensor) and step.device == x.device:
            # The kernel reads a step that is on its GPU, so that the host does not wait for it.
            values, deadline = capsule(x), (capsule(step.long()), int(min(last_step, sys.maxsize)))
        elif int(step) <= last_step:
            values = capsule(x)
    stream = stream_of(moving_min if values is None else x)
    state = capsule(moving_min), capsule(moving_max), capsule(non_finite)
    scale, zero_point = _empty_qparams(moving_min)
    _core.OneFlowFormat(formula, bits, scheme).observe_moving(
        values, *state, momentum, capsule(scale), capsule(zero_point), *deadline, stream
    )
    return scale, zero_point


def _quantize(x: Tensor, scale: Tensor, zero_point: Tensor, formula: str, bits: int, scheme: str) -> Tensor:
    y = torch.empty_like(x)
    scales, zero_points = (capsule(each.float().contiguous()) for each in (scale, zero_point))
    _core.OneFlowFormat(formula, bits, scheme).fake_quantize(
        capsule(x), scales, zero_points, capsule(y), stream_of(x)
    )
    return y


_observe_batch_op = define_operator(
    f"oneflow_min_max(Tensor x, bool per_layer, {_FORMAT}) -> (Tensor, Tensor)",
    _observe_batch,
    lambda x, per_layer, *_: _empty_qparams(x, 1 if per_layer else x.shape[0]),
)
_observe_moving_op = define_operator(
    "oneflow_moving_min_max(Tensor x, Tensor(a!) moving_min, Tensor(b!) moving_max, Tensor(c!) non_finite, "
    f"Tensor step, int? last_step, float momentum, {_FORMAT}) -> (Tensor, Tensor)",
    _observe_moving,
    lambda x, *_: _empty_qparams(x),
)
_quantize_op = define_operator(
    f"oneflow_fake_quantize(Tensor x, Tensor scale, Tensor zero_point, {_FORMAT}) -> Tensor",
    _quantize,
    lambda x, *_: torch.empty_like(x),
    differentiable=True,
)
torch.library.register_autograd(_quantize_op, lambda _, gradient: (gradient, *[None] * 5))


def _observe_each(info: Any, dims: tuple[Any, ...], *arguments: Any) -> tuple[Any, Any]:
    results = one_by_one(_observe_batch_op, info.batch_size, dims, *arguments)
    return tuple(map(torch.stack, zip(*results, strict=True))), (0, 0)


torch.library.register_vmap(_observe_batch_op, _observe_each)


class _RoundValues(torch.autograd.Function):
    """Rounds tensors that `torch.func` has wrapped. Each sample of `vmap` may have its own scale."""

    @staticmethod
    def forward(x: Tensor, *arguments: Any) -> Tensor:
        rounded: Tensor = _quantize(x, *arguments) if is_eager(x) else _quantize_op(x, *arguments)
        return rounded

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, dims: tuple[Any, ...], *arguments: Any) -> tuple[Tensor, int]:
        return torch.stack(one_by_one(_RoundValues.apply, info.batch_size, dims, *arguments)), 0


def _quantize_transformed(x: Tensor, *arguments: Any) -> Tensor:
    round_values = _RoundValues.forward if is_functionalizing() else _RoundValues.apply
    return straight_through(x, round_values(detached(x), *arguments), x.isfinite())


class _Formatted(StatefulModule):
    def __init__(
        self,
        quantization_formula: str = "google",
        quantization_bit: int = 8,
        quantization_scheme: str = "symmetric",
    ) -> None:
        super().__init__()
        _core.OneFlowFormat(quantization_formula, quantization_bit, quantization_scheme)
        self.quantization_formula = quantization_formula
        self.quantization_bit = quantization_bit
        self.quantization_scheme = quantization_scheme

    def _format(self) -> tuple[str, int, str]:
        return self.quantization_formula, self.quantization_bit, self.quantization_scheme

    def extra_repr(self) -> str:
        return "{}, {} bits, {}".format(*self._format())


class MinMaxObserver(_Formatted):
    """The scale and zero point of one tensor, or of each index along its first axis. It keeps no state."""

    _link: Link | None = None

    def __init__(
        self,
        quantization_formula: str = "google",
        quantization_bit: int = 8,
        quantization_scheme: str = "symmetric",
        per_layer_quantization: bool = True,
        *,
        process_group: ProcessGroup | None = None,
    ) -> None:
        super().__init__(quantization_formula, quantization_bit, quantization_scheme)
        self.per_layer_quantization = per_layer_quantization
        self._link = link_to(process_group, type(self).__name__)

    def forward(self, input: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the scale and the zero point, as float32."""
        arguments = bool(self.per_layer_quantization), *self._format()
        eager = is_eager(input)
        if (self._link or not eager) and is_global(input, self._link):
            return outside_compiler(self._observe_globally)(input)
        if eager:
            return _observe_batch(input, *arguments)
        qparams: tuple[Tensor, Tensor] = _observe_batch_op(detached(input), *arguments)
        return qparams

    def _observe_globally(self, x: Tensor) -> tuple[Tensor, Tensor]:
        axis = None if self.per_layer_quantization else 0
        shard = shard_of(x, self._link, axis)
        merged = measure(shard, axis, 1 if axis is None else 0)
        qparams = _empty_qparams(shard.values, 1 if axis is None else merged.channels or shard.channels)
        with on_host(*qparams) as written:
            merged.write_oneflow_qparams(_core.OneFlowFormat(*self._format()), *written)
        return qparams


class MovingAverageMinMaxObserver(_Formatted):
    """The scale and zero point of a moving range, which is updated in training until a given step."""

    moving_min: Tensor
    moving_max: Tensor
    non_finite: Tensor
    _link: Link | None = None
    #: How much of `non_finite` other ranks have counted too.
    _common_non_finite = 0
    #: Whether the last call with a global tensor left the range alone.
    _is_frozen = False

    def __init__(
        self,
        stop_update_after_iters: int = 1,
        quantization_formula: str = "google",
        quantization_bit: int = 8,
        quantization_scheme: str = "symmetric",
        momentum: float = 0.95,
        *,
        process_group: ProcessGroup | None = None,
    ) -> None:
        super().__init__(quantization_formula, quantization_bit, quantization_scheme)
        _core.check_share(momentum, "momentum")
        self.stop_update_after_iters = stop_update_after_iters
        self.momentum = momentum
        self._link = link_to(process_group, type(self).__name__)
        self.register_buffer("moving_min", torch.empty(1, dtype=torch.float32))
        self.register_buffer("moving_max", torch.empty(1, dtype=torch.float32))
        self.register_buffer("non_finite", torch.empty((), dtype=torch.int64), persistent=False)
        self.reset_running_stats()

    def reset_running_stats(self) -> None:
        """Forgets everything that was observed."""
        self.moving_min.fill_(torch.inf)
        self.moving_max.fill_(-torch.inf)
        self.non_finite.zero_()
        self._common_non_finite = 0

    def forward(self, input: Tensor, current_train_step: Tensor | int) -> tuple[Tensor, Tensor]:
        """Returns the scale and the zero point, as float32 of shape (1,)."""
        eager = is_eager(input)
        if (self._link or not eager) and is_global(input, self._link):
            return outside_compiler(self._observe_globally)(input, current_train_step)
        if not eager and is_wrapping():
            return outside_compiler(self._observe_transformed)(input, current_train_step)
        state = self.moving_min, self.moving_max, self.non_finite
        settings = self.stop_update_after_iters if self.training else None, self.momentum, *self._format()
        observe: Any = _observe_moving
        if not eager:
            observe, input = _observe_moving_op, detached(input)
            current_train_step = torch.as_tensor(current_train_step)
        qparams: tuple[Tensor, Tensor] = observe(input, *state, current_train_step, *settings)
        return qparams

    def _observe_transformed(self, x: Tensor, train_step: Tensor | int) -> tuple[Tensor, Tensor]:
        results: list[tuple[Tensor, Tensor]] = []
        step = int(train_step)

        def observe(values: Tensor) -> None:
            results.append(MovingAverageMinMaxObserver.forward(self, values, step))

        observe_values(self, observe, detached(x), None)
        return results[0]

    def _observe_globally(self, x: Tensor, train_step: Tensor | int) -> tuple[Tensor, Tensor]:
        qparams: tuple[Tensor, Tensor]
        self._is_frozen = not (self.training and int(whole(train_step)) <= self.stop_update_after_iters)
        if not self._is_frozen:
            if step := repeats_step(self._link, self):
                qparams = step.used[self]
                return qparams
            # It must return parameters, so it cannot wait for its first range.
            observe_range(self, x, may_wait=bool(self.moving_min <= self.moving_max))
        qparams = _observe_moving(x, *self._range(), 0, None, self.momentum, *self._format())
        if self._link and self._link.step and self in self._link.step.used:
            self._link.step.used[self] = qparams
        return qparams

    def _range(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.moving_min, self.moving_max, self.non_finite

    def _axis(self) -> None:
        return None

    def _channels(self) -> int:
        return 1

    def _take(self, merged: _core.Measurement) -> None:
        with on_host(*self._range()) as state:
            merged.update_oneflow(state, _core.OneFlowFormat(*self._format()), self.momentum)
        self._common_non_finite += merged.non_finite

    def _tally(self) -> _core.Tally:
        seen = seen_of(int(self.non_finite), self.moving_min, self.moving_max)
        return _core.Tally(_core.TallyKind.moving_average, seen, seen_of(self._common_non_finite))

    def _settle(self, merged: _core.Seen) -> None:
        write_seen(merged, *self._range())
        self._common_non_finite = merged.non_finite


class FakeQuantization(_Formatted):
    """Rounds a tensor to the levels of a scale and a zero point. Its gradient is the identity."""

    def forward(self, input: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
        """With more than one scale, there is one for each index along the first axis."""
        if is_dtensor(input) or is_dtensor(scale) or is_dtensor(zero_point):
            scale, zero_point = whole(detached(scale)), whole(detached(zero_point))
            axis = None if scale.numel() == 1 else 0
            return outside_compiler(map_shards)(input, self._round, scale, zero_point, axis)
        return self._round(input, scale, zero_point)

    def _round(self, input: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
        arguments = detached(scale), detached(zero_point), *self._format()
        if is_transformed():
            return outside_compiler(_quantize_transformed)(input, *arguments)
        if is_eager(input) and not input.requires_grad:
            return _quantize(input, *arguments)
        detached(input)  # Refuses what is no tensor.
        rounded: Tensor = _quantize_op(input, *arguments)
        return rounded
