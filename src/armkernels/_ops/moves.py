"""Operations that only move values. In a network most of them are views, and cost nothing."""

from collections.abc import Sequence
from typing import NamedTuple, SupportsIndex

from numpy.typing import ArrayLike

from .._checks.arguments import integers
from .._checks.arrays import Array, Shape, numbers
from .._program import Order, View
from .._sizes import present
from .operation import Lowering, Operation, apply


class Rearrangement(Operation):
    """Its result can be a view of its input, or of a copy of that."""

    def view(self, into: Lowering, x: View) -> View:
        raise NotImplementedError

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        into.copy(self.view(into, inputs[0]), output)


class Transpose(Rearrangement):
    name = "transpose"
    reads_any_strides = True

    axes: Order

    def shape(self, *shapes: Shape) -> Shape:
        return tuple([shapes[0][axis] for axis in self.axes])

    def view(self, into: Lowering, x: View) -> View:
        return x.transpose(self.axes)


class Run(NamedTuple):
    """Evenly spaced places along an axis."""

    start: int
    length: int
    step: int


class Slice(Rearrangement):
    name = "slice"

    runs: tuple[Run, ...]  # one for each axis, with a positive step

    def shape(self, *shapes: Shape) -> Shape:
        return tuple([run.length for run in self.runs])

    def view(self, into: Lowering, x: View) -> View:
        for axis, run in enumerate(self.runs):
            if run.length is not x.shape[axis]:  # only a shortcut, so it makes no condition
                x = x.slice(axis, *run)
        return x


class Flip(Rearrangement):
    """Always a copy, since only the moves take negative strides."""

    name = "flip"

    axes: Shape

    def shape(self, *shapes: Shape) -> Shape:
        return shapes[0]

    def view(self, into: Lowering, x: View) -> View:
        result = View.new(x.shape, x.dtype, x.order)
        for axis in self.axes:
            x = x.slice(axis, x.shape[axis] - 1, x.shape[axis], -1)
        return into.copy(x, result)


class Broadcast(Rearrangement):
    name = "broadcast"

    result: Shape

    def shape(self, *shapes: Shape) -> Shape:
        return self.result

    def view(self, into: Lowering, x: View) -> View:
        return x.broadcast(self.result)


class Reshape(Rearrangement):
    name = "reshape"

    result: Shape

    def shape(self, *shapes: Shape) -> Shape:
        return self.result

    def view(self, into: Lowering, x: View) -> View:
        """A copy keeps NCHW images channels last if it can.

        So a channel shuffle or depth-to-space is one move.
        """
        if view := x.reshape(self.result):
            return view
        channels_last = len(self.result) == 4 and x.strides[-1] != 1 and x.shape[-1] > 1
        for order in [(0, 2, 3, 1)] * (channels_last and self._splits_channels(x)) + [None]:
            result = View.new(self.result, x.dtype, order)
            if target := result.reshape(x.shape):
                into.copy(x, target)
                break
        return result

    def _splits_channels(self, x: View) -> bool:
        """Whether the axis that is innermost in memory ends up among the result's channels."""
        outer, channels = 1, self.result[0] * self.result[1]
        for size in x.shape[: x.order[-1]]:
            outer *= size
        return outer < channels or len(x.shape) == 6


class Concatenate(Operation):
    name = "concatenate"

    axis: int

    def shape(self, *shapes: Shape) -> Shape:
        first, axis = shapes[0], self.axis
        if any(
            len(s) != len(first) or s[:axis] + s[axis + 1 :] != first[:axis] + first[axis + 1 :]
            for s in shapes
        ):
            raise ValueError(
                f"arrays that are concatenated may differ only along axis {axis}, got shapes {shapes}"
            )
        return *first[:axis], sum(shape[axis] for shape in shapes), *first[axis + 1 :]

    def order(self, inputs: Sequence[View], shape: Shape) -> Order:
        return max(inputs, key=lambda view: present((any(present(view.strides)), view.size))).order

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        start = 0
        for view in inputs:
            part = output.slice(self.axis, start, view.shape[self.axis])
            if part != view:  # otherwise it was written in place
                into.copy(view, part)
            start += view.shape[self.axis]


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
    result: Array = apply(Transpose(permutation(axes, x.ndim)), {"x": x}, out)
    return result


def permutation(axes: object, rank: int) -> Order:
    if axes is None:
        return tuple(reversed(range(rank)))
    given = integers(axes, "axes", -rank, rank - 1)
    order = tuple([axis % rank for axis in given])
    if sorted(order) != list(range(rank)):
        raise ValueError(f"axes must name each of x's {rank} axes once, got {given}")
    return order
