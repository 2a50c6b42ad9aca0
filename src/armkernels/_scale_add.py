"""Channel-wise scale and bias."""

import math
import sys
from collections.abc import Sequence
from typing import SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._activations import IDENTITY, Activation, ActivationSpec, parse_activation
from ._arguments import integer, integers, is_channels_last
from ._arrays import (
    Floats,
    Shape,
    deliver,
    dense,
    destination,
    floats,
    parameters,
    per_channel,
    refuse_overlap,
    residual_for,
)
from ._geometry import Images
from ._runtime import threads_for

_LINE = 16  # floats in a cache line
_SHORT_RUN = 64  # floats; the kernel spends as long starting a shorter run as writing it


def scale_add(
    x: ArrayLike,
    scale: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    residual: ArrayLike | None = None,
    activation: ActivationSpec = None,
    layout: str = "NCHW",
    out: Floats | None = None,
) -> Floats:
    """Compute `activation(x * scale + bias + residual)` in one pass. `out` may be `x` or `residual`.

    Parameters
    ----------
    x : images, or (N, C)
    scale, bias : scalar, (C,), (N, C), or shaped as `global_avg_pool2d` returns them

    Examples
    --------
    >>> import armkernels as ak
    >>> ak.scale_add([[1, 2], [3, 4]], [10, -1], 3, activation="relu")
    array([[13.,  1.],
           [33.,  0.]], dtype=float32)
    """
    x, channels_last = floats(x, "x"), is_channels_last(layout)
    if not 2 <= x.ndim <= 4:
        raise ValueError(f"x must be (N, C), or images of 3 or 4 axes, got shape {x.shape}")
    images = Images.dense(*x.shape, 1, 1, True) if x.ndim == 2 else Images.of(x.shape, channels_last)
    pooled = images._replace(height=1, width=1).shape(max(x.ndim, 3), channels_last)
    scales = _per_sample(1 if scale is None else scale, "scale", images, pooled)
    biases = _per_sample(-0.0 if bias is None else bias, "bias", images, pooled)  # adding -0 changes nothing
    parsed = parse_activation(activation, images.channels)
    addend = residual_for(residual, x.shape)
    result = destination(out, x.shape)
    refuse_overlap(out, "x", x, may_be_out=True)
    refuse_overlap(out, "residual", addend, may_be_out=True)
    refuse_overlap(out, "scale", scales)
    refuse_overlap(out, "bias", biases)
    if result.size:
        plane = 1 if channels_last else images.height * images.width
        _run(dense(x), scales, biases, parsed, None if addend is None else dense(addend), plane, result)
    return deliver(result, out)


def expand_bias(
    bias: ArrayLike, shape: Sequence[SupportsIndex], *, axis: int = 1, out: Floats | None = None
) -> Floats:
    """Fill an array of `shape` with `bias`, which runs along `axis`.

    >>> import armkernels as ak
    >>> ak.expand_bias([10, 20], (1, 2, 3))
    array([[[10., 10., 10.],
            [20., 20., 20.]]], dtype=float32)
    """
    sizes = integers(shape, "shape", 0, sys.maxsize)
    if not sizes:
        raise ValueError("shape must have an axis for the bias, got ()")
    axis = integer(axis, "axis", -len(sizes), len(sizes) - 1) % len(sizes)
    biases = per_channel(parameters(bias, "bias"), "bias", sizes[axis]).reshape(1, sizes[axis])
    result = destination(out, sizes)
    refuse_overlap(out, "bias", biases)
    if result.size:
        _run(None, biases, biases, IDENTITY, None, math.prod(sizes[axis + 1 :]), result)
    return deliver(result, out)


def _per_sample(value: ArrayLike, name: str, images: Images, pooled: Shape) -> Floats:
    """As (1, 1), (1, C) or (N, C)."""
    array, samples, channels = parameters(value, name), images.samples, images.channels
    if array.ndim == 0:
        return array.reshape(1, 1)
    if array.shape in ((channels,), (1, channels), (1, *pooled[-3:])):
        return array.reshape(1, channels)
    if array.shape in ((samples, channels), pooled):
        return array.reshape(samples, channels)
    shapes = f"{(channels,)}, {(samples, channels)} or {pooled}"
    raise ValueError(f"{name} must be a scalar or have shape {shapes}, got {array.shape}")


def _run(
    x: Floats | None,
    scales: Floats,
    biases: Floats,
    activation: Activation,
    residual: Floats | None,
    plane: int,
    out: Floats,
) -> None:
    """Lays the 2-D parameters out so that the kernel's runs are long. `plane` values in a row share one."""
    slopes = None if activation.slopes is None else activation.slopes[None]
    samples = max(len(scales), len(biases))
    period = max(scales.shape[1], biases.shape[1], 1 if slopes is None else slopes.shape[1])
    size = out.size // samples
    if period == 1:
        plane = size
    # Planes shorter than a vector become channels, and few channels repeat until they fill lines.
    spread = plane if plane < _LINE and size > plane * period else 1
    short = plane == spread and period * plane < _SHORT_RUN and size > _LINE * _SHORT_RUN
    repeats = _LINE * max(1, _LINE // (period * plane)) if short else 1

    def laid_out(values: Floats) -> Floats:
        if values.shape == (samples, period) and repeats == spread == 1:
            return values
        full = np.empty((samples, repeats, period, spread), np.float32)
        full[...] = values[:, None, :, None]
        return full

    if slopes is not None:
        activation = activation._replace(slopes=laid_out(slopes))
    plan = {
        "samples": samples,
        "sample_size": size,
        "period": repeats * period * spread,
        "plane": plane // spread,
    }
    if size == period * plane and repeats == 1:  # the samples' parameters run on as their values do
        plan |= {"samples": 1, "sample_size": out.size, "period": samples * period}
    plan["threads"] = threads_for(2 * out.nbytes)
    _core.scale_add(plan, x, laid_out(scales), laid_out(biases), activation, residual, out)
