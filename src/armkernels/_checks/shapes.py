"""NumPy's rules for shapes, in plain arithmetic. They compare free sizes only where the rule has to."""

import math
import operator
from typing import Any

import numpy as np

from .._sizes import Size
from .arrays import Shape


def as_size(value: Any) -> int:
    """`operator.index`, but a free size stays free."""
    size: int = value + 0 if type(value) is Size else operator.index(value)
    return size


def as_shape(value: Any) -> Shape:
    is_one = isinstance(value, int) or (not isinstance(value, tuple | list) and not np.ndim(value))
    return (as_size(value),) if is_one else tuple([n if type(n) is int else as_size(n) for n in value])


def always_equal(a: int, b: int) -> bool:
    """Whatever the free sizes are. For a shortcut that isn't worth a condition."""
    difference = a - b
    return type(difference) is int and not difference


def always_same(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(map(always_equal, a, b))


def broadcast_shapes(*shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            other = result[axis]
            if size is other or (type(size) is int and size == 1):
                continue
            if other == 1 or (size == other and type(size) is int):
                result[axis] = size
            elif size != other and size != 1:
                listed = " ".join(map(str, shapes))
                raise ValueError(f"shape mismatch: operands could not be broadcast together: {listed}")
    return tuple(result)


def broadcasts_to(shape: Shape, whole: Shape) -> bool:
    pairs = zip(shape[::-1], whole[::-1], strict=False)
    return len(shape) <= len(whole) and all([a is b or a == 1 or a == b for a, b in pairs])


def reshaped(shape: Shape, wanted: Shape) -> Shape:
    """`wanted`, with its negative size worked out."""
    unknown = [axis for axis, size in enumerate(wanted) if size < 0]
    if len(unknown) > 1:
        raise ValueError("can only specify one unknown dimension")
    if not unknown and math.prod(shape) == math.prod(wanted):
        return wanted
    if unknown and 0 not in wanted:
        left, divisor = list(shape), 1
        for size in wanted[: unknown[0]] + wanted[unknown[0] + 1 :]:
            # Cancelled first, since a quotient of sums would hide which sizes it is made of.
            same = [i for i, other in enumerate(left) if other is size] if type(size) is not int else ()
            if same:
                del left[same[0]]
            else:
                divisor *= size
        size, rest = divmod(math.prod(left), divisor)
        if not rest:
            return *wanted[: unknown[0]], size, *wanted[unknown[0] + 1 :]
    raise ValueError(f"cannot reshape array of size {math.prod(shape)} into shape {wanted}")


def reduced(shape: Shape, axes: Shape, keepdims: bool) -> Shape:
    return tuple([1 if i in axes else n for i, n in enumerate(shape) if keepdims or i not in axes])


def sliced(part: slice, size: int) -> tuple[int, int, int]:
    """The start, count and step of a slice of an axis."""
    step = 1 if part.step is None else as_size(part.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def clamped(end: Any, default: int) -> int:
        if end is None:
            return default
        end = as_size(end)
        return max(end + size, low) if end < 0 else min(end, high)

    first, last = (low, high) if step > 0 else (high, low)
    start, stop = clamped(part.start, first), clamped(part.stop, last)
    reach, stride = (stop - start, step) if step > 0 else (start - stop, -step)
    return (start, (reach + stride - 1) // stride, step) if reach > 0 else (0, 0, 1)
