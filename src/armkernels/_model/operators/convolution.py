"""Convolution"""

import functools
import math
from typing import Any

import numpy as np

import armkernels as ak

from ..._graph import is_traced
from ..model import Array, check_size
from .common import per_channel
from .steps import numpy_step
from .sums import summing
from .table import Ints, Tensor, operator
from .windows import AutoPad, Window, as_images, halves


@operator("Conv")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    """Runs in NumPy in three dimensions. Computed weights are packed at every call."""
    window = Window.of(x, _kernel(weight, kernel_shape), strides, dilations, pads)
    window = window.auto_padded(auto_pad, x.shape[2:])
    if group < 1 or weight.shape[0] % group or weight.shape[1] * group != x.shape[1]:
        raise ValueError(f"its weight, in {group} group(s), does not fit {x.shape[1]} channels")
    if x.ndim > 4 or x.dtype != np.float32:
        by_taps = summing(functools.partial(_conv_in_numpy, window, group), math.prod(weight.shape[1:]))
        return _biased(numpy_step(by_taps, x, weight), bias)
    if is_traced(weight):
        return _biased(numpy_step(functools.partial(_conv, window, group), x, weight), bias)
    if is_traced(bias):
        return _biased(_conv(window, group, x, weight), bias)
    return _conv(window, group, x, weight, bias)


@operator("ConvTranspose")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    """Runs in NumPy in three dimensions, and with weights that are computed."""
    window = Window.of(x, _kernel(weight, kernel_shape), strides, dilations, pads)
    if group < 1 or weight.shape[0] % group or weight.shape[0] != x.shape[1]:
        raise ValueError(f"its weight, in {group} group(s), does not fit {x.shape[1]} channels")
    rank = x.ndim - 2
    extra = output_padding or (0,) * rank
    if len(extra) != rank or min(extra) < 0 or len(output_shape) not in (0, rank, rank + 2):
        raise ValueError(f"its output_padding {extra} or output_shape {output_shape} is not for {rank} axes")
    size, steps = x.shape[2:], window.strides
    whole = [(size[i] - 1) * steps[i] + window.spans[i] + extra[i] for i in range(rank)]
    if output_shape or auto_pad.startswith("SAME"):
        wanted = output_shape[-rank:] or [size[i] * steps[i] for i in range(rank)]
        window = window._replace(
            padding=halves([max(0, whole[i] - wanted[i]) for i in range(rank)], auto_pad)
        )
        if output_shape:
            extra = tuple(extra[i] + max(0, wanted[i] - whole[i]) for i in range(rank))
    elif auto_pad == "VALID":
        window = window._replace(padding=((0, 0),) * rank)

    too_far = any(extra[i] >= max(steps[i], window.dilations[i]) for i in range(rank))
    if rank > 2 or too_far or is_traced(weight) or x.dtype != np.float32:
        terms = weight.shape[0] // group * math.prod(window.kernel)
        by_taps = summing(functools.partial(_spread_in_numpy, window, extra, group), terms)
        return _biased(numpy_step(by_taps, x, weight), bias)
    window = window.in_2d()
    layer = ak.ConvTranspose2d(
        weight.reshape(*weight.shape[:2], *window.kernel),
        None if is_traced(bias) else bias,
        stride=window.strides,
        padding=window.padding,
        output_padding=(0, *extra)[-2:],
        dilation=window.dilations,
        groups=group,
    )
    return _biased(as_images(layer, x), bias if is_traced(bias) else None)


def _kernel(weight: Tensor, kernel_shape: Ints) -> Ints:
    if kernel_shape and kernel_shape != weight.shape[2:]:
        raise ValueError(f"its kernel_shape {kernel_shape} is not its weight's")
    return tuple(weight.shape[2:])


def _biased(y: Tensor, bias: Tensor) -> Tensor:
    return y if bias is None else y + per_channel(bias, y)


def _conv(window: Window, groups: int, x: Tensor, weight: Array, bias: Array | None = None) -> Tensor:
    window = window.in_2d()
    layer = ak.Conv2d(
        weight if weight.ndim == 4 else weight.reshape(*weight.shape[:2], *window.kernel),
        bias,
        stride=window.strides,
        padding=window.padding,
        dilation=window.dilations,
        groups=groups,
    )
    return as_images(layer, x)


def _conv_in_numpy(window: Window, groups: int, x: Array, weight: Array) -> Array:
    views = window.views(x, 0)
    size = views.shape[2 : x.ndim]
    filters = weight.reshape(groups, -1, *weight.shape[1:])
    y = np.zeros((len(x), *filters.shape[:2], math.prod(size)), x.dtype)
    for tap in np.ndindex(window.kernel):
        at: Any = ..., *tap
        y += filters[at] @ views[at].reshape(len(x), groups, weight.shape[1], y.shape[3])
    return y.reshape(len(x), len(weight), *size)


def _spread_in_numpy(window: Window, extra: Ints, groups: int, x: Array, weight: Array) -> Array:
    """A transposed convolution by its definition: each tap adds a copy of the image to the result."""
    size, axes = x.shape[2:], range(x.ndim - 2)
    reach = [(size[i] - 1) * window.strides[i] + 1 for i in axes]
    whole = [reach[i] + window.spans[i] - 1 + extra[i] for i in axes]
    if any(sum(window.padding[i]) >= whole[i] for i in axes):
        raise ValueError(f"its pads {window.padding} leave nothing of {tuple(whole)}")
    y = np.zeros(check_size((len(x), weight.shape[1] * groups, *whole)), x.dtype)
    filters = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
    pixels = x.reshape(len(x), groups, filters.shape[2], math.prod(size))
    planes = slice(None), slice(None)
    for tap in np.ndindex(window.kernel):
        at: Any = ..., *tap
        first = [tap[i] * window.dilations[i] for i in axes]
        place = planes + tuple(slice(first[i], first[i] + reach[i], window.strides[i]) for i in axes)
        y[place] += (filters[at] @ pixels).reshape(*y.shape[:2], *size)
    return y[planes + tuple(slice(window.padding[i][0], whole[i] - window.padding[i][1]) for i in axes)]
