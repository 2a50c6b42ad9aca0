"""Any permutation of axes, as a batch of 2-D transposes."""

import functools
import math
from collections.abc import Sequence
from typing import SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arguments import integers
from ._arrays import Array, Shape, deliver, dense, destination, numbers, refuse_overlap
from ._runtime import threads_for

_Axis = tuple[int, int, int]  # its size, and its strides in the input and the output


def transpose(
    x: ArrayLike, axes: Sequence[SupportsIndex] | None = None, *, out: Array | None = None
) -> Array:
    """Permute the axes into a new C-contiguous array. Any numeric dtype keeps its bits.

    `axes` is as in `np.transpose`, and reverses them by default.

    >>> import numpy as np, armkernels as ak
    >>> ak.transpose(np.zeros((1, 480, 640, 3), np.uint8), (0, 3, 1, 2)).shape
    (1, 3, 480, 640)
    """
    x = numbers(x, "x")
    given = None if axes is None else integers(axes, "axes", -x.ndim, x.ndim - 1)
    order, shape, matrices = _plan(x.shape, given, x.itemsize, threads_for(2 * x.nbytes))
    result = destination(out, shape, x.dtype)
    refuse_overlap(out, "x", x)
    if matrices:
        matrices.run(dense(x), result)
    else:
        np.copyto(result, x.transpose(order))
    return deliver(result, out)


@functools.lru_cache(maxsize=256)
def _plan(
    shape: Shape, axes: Shape | None, size: int, threads: int
) -> tuple[Shape, Shape, _core.TransposePlan | None]:
    rank = len(shape)
    order = tuple(reversed(range(rank)) if axes is None else (axis % rank for axis in axes))
    if sorted(order) != list(range(rank)):
        raise ValueError(f"axes must name each of x's {rank} axes once, got {axes}")
    return order, tuple(shape[axis] for axis in order), _as_matrices(shape, order, size, threads)


def _as_matrices(shape: Shape, order: Shape, size: int, threads: int) -> _core.TransposePlan | None:
    """Finds the matrix that is transposed, and the axes around it. None if no element moves."""
    if 0 in shape:
        return None
    axes: list[_Axis] = []
    to_stride = math.prod(shape) * size
    for axis in order:
        length, from_stride = shape[axis], math.prod(shape[axis + 1 :]) * size
        to_stride //= length
        if length > 1 and axes and axes[-1][1] == length * from_stride:  # neighbours on both sides
            length *= axes.pop()[0]
        if length > 1:
            axes.append((length, from_stride, to_stride))
    if axes and axes[-1][1] == size:  # whole rows move, as if they were long elements
        size *= axes.pop()[0]
    if not axes:
        return None
    rows, from_stride, _ = axes.pop()
    columns, _, to_stride = axes.pop(next(i for i, axis in enumerate(axes) if axis[1] == size))
    plan = {
        "rows": rows,
        "columns": columns,
        "element_size": size,
        "input_stride": from_stride,
        "output_stride": to_stride,
    }
    return _core.TransposePlan(plan | {"threads": threads}, axes or [(1, 0, 0)])
