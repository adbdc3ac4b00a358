"""The decorator, and the object that it makes. The compiler and PyTorch are imported only when needed."""

from __future__ import annotations

import contextlib
import functools
import pkgutil
import sys
import threading
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any

from bitgauge._compiler.callee import Callee, Options, UndecidedError, is_option

if TYPE_CHECKING:
    from bitgauge._elementwise import Function

_LOWERING = threading.RLock()


class Elementwise(Callee):
    """A scalar function that applies to whole tensors as one fused kernel. `elementwise` makes it."""

    #: Where the function was defined, as "module:name".
    _origin = ""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"elementwise: needs a plain Python function, but got {type(function).__name__}")
        functools.update_wrapper(self, function)
        code = function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        defaults = dict(
            zip(reversed(names[: code.co_argcount]), reversed(function.__defaults__ or ()), strict=False)
        )
        self._describe(names, defaults | (function.__kwdefaults__ or {}))
        self._python = function
        self._origin = f"{function.__module__}:{function.__qualname__}"
        self._variants: dict[Options, Elementwise] = {}
        with contextlib.suppress(UndecidedError):
            self._lowered()
        with contextlib.suppress(UndecidedError):
            self._shown()

    def _lowered(self) -> Function:
        if self._function is None:
            with _LOWERING:
                if self._function is None:
                    function, self._returns_tuple = self._lower({})
                    self._function = function
        return self._function

    def _lower(self, fixed: dict[str, Any]) -> tuple[Function, bool]:
        from bitgauge._compiler.statements import fix_arguments, lower

        # From the IR, captured values are those that the decorator read.
        if self._function is not None and all(isinstance(each, bool) for each in fixed.values()):
            return fix_arguments(self, fixed), self._returns_tuple
        if python := self._python or self._definition():
            return lower(python, fixed)
        settings = ", ".join(f"{name}={value!r}" for name, value in fixed.items()) or "numbers alone"
        raise ValueError(
            f"{self.__name__}: it was pickled before any call with {settings}, and {self._origin or 'it'} "
            "cannot be imported to compile that"
        )

    def _definition(self) -> FunctionType | None:
        try:
            found = pkgutil.resolve_name(self._origin)
        except (ImportError, AttributeError, ValueError):
            return None
        return found if isinstance(found, FunctionType) else getattr(found, "_python", None)

    def _variant(self, options: Options) -> Elementwise:
        if not options:
            return self
        if options not in self._variants:
            with _LOWERING:
                fixed = dict(options)
                variant = Elementwise.__new__(Elementwise)
                variant.__name__, variant._variants = self.__name__, {}
                variant._describe(tuple(name for name in self._names if name not in fixed), {})
                variant._function, variant._returns_tuple = self._lower(fixed)
                self._variants[options] = variant
        return self._variants[options]

    def _by_default(self) -> Function:
        """With the options that are defaults."""
        defaults = [(name, self._defaults.get(name, 0)) for name in self._names]
        options = tuple(each for each in defaults if is_option(each[1]))
        return self._variant(options)._lowered()

    def _shown(self) -> Function:
        """With numbers for all arguments, if the function allows that."""
        return self._function or self._by_default()

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if keywords or len(arguments) != len(self._names):
            arguments = self._bind(arguments, keywords)
        options: Options = ()
        if len(arguments) > 1 or (arguments and is_option(arguments[0])):
            options, arguments = self._split(arguments)
        if torch := sys.modules.get("torch"):
            for argument in arguments:
                if isinstance(argument, (torch.Tensor, torch.fx.Proxy)):
                    import bitgauge._compiler.tensors as tensors

                    return tensors.call(self, arguments, options)
        import bitgauge._compiler.arrays as arrays

        return arrays.call(self._variant(options), arguments)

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
        function = self._shown()
        if backward:
            return function.gradient(range(function.argument_count), range(function.result_count))
        return function

    def __repr__(self) -> str:
        return f"<elementwise {self.__name__}({', '.join(self._names)})>"

    # A pickle holds the IR, so it loads where the function's module is absent. These keys must stay readable.
    def __getstate__(self) -> dict[str, Any]:
        with contextlib.suppress(ValueError):  # A default need not be a value that the function takes.
            self._by_default()
        return {
            "ir": None if self._function is None else self._function.ir(),
            "variants": self._variants,
            "origin": self._origin,
            "name": self.__name__,
            "parameters": self._names,
            "defaults": self._defaults,
            "returns_tuple": self._returns_tuple,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        from bitgauge._elementwise import Function

        self.__name__ = state["name"]
        self._describe(state["parameters"], state["defaults"])
        self._function = state["ir"] and Function.parse(state["ir"])
        self._variants, self._origin = state.get("variants", {}), state.get("origin", "")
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
    arithmetic, comparisons, branches, loops over constant ranges, other such functions, and the elementwise
    ones of `math`, NumPy and PyTorch. Anything else raises ValueError with the file and the line. An argument
    that is None, a string or a boolean is an option: each value gets a kernel of its own.
    """
    return function if isinstance(function, Elementwise) else Elementwise(function)
