"""What lets our modules stand where those of torch.ao and torchao do, without importing either."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, cast

import torch

from bitgauge.torch._ranks.group import link_to

#: Each has the modules `observer` and `fake_quantize`, with classes of the same names.
FRAMEWORKS = ("torch.ao.quantization", "torchao.quantization.pt2e")


class Factory:
    """What `with_args` returns: a class and some of its arguments. The frameworks read `p` and `__name__`."""

    def __init__(self, p: functools.partial[Any], callable_args: Mapping[str, Callable[[], Any]]) -> None:
        if (group := p.keywords.get("process_group")) is not None:
            # The frameworks copy their configurations, which a bare group would not survive.
            p = functools.partial(p, process_group=link_to(group, p.func.__name__))
        self.p = p
        self.callable_args = dict(callable_args)
        self.__name__ = p.func.__name__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        late = {name: make() for name, make in self.callable_args.items() if name not in kwargs}
        return self.p(*args, **kwargs, **late)

    def __repr__(self) -> str:
        return f"{self.__name__}.with_args({', '.join(f'{k}={v!r}' for k, v in self.p.keywords.items())})"

    def with_args(self, **kwargs: Any) -> "Factory":
        """The same with more arguments."""
        still_late = {name: make for name, make in self.callable_args.items() if name not in kwargs}
        return Factory(functools.partial(self.p, **kwargs), still_late)

    def with_callable_args(self, **kwargs: Callable[[], Any]) -> "Factory":
        """The same with arguments that are computed anew for each instance."""
        return Factory(self.p, self.callable_args | kwargs)


@functools.cache
def _register(cls: Any, framework: str) -> None:
    for name in cls._stands_for:
        module, _, stock = name.partition(".")
        if base := getattr(importlib.import_module(f"{framework}.{module}"), stock, None):
            base.register(cls)


class StatefulModule(torch.nn.Module):
    """A module whose buffers C++ reads and writes, so that they must keep their types."""

    #: The classes of the frameworks that `isinstance` should take this one for.
    _stands_for: ClassVar[tuple[str, ...]] = ()
    #: Buffers that take their shape from the first batch, or from a checkpoint.
    _resizable: ClassVar[tuple[str, ...]] = ()
    _buffers: dict[str, Any]

    def __init__(self) -> None:
        super().__init__()
        self._join_frameworks()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # A model that torchao prepared may be loaded before torchao is imported to convert it.
        for framework in self._frameworks:
            with contextlib.suppress(ImportError):
                importlib.import_module(framework)
        self._join_frameworks()

    @classmethod
    def with_args(cls, **kwargs: Any) -> Factory:
        """A factory with these arguments, for a QConfig or a QuantizationSpec."""
        return Factory(functools.partial(cls, **kwargs), {})

    @classmethod
    def with_callable_args(cls, **kwargs: Callable[[], Any]) -> Factory:
        """A factory that calls these for its arguments each time it makes an instance."""
        return cls.with_args().with_callable_args(**kwargs)

    def _join_frameworks(self) -> None:
        # Their base classes are abstract, and so accept a class that does not inherit from them. A framework
        # that builds an observer has been imported by then.
        self._frameworks = tuple(name for name in FRAMEWORKS if name in sys.modules)
        for framework in self._frameworks:
            _register(cast(Any, type(self)), framework)

    def _adopt(self) -> None:
        """Completes an instance whose attributes were set by PyTorch's class."""
        self._join_frameworks()

    def _resize(self, name: str, shape: tuple[int, ...], fill: float) -> None:
        buffer = self._buffers[name]
        # A compiled graph cannot resize its input, and an inference tensor cannot be changed everywhere.
        if torch.compiler.is_compiling() or buffer.is_inference():
            setattr(self, name, buffer.new_full(shape, fill))
        else:
            buffer.resize_(shape).fill_(fill)

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        def keep_type(tensor: torch.Tensor) -> torch.Tensor:
            changed = fn(tensor)
            is_state = any(tensor is buffer for buffer in self._buffers.values())
            return tensor.to(changed.device) if is_state and changed.dtype != tensor.dtype else changed

        blank = self._unsaved_on_meta()
        super()._apply(keep_type, recurse)
        for name in blank:
            self._buffers[name].zero_()
        return self

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        for name, buffer in list(self._buffers.items()):
            stored = state_dict.get(prefix + name)
            if not isinstance(stored, torch.Tensor):
                continue
            # With `assign=True` the stored tensor becomes the buffer.
            state_dict[prefix + name] = stored.to(buffer.dtype).contiguous()
            if name in self._resizable and stored.dim() == 1:
                self._resize(name, stored.shape, 0)
        super()._load_from_state_dict(state_dict, prefix, *args)
        for name in self._unsaved_on_meta():
            self._buffers[name] = torch.zeros_like(self._buffers[name], device=next(self.buffers()).device)

    def _unsaved_on_meta(self) -> list[str]:
        """No checkpoint fills these counters when the module gets memory, so they start again at 0."""
        unsaved = self._non_persistent_buffers_set
        return [name for name in unsaved if getattr(self._buffers.get(name), "is_meta", False)]


def is_stock(module: object, ours: type[StatefulModule]) -> bool:
    """Whether `module` is exactly the class of torch.ao or torchao that `ours` replaces, and no subclass."""
    name = f"{type(module).__module__}.{type(module).__qualname__}"
    return any(name == f"{framework}.{ours._stands_for[0]}" for framework in FRAMEWORKS)


def take_over(module: torch.nn.Module, ours: type[StatefulModule]) -> StatefulModule:
    """An instance of `ours` with the very attributes of `module`, so that both have one state."""
    replacement = ours.__new__(ours)
    object.__setattr__(replacement, "__dict__", module.__dict__)
    replacement._adopt()
    return replacement
