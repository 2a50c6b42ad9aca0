"""Refuses arrays that mean more than their numbers, which is all that `np.asarray` keeps."""

import sys
from functools import cache

import numpy as np

from .arguments import MAX_AXES

# A subclass may define these, and still compute as `ndarray` does.
_HARMLESS = {
    *("__new__", "__init__", "__doc__", "__repr__", "__str__", "__reduce__", "__reduce_ex__", "__setstate__"),
    *("__array_finalize__", "__array_priority__", "__hash__", "__module__", "__dict__"),
}


def refuse_masked(value: object, name: str, depth: int = 0) -> None:
    masks = sys.modules.get("numpy.ma")  # slow to import, and without it there are no masked arrays
    if masks is None:
        return
    if isinstance(value, list | tuple):
        if depth < MAX_AXES and not {float, int}.issuperset(map(type, value)):
            for item in value:
                refuse_masked(item, name, depth + 1)
    elif isinstance(value, getattr(masks, "MaskedArray", ())) and masks.is_masked(value):
        raise TypeError(f"{name} has masked values, which would be taken for data; use .filled(value)")


@cache
def _has_own_arithmetic(kind: type) -> bool:
    if not issubclass(kind, np.ndarray):
        return hasattr(kind, "__array_ufunc__") or hasattr(kind, "__array_function__")
    added = {name for base in kind.__mro__ if base not in np.memmap.__mro__ for name in vars(base)}
    return any(hasattr(np.ndarray, name) for name in added - _HARMLESS)


def refuse_own_arithmetic(value: object, name: str) -> None:
    """For what NumPy's operators will meet: a masked array, `np.matrix` or a data frame changes them."""
    kind: type = type(value)
    if kind is not np.ndarray and _has_own_arithmetic(kind):
        raise TypeError(
            f"{name} is a {kind.__name__}, whose own arithmetic a compiled function can't follow; "
            f"use {'.filled(value)' if hasattr(kind, 'filled') else 'np.asarray on it'}"
        )
