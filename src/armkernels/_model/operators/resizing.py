"""Resizing and padding"""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ..._checks.shapes import always_equal
from ..._ops.operation import apply
from ..._ops.pad import pad2d
from ..._ops.resize import Resize, resize2d
from ..._sizes import derive
from ..model import Array, check_size
from .common import along, axes_of, ints, picking, single
from .interpolation import Axis, Rounding, Transform, interpolate
from .steps import numpy_step
from .table import Flag, Ints, Known, Tensor, operator


@operator("Upsample")
@operator("Resize")
def upsample(
    x: Tensor, scales: Known, *, mode: Literal["nearest", "linear", "bilinear"] = "nearest"
) -> Tensor:
    asymmetric = functools.partial(resize, coordinate_transformation_mode="asymmetric")
    if mode != "nearest":
        return asymmetric(x, scales=scales, mode="linear")
    # These opsets don't say how to round. ONNX Runtime rounds up along the axes that shrink.
    x = asymmetric(x, scales=np.minimum(scales, 1), nearest_mode="ceil")
    return asymmetric(x, scales=np.maximum(scales, 1), nearest_mode="floor")


@operator("Resize", since=11)
def resize(
    x: Tensor,
    roi: Known | None = None,
    scales: Known | None = None,
    sizes: Known | None = None,
    *,
    antialias: Flag = 0,
    axes: Ints = (),
    coordinate_transformation_mode: Transform = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: Flag = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Rounding = "round_prefer_floor",
) -> Tensor:
    """Has kernels for images where it equals `resize2d` or is linear and `asymmetric`; else NumPy runs it.

    Interpolated integers are rounded, as in ONNX's reference; ONNX Runtime truncates them.
    """
    axes = axes_of(axes or range(x.ndim), x.ndim)
    lengths, factors = _targets([x.shape[axis] for axis in axes], scales, sizes, keep_aspect_ratio_policy)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    regions = roi.reshape(2, len(axes)).T.tolist() if crops and roi is not None else [[0, 1]] * len(axes)
    changes = {
        axis: Axis(x.shape[axis], length, factor, coordinate_transformation_mode, *region)
        for axis, length, factor, region in zip(axes, lengths, factors, regions, strict=True)
        if factor not in (1, None) or length != x.shape[axis] or region != [0, 1]
    }
    shape = check_size(changes[axis].new_length if axis in changes else n for axis, n in enumerate(x.shape))
    if 0 in shape:
        return np.zeros(shape, x.dtype)
    if not changes:
        return x
    if not x.size:
        raise ValueError("it has no values to resize")

    smooths = antialias and mode != "nearest" and any(map(_shrinks, changes.values()))
    has_kernel = x.dtype == np.float32 or (x.dtype in (np.int8, np.uint8) and mode == "nearest")
    if has_kernel and mode != "cubic" and not (crops or smooths):
        y = _by_kernel(x, shape, changes, mode, nearest_mode)
        if y is not None:
            return y

    def step(x: Array, *along_axes: Axis) -> Array:
        taps = {
            axis: change.nearest(nearest_mode)
            if mode == "nearest"
            else change.weighted(cubic_coeff_a if mode == "cubic" else None, antialias, exclude_outside)
            for axis, change in zip(changed, along_axes, strict=True)
        }
        return interpolate(taps, extrapolation_value, x)

    changed = list(changes)
    return numpy_step(step, x, *changes.values(), shape=shape)


def _shrinks(change: Axis) -> bool:
    return change.new_length < change.length if change.given_scale is None else change.given_scale < 1


def _scaled(length: int, factor: float) -> int:
    """In float32, where 10 * 0.7 is 7 as its author meant."""
    if factor == 1 or (factor.is_integer() and length * int(factor) <= 2**24):
        return length * int(factor)
    return derive(_product_in_float32, length, factor)


def _product_in_float32(length: int, factor: float) -> int:
    return int(np.float32(length) * np.float32(factor))


def _targets(
    lengths: list[int], scales: Array | None, sizes: Array | None, policy: str
) -> tuple[list[int], Sequence[float | None]]:
    """The new lengths and the scales, from whichever the node has."""
    given = [values for values in (scales, sizes) if values is not None and values.size]
    if len(given) != 1 or given[0].shape != (len(lengths),):
        raise ValueError(f"it needs either scales or sizes, with one value for each of {len(lengths)} axes")
    if given[0] is scales:
        factors = given[0].astype(np.float32)
        if not (np.isfinite(factors) & (factors > 0)).all():
            raise ValueError(f"its scales must be positive, got {factors.tolist()}")
        return list(map(_scaled, lengths, factors.tolist())), factors.tolist()
    wanted = ints(given[0])
    if policy == "stretch":
        return list(wanted), [None] * len(wanted)
    ratios = [new / old if new != old else 1.0 for new, old in zip(wanted, lengths, strict=True)]
    ratio = min(ratios) if policy == "not_larger" else max(ratios)
    return [math.floor(ratio * n + 0.5) for n in lengths], [ratio] * len(lengths)


def _kernel_for(changes: tuple[Axis, ...], mode: str, rounding: Rounding) -> str | None:
    """The way in which `resize2d` reads the pixels that ONNX does, if there is one."""
    if mode == "nearest":
        return mode if all(change.picks_like_kernel(rounding) for change in changes) else None
    ways = "half_pixel", "align_corners", "asymmetric"
    return next((way for way in ways if all(change.samples_like(way) for change in changes)), None)


def _by_kernel(x: Tensor, shape: Ints, changes: dict[int, Axis], mode: str, rounding: Rounding) -> Tensor:
    """The result of `resize2d`, or None if it can't give it."""
    way = derive(_kernel_for, tuple(changes.values()), mode, rounding)
    if way is None:
        return None
    kernel: Any = _nearest if way == "nearest" else functools.partial(_bilinear, way)
    if x.ndim == 4 and changes.keys() <= {2, 3}:
        return kernel(x, shape[2:])
    if x.ndim == 4 and changes.keys() <= {1, 2}:  # TensorFlow's layout
        return kernel(x.transpose(0, 3, 1, 2), shape[1:3]).transpose(0, 2, 3, 1)
    if x.ndim == 3 and changes.keys() == {2}:
        return kernel(x.reshape((*x.shape[:2], 1, x.shape[2])), (1, shape[2])).reshape(shape)
    return None


def _bilinear(way: str, x: Tensor, size: Ints) -> Tensor:
    return apply(
        Resize(False, (size[0], size[1]), True, way == "align_corners", way == "asymmetric"), {"x": x}
    )


def _nearest(x: Tensor, size: Ints) -> Tensor:
    return picking(functools.partial(resize2d, size=size), x)


@operator("Pad")
def pad(
    x: Tensor,
    pads: Known,
    value: Known | None = None,
    axes: Known | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Tensor:
    padded = axes_of(range(x.ndim) if axes is None else ints(axes), x.ndim)
    amounts = ints(pads)
    if len(amounts) != 2 * len(padded):
        raise ValueError(f"it needs {2 * len(padded)} pads, got {len(amounts)}")
    sides = [(0, 0)] * x.ndim
    for axis, before, after in zip(padded, amounts, amounts[len(padded) :], strict=False):
        if before < 0 or after < 0:  # which crops
            length = x.shape[axis] + before + after
            if length < 0:
                raise ValueError(f"its pads {amounts} remove more than there is")
            x = x[along(axis, slice(max(0, -before), max(0, x.shape[axis] + min(0, after))))]
            added = length - x.shape[axis]  # a crop may reach into the other side's padding
            before, after = (0, added) if before < 0 else (added, 0)
        sides[axis] = before, after
    check_size(n + sum(both) for n, both in zip(x.shape, sides, strict=True))
    fill = 0 if value is None or not value.size else single(value).astype(x.dtype).item()

    stays = [always_equal(before, 0) and always_equal(after, 0) for before, after in sides]
    if all(stays):
        return x
    if x.ndim == 4 and x.size and x.dtype == np.float32 and mode != "wrap" and stays[0]:
        kernel = functools.partial(pad2d, mode=mode, value=fill if mode == "constant" else 0)
        if stays[1]:
            return kernel(x, sides[2:])
        if stays[3]:  # TensorFlow's layout
            return kernel(x.transpose(0, 3, 1, 2), sides[1:3]).transpose(0, 2, 3, 1)
    return np.pad(x, sides, constant_values=fill) if mode == "constant" else np.pad(x, sides, mode=mode)
