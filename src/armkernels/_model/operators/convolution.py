"""Convolution"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._checks import arrays
from ..._core import MAX_REACH
from ..._graph import is_traced
from ..._ops.conv_transpose import MAX_STRIDE, TransposedConvolution, transposed_filters
from ..._ops.convolution import Convolution
from ..._planner.geometry import Slide
from ..._weights.epilogue import NOTHING
from ..._weights.filters import Filters
from ..._weights.weight import Weight
from ..model import Array, check_size
from .common import per_channel
from .steps import numpy_step
from .sums import summing
from .table import Ints, Tensor, operator
from .weights import as_array, as_function, once
from .windows import AutoPad, Window, as_images, halves

_SAME = {"SAME_UPPER": "same", "SAME_LOWER": "same_lower"}  # paddings that follow the input's size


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
    window = conv_window(x, weight, auto_pad, dilations, group, kernel_shape, pads, strides)
    return convolve(window, auto_pad, group, x, weight, bias)


def convolve(
    window: Window, auto_pad: AutoPad, group: int, x: Tensor, weight: Tensor, bias: Tensor
) -> Tensor:
    if x.ndim > 4 or x.dtype != np.float32:
        step = summing(
            functools.partial(_conv_in_numpy, window, auto_pad, group), math.prod(weight.shape[1:])
        )
    elif is_traced(weight):
        step = functools.partial(_conv_by_computed, window, auto_pad, group)
    else:
        layer = once(_convolution, window, auto_pad, group, weight, None if is_traced(bias) else bias)
        return _biased(as_images(layer, x), bias if is_traced(bias) else None)
    shape = x.shape[0], weight.shape[0], *_output_size(window, auto_pad, x.shape[2:])
    return _biased(numpy_step(step, x, as_array(weight), shape=shape, dtype=x.dtype), bias)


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
    if output_shape:  # which leaves the input's size no freedom
        spare = [
            (int(size[i]) - 1) * steps[i] + window.spans[i] + extra[i] - output_shape[i - rank]
            for i in range(rank)
        ]
        window = window._replace(padding=halves([max(0, n) for n in spare], auto_pad))
        extra = tuple(extra[i] + max(0, -spare[i]) for i in range(rank))
    elif auto_pad in _SAME:
        totals = [max(0, window.spans[i] + extra[i] - steps[i]) for i in range(rank)]
        window = window._replace(padding=halves(totals, auto_pad))
    elif auto_pad == "VALID":
        window = window._replace(padding=((0, 0),) * rank)

    too_far = any(extra[i] >= max(steps[i], window.dilations[i]) for i in range(rank))
    if rank > 2 or too_far or is_traced(weight) or x.dtype != np.float32:
        terms = weight.shape[0] // group * math.prod(window.kernel)
        by_taps = summing(functools.partial(_spread_in_numpy, window, extra, group), terms)
        result = [
            (size[i] - 1) * steps[i] + window.spans[i] + extra[i] - sum(window.padding[i])
            for i in range(rank)
        ]
        if any(n < 1 for n in result):
            raise ValueError(f"its pads {window.padding} leave nothing of its result")
        shape = x.shape[0], weight.shape[1] * group, *result
        return _biased(numpy_step(by_taps, x, as_array(weight), shape=shape, dtype=x.dtype), bias)
    layer = once(_transposed, window, extra, group, weight, None if is_traced(bias) else bias)
    return _biased(as_images(layer, x), bias if is_traced(bias) else None)


def conv_window(
    x: Tensor,
    weight: Tensor,
    auto_pad: AutoPad,
    dilations: Ints,
    group: int,
    kernel_shape: Ints,
    pads: Ints,
    strides: Ints,
) -> Window:
    window = Window.of(x, _kernel(weight, kernel_shape), strides, dilations, pads)
    if group < 1 or weight.shape[0] % group or weight.shape[1] * group != x.shape[1]:
        raise ValueError(f"its weight, in {group} group(s), does not fit {x.shape[1]} channels")
    return window if auto_pad in ("NOTSET", "") else window._replace(padding=((0, 0),) * (x.ndim - 2))


def _kernel(weight: Tensor, kernel_shape: Ints) -> Ints:
    if kernel_shape and kernel_shape != weight.shape[2:]:
        raise ValueError(f"its kernel_shape {kernel_shape} is not its weight's")
    return tuple(map(int, weight.shape[2:]))  # never free: steps keep the window


def _output_size(window: Window, auto_pad: AutoPad, size: Ints) -> Ints:
    reaches = [
        n - 1 if auto_pad in _SAME else n + sum(sides) - span
        for n, sides, span in zip(size, window.padding, window.spans, strict=True)
    ]
    if any(reach < 0 for reach in reaches):
        raise ValueError(f"its kernel spans {window.spans}, which is more than its padded input")
    return tuple(reach // stride + 1 for reach, stride in zip(reaches, window.strides, strict=True))


def _biased(y: Tensor, bias: Tensor) -> Tensor:
    return y if bias is None else y + per_channel(bias, y)


def _for_kernels(window: Window, weight: Weight, most_stride: int) -> tuple[Window, Weight]:
    """Both in two dimensions, and within the kernels' limits."""
    window = window.in_2d()
    if not weight.size:
        raise ValueError(f"its weight must have no empty axis, got {weight.shape}")
    reach = max(*window.spans, *window.dilations, *window.padding[0], *window.padding[1])
    if max(window.strides) > most_stride or reach > MAX_REACH:
        raise ValueError(
            f"its strides may be {most_stride} at most, and its pads, dilations and span {MAX_REACH}"
        )
    if weight.dtype != np.float32:
        weight = Weight.of(arrays.cast(weight.values(), arrays.FLOAT32))
    return window, weight.reshape((*weight.shape[:2], *window.kernel))


def _bias(bias: Weight | None, count: int) -> Array:
    if bias is None:
        return np.zeros(count, np.float32)
    return arrays.cast(arrays.per_channel(bias.stored, "its bias", count), arrays.FLOAT32)


def convolution_of(
    window: Window, auto_pad: AutoPad, groups: int, weight: Weight, bias: Weight | None
) -> Convolution:
    window, weight = _for_kernels(window, weight, MAX_REACH)
    geometry: Any = window.strides, window.dilations, _SAME.get(auto_pad, window.padding)
    return Convolution(False, Filters(weight, _bias(bias, weight.shape[0]), groups), NOTHING, *geometry)


def _convolution(*arguments: Any) -> Callable[[Tensor], Tensor]:
    return as_function(convolution_of(*arguments))


def _transposed(
    window: Window, extra: Ints, groups: int, weight: Weight, bias: Weight | None
) -> Callable[[Tensor], Tensor]:
    window, weight = _for_kernels(window, weight, MAX_STRIDE)
    filters = transposed_filters(weight, _bias(bias, weight.shape[1] * groups), groups)
    down, across = (
        Slide(k, stride, dilation, *cuts) for k, stride, dilation, cuts in zip(*window, strict=True)
    )
    rows, columns = (0, *extra)[-2:]
    return as_function(TransposedConvolution(False, filters, NOTHING, (down, across), (rows, columns)))


def _conv_by_computed(window: Window, auto_pad: AutoPad, groups: int, x: Array, weight: Array) -> Tensor:
    return as_images(_convolution(window, auto_pad, groups, Weight.of(weight), None), x)


def _conv_in_numpy(window: Window, auto_pad: AutoPad, groups: int, x: Array, weight: Array) -> Array:
    views = window.auto_padded(auto_pad, x.shape[2:]).views(x, 0)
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
