"""One call of a learnable fake quantizer, whether PyTorch's or torchao's."""

from typing import Any

import torch
from torch import Tensor

from bitgauge.torch import _operators
from bitgauge.torch._bridge import is_eager, is_transformed, outside_compiler
from bitgauge.torch._low_bit.groups import round_channels
from bitgauge.torch._low_bit.scheme import LEARNED, Scheme
from bitgauge.torch._min_max import MinMaxBase
from bitgauge.torch._observer_base import SYMMETRIC
from bitgauge.torch._transforms import observe_values

_PER_CHANNEL = (torch.per_channel_symmetric, torch.per_channel_affine)


def _update(module: Any, x: Tensor, observing: Tensor, clamps_scale: bool) -> None:
    """It reads the switches, as the frameworks do. Autograd does not see it write the parameters."""
    if observing.item():
        module.activation_post_process(x)
        scale, zero_point = module.activation_post_process.calculate_qparams()
        module.scale.data.copy_(scale)
        module.zero_point.data.copy_(zero_point)
    elif clamps_scale:
        module.scale.data.clamp_(min=module.eps)
    if module.qscheme in SYMMETRIC and module.fake_quant_enabled.item():
        module.zero_point.data.zero_()


def _update_in_graph(module: Any, x: Tensor, observing: Tensor, clamps_scale: bool) -> None:
    """The same with selects, since a compiled graph cannot branch on a switch."""
    observer = module.activation_post_process
    observer._meet(x, False)
    scale = module.scale.detach().float().clone()
    zero_point = torch.zeros_like(scale, dtype=torch.int32)
    state = *observer._range(), scale, zero_point, observer.eps, observing, module.fake_quant_enabled
    _operators.track_op(x, *state, observer._axis(), observer._averaging(), observer._rule())
    is_observing = observing != 0
    zero_point = torch.where(is_observing, zero_point, module.zero_point.detach())
    if module.qscheme in SYMMETRIC:
        zero_point = torch.where(module.fake_quant_enabled != 0, 0, zero_point)
    with torch.no_grad():
        module.scale.copy_(
            torch.where(is_observing, scale, scale.clamp(min=module.eps)) if clamps_scale else scale
        )
        module.zero_point.copy_(zero_point)


def _update_transformed(
    module: Any, x: Tensor, observing: Tensor, clamps_scale: bool, axis: int | None
) -> None:
    observe_values(module, lambda values: _update(module, values, observing, clamps_scale), x, axis)


def observe_and_round(module: Any, x: Tensor, observing: Tensor, clamps_scale: bool) -> Tensor:
    axis = module.ch_axis if module.qscheme in _PER_CHANNEL else None
    channels = 1 if axis is None else x.shape[axis]
    if module.scale.numel() != channels:
        raise ValueError(
            f"{type(module).__name__}: it has {module.scale.numel()} scales, but shape {list(x.shape)} "
            f"needs {channels}"
        )
    observer = module.activation_post_process
    is_in_graph = not (is_eager(x) or is_transformed())
    if is_transformed():
        outside_compiler(_update_transformed)(module, x, observing, clamps_scale, axis)
    elif is_in_graph and isinstance(observer, MinMaxBase) and observer._link is None:
        _update_in_graph(module, x.detach(), observing, clamps_scale)
    elif not x.is_meta:
        outside_compiler(_update)(module, x.detach(), observing, clamps_scale)
    if not is_in_graph and not module.fake_quant_enabled.item():
        return x

    scheme = Scheme(
        LEARNED,
        has_habit=int(axis is None),
        stops_at_bounds=0,
        lowest=float(module.quant_min),
        highest=float(module.quant_max),
    )
    scale, zero_point = module.scale, module.zero_point
    if module.use_grad_scaling:
        factor = (x.numel() * module.quant_max) ** -0.5
        scale, zero_point = (each.detach() + (each - each.detach()) * factor for each in (scale, zero_point))
    rounded = round_channels(x, axis, scheme, scale, zero_point)
    return torch.where(module.fake_quant_enabled[0] != 0, rounded, x) if is_in_graph else rounded
