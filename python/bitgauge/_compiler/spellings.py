"""What the functions of `math`, NumPy and PyTorch, and the methods of a tensor, mean in our language."""

import sys
from typing import Any

from bitgauge._compiler import library
from bitgauge._compiler.library import Operation


def _operations(names: str, operands: int = 1) -> dict[str, Any]:
    """Each word is a name, or "theirs=ours"."""
    return {each.partition("=")[0]: Operation(each.rpartition("=")[2], operands) for each in names.split()}


def _functions(names: str) -> dict[str, Any]:
    return {each.partition("=")[0]: getattr(library, each.rpartition("=")[2]) for each in names.split()}


_MATH = (
    _operations(
        "exp exp2 expm1 log log2 log1p sqrt sin cos tan atan sinh cosh tanh erf erfc floor ceil fabs=abs"
    )
    | _operations("pow=power atan2 fmod", 2)
    | _functions("trunc log10 isnan")
)
_ARRAYS = (
    _MATH
    | _operations("abs absolute=abs negative=negate arctan=atan logical_not=not")
    | _operations("arctan2=atan2 multiply remainder=modulo floor_divide logical_and=and logical_or=or", 2)
    | _operations("less less_equal greater greater_equal not_equal", 2)
    | _functions("add subtract=sub divide=div true_divide=div square reciprocal round=rounded logaddexp")
    | _functions("where maximum minimum zeros_like ones_like full_like")
)
_NUMPY = (
    _ARRAYS
    | _operations("rint=round")
    | _operations("power equal", 2)
    | _functions("sign=numpy_sign clip=numpy_clip round=numpy_round")
)
_TORCH = (
    _ARRAYS
    | _operations("neg=negate sign detach rsqrt sigmoid")
    | _operations("mul=multiply lt=less le=less_equal gt=greater ge=greater_equal eq=equal ne=not_equal", 2)
    | _functions(
        "sub div max=maximum min=minimum clamp clip=clamp clamp_min clamp_max masked_fill clone=same"
    )
    | _functions("relu selu celu threshold hardshrink tensor=number")
)
_FUNCTIONAL = _operations("sigmoid tanh") | _functions(
    "threshold relu hardtanh relu6 hardsigmoid hardswish leaky_relu elu celu selu gelu silu softplus mish "
    "logsigmoid softsign tanhshrink hardshrink softshrink"
)
_BY_MODULE = {
    "math": _MATH | {"log": Operation("log", takes_base=True)},
    "numpy": _NUMPY,
    "torch": _TORCH,
    "torch.nn.functional": _FUNCTIONAL,
    "torch.special": _operations("expit=sigmoid erf erfc exp2 expm1 log1p") | _functions("round=rounded"),
    "scipy.special": _operations("expit=sigmoid erf erfc"),
}

METHODS = _TORCH | _functions("where=where_method float=same contiguous=same")


def meaning_of(callee: object) -> Any:
    """An operation or a function of the library, or else `callee`. It imports no module to find out."""
    for module, meanings in _BY_MODULE.items():
        members = getattr(sys.modules.get(module), "__dict__", {})
        for name, meaning in meanings.items():
            if name in members and members[name] is callee:
                return meaning
    return callee
