"""Calls on NumPy arrays, and on numbers alone."""

from typing import Any

import numpy as np

from bitgauge._compiler.callee import Callee

_FLOATS = ("float16", "float32", "float64")


def _capsule(array: np.ndarray[Any, Any]) -> Any:
    # NumPy 1 exports no read-only array, though we only read. This view has the same memory, unflagged.
    if not array.flags.writeable:
        interface = array.__array_interface__
        members = {"__array_interface__": interface | {"data": (interface["data"][0], False)}, "base": array}
        array = np.asarray(type("Writeable", (), members)())
    return array.__dlpack__()


def _prepared(function: Callee, index: int, argument: Any) -> Any:
    if not isinstance(argument, np.ndarray):
        return function._number(index, argument, "a tensor, an array")
    name = f'{function.__name__}: argument "{function._names[index]}"'
    if hasattr(argument, "mask"):
        raise TypeError(f"{name} is a masked array, whose mask would be lost; pass its `filled()`")
    if argument.dtype.kind != "f" or argument.dtype.name not in _FLOATS:
        raise TypeError(f"{name} needs to be float16, float32 or float64, but is {argument.dtype}")
    if argument.dtype.isnative and not any(stride % argument.itemsize for stride in argument.strides):
        return argument
    # DLPack can describe neither another byte order nor a field of a packed record.
    return argument.astype(argument.dtype.name)


def call(function: Callee, arguments: tuple[Any, ...]) -> Any:
    compiled = function._lowered()
    values = [_prepared(function, index, argument) for index, argument in enumerate(arguments)]
    arrays = [value for value in values if not isinstance(value, float)]
    operands = [value if isinstance(value, float) else _capsule(value) for value in values]
    shape, dtype = compiled.result_type(operands)
    model = next((array for array in arrays if list(array.shape) == shape), None)
    results: list[Any] = [
        np.empty(shape, dtype) if model is None else np.empty_like(model, dtype, subok=False)
        for _ in range(compiled.result_count)
    ]
    compiled.run(operands, [result.__dlpack__() for result in results])
    if not arrays:
        results = [float(result) for result in results]
    return tuple(results) if function._returns_tuple else results[0]
