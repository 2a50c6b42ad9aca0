"""NumPy steps whose result's shape and dtype are given by rule."""

from collections.abc import Callable

from numpy.typing import DTypeLike

from .steps import numpy_step
from .table import Ints, Tensor


def ruled_step(function: Callable[..., Tensor], *arrays: Tensor, shape: Ints, dtype: DTypeLike) -> Tensor:
    return numpy_step(function, *arrays)
