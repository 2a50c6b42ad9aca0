"""Arrays that have no memory yet: buffers, and strided views of them. Strides count elements."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._checks.arrays import Array, Shape
from .._core import LINE_BYTES

Order: TypeAlias = tuple[int, ...]  # axes as they lie in memory, outermost first

ARENA = 0  # the first of a run's arrays
_SLACK_BYTES = 2 * LINE_BYTES  # after a value in the arena: two of the widest vectors, so reads need no copy


class Buffer:
    """One of a run's arrays, a constant, or else a piece of the arena, placed when the program is made."""

    __slots__ = "array", "constant", "dtype", "readable", "start"

    def __init__(
        self, dtype: np.dtype[Any], size: int, array: int = ARENA, constant: Array | None = None
    ) -> None:
        self.dtype, self.array, self.constant = dtype, array, constant
        self.readable = size + (_SLACK_BYTES // dtype.itemsize if self.in_arena else 0)  # elements
        self.start = 0  # bytes

    @property
    def in_arena(self) -> bool:
        return self.array == ARENA and self.constant is None


def dense_strides(shape: Shape, order: Order | None = None) -> Shape:
    strides, stride = [0] * len(shape), 1
    for axis in reversed(order or range(len(shape))):
        strides[axis], stride = stride, stride * (shape[axis] or 1)
    return tuple(strides)


def has_whole_strides(array: Array) -> bool:
    """Whether a View can describe it. A field of a record may lie at any distance from the next."""
    flags = array.flags
    return flags.aligned and (flags.c_contiguous or not any([s % array.itemsize for s in array.strides]))


class View(NamedTuple):
    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape

    @classmethod
    def new(
        cls, shape: Shape, dtype: np.dtype[Any], order: Order | None = None, array: int = ARENA
    ) -> "View":
        return cls(Buffer(dtype, math.prod(shape), array), 0, shape, dense_strides(shape, order))

    @classmethod
    def like(cls, given: Array, array: int) -> "View":
        """A run's array that has the strides of `given`. Its buffer starts at the lowest address."""
        strides = tuple(stride // given.itemsize for stride in given.strides)
        reaches = [max(size - 1, 0) * stride for size, stride in zip(given.shape, strides, strict=True)]
        buffer = Buffer(given.dtype, 1 + sum(map(abs, reaches)) if given.size else 0, array)
        return cls(buffer, -sum(reach for reach in reaches if reach < 0), given.shape, strides)

    @classmethod
    def of_constant(cls, values: Array) -> "View":
        flat = np.require(values, requirements=["C", "A"]).reshape(-1)
        return cls(Buffer(flat.dtype, flat.size, constant=flat), 0, values.shape, dense_strides(values.shape))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.buffer.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.buffer.dtype.itemsize

    @property
    def order(self) -> Order:
        """An axis of size 1 goes outside a longer one of the same stride."""
        return tuple(sorted(range(len(self.shape)), key=lambda a: (-self.strides[a], self.shape[a] > 1)))

    def is_dense(self, order: Order | None = None) -> bool:
        wanted = dense_strides(self.shape, order)
        return wanted == self.strides or all(
            size <= 1 or a == b for size, a, b in zip(self.shape, self.strides, wanted, strict=True)
        )

    @property
    def lowest(self) -> "View":
        """The same elements with no axis reversed, so that it starts at their lowest address."""
        view = self
        for axis, stride in enumerate(self.strides):
            if stride < 0:
                view = view.slice(axis, self.shape[axis] - 1, self.shape[axis], -1)
        return view

    def transpose(self, axes: Sequence[int]) -> "View":
        shape, strides = self.shape, self.strides
        return View(
            self.buffer, self.offset, tuple([shape[a] for a in axes]), tuple([strides[a] for a in axes])
        )

    def slice(self, axis: int, start: int, count: int, step: int = 1) -> "View":
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, strides[axis] * (step if count > 1 else 1)
        offset = 0 if 0 in shape else self.offset + start * self.strides[axis]  # or it may leave the buffer
        return View(self.buffer, offset, tuple(shape), tuple(strides))

    def broadcast(self, shape: Shape) -> "View":
        if shape == self.shape:
            return self
        own = [0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return View(self.buffer, self.offset, shape, (0,) * (len(shape) - len(own)) + tuple(own))

    def reshape(self, shape: Shape) -> "View | None":
        """None if that needs a copy."""
        if 0 in shape:
            return View(self.buffer, self.offset, shape, dense_strides(shape))
        old = [axis for axis in zip(self.shape, self.strides, strict=True) if axis[0] > 1]
        strides, left, stride = [], 1, 1  # `left` evenly spaced elements are yet to be given out
        for size in reversed(shape):
            while left % size:
                length, its_stride = old.pop()
                if left > 1 and its_stride != left * stride:
                    return None
                left, stride = left * length, stride if left > 1 else its_stride
            strides.append(stride)
            left, stride = left // size, stride * size
        return View(self.buffer, self.offset, shape, tuple(reversed(strides)))

    def values(self) -> Array:
        """Of a constant that is not empty."""
        size = self.dtype.itemsize
        strides = [stride * size for stride in self.strides]
        array: Array = np.ndarray(self.shape, self.dtype, self.buffer.constant, self.offset * size, strides)
        return array
