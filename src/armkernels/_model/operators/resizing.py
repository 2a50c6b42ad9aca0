"""Resizing and padding"""

import functools
import math
from typing import Literal

import numpy as np

import armkernels as ak

from ..model import Array, check_size
from .common import along, axes_of, ints, picking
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
    """Has kernels for images where it equals `resize2d`; otherwise it runs in NumPy.

    Interpolated integers are rounded, as in ONNX's reference; ONNX Runtime truncates them.
    """
    axes = axes_of(axes or range(x.ndim), x.ndim)
    lengths, factors = _targets([x.shape[axis] for axis in axes], scales, sizes, keep_aspect_ratio_policy)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    regions = roi.reshape(2, len(axes)).T.tolist() if crops and roi is not None else [[0, 1]] * len(axes)
    changes = {
        axis: Axis(x.shape[axis], length, factor, coordinate_transformation_mode, *region)
        for axis, length, factor, region in zip(axes, lengths, factors, regions, strict=True)
        if length != x.shape[axis] or factor != 1 or region != [0, 1]
    }
    shape = check_size(changes[axis].new_length if axis in changes else n for axis, n in enumerate(x.shape))
    if 0 in shape:
        return np.zeros(shape, x.dtype)
    if not changes:
        return x

    smooths = bool(antialias) and mode != "nearest" and min(factors) < 1
    has_kernel = x.dtype == np.float32 or (x.dtype in (np.int8, np.uint8) and mode == "nearest")
    if has_kernel and mode != "cubic" and not (crops or smooths):
        y = _by_kernel(x, shape, changes, mode, nearest_mode)
        if y is not None:
            return y
    taps = {
        axis: change.nearest(nearest_mode)
        if mode == "nearest"
        else change.weighted(cubic_coeff_a if mode == "cubic" else None, antialias, exclude_outside)
        for axis, change in changes.items()
    }
    return numpy_step(functools.partial(interpolate, taps, extrapolation_value), x)


def _targets(
    lengths: list[int], scales: Array | None, sizes: Array | None, policy: str
) -> tuple[list[int], list[float]]:
    """The new lengths and the scales, from whichever the node has."""
    given = [values for values in (scales, sizes) if values is not None and values.size]
    if len(given) != 1 or given[0].shape != (len(lengths),):
        raise ValueError(f"it needs either scales or sizes, with one value for each of {len(lengths)} axes")
    if given[0] is scales:
        factors = given[0].astype(np.float32)
        if not (np.isfinite(factors) & (factors > 0)).all():
            raise ValueError(f"its scales must be positive, got {factors.tolist()}")
        # In float32, where 10 * 0.7 is 7 as its author meant.
        return [int(n) for n in factors * np.array(lengths, np.float32)], factors.tolist()
    wanted = ints(given[0])
    ratios = [new / old if new != old else 1.0 for new, old in zip(wanted, lengths, strict=True)]
    if policy == "stretch":
        return list(wanted), ratios
    ratio = min(ratios) if policy == "not_larger" else max(ratios)
    return [math.floor(ratio * n + 0.5) for n in lengths], [ratio] * len(lengths)


def _by_kernel(x: Tensor, shape: Ints, changes: dict[int, Axis], mode: str, rounding: Rounding) -> Tensor:
    """The result of `resize2d`, or None if that would read other pixels than ONNX does."""
    if mode == "nearest":
        if not all(
            np.array_equal(c.nearest(rounding).indices[0], _kernel_picks(c)) for c in changes.values()
        ):
            return None
        kernel = _nearest
    else:
        for transform in "half_pixel", "align_corners":
            if all(change.samples_like(transform) for change in changes.values()):
                break
        else:
            return None
        kernel = functools.partial(ak.resize2d, mode="bilinear", align_corners=transform == "align_corners")

    if x.ndim == 4 and changes.keys() <= {2, 3}:
        return kernel(x, shape[2:])
    if x.ndim == 4 and changes.keys() <= {1, 2}:  # TensorFlow's layout
        return kernel(x.transpose(0, 3, 1, 2), shape[1:3]).transpose(0, 2, 3, 1)
    if x.ndim == 3 and changes.keys() == {2}:
        return kernel(x.reshape((*x.shape[:2], 1, x.shape[2])), (1, shape[2])).reshape(shape)
    return None


def _nearest(x: Tensor, size: Ints) -> Tensor:
    return picking(functools.partial(ak.resize2d, size=size), x)


def _kernel_picks(change: Axis) -> Array:
    """Which pixels the kernel takes as nearest. Asking it is surer than copying its rounding."""
    row = np.arange(change.length, dtype=np.float32).reshape(1, 1, -1)
    return ak.resize2d(row, (1, change.new_length)).ravel()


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
    fill = 0 if value is None or not value.size else value.astype(x.dtype).item()

    if not any(map(any, sides)):
        return x
    if x.ndim == 4 and x.size and x.dtype == np.float32 and mode != "wrap" and sides[0] == (0, 0):
        kernel = functools.partial(ak.pad2d, mode=mode, value=fill if mode == "constant" else 0)
        if sides[1] == (0, 0):
            return kernel(x, sides[2:])
        if sides[3] == (0, 0):  # TensorFlow's layout
            return kernel(x.transpose(0, 3, 1, 2), sides[1:3]).transpose(0, 2, 3, 1)
    return np.pad(x, sides, constant_values=fill) if mode == "constant" else np.pad(x, sides, mode=mode)
