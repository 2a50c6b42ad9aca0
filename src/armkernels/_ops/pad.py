"""Padding of the two spatial axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks.arguments import Padding, Sides, choice, is_channels_last, show, sides
from .._checks.arrays import Array, Shape, array_of, cast, numbers
from .._planner.problem import BORDERS
from .._program import Operands, Order, Step, View
from .._runtime import threads_for
from .operation import Lowering, Operation, apply

_FILL_ELEMENTS = 256  # a constant border is copied from a run of this many


class Pad(Operation):
    name = "pad2d"
    reads_any_strides = True

    channels_last: bool
    sides: Sides
    border: str
    fill: bytes  # one element

    def _height_axis(self, rank: int) -> int:
        return rank - (3 if self.channels_last else 2)

    def shape(self, *shapes: Shape) -> Shape:
        (x,), ((top, bottom), (left, right)) = shapes, self.sides
        axis = self._height_axis(len(x))
        if axis < 0:
            raise ValueError(
                f"x must have shape {'(..., H, W, C)' if self.channels_last else '(..., H, W)'}, got {x}"
            )
        height, width, *inner = x[axis:]
        if self.border != "constant" and ((height == 0 and top + bottom) or (width == 0 and left + right)):
            raise ValueError(
                f"mode {self.border!r} needs a pixel to repeat on each padded axis, got x of shape {x}"
            )
        return *x[:axis], top + height + bottom, left + width + right, *inner

    def order(self, inputs: Sequence[View], shape: Shape) -> Order:
        """The input's, if its rows lie just outside its columns, or if the border is a constant."""
        x = inputs[0]
        keeps = not x.is_dense() and (self.border == "constant" or self._lies_in_rows(x.order))
        return x.order if keeps else tuple(range(len(shape)))

    def _lies_in_rows(self, order: Order) -> bool:
        axis = self._height_axis(len(order))
        return order.index(axis) + 1 == order.index(axis + 1)

    def _fill_around(self, into: Lowering, x: View, output: View) -> None:
        """In any layout: each side is a copy of the constant."""
        value = View.of_constant(np.frombuffer(self.fill, x.dtype))
        for axis, (before, after) in enumerate(self.sides, self._height_axis(len(x.shape))):
            for side in output.slice(axis, 0, before), output.slice(axis, before + x.shape[axis], after):
                into.copy(value.broadcast(side.shape), side)
            output = output.slice(axis, before, x.shape[axis])
        into.copy(x, output)

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        axis = self._height_axis(len(output.shape))
        order = tuple(range(len(output.shape))) if output.is_dense() else self.order(inputs, output.shape)
        if not self._lies_in_rows(order):
            self._fill_around(into, inputs[0], output)
            return
        result = into.dense_output(output, order)
        source = _as_rows(inputs[0], order, axis)
        if source is None:  # a move fills the middle, and only the border is left to do
            middle = result
            for i, (before, _) in enumerate(self.sides, axis):
                middle = middle.slice(i, before, inputs[0].shape[i])
            source = _as_rows(into.copy(inputs[0], middle), order, axis)
        assert source
        size, fill = source.dtype.itemsize, np.frombuffer(self.fill * _FILL_ELEMENTS, np.uint8)
        (planes, height, width, pixel), ((top, bottom), (left, right)) = source.shape, self.sides
        if (
            (left, right) == (0, 0) and width == 1 and source.strides[1] == pixel
        ):  # a column is faster as a row
            height, width, top, bottom, left, right = 1, height, 0, 0, top, bottom
        plan = {
            "planes": planes,
            "height": height,
            "width": width,
            "pixel_bytes": pixel * size,
            "top": top,
            "bottom": bottom,
            "left": left,
            "right": right,
            "border": BORDERS[self.border],
            "fill_bytes": fill.size,
            "plane_stride": source.strides[0] * size,
            "row_stride": source.strides[1] * size,
        }
        operands = Operands(input=source, fill=fill, output=result)
        into.add(Step("pad", plan, operands, threads_for(2 * result.nbytes)))


def _as_rows(x: View, order: Order, axis: int) -> View | None:
    """As (planes, height, width, pixel), if each row is contiguous and nothing is reversed."""
    x, axis = x.transpose(order), order.index(axis)
    rows = x.reshape((math.prod(x.shape[:axis]), *x.shape[axis : axis + 2], math.prod(x.shape[axis + 2 :])))
    return rows if rows and min(rows.strides) >= 0 and rows.slice(0, 0, 1).slice(1, 0, 1).is_dense() else None


def pad2d(
    x: ArrayLike,
    padding: Padding,
    *,
    mode: str = "constant",
    value: complex = 0,
    layout: str = "NCHW",
    out: Array | None = None,
) -> Array:
    """Pad the height and width, as `np.pad` does. Any numeric dtype keeps its bits.

    Parameters
    ----------
    x : array
        In NCHW any rank from 2, whose last two axes are padded.
    padding : n, (h, w) or ((top, bottom), (left, right))
        It may be wider than the image.
    mode : "constant", "edge" or "reflect"
    value : number
        The constant, which the dtype must be able to hold.

    Examples
    --------
    >>> import armkernels as ak
    >>> ak.pad2d([[1, 2, 3]], (0, 2), mode="reflect")
    array([[3, 2, 1, 2, 3, 2, 1]])
    """
    x, channels_last = numbers(x, "x"), is_channels_last(layout)
    operation = Pad(channels_last, sides(padding), choice(mode, "mode", BORDERS), _element(value, x.dtype))
    result: Array = apply(operation, {"x": x}, out)
    return result


def _element(value: Any, dtype: np.dtype[Any]) -> bytes:
    """The bytes of `value`. A float may be rounded, but nothing may wrap, overflow or be dropped."""
    if type(value) is int and value == 0:
        return bytes(dtype.itemsize)
    if not isinstance(value, int):  # which may be too large for NumPy
        given = array_of(value, "value", "biufc", "numbers")
        if given.ndim:
            raise ValueError(f"value must be one number, got shape {given.shape}")
        value = given.item()
    try:
        element = cast(np.array(value if dtype.kind == "c" else value.real), dtype)
        held = element.item()
        if dtype.kind in "biu":
            fits = held == value
        else:
            finite = isinstance(value, int) or np.isfinite(value)
            fits = np.isfinite(held) == finite and (dtype.kind == "c" or value.imag == 0)
    except OverflowError:
        fits = False
    if not fits:
        raise ValueError(f"value must fit x's dtype, {dtype}, got {show(value)}")
    return element.tobytes()
