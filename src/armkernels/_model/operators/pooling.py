"""Pooling"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core import MAX_REACH
from ..._ops.pooling import avg_pool2d, max_pool2d
from ..._ops.reductions import global_avg_pool2d
from ..._sizes import derive
from ..model import Array, check_size
from .common import PICKED, cast, check_indices, checked_indices, fits_into, ints, like, picking
from .steps import numpy_step
from .sums import average, summing
from .table import Flag, Ints, Known, Tensor, operator
from .windows import AutoPad, Window, as_images


@operator("MaxPool", results=2)
def max_pool(
    x: Tensor,
    *,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    dilations: Ints = (),
    kernel_shape: Ints,
    pads: Ints = (),
    storage_order: Flag = 0,
    strides: Ints = (),
    result_count: int,
) -> Tensor:
    """Runs in NumPy with dilations or in three dimensions, and so do its indices."""
    window = Window.of(x, kernel_shape, strides, dilations, pads).auto_padded(auto_pad, x.shape[2:])
    ceil = _rounds_up(ceil_mode, auto_pad)
    if x.dtype in PICKED and _has_kernel(window):
        y = _by_kernel(max_pool2d, x, window, ceil_mode=ceil)
    else:
        y = _in_numpy(_maxima, x, window, ceil)
    if result_count == 1:
        return y
    return y, _in_numpy(functools.partial(_places, storage_order), x, window, ceil, np.int64)


@operator("AveragePool")
def average_pool(
    x: Tensor,
    *,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    count_include_pad: Flag = 0,
    dilations: Ints = (),
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    """Runs in NumPy with dilations or in three dimensions."""
    window = Window.of(x, kernel_shape, strides, dilations, pads).auto_padded(auto_pad, x.shape[2:])
    ceil = _rounds_up(ceil_mode, auto_pad)
    if x.dtype == np.float32 and _has_kernel(window):
        return _by_kernel(avg_pool2d, x, window, ceil_mode=ceil, count_include_pad=count_include_pad)

    def means(x: Array, window: Window) -> Tensor:
        wide = _overhanging(window, x.shape, ceil)
        sums, counted = _sums(wide, x), np.ones((1, 1, *x.shape[2:]), x.dtype)
        if count_include_pad:  # but never the overhang
            counted = np.pad(counted, ((0, 0), (0, 0), *window.padding), constant_values=1)
            overhang = ((0, far[1] - near[1]) for far, near in zip(wide.padding, window.padding, strict=True))
            wide = wide._replace(padding=tuple(overhang))
        return cast(sums / _sums(wide, counted), x.dtype)

    return numpy_step(means, x, window, shape=_pooled_shape(x, window, ceil))


@operator("LpPool")
def lp_pool(
    x: Tensor,
    *,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    dilations: Ints = (),
    kernel_shape: Ints,
    p: int = 2,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    """Runs in NumPy."""
    window = Window.of(x, kernel_shape, strides, dilations, pads).auto_padded(auto_pad, x.shape[2:])

    def norms(window: Window, x: Array) -> Tensor:
        return cast(_sums(window, np.abs(x) ** like(x, p)) ** like(x, 1 / p), x.dtype)

    return _in_numpy(norms, x, window, _rounds_up(ceil_mode, auto_pad))


@operator("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    if x.ndim == 4 and x.dtype == np.float32:
        return global_avg_pool2d(x)
    return average(x, tuple(range(2, x.ndim)))


@operator("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return max_pool(x, kernel_shape=x.shape[2:], result_count=1)


@operator("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    """Runs in NumPy."""
    return lp_pool(x, kernel_shape=x.shape[2:], p=p)


@operator("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Known | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    """Runs in NumPy. Indices count through `output_shape`, as in ONNX Runtime and PyTorch."""
    window = Window.of(x, kernel_shape, strides, (), pads)
    size = [
        (n - 1) * stride + kernel - sum(sides)
        for n, stride, kernel, sides in zip(
            x.shape[2:], window.strides, kernel_shape, window.padding, strict=True
        )
    ]
    shape = check_size((*x.shape[:2], *size) if output_shape is None else ints(output_shape))

    check_indices(indices, math.prod(shape))
    fits_into(x, indices.shape)

    def unpool(x: Array, indices: Array, shape: Ints) -> Array:
        y = np.zeros(math.prod(shape), x.dtype)
        y[checked_indices(indices, y.size)] = x
        return y.reshape(shape)

    return numpy_step(unpool, x, indices, shape, shape=shape)


def _rounds_up(ceil_mode: int, auto_pad: AutoPad) -> bool:
    return bool(ceil_mode) and not auto_pad.startswith("SAME")  # which fixes the size by itself


def _has_kernel(window: Window) -> bool:
    no_window_is_empty = all(
        n < k for sides, k in zip(window.padding, window.kernel, strict=True) for n in sides
    )
    is_near = all(n <= MAX_REACH for n in (*window.kernel, *window.strides))
    return len(window.kernel) <= 2 and window.spans == window.kernel and no_window_is_empty and is_near


def _by_kernel(pool: Tensor, x: Tensor, window: Window, **options: int) -> Tensor:
    kernel, strides, _, padding = window.in_2d()
    pool = functools.partial(pool, kernel_size=kernel, stride=strides, padding=padding, **options)
    return as_images(pool if x.dtype == np.float32 else functools.partial(picking, pool), x)


def _in_numpy(
    pool: Callable[[Window, Array], Tensor], x: Tensor, window: Window, ceil: bool, dtype: Any = None
) -> Tensor:
    def step(x: Array, window: Window) -> Tensor:
        return pool(_overhanging(window, x.shape, ceil), x)

    return numpy_step(step, x, window, shape=_pooled_shape(x, window, ceil), dtype=dtype)


def _pooled_shape(x: Tensor, window: Window, ceil: bool) -> Ints:
    return *x.shape[:2], *derive(_pooled_size, window, x.shape, ceil)


def _pooled_size(window: Window, shape: Ints, ceil: bool) -> Ints:
    sides = _overhanging(window, shape, ceil).padding
    padded = check_size((*shape[:2], *(n + sum(both) for n, both in zip(shape[2:], sides, strict=True))))[2:]
    if any(n < span for n, span in zip(padded, window.spans, strict=True)):
        raise ValueError(f"its window, {window.spans}, is larger than its padded input, {padded}")
    return tuple(
        (n - span) // by + 1 for n, span, by in zip(padded, window.spans, window.strides, strict=True)
    )


def _overhanging(window: Window, shape: Ints, ceil: bool) -> Window:
    """The window, with `ceil_mode` turned into more padding at the far ends."""
    if not ceil:
        return window
    padding = []
    for n, stride, span, (before, after) in zip(
        shape[2:], window.strides, window.spans, window.padding, strict=True
    ):
        last_start = -(-(before + n + after - span) // stride) * stride
        if last_start >= before + n:  # a window must not start in the far padding
            last_start -= stride
        padding.append((before, max(after, last_start + span - before - n)))
    return window._replace(padding=tuple(padding))


def _lowest(x: Array) -> float:
    return -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min


def _maxima(window: Window, x: Array) -> Tensor:
    return window.views(x, _lowest(x)).max(axis=tuple(range(2 - x.ndim, 0)))


def _sums(window: Window, x: Array) -> Tensor:
    taps = tuple(range(2 - x.ndim, 0))
    return summing(lambda x: window.views(x, 0).sum(axis=taps), math.prod(window.kernel))(x)


def _places(column_major: int, window: Window, x: Array) -> Array:
    """Where each window's first maximum is in the flattened `x`."""
    numbers = np.arange(x.size, dtype=np.int64)
    if column_major:
        numbers = numbers.reshape(*x.shape[:2], *x.shape[:1:-1]).transpose(0, 1, *range(x.ndim - 1, 1, -1))
    values, places = (
        views.reshape(*views.shape[: x.ndim], math.prod(window.kernel))
        for views in (window.views(x, _lowest(x)), window.views(numbers.reshape(x.shape), -1))
    )
    is_best = (values == values.max(axis=-1, keepdims=True)) | (values != values)
    first = (is_best & (places >= 0)).argmax(axis=-1)  # the padding may tie, but is no place
    return np.take_along_axis(places, first[..., None], -1)[..., 0]
