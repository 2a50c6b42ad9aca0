"""Slices, gathers and scatters"""

import functools
from typing import Literal, TypeAlias

import numpy as np

from ..._checks.shapes import broadcast_shapes, sliced
from ..._graph import is_traced
from ..._ops.gather import Gather
from ..._ops.operation import apply
from ..._weights.quantised import QuantisedWeight
from ..model import Array, check_size
from .common import (
    along,
    axes_of,
    axis_of,
    check_indices,
    checked_indices,
    elements,
    ints,
    one_int,
    same_dtype,
    shape_with,
    single,
)
from .steps import numpy_step
from .sums import LONG_SUM
from .table import Flag, Known, Tensor, operator

Reduction: TypeAlias = Literal["none", "add", "mul", "max", "min", "mean"]
_HUGE_STEP = 2**30  # it takes one element at most, and may not fit a 32-bit index
_REDUCTIONS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


@operator("Slice")
def take_slice(
    x: Tensor, starts: Known, ends: Known, axes: Known | None = None, steps: Known | None = None
) -> Tensor:
    chosen = axes_of(range(starts.size) if axes is None else ints(axes), x.ndim)
    strides = (1,) * starts.size if steps is None else ints(steps)
    if not starts.size == ends.size == len(chosen) == len(strides):
        raise ValueError("it needs as many starts as ends, axes and steps")
    index = [slice(None)] * x.ndim
    for axis, start, end, step in zip(chosen, ints(starts), ints(ends), strides, strict=True):
        # Python clamps as ONNX does, but for a start before the first element when going backwards.
        length = x.shape[axis]
        start, count, step = sliced(slice(max(start, -length) if start < 0 else start, end, step), length)
        if abs(step) >= _HUGE_STEP:
            step = 1
        end = start + count * step if step == 1 else start + (count - 1) * step + (1 if step > 0 else -1)
        index[axis] = slice(start, None if step < 0 and end < 0 else end, step)
    return x[tuple(index)]


@operator("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = axis_of(axis, x.ndim)
    shape = check_size((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
    if isinstance(x, QuantisedWeight):  # only what is picked becomes floats
        integers, zero_points, scales = (
            gather(part, indices, axis=axis)
            if part.shape[axis] == x.shape[axis]
            else part.reshape(part.shape[:axis] + (1,) * indices.ndim + part.shape[axis + 1 :])
            for part in (x.stored, x.zero_points, x.scales)
        )
        return (integers.astype(np.float32) - zero_points) * scales
    check_indices(indices, x.shape[axis])
    if not is_traced(indices) and indices.size == 1 and indices.ndim <= 1:  # a view, which costs nothing
        first = indices.item()
        return x[along(axis, slice(first, first + 1 or None) if indices.ndim else first)]
    if is_traced(x) and type(indices) is np.ndarray:
        return apply(Gather(axis), {"x": x, "indices": indices.astype(np.intp)})
    if is_traced(x) and is_traced(indices):
        indices = numpy_step(checked_indices, indices, x.shape[axis], shape=indices.shape, dtype=np.intp)
        return apply(Gather(axis), {"x": x, "indices": indices})
    return numpy_step(lambda x, i: x.take(checked_indices(i, x.shape[axis]), axis), x, indices, shape=shape)


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    _check_elements(x, indices, axis)
    return numpy_step(lambda x, indices: x[_elements(x, indices, axis)], x, indices, shape=indices.shape)


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    if not 0 <= batch_dims < indices.ndim:
        raise ValueError(f"its batch_dims, {batch_dims}, is out of range")
    _check_coordinates(x.shape[batch_dims:], indices)
    batches = broadcast_shapes(x.shape[:batch_dims], indices.shape[:batch_dims])
    shape = check_size((*batches, *indices.shape[batch_dims:-1], *x.shape[batch_dims + indices.shape[-1] :]))

    def pick(x: Array, indices: Array) -> Tensor:
        index = _coordinates(x.shape[batch_dims:], indices)
        if batch_dims:
            shape = x.shape[:batch_dims] + (1,) * (indices.ndim - 1 - batch_dims)
            index = *_places(shape)[:batch_dims], *index
        return x[(slice(None),) * batch_dims + (None,)][index]

    return numpy_step(pick, x, indices, shape=shape)


@operator("Scatter")
@operator("ScatterElements")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: Reduction = "none"
) -> Tensor:
    if updates.shape != indices.shape:
        raise ValueError("its updates must have the shape of its indices")
    same_dtype(x, updates)
    _check_elements(x, indices, axis)
    return numpy_step(
        lambda x, i, new: _scatter(x, _elements(x, i, axis), new, reduction),
        x,
        indices,
        updates,
        shape=x.shape,
    )


@operator("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: Reduction = "none") -> Tensor:
    shape = (*shape_with(indices, 1, or_more=True)[:-1], *x.shape[indices.shape[-1] :])
    if updates.shape != shape:
        raise ValueError(f"its updates must have shape {shape}")
    same_dtype(x, updates)
    _check_coordinates(x.shape, indices)
    return numpy_step(
        lambda x, i, new: _scatter(x[None], _coordinates(x.shape, i), new, reduction)[0],
        x,
        indices,
        updates,
        shape=x.shape,
    )


@operator("OneHot")
def one_hot(indices: Tensor, depth: Known, values: Tensor, *, axis: int = -1) -> Tensor:
    axis, (count,) = axis_of(axis, indices.ndim + 1), elements(single(depth))
    count = count if depth.dtype.kind in "iu" else int(float(count))
    shape = check_size((*indices.shape[:axis], count, *indices.shape[axis:]))
    if values.shape != (2,):
        raise ValueError(f"it needs two values, got shape {values.shape}")

    def mark(indices: Array, values: Array, count: int) -> Tensor:
        off, on = values
        wanted = np.expand_dims(indices.astype(np.int64), axis)
        classes = np.arange(count).reshape((count,) + (1,) * (indices.ndim - axis))
        return np.where((wanted == classes) | (wanted + count == classes), on, off)

    return numpy_step(mark, indices, values, count, shape=shape, dtype=values.dtype)


@operator("Trilu")
def triangle(x: Tensor, k: Known | None = None, *, upper: Flag = 1) -> Tensor:
    if x.ndim < 2:
        raise ValueError("its input needs two axes or more")

    def keep(x: Array, diagonal: int) -> Tensor:
        return (np.triu if upper else np.tril)(x, max(-x.shape[-2], min(diagonal, x.shape[-1])))

    return numpy_step(keep, x, 0 if k is None else one_int(k), shape=x.shape)


def _check_elements(x: Tensor, indices: Tensor, axis: int) -> None:
    if indices.ndim != x.ndim:
        raise ValueError("its indices must have as many axes as its data")
    axis = axis_of(axis, x.ndim)
    check_indices(indices, x.shape[axis])
    if indices.size and any(indices.shape[i] > x.shape[i] for i in range(x.ndim) if i != axis):
        raise ValueError("its indices must be no larger than its data along the other axes")


def _check_coordinates(shape: tuple[int, ...], indices: Tensor) -> None:
    if indices.shape[-1] > len(shape):
        raise ValueError(f"an index may have {len(shape)} coordinates at most, got {indices.shape[-1]}")
    for axis in range(indices.shape[-1]):
        check_indices(indices[..., axis], shape[axis])


@functools.lru_cache(16)
def _places(shape: tuple[int, ...]) -> tuple[Array, ...]:
    return tuple(np.indices(shape, sparse=True))


def _elements(x: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    """An index that follows `indices` along one axis, and each element's own place along the others."""
    index = list(_places(indices.shape))
    index[axis] = indices if indices.dtype == np.intp else checked_indices(indices, x.shape[axis])
    return tuple(index)


def _coordinates(shape: tuple[int, ...], indices: Array) -> tuple[Tensor, ...]:
    """An index of (1, *shape). The extra axis gives an index of no coordinates something to pick."""
    given = [indices[..., axis] for axis in range(indices.shape[-1])]
    if indices.dtype != np.intp:  # NumPy checks its own type as it goes
        given = list(map(checked_indices, given, shape))
    return (0, *given) if given else (np.zeros(indices.shape[:-1], np.intp),)


def _scatter(x: Array, index: tuple[Array, ...], updates: Array, reduction: Reduction) -> Array:
    y: Array = x.copy()
    if reduction == "none":
        y[index] = updates
    elif reduction == "mean":  # of the old value and its updates
        counts = _scatter(np.ones(x.shape), index, np.ones(updates.shape), "add")
        means = _scatter(x.astype(float), index, updates.astype(float), "add") / counts
        y = (means if x.dtype.kind == "f" else np.floor(means)).astype(x.dtype)
    elif (
        reduction == "add" and x.dtype == np.float32 and updates.size > LONG_SUM
    ):  # all may meet in one place
        y = _scatter(x.astype(float), index, updates.astype(float), "add").astype(x.dtype)
    else:
        _REDUCTIONS[reduction].at(y, index, updates)
    return y
