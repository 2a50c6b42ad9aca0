"""Sums that don't drift. NumPy adds float32 one term at a time, unless the terms happen to be contiguous."""

from collections.abc import Callable

import numpy as np

from ..._graph import is_traced
from ..model import Array
from .common import cast
from .table import Ints, Tensor

LONG_SUM = 512  # terms: as many roundings of one sign come to 1.5e-5 of the sum


def _reduced(reduce: Callable[..., Tensor], x: Tensor, axis: Ints, keepdims: bool) -> Tensor:
    if is_traced(x) or x.dtype != np.float32:  # the tracer sees to its own
        return reduce(x, axis=axis, keepdims=keepdims)
    return cast(reduce(x, axis=axis, dtype=np.float64, keepdims=keepdims), x.dtype)


def total(x: Tensor, axis: Ints, keepdims: bool = True) -> Tensor:
    return _reduced(np.sum, x, axis, keepdims)


def average(x: Tensor, axis: Ints, keepdims: bool = True) -> Tensor:
    return _reduced(np.mean, x, axis, keepdims)


def summing(function: Callable[..., Tensor], terms: int) -> Callable[..., Tensor]:
    """For a function of arrays whose results are sums of so many terms: the same, in float64 if need be."""

    def in_float64(*arrays: Array) -> Tensor:
        if arrays[0].dtype != np.float32:
            return function(*arrays)
        return function(*(x.astype(np.float64) for x in arrays)).astype(np.float32)

    return in_float64 if terms > LONG_SUM else function
