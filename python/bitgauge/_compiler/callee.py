"""What a call needs to know of an elementwise function: its parameters, its options and its IR."""

from __future__ import annotations

import abc
import itertools
import numbers
import sys
import weakref
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bitgauge._elementwise import Function

#: The name and the value of each argument that is fixed while compiling, in the order of the parameters.
Options = tuple[tuple[str, str | bool | None], ...]

# torch.compile guards on a function's key, and finds the function by it.
BY_KEY: weakref.WeakValueDictionary[str, Callee] = weakref.WeakValueDictionary()
_SERIALS = itertools.count()


class UndecidedError(ValueError):
    """A fault that a call may not meet: a name may be defined by then, or an option may avoid the place."""


def is_number(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return isinstance(value, numbers.Real) or (numpy is not None and isinstance(value, numpy.bool_))


def is_option(value: object) -> bool:
    return value is None or isinstance(value, (str, bool))


class Callee(abc.ABC):
    __name__: str
    #: The Python function, or None once it has been pickled.
    _python: Any = None
    #: With every argument as a number. None until it has been lowered.
    _function: Function | None = None
    _returns_tuple = False

    def _describe(self, names: tuple[str, ...], defaults: dict[str, Any]) -> None:
        self._names = names
        self._defaults = defaults
        self._key = str(next(_SERIALS))
        BY_KEY[self._key] = self

    @abc.abstractmethod
    def _lowered(self) -> Function: ...

    @abc.abstractmethod
    def _variant(self, options: Options) -> Callee:
        """The function of the other arguments."""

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
        if not is_number(value):
            raise TypeError(
                f'{self.__name__}: argument "{self._names[index]}" needs to be {beside} or a number, '
                f"but is {type(value).__name__}"
            )
        return float(value)

    def _split(self, arguments: tuple[Any, ...]) -> tuple[Options, tuple[Any, ...]]:
        options = tuple((self._names[k], each) for k, each in enumerate(arguments) if is_option(each))
        return options, tuple(each for each in arguments if not is_option(each))
