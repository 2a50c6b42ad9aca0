"""Channel-wise scale and bias."""

import functools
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
from ._geometry import LINE, Images
from ._runtime import threads_for

_ONE, _MINUS_ZERO = np.array(1, np.float32), np.array(-0.0, np.float32)  # these change no value's bits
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
    scales = _ONE if scale is None else parameters(scale, "scale")
    biases = _MINUS_ZERO if bias is None else parameters(bias, "bias")
    channels, plane, scale_shape, bias_shape = _check_shapes(
        x.shape, scales.shape, biases.shape, channels_last
    )
    parsed = parse_activation(activation, channels)
    addend = residual_for(residual, x.shape)
    result = destination(out, x.shape)
    if out is not None:
        refuse_overlap(out, "x", x, may_be_out=True)
        refuse_overlap(out, "residual", addend, may_be_out=True)
        refuse_overlap(out, "scale", scale)
        refuse_overlap(out, "bias", bias)
    if result.size:
        addend = None if addend is None else dense(addend)
        _run(dense(x), scales.reshape(scale_shape), biases.reshape(bias_shape), parsed, addend, plane, result)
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
    refuse_overlap(out, "bias", bias)
    if result.size:
        _run(None, biases, biases, IDENTITY, None, math.prod(sizes[axis + 1 :]), result)
    return deliver(result, out)


@functools.lru_cache(maxsize=256)
def _check_shapes(x: Shape, scale: Shape, bias: Shape, channels_last: bool) -> tuple[int, int, Shape, Shape]:
    """The channels, the values in a row that share a channel, and each parameter as (1 or N, 1 or C)."""
    if not 2 <= len(x) <= 4:
        raise ValueError(f"x must be (N, C), or images of 3 or 4 axes, got shape {x}")
    images = Images.of((*x, 1, 1), False) if len(x) == 2 else Images.of(x, channels_last)
    samples, channels = images.samples, images.channels
    pooled = images._replace(height=1, width=1).shape(3 if len(x) == 3 else 4, channels_last)

    def as_matrix(name: str, shape: Shape) -> Shape:
        if shape in ((), (channels,), (1, channels), pooled[-3:], (1, *pooled[-3:])):
            return 1, channels if shape else 1
        if shape in ((samples, channels), pooled):
            return samples, channels
        shapes = f"{(channels,)}, {(samples, channels)} or {pooled}"
        raise ValueError(f"{name} must be a scalar or have shape {shapes}, got {shape}")

    plane = 1 if channels_last else images.height * images.width
    return channels, plane, as_matrix("scale", scale), as_matrix("bias", bias)


@functools.lru_cache(maxsize=256)
def _plan_runs(
    count: int, samples: int, period: int, plane: int, threads: int
) -> tuple[_core.ScaleAddPlan, Shape]:
    """Makes the kernel's runs long. Also gives the parameters' layout: (samples, repeats, period, spread)."""
    size = count // samples
    if period == 1:
        plane = size
    # Planes shorter than a line become channels, and few channels repeat until they fill lines.
    spread = plane if plane < LINE and size > plane * period else 1
    short = plane == spread and period * plane < _SHORT_RUN and size > LINE * _SHORT_RUN
    repeats = LINE * max(1, LINE // (period * plane)) if short else 1
    plan = {
        "samples": samples,
        "sample_size": size,
        "period": repeats * period * spread,
        "plane": plane // spread,
        "threads": threads,
    }
    if size == period * plane:  # the samples' parameters run on as their values do
        plan |= {"samples": 1, "sample_size": count, "period": samples * period}
    return _core.ScaleAddPlan(plan), (samples, repeats, period, spread)


def _laid_out(values: Floats, layout: Shape) -> Floats:
    if values.size == math.prod(layout):
        return values
    full = np.empty(layout, np.float32)
    full[...] = values[:, None, :, None]
    return full


def _run(
    x: Floats | None,
    scales: Floats,
    biases: Floats,
    activation: Activation,
    residual: Floats | None,
    plane: int,
    out: Floats,
) -> None:
    slopes = activation.slopes
    period = max(scales.shape[1], biases.shape[1], 1 if slopes is None else len(slopes))
    samples = max(len(scales), len(biases))
    plan, layout = _plan_runs(out.size, samples, period, plane, threads_for(2 * out.nbytes))
    if slopes is not None:
        activation = activation._replace(slopes=_laid_out(slopes[None], layout))
    plan.run(x, _laid_out(scales, layout), _laid_out(biases, layout), activation, residual, out)
