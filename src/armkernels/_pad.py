"""Padding of the two spatial axes."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arguments import Padding, Sides, choice, is_channels_last, show, sides
from ._arrays import Array, Shape, deliver, dense, destination, numbers, refuse_overlap
from ._runtime import threads_for

_FILL_ELEMENTS = 256  # a constant border is copied from a run of this many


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
    (top, bottom), (left, right) = margins = sides(padding)
    mode = choice(mode, "mode", _core.PADDINGS)
    fill = _element(value, x.dtype) * _FILL_ELEMENTS
    split = x.ndim - (3 if channels_last else 2)
    if split < 0:
        raise ValueError(
            f"x must have shape {'(..., H, W, C)' if channels_last else '(..., H, W)'}, got {x.shape}"
        )
    outer, (height, width, *inner) = x.shape[:split], x.shape[split:]
    if mode != "constant" and ((height == 0 and top + bottom) or (width == 0 and left + right)):
        raise ValueError(
            f"mode {mode!r} needs a pixel to repeat on each padded axis, got x of shape {x.shape}"
        )
    result = destination(out, (*outer, top + height + bottom, left + width + right, *inner), x.dtype)
    refuse_overlap(out, "x", x)
    if result.size:
        plan = _plan(x.shape, split, x.itemsize, margins, mode, threads_for(2 * result.nbytes))
        plan.run(dense(x), fill, result)
    return deliver(result, out)


@functools.lru_cache(maxsize=256)
def _plan(shape: Shape, split: int, itemsize: int, margins: Sides, mode: str, threads: int) -> _core.PadPlan:
    """`split` is the axis of the height."""
    (top, bottom), (left, right) = margins
    plan = {
        "planes": math.prod(shape[:split]),
        "height": shape[split],
        "width": shape[split + 1],
        "pixel_bytes": math.prod(shape[split + 2 :]) * itemsize,
        "top": top,
        "bottom": bottom,
        "left": left,
        "right": right,
        "padding": _core.PADDINGS[mode],
        "threads": threads,
    }
    return _core.PadPlan(plan)


def _element(value: Any, dtype: np.dtype[Any]) -> bytes:
    """The bytes of `value`. A float may be rounded, but nothing may wrap, overflow or be dropped."""
    if type(value) is int and value == 0:
        return bytes(dtype.itemsize)
    if not isinstance(value, int):  # which may be too large for NumPy
        given = numbers(value, "value")
        if given.ndim:
            raise ValueError(f"value must be one number, got shape {given.shape}")
        value = given.item()
    try:
        with np.errstate(all="ignore"):
            element = np.array(value if dtype.kind == "c" else value.real).astype(dtype)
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
