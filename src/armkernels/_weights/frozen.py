"""Weights that nobody can change, and that equal layers hold only once."""

import weakref
from typing import Any

import numpy as np

from .._checks.arrays import Array, cast

_SAMPLES = 61  # values that tell most arrays of one shape apart
_snapshots: weakref.WeakValueDictionary[Any, Array] = weakref.WeakValueDictionary()


def frozen_bytes(array: Array) -> int:
    """The size of the `bytes` that the array is a view of; 0 if someone could change its values."""
    owner: Any = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    # NumPy unpickles large arrays as writable views of `bytes`.
    return len(owner.base) if isinstance(owner.base, bytes) and not owner.flags.writeable else 0


def frozen(array: Array, dtype: np.dtype[Any]) -> Array:
    """The array's values as they are now, in memory that can't be written.

    A function that is traced again makes its layers again. Finding the same snapshot lets them share
    their packed forms.
    """
    if array.dtype == dtype and array.flags.aligned and frozen_bytes(array):
        return array
    array = array if array.dtype == dtype else cast(array, dtype)
    key = array.shape, dtype, array.flat[:: array.size // _SAMPLES + 1].tobytes()
    values, known = array.tobytes(), _snapshots.get(key)
    if known is None or known.base != values:
        known = _snapshots[key] = np.ndarray(array.shape, dtype, values)
    return known
