"""A function's IR in PyTorch's own operators, so that an exported ONNX model runs without bitgauge."""

import functools
import math
import operator
from collections.abc import Callable, Sequence

import torch

# ONNX has neither of these. Near 0, each takes the plain formula and corrects it for the rounding of a value
# near 1, to first order.


def _expm1(x: torch.Tensor) -> torch.Tensor:
    grown = torch.exp(x)
    return torch.where(x.abs() < 1, grown - 1 + (x - torch.log(grown)) * grown, grown - 1)


def _log1p(x: torch.Tensor) -> torch.Tensor:
    whole = x + 1
    plain = torch.log(whole)
    return torch.where(x.abs() < 1, plain + (x - (whole - 1)) / whole, plain)


def _log2(x: torch.Tensor) -> torch.Tensor:
    """Exact for powers of two, so that its floor is right."""
    whole = torch.round(torch.log(x) / math.log(2)).clamp(-126, 127)
    return whole + torch.log(x / torch.pow(2, whole)) / math.log(2)


def _erfc(x: torch.Tensor) -> torch.Tensor:
    """1 - erf(x) has no digits left in the tail, so that takes Laplace's continued fraction."""
    far = fraction = x.clamp(min=2)
    for term in range(16, 0, -1):
        fraction = far + term / 2 / fraction
    return torch.where(x > 2, torch.exp(-far * far) / (fraction * math.sqrt(math.pi)), 1 - torch.erf(x))


def _has_minus(x: torch.Tensor) -> torch.Tensor:
    """Also true of -0.0. ONNX cannot read a sign bit."""
    return (x < 0) | (1 / x < 0)


def _atan2(y: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    # Two zeros have the slope 0 and two infinities the slope 1, where a division gives NaN.
    acute = torch.atan(torch.where(y.abs() == x.abs(), (y != 0).to(y.dtype), (y / x).abs()))
    angle = torch.where(_has_minus(x), math.pi - acute, acute)
    return torch.where(_has_minus(y), -angle, angle)


#: The others have the same name in `torch`.
_OPERATORS: dict[str, Callable[..., torch.Tensor]] = {
    "negate": operator.neg,
    "expm1": _expm1,
    "log1p": _log1p,
    "log2": _log2,
    "exp2": lambda x: torch.pow(2, x),
    "sinh": lambda x: (_expm1(x) - _expm1(-x)) / 2,
    "cosh": lambda x: (torch.exp(x) + torch.exp(-x)) / 2,
    "erfc": _erfc,
    "atan2": _atan2,
    "not": torch.logical_not,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": torch.pow,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "and": torch.logical_and,
    "or": torch.logical_or,
    "select": torch.where,
}


def promoted_type(tensors: Sequence[torch.Tensor]) -> torch.dtype:
    """Tensors without axes decide only if none has any."""
    deciding = [each for each in tensors if each.dim()] or tensors
    return functools.reduce(torch.promote_types, [each.dtype for each in deciding])


def in_standard_operators(ir: str, inputs: Sequence[torch.Tensor | float]) -> list[torch.Tensor]:
    tensors = {k: each for k, each in enumerate(inputs) if isinstance(each, torch.Tensor)}
    dtype, device = promoted_type(list(tensors.values())), next(iter(tensors.values())).device
    wide = torch.promote_types(dtype, torch.float32)

    def number(value: float) -> torch.Tensor:
        return torch.full((), value, dtype=wide, device=device)

    values = [each.to(wide) if isinstance(each, torch.Tensor) else number(each) for each in inputs]
    # The tensors that each value comes from, and so has the shape of.
    sources = [{k} & tensors.keys() for k in range(len(inputs))]
    *lines, returned = (line.replace("%", "").split() for line in ir.splitlines()[2 + len(inputs) :])
    for _, _, name, *words in lines:
        if name == "constant":
            values.append(number(float(words[0])))
            sources.append(set())
        else:
            apply = _OPERATORS.get(name) or getattr(torch, name)
            values.append(apply(*(values[int(k)] for k in words)))
            sources.append({each for k in words for each in sources[int(k)]})

    def result(k: int) -> torch.Tensor:
        unused = [tensor for position, tensor in tensors.items() if position not in sources[k]]
        whole: torch.Tensor = torch.broadcast_tensors(values[k], *unused)[0] if unused else values[k]
        return whole.to(dtype)

    return [result(int(k)) for k in returned[1:]]
