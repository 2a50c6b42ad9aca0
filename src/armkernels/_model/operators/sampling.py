"""Sampling at computed positions"""

import itertools
import math
from typing import Literal

import numpy as np

from ..model import Array, check_size
from .common import cast, check_indices, checked_indices
from .interpolation import cubic_weights
from .steps import numpy_step
from .table import Flag, Tensor, operator


@operator("GridSample")
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: Flag = 0,
    mode: Literal["linear", "bilinear", "nearest", "cubic", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Tensor:
    """Runs in NumPy."""
    rank = x.ndim - 2
    if rank not in (1, 2, 3) or grid.ndim != x.ndim or (grid.shape[0], grid.shape[-1]) != (x.shape[0], rank):
        raise ValueError("its grid must hold one position in its input for each output")
    shape = check_size((*x.shape[:2], *grid.shape[1:-1]))

    def inside(at: Array, length: int) -> Array:
        if padding_mode == "reflection":
            low, span = (0, max(length - 1, 1)) if align_corners else (-0.5, length)
            at = low + span - np.abs((at - low) % (2 * span) - span)
        return np.clip(at, 0, length - 1)

    def taps(position: Array, length: int) -> list[tuple[Array, Array]]:
        """The indices and weights along one axis."""
        at = (position + 1) / 2 * (length - 1) if align_corners else ((position + 1) * length - 1) / 2
        if padding_mode != "zeros" and "cubic" not in mode:
            at = inside(at, length)
        if mode == "nearest":
            found = [(np.rint(at), np.ones_like(at))]
        elif "linear" in mode:
            found = [(i, 1 - np.abs(i - at)) for i in (np.floor(at), np.floor(at) + 1)]
        else:
            found = [
                (i, cubic_weights(np.abs(i - at), -0.75)) for i in (np.floor(at) + k for k in range(-1, 3))
            ]
        if padding_mode == "zeros":
            found = [(i, weight * ((i >= 0) & (i < length))) for i, weight in found]
        return [(np.nan_to_num(inside(i, length)).astype(np.intp), weight) for i, weight in found]

    def sample(x: Array, grid: Array) -> Array:
        pixels, grid = np.moveaxis(x, 1, -1), cast(grid, np.result_type(x.dtype, grid.dtype))
        samples = np.arange(len(x)).reshape(-1, *[1] * rank)
        axes = [taps(grid[..., -1 - axis], x.shape[2 + axis]) for axis in range(rank)]  # a position is (x, y)
        y = np.zeros((*grid.shape[:-1], x.shape[1]), np.result_type(x.dtype, np.float32))
        for corner in itertools.product(*axes):
            indices, weights = zip(*corner, strict=True)
            index = samples, *indices
            y += pixels[index] * np.expand_dims(math.prod(weights), -1)
        return np.moveaxis(y, -1, 1).astype(x.dtype)

    return numpy_step(sample, x, grid, shape=shape)


@operator("RoiAlign")
def unshifted_roi_align(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    mode: Literal["avg"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    return roi_align(
        x,
        rois,
        batch_indices,
        coordinate_transformation_mode="output_half_pixel",
        output_height=output_height,
        output_width=output_width,
        sampling_ratio=sampling_ratio,
        spatial_scale=spatial_scale,
    )


@operator("RoiAlign", since=16)
def roi_align(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    """Runs in NumPy."""
    if x.ndim != 4 or rois.shape != (*batch_indices.shape, 4) or rois.ndim != 2:
        raise ValueError("it needs images, boxes of (count, 4) and one batch index for each box")
    shape, dtype = check_size((rois.shape[0], x.shape[1], output_height, output_width)), x.dtype
    check_indices(batch_indices, x.shape[0])

    def averages(start: float, end: float, bins: int, length: int) -> Array:
        """Along one axis, how much each pixel adds to each bin."""
        if coordinate_transformation_mode == "half_pixel":
            start, extent = start - 0.5, end - start
        else:
            extent = max(end - start, 1)
        samples = sampling_ratio if sampling_ratio > 0 else max(math.ceil(extent / bins), 0)
        check_size((bins * samples, length))
        at = start + (np.arange(bins * samples)[:, None] + 0.5) * extent / max(bins * samples, 1)
        weights = np.maximum(1 - np.abs(at.clip(0, length - 1) - np.arange(length)), 0)
        weights *= (at >= -1) & (at <= length)
        return np.asarray(weights.reshape(bins, samples, length).sum(axis=1) / max(samples, 1), dtype)

    def pool(x: Array, rois: Array, batch_indices: Array) -> Array:
        y = np.empty((len(rois), x.shape[1], output_height, output_width), x.dtype)
        batch_indices = checked_indices(batch_indices, len(x))
        if not np.isfinite(rois).all():
            raise ValueError("its boxes must be finite")
        for i, (left, top, right, bottom) in enumerate((rois * spatial_scale).tolist()):
            rows = averages(top, bottom, output_height, x.shape[2])
            y[i] = rows @ x[batch_indices[i]] @ averages(left, right, output_width, x.shape[3]).T
        return y

    return numpy_step(pool, x, rois, batch_indices, shape=shape)
