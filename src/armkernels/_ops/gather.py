"""Picking along one axis by an array of indices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks.arrays import Array, Shape, Symbol, numbers
from .._program import Operands, Order, Step, View
from .._runtime import threads_for
from .fallback import Numpy
from .operation import Lowering, Operation, apply

_INDEX = np.dtype(np.intp)


class Gather(Operation):
    """As `np.take`, of any dtype. Its indices are `np.intp`, and have been checked."""

    name = "gather"

    axis: int

    def shape(self, *shapes: Shape) -> Shape:
        x, indices = shapes
        return *x[: self.axis], *indices, *x[self.axis + 1 :]

    def order(self, inputs: Sequence[View], shape: Shape) -> Order:
        at, rank = self.axis, len(inputs[1].shape)
        places = [
            [a] if a < at else [a + rank - 1] if a > at else range(a, a + rank) for a in inputs[0].order
        ]
        return tuple([axis for axes in places for axis in axes])

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        x, indices = inputs
        sizes, at = x.transpose(x.order).shape, x.order.index(self.axis)
        plan = {
            "planes": math.prod(sizes[:at]),
            "length": sizes[at],
            "picks": indices.size,
            "run_bytes": math.prod(sizes[at + 1 :]) * x.dtype.itemsize,
        }
        operands = Operands(
            input=into.dense_input(x, x.order),
            indices=into.dense_input(indices),
            output=into.dense_output(output, self.order(inputs, output.shape)),
        )
        into.add(Step("gather", plan, operands, threads_for(2 * output.nbytes)))


def check_index(index: int, axis: int, length: int) -> None:
    if index < -length if index < 0 else index >= length:
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {length}")


def in_bounds(indices: Array, axis: int, length: int) -> Array:
    """Checked before they are narrowed: on a 32-bit CPU, a huge index would wrap round to a valid one."""
    for end in (int(indices.min()), int(indices.max())) if indices.size else ():
        check_index(end, axis, length)
    return indices.astype(_INDEX, copy=False)


def take(x: Any, indices: Any, axis: int, out: Array | None = None) -> Any:
    """Traced indices are checked at each call."""
    shape = indices.shape
    if isinstance(indices, Symbol):
        check = Numpy(in_bounds, in_bounds, shape, _INDEX, arguments=(axis, x.shape[axis]))
        indices = indices.record(check, [indices], None)
    else:
        indices = in_bounds(indices, axis, x.shape[axis])
    return apply(Gather(axis), {"table": x, "indices": indices}, out)


def embedding(indices: ArrayLike, table: ArrayLike, *, out: Array | None = None) -> Array:
    """Look up rows, as `table[indices]` does. Any numeric dtype keeps its bits.

    Use it under `compile` when the table is a constant: NumPy lets no tracer see that indexing. An index
    that is out of range raises `IndexError`.

    >>> import armkernels as ak
    >>> ak.embedding([2, 0], [[1, 2], [3, 4], [5, 6]]).tolist()
    [[5, 6], [1, 2]]
    """
    indices, table = numbers(indices, "indices"), numbers(table, "table")
    if indices.dtype.kind not in "iu" and indices.size:
        raise TypeError(f"indices must be integers, got {indices.dtype}")
    if table.ndim == 0:
        raise ValueError("table must have an axis, got a scalar")
    result: Array = take(table, indices, 0, out)
    return result
