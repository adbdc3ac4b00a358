"""The decorator, and the object that it makes. The compiler and PyTorch are imported only when needed."""

from __future__ import annotations

import functools
import itertools
import sys
import threading
import weakref
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bitgauge._elementwise import Function

# torch.compile guards on a function's key, and finds the function by it.
BY_KEY: weakref.WeakValueDictionary[str, Elementwise] = weakref.WeakValueDictionary()
_SERIALS = itertools.count()
_LOWERING = threading.RLock()


class Elementwise:
    """A scalar function that applies to whole tensors as one fused kernel. `elementwise` makes it."""

    __name__: str

    def __init__(self, function: Callable[..., Any]) -> None:
        from bitgauge._compiler.expressions import UndefinedNameError

        if not isinstance(function, FunctionType):
            raise TypeError(f"elementwise: needs a plain Python function, but got {type(function).__name__}")
        functools.update_wrapper(self, function)
        code = function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        defaults = dict(
            zip(reversed(names[: code.co_argcount]), reversed(function.__defaults__ or ()), strict=False)
        )
        self._describe(names, defaults | (function.__kwdefaults__ or {}))
        # The Python function is kept only until it has been lowered.
        self._python: FunctionType | None = function
        self._function: Function | None = None
        self._returns_tuple = False
        try:
            self._lowered()
        except UndefinedNameError:
            return  # It may be defined by the first call.

    def _describe(self, names: tuple[str, ...], defaults: dict[str, Any]) -> None:
        self._names = names
        self._defaults = defaults
        self._key = str(next(_SERIALS))
        BY_KEY[self._key] = self

    def _lowered(self) -> Function:
        if self._function is None:
            from bitgauge._compiler.statements import lower

            with _LOWERING:
                if self._python is not None:
                    function, self._returns_tuple = lower(self._python)
                    self._function = function
                    self._python = None
        assert self._function is not None
        return self._function

    def _bind(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        if len(arguments) > len(self._names):
            raise TypeError(f"{self.__name__}: takes {len(self._names)} arguments, but got {len(arguments)}")
        rest = self._names[len(arguments) :]
        for name in keywords:
            if name not in rest:
                problem = "is given twice" if name in self._names else "does not exist"
                raise TypeError(f'{self.__name__}: argument "{name}" {problem}')
        for name in rest:
            if name not in keywords and name not in self._defaults:
                raise TypeError(f'{self.__name__}: argument "{name}" is missing')
        return arguments + tuple(
            keywords[name] if name in keywords else self._defaults[name] for name in rest
        )

    def _number(self, index: int, value: Any, beside: str) -> float:
        """An argument that is not a tensor."""
        from bitgauge._compiler.expressions import is_number

        if not is_number(value):
            raise TypeError(
                f'{self.__name__}: argument "{self._names[index]}" needs to be {beside} or a number, '
                f"but is {type(value).__name__}"
            )
        return float(value)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if keywords or len(arguments) != len(self._names):
            arguments = self._bind(arguments, keywords)
        if torch := sys.modules.get("torch"):
            for argument in arguments:
                if isinstance(argument, (torch.Tensor, torch.fx.Proxy)):
                    import bitgauge._compiler.tensors as tensors

                    return tensors.call(self, arguments)
        import bitgauge._compiler.arrays as arrays

        return arrays.call(self, arguments)

    def ir(self, *, backward: bool = False) -> str:
        """The simplified program. With `backward`, that of its derivative for every argument."""
        return self._direction(backward).ir()

    def source(self, target: str, *, dtype: Any = "float32", backward: bool = False) -> str:
        """The kernel for tensors of `dtype`: LLVM IR for the target "cpu", or CUDA C++ for "cuda"."""
        function = self._direction(backward)
        return function.source(target, *_signature(function, dtype))

    def cubin(self, architecture: str, *, dtype: Any = "float32", backward: bool = False) -> bytes:
        """The CUDA source, compiled by NVRTC for an architecture such as "sm_90". This needs no GPU."""
        function = self._direction(backward)
        return function.cubin(architecture, *_signature(function, dtype))

    def _direction(self, backward: bool) -> Function:
        function = self._lowered()
        if backward:
            return function.gradient(range(function.argument_count), range(function.result_count))
        return function

    def __repr__(self) -> str:
        return f"<elementwise {self.__name__}({', '.join(self._names)})>"

    # A pickle holds the IR, so it loads where the function's module is absent. These keys must stay readable.
    def __getstate__(self) -> dict[str, Any]:
        return {
            "ir": self.ir(),
            "name": self.__name__,
            "parameters": self._names,
            "defaults": self._defaults,
            "returns_tuple": self._returns_tuple,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        from bitgauge._elementwise import Function

        self.__name__ = state["name"]
        self._describe(state["parameters"], state["defaults"])
        self._python = None
        self._function = Function.parse(state["ir"])
        self._returns_tuple = state["returns_tuple"]

    def __deepcopy__(self, memo: object) -> Elementwise:
        return self


Elementwise.__module__ = "bitgauge"  # The name that pickles store.


def _signature(function: Function, dtype: Any) -> tuple[str, list[str]]:
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    if name not in ("float16", "bfloat16", "float32", "float64"):
        raise TypeError(f"dtype needs to be float16, bfloat16, float32 or float64, but is {dtype!r}")
    return name if name == "float64" else "float32", [name] * (
        function.argument_count + function.result_count
    )


def elementwise(function: Callable[..., Any]) -> Elementwise:
    """Compiles a scalar Python function into one fused, differentiable kernel over tensors.

    The result takes PyTorch tensors or NumPy arrays, and numbers, with broadcasting. The function may use
    arithmetic, comparisons, branches, loops over constant ranges, other such functions and the common ones of
    `math`. Anything else raises ValueError with the file and the line.
    """
    return function if isinstance(function, Elementwise) else Elementwise(function)
