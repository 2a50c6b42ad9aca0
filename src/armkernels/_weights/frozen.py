"""Weights that nobody can change, and that equal layers hold only once."""

import weakref
from typing import Any

import numpy as np

from .._checks.arrays import Array

_SAMPLES = 61  # values that tell most arrays of one shape apart
_snapshots: weakref.WeakValueDictionary[Any, Array] = weakref.WeakValueDictionary()


def _is_frozen(array: Array) -> bool:
    owner: Any = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    return isinstance(owner.base, bytes)


def frozen(array: Array, dtype: np.dtype[Any]) -> Array:
    """The array's values as they are now, in memory that can't be written.

    A function that is traced again makes its layers again. Finding the same snapshot lets them share
    their packed forms.
    """
    if array.dtype == dtype and array.flags.aligned and _is_frozen(array):
        return array
    array = array.astype(dtype, copy=False)
    key = array.shape, dtype, array.flat[:: array.size // _SAMPLES + 1].tobytes()
    values, known = array.tobytes(), _snapshots.get(key)
    if known is None or known.base != values:
        known = _snapshots[key] = np.ndarray(array.shape, dtype, values)
    return known
