"""From NumPy and other libraries' arrays to the capsules that the extension modules read."""

from typing import Any

import numpy as np


def capsule(array: Any) -> Any:
    """The memory of anything that has `__dlpack__`, or of a copy of whatever else NumPy can convert."""
    if getattr(array, "requires_grad", False):
        array = array.detach()
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__"):
        array = _shareable(array)
    try:
        # Only this version of the protocol can carry a read-only array.
        return array.__dlpack__(max_version=(1, 0))
    except TypeError:
        if isinstance(array, np.ndarray) and not array.flags.writeable:
            array = array.copy()
        return array.__dlpack__()


def _shareable(given: Any) -> Any:
    array = np.asarray(given)
    if array.dtype.kind not in "fiubc" or array.dtype == np.longdouble:
        what = array.dtype if isinstance(given, np.ndarray | np.generic) else type(given).__name__
        raise TypeError(f"needs a float16, bfloat16, float32 or float64 array, but got {what}")
    if array.dtype.isnative and array.flags.aligned:
        return array
    return array.astype(array.dtype.newbyteorder("="))
