"""Small checks and conversions that every family of operators needs."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import DTypeLike

from ..._graph import is_traced
from ..._ops import quantised
from ..model import Array
from .table import Ints, Tensor

PICKED = np.float32, np.int8, np.uint8  # the types that `picking` takes


def ints(values: Array) -> Ints:
    if values.dtype.kind not in "iu" and values.size:
        raise TypeError(f"sizes, axes and indices must be integers, got {values.dtype}")
    return tuple(values.ravel().tolist())


def one_int(value: Array) -> int:
    if value.size != 1:
        raise ValueError(f"expected one integer, got shape {value.shape}")
    return ints(value)[0]


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for {rank} axes")
    return axis % rank


def axes_of(axes: Iterable[int], rank: int) -> Ints:
    found = tuple(axis_of(axis, rank) for axis in axes)
    if len(set(found)) < len(found):
        raise ValueError(f"the axes {found} repeat")
    return found


def checked_indices(indices: Array, length: int) -> Array:
    """Checked before they are narrowed: on a 32-bit CPU, a huge index would wrap round to a valid one."""
    if indices.dtype.kind not in "iu":
        raise TypeError(f"indices must be integers, got {indices.dtype}")
    if indices.size and not -length <= int(indices.min()) <= int(indices.max()) < length:
        raise ValueError(f"indices from {indices.min()} to {indices.max()} don't fit an axis of {length}")
    return indices.astype(np.intp, copy=False)


def along(axis: int, index: int | slice) -> tuple[int | slice, ...]:
    return (*[slice(None)] * axis, index)


def like(x: Tensor, value: float) -> Array:
    """A number of x's dtype. NumPy 1 would widen a 0-d float32 that met a Python float."""
    return np.asarray(value, x.dtype)


def cast(x: Tensor, dtype: DTypeLike) -> Tensor:
    return x if x.dtype == dtype else x.astype(dtype)


def picking(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Apply a float32 kernel that only picks among values to float32 or to bytes, which stay integers."""
    grid = quantised.grid_of(np.float32(1), None, x.dtype)
    if not (grid and is_traced(x) and x.size):
        return cast(function(cast(x, np.float32)), x.dtype)
    return quantised.quantise(function(quantised.dequantise(x, grid)), grid, x.dtype)


def same_dtype(first: Tensor, *others: Tensor) -> None:
    for other in others:
        if other.dtype != first.dtype:
            raise TypeError(f"its inputs must have one type, got {first.dtype} and {other.dtype}")


def per_channel(values: Tensor, x: Tensor) -> Tensor:
    """(C,) values, shaped to meet an (N, C, ...) tensor."""
    if x.ndim < 2 or values.shape != (x.shape[1],):
        raise ValueError(f"expected one value for each channel of {x.shape}, got shape {values.shape}")
    return values.reshape((x.shape[1],) + (1,) * (x.ndim - 2))


def fits_into(operand: Tensor, shape: Ints) -> Tensor:
    """The operand, which may be broadcast to `shape` but must not enlarge it."""
    if np.broadcast_shapes(operand.shape, shape) != shape:
        raise ValueError(f"shape {operand.shape} does not broadcast to {shape}")
    return operand
