"""Shapes, constants and moves"""

import functools
import itertools
import math
from typing import Any, Literal, TypeAlias

import numpy as np

from ..._checks.shapes import always_same, broadcast_shapes
from ..._graph import lifted
from ..._graph.rounding import round_to_halves
from ..._sizes import SizeArray, derive, holds_sizes
from ..model import DTYPES, FLOAT16, Array, check_size, frozen, working_dtype
from .common import along, axes_of, axis_of, broadcast, cast, elements, ints, same_dtype, shape_with, single
from .steps import numpy_step
from .table import ANY_NUMBER, Flag, Ints, Known, Tensor, operator

ElementType: TypeAlias = Literal[1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13]  # the keys of DTYPES
_MOST_COUNTED = 2**13


@operator("Constant")
def constant(
    *,
    value: Array | None = None,
    value_float: float | None = None,
    value_floats: tuple[float, ...] | None = None,
    value_int: int | None = None,
    value_ints: Ints | None = None,
) -> Tensor:
    forms = (value, None), (value_float, "f4"), (value_floats, "f4"), (value_int, "i8"), (value_ints, "i8")
    given = [np.asarray(form, dtype) for form, dtype in forms if form is not None]
    if len(given) != 1:
        raise ValueError(f"it must have one value, got {len(given)}")
    return given[0]


@operator("ConstantOfShape")
def constant_of_shape(shape: Known, *, value: Array | None = None) -> Tensor:
    return broadcast(np.float32(0) if value is None else single(value).reshape(()), check_size(ints(shape)))


@operator("Range")
def number_range(start: Known, limit: Known, delta: Known, *, stash_type: int = 1) -> Tensor:
    first, last, step = (elements(single(given))[0] for given in (start, limit, delta))
    if all(given.dtype.kind in "iu" for given in (start, limit, delta)):
        count = max(-((first - last) // _nonzero(step)), 0)
    else:
        count = derive(_steps_between, first, last, step)
    shape = check_size([count])
    is_counting = not holds_sizes((first, step)) and (first, step) == (0, 1) and start.dtype == np.int64
    if is_counting and holds_sizes(count) and count <= _MOST_COUNTED:
        return lifted(_counted())[:count]  # a view, which needs no step
    return numpy_step(_progression, first, step, count, start.dtype, shape=shape, dtype=start.dtype)


@functools.cache
def _counted() -> Array:
    return frozen(np.arange(_MOST_COUNTED, dtype=np.int64))


def _nonzero(step: Any) -> Any:
    if step == 0:
        raise ValueError("its delta is 0")
    return step


def _steps_between(first: float, last: float, step: float) -> int:
    count: int = math.ceil((last - first) / _nonzero(step))
    return max(count, 0)


def _progression(first: float, step: float, count: int, dtype: np.dtype[Any]) -> Array:
    if first == 0 and step == 1 and dtype == np.int64:
        return np.arange(count, dtype=dtype)
    return (first + np.arange(count, dtype=np.int64) * step).astype(dtype)


@operator("EyeLike", reads_values=False)
def eye_like(x: Tensor, *, dtype: ElementType | None = None, k: int = 0) -> Tensor:
    rows, columns = shape_with(x, 2)
    result = x.dtype if dtype is None else working_dtype(DTYPES[dtype])
    return numpy_step(np.eye, rows, columns, k, result, shape=x.shape, dtype=result)


@operator("Shape", reads_values=False)
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    sizes = x.shape[start:end]
    return SizeArray.of(sizes, (len(sizes),), np.dtype(np.int64))


@operator("Size", reads_values=False)
def size_of(x: Tensor) -> Tensor:
    return SizeArray.of([x.size], (), np.dtype(np.int64))


@operator("Identity")
def identity(x: Tensor) -> Tensor:
    return x


@operator("Dropout", results=2)
def dropout(
    x: Tensor, ratio: Known | None = None, training_mode: Known | None = None, *, seed: int = 0
) -> Tensor:
    """For inference only, where it does nothing."""
    if training_mode is not None and single(training_mode).item() and (ratio is None or ratio.any()):
        raise ValueError("it is in training mode; export the model for inference")
    return x, broadcast(np.True_, x.shape)


@operator("Cast")
def cast_to(x: Tensor, *, to: ElementType, saturate: Flag = 1, round_mode: str = "up") -> Tensor:
    """To booleans, integers of 8 to 64 bits, and floats of 16 to 64."""
    # The other attributes are for 8-bit floats.
    return round_to_halves(x) if to == FLOAT16 else cast(x, DTYPES[to])


@operator("CastLike")
def cast_like(x: Tensor, other: Tensor, *, saturate: Flag = 1, round_mode: str = "up") -> Tensor:
    return cast(x, other.dtype)  # the reader has made one to float16 a Cast


@operator("Reshape")
def reshape(x: Tensor, shape: Known, *, allowzero: Flag = 0) -> Tensor:
    sizes = [
        shape_with(x, i + 1, or_more=True)[i] if size == 0 and not allowzero else size
        for i, size in enumerate(ints(shape))
    ]
    if any(size < -1 for size in sizes):
        raise ValueError(f"the shape {tuple(sizes)} has a size below -1")
    return x.reshape(tuple(sizes))


@operator("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    axis = axis if axis == x.ndim else axis_of(axis, x.ndim)
    return x.reshape((math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@operator("Squeeze")
def squeeze(x: Tensor, axes: Known | None = None) -> Tensor:
    if axes is None or not axes.size:
        return x.reshape(tuple(size for size in x.shape if size != 1))
    dropped = {axis_of(axis, x.ndim) for axis in ints(axes)}
    if any(x.shape[axis] != 1 for axis in dropped):
        raise ValueError(f"its axes {ints(axes)} must have size 1")
    return x.reshape(tuple(size for axis, size in enumerate(x.shape) if axis not in dropped))


@operator("Unsqueeze")
def unsqueeze(x: Tensor, axes: Known) -> Tensor:
    shape = list(x.shape)
    for axis in sorted(axes_of(ints(axes), x.ndim + axes.size)):
        shape.insert(axis, 1)
    return x.reshape(check_size(shape))


@operator("Transpose")
def transpose(x: Tensor, *, perm: Ints = ()) -> Tensor:
    return x.transpose(axes_of(perm or reversed(range(x.ndim)), x.ndim))


@operator("Concat")
def concat(*parts: Tensor, axis: int) -> Tensor:
    same_dtype(*parts)
    axis = axis_of(axis, parts[0].ndim)
    check_size([sum(part.size for part in parts)])
    filled = [part for part in parts if part.size]  # PyTorch lets an empty part have any shape
    return filled[0] if len(filled) == 1 else np.concatenate(filled or parts, axis)


@operator("Split", results=ANY_NUMBER)
def split_up(
    x: Tensor, split: Known | None = None, *, axis: int = 0, num_outputs: int = 0, result_count: int
) -> Tensor:
    axis = axis_of(axis, x.ndim)
    length = x.shape[axis]
    if split is not None and split.size:
        sizes = ints(split)
    else:
        most = -(-length // result_count)
        sizes = (*[most] * (result_count - 1), length - most * (result_count - 1))
    if (
        len(sizes) != result_count
        or num_outputs not in (0, result_count)
        or any(size < 0 for size in sizes)
        or sum(sizes) != length
    ):
        raise ValueError(f"an axis of {length} can't be split into {result_count} outputs of {sizes}")
    ends = itertools.accumulate(sizes)
    return tuple(x[along(axis, slice(end - size, end))] for size, end in zip(sizes, ends, strict=True))


@operator("Expand")
def expand(x: Tensor, shape: Known) -> Tensor:
    whole = check_size(broadcast_shapes(x.shape, check_size(ints(shape))))
    return x if always_same(whole, x.shape) else broadcast(x, whole)


@operator("Tile")
def tile(x: Tensor, repeats: Known) -> Tensor:
    counts = ints(repeats)
    if len(counts) != x.ndim:
        raise ValueError(f"it needs {x.ndim} repeats, got {len(counts)}")
    shape = check_size(size * count for size, count in zip(x.shape, counts, strict=True))
    return x if always_same(shape, x.shape) else np.tile(x, counts)


@operator("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    (n, c, h, w), b = shape_with(x, 4), blocksize
    if b < 1 or c % (b * b):
        raise ValueError(f"{c} channels don't make blocks of {b} by {b}")
    c //= b * b
    if mode == "DCR":
        blocks = x.reshape((n, b, b, c, h, w)).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape((n, c, b, b, h, w)).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape((n, c, h * b, w * b))


@operator("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    (n, c, h, w), b = shape_with(x, 4), blocksize
    if b < 1 or h % b or w % b:
        raise ValueError(f"an image of {h} by {w} doesn't make blocks of {b} by {b}")
    blocks = x.reshape((n, c, h // b, b, w // b, b))
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return blocks.transpose(order).reshape((n, c * b * b, h // b, w // b))
