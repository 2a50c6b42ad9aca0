"""Small checks and conversions that every family of operators needs."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..._checks.shapes import broadcasts_to
from ..._graph import is_traced, lifted
from ..._ops import quantised
from ..._sizes import SizeArray, holds_sizes
from ..model import Array
from .table import Ints, Tensor

PICKED = np.float32, np.int8, np.uint8  # the types that `picking` takes


def elements(values: Array | SizeArray) -> tuple[Any, ...]:
    """Free sizes stay free."""
    return values.elements if isinstance(values, SizeArray) else tuple(values.ravel().tolist())


def ints(values: Array) -> Ints:
    if values.dtype.kind not in "iu" and values.size:
        raise TypeError(f"sizes, axes and indices must be integers, got {values.dtype}")
    return elements(values)


def single(value: Tensor) -> Tensor:
    if value.size != 1:
        raise ValueError(f"expected one value, got shape {value.shape}")
    return value


def one_int(value: Array) -> int:
    return ints(single(value))[0]


def shape_with(x: Tensor, axes: int, or_more: bool = False) -> Ints:
    if x.ndim < axes or (x.ndim > axes and not or_more):
        raise ValueError(f"expected {axes} axes{' or more' * or_more}, got shape {x.shape}")
    shape: Ints = x.shape
    return shape


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for {rank} axes")
    return int(axis) % rank


def axes_of(axes: Iterable[int], rank: int) -> Ints:
    found = tuple(axis_of(axis, rank) for axis in axes)
    if len(set(found)) < len(found):
        raise ValueError(f"the axes {found} repeat")
    return found


def check_indices(indices: Tensor, length: int) -> None:
    """As far as they are known."""
    if indices.dtype.kind not in "iu":
        raise TypeError(f"indices must be integers, got {indices.dtype}")
    if is_traced(indices):
        if not length and indices.size:
            raise ValueError("no indices fit an axis of 0")
    elif indices.size and not -length <= int(indices.min()) <= int(indices.max()) < length:
        raise ValueError(f"indices from {indices.min()} to {indices.max()} don't fit an axis of {length}")


def checked_indices(indices: Array, length: int) -> Array:
    """Checked before they are narrowed: on a 32-bit CPU, a huge index would wrap round to a valid one."""
    check_indices(indices, length)
    return indices.astype(np.intp, copy=False)


def broadcast(x: Tensor, shape: Ints) -> Tensor:
    return np.broadcast_to(lifted(x) if holds_sizes(shape) else x, shape)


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
    if not broadcasts_to(operand.shape, shape):
        raise ValueError(f"shape {operand.shape} does not broadcast to {shape}")
    return operand
