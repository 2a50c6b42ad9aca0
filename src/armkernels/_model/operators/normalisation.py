"""Normalisation"""

from typing import Literal

import numpy as np

from ..._ops import normalise
from .common import axes_of, axis_of, cast, fits_into, like, per_channel, shape_with
from .sums import average, total
from .table import Flag, Ints, Tensor, operator


@operator("BatchNormalization")
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    var: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: Flag = 1,
    training_mode: Literal[0] = 0,
) -> Tensor:
    if not scale.shape == bias.shape == mean.shape == var.shape:
        raise ValueError("its scale, bias, mean and variance must have one shape")
    if x.dtype == np.float64:  # the parameters may be narrower
        scale, bias, mean, var = (cast(values, x.dtype) for values in (scale, bias, mean, var))
    factor = scale / np.sqrt(var + like(var, epsilon))
    factor, shift = cast(factor, x.dtype), cast(bias - mean * factor, x.dtype)
    if x.ndim == 1 or (not spatial and factor.ndim > 1):
        return x * fits_into(factor, x.shape) + shift
    return x * per_channel(factor, x) + per_channel(shift, x)


@operator("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    shape_with(x, 3, or_more=True)
    return _normalised(x, tuple(range(2, x.ndim)), epsilon) * per_channel(scale, x) + per_channel(bias, x)


@operator("GroupNormalization")
def group_norm(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5, num_groups: int, stash_type: int = 1
) -> Tensor:
    samples, channels = shape_with(x, 2, or_more=True)[:2]
    if num_groups < 1 or channels % num_groups:
        raise ValueError(f"{channels} channels don't make {num_groups} groups")
    if scale.shape == (num_groups,):  # before opset 21, a group shared one value
        group_of = np.arange(channels) // (channels // num_groups)
        scale, bias = scale[group_of], bias[group_of]
    groups = x.reshape((samples, num_groups, channels // num_groups, *x.shape[2:]))
    y = _normalised(groups, tuple(range(2, groups.ndim)), epsilon).reshape(x.shape)
    return y * per_channel(scale, x) + per_channel(bias, x)


@operator("LayerNormalization", results=3)
def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
    result_count: int,
) -> Tensor:
    axes = tuple(range(axis_of(axis, x.ndim), x.ndim))
    y = _normalised(x, axes, epsilon) * fits_into(scale, x.shape)
    if bias is not None:
        y = y + fits_into(bias, x.shape)
    if result_count == 1:
        return y
    inverse_deviation = like(x, 1) / _root_mean_square(_centred(x, axes), axes, epsilon)
    return y, cast(average(x, axes), np.float32), cast(inverse_deviation, np.float32)


@operator("RMSNormalization")
def rms_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    axes = tuple(range(axis_of(axis, x.ndim), x.ndim))
    if x.dtype == np.float32:
        return normalise(x, axes, epsilon, centres=False) * fits_into(scale, x.shape)
    return x / _root_mean_square(x, axes, epsilon) * fits_into(scale, x.shape)


@operator("MeanVarianceNormalization")
def mean_variance_norm(x: Tensor, *, axes: Ints = (0, 2, 3), epsilon: float = 1e-9) -> Tensor:
    axes = axes_of(axes or range(x.ndim), x.ndim)
    centred = _centred(x, axes)
    return centred / (_root_mean_square(centred, axes, 0) + like(x, epsilon))


@operator("LpNormalization")
def lp_norm(x: Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    axes = (axis_of(axis, x.ndim),)
    norm = total(np.abs(x), axes) if p == 1 else np.sqrt(total(x * x, axes))
    return x / np.where(norm == 0, like(x, 1), norm)


@operator("LRN")
def local_response_norm(
    x: Tensor, *, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0, size: int
) -> Tensor:
    if size < 1:
        raise ValueError(f"its size must be positive, got {size}")
    channels = shape_with(x, 2, or_more=True)[1]
    before, after = min((size - 1) // 2, channels), min(size // 2, channels)
    squares = np.pad(x * x, [(0, 0), (before, after), *[(0, 0)] * (x.ndim - 2)])
    nearby = squares[:, :channels]
    for first in range(1, before + after + 1):
        nearby = nearby + squares[:, first : first + channels]
    base = nearby * (alpha / size) + bias
    if bias <= 0 or alpha < 0:  # the base may have no logarithm
        return x * base**-beta
    return x * np.exp(np.log(base) * -beta)  # these have kernels, unlike a power


def _normalised(x: Tensor, axes: Ints, epsilon: float) -> Tensor:
    if x.dtype == np.float32:
        return normalise(x, axes, epsilon)
    centred = _centred(x, axes)
    return centred / _root_mean_square(centred, axes, epsilon)


def _centred(x: Tensor, axes: Ints) -> Tensor:
    """`x` less its mean. One of its own values goes first, since flat data's mean may be a rounding off."""
    offsets = x - x[tuple(slice(1 if axis in axes else None) for axis in range(x.ndim))]
    return offsets - average(offsets, axes)


def _root_mean_square(x: Tensor, axes: Ints, epsilon: float) -> Tensor:
    return np.sqrt(average(x * x, axes) + like(x, epsilon))
