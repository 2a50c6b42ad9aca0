"""Quantised operators"""

# Each is written by its definition: dequantise, the operator in floating point, quantise.
# The compiler then finds what can stay in integers.

from typing import Literal

import numpy as np

from ..._graph import is_traced, numpy_step
from ..._ops import dynamic
from ..._ops import quantised as kernels
from ..._ops.convolution import Convolution
from ..._ops.operation import apply
from ..._ops.products import Dense, Product
from ..._weights.frozen import frozen
from ..._weights.quantised import INT8, QuantisedWeight
from ..._weights.weight import Weight
from ..model import DTYPES
from .common import axis_of, cast, fits_into, like
from .convolution import conv_window, convolution_of, convolve
from .matrices import dense_of, matmul
from .table import Flag, Ints, Tensor, operator
from .weights import as_array, once
from .windows import AutoPad, as_images

_UINT8 = np.dtype(np.uint8)


def quantise(x: Tensor, scale: Tensor, zero_point: Tensor, axis: int = 1) -> Tensor:
    """`x / scale + zero_point`, rounded with ties to even, and saturated to the zero point's type."""
    if is_traced(x) and x.size and (grid := kernels.grid_of(scale, zero_point, zero_point.dtype)):
        return kernels.quantise(cast(x, np.float32), grid, zero_point.dtype)
    limits = np.iinfo(zero_point.dtype)
    steps = np.rint(cast(x, np.float32) / _along(scale, x, axis)) + _along(zero_point, x, axis)
    return np.clip(steps, np.float32(limits.min), np.float32(limits.max)).astype(zero_point.dtype)


def dequantise(x: Tensor, scale: Tensor, zero_point: Tensor = None, axis: int = 1) -> Tensor:
    """`(x - zero_point) * scale`, as float32."""
    return as_array(dequantise_weight(x, scale, zero_point, axis))


def dequantise_weight(x: Tensor, scale: Tensor, zero_point: Tensor = None, axis: int = 1) -> Tensor:
    """The same, but constant bytes become a `QuantisedWeight`."""
    if x.dtype.kind not in "iu":
        raise TypeError(f"a quantised tensor must hold integers, got {x.dtype}")
    if is_traced(x) and x.size and (grid := kernels.grid_of(scale, zero_point, x.dtype)):
        return kernels.dequantise(x, grid)
    if x.ndim > 1 and x.size and x.dtype.itemsize == 1 and not any(map(is_traced, (x, scale, zero_point))):
        zero = np.zeros((), np.float32) if zero_point is None else _along(zero_point, x, axis)
        return once(_quantised_weight, x, _along(scale, x, axis), zero)
    steps = x.astype(np.float32)
    if zero_point is not None:
        steps = steps - _along(zero_point, x, axis)
    return steps * _along(scale, x, axis)


def _quantised_weight(integers: Weight, scales: Weight, zero_points: Weight) -> Weight:
    return QuantisedWeight(integers.stored, scales.stored, zero_points.stored)


def _along(values: Tensor, x: Tensor, axis: int) -> Tensor:
    """A scale or zero point as float32: one for the whole of `x`, or one for each index of an axis.

    In a batch of matrices each may have its own, and then the values have several axes.
    """
    if values.size == 1:
        return cast(values, np.float32).reshape(())
    if values.ndim > 1:
        return fits_into(cast(values, np.float32), x.shape)
    axis = axis_of(axis, x.ndim)
    if values.shape != (x.shape[axis],):
        raise ValueError(f"it needs one scale and zero point, or {x.shape[axis]}; got shape {values.shape}")
    return cast(values, np.float32).reshape(values.shape + (1,) * (x.ndim - 1 - axis))


@operator("QuantizeLinear")
def quantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor = None,
    *,
    axis: int = 1,
    block_size: Literal[0] = 0,
    output_dtype: Literal[0, 2, 3, 4, 5] = 0,
    precision: Literal[0, 1] = 0,
    saturate: Flag = 1,
) -> Tensor:
    """To integers of 8 or 16 bits."""
    if zero_point is None:
        zero_point = np.zeros((), DTYPES.get(output_dtype, np.uint8))
    return quantise(x, scale, zero_point, axis)


@operator("DequantizeLinear", folds=False)  # so that weights stay integers
def dequantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor = None,
    *,
    axis: int = 1,
    block_size: Literal[0] = 0,
    output_dtype: Literal[0, 1, 10] = 0,
) -> Tensor:
    return dequantise_weight(x, scale, zero_point, axis)


@operator("QLinearConv")
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    weight_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    bias: Tensor = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    x, weight = dequantise(x, x_scale, x_zero), dequantise_weight(weight, weight_scale, weight_zero, 0)
    bias = None if bias is None else dequantise(bias, x_scale * weight_scale, None, 0)
    window = conv_window(x, weight, auto_pad, dilations, group, kernel_shape, pads, strides)
    return quantise(convolve(window, auto_pad, group, x, weight, bias), y_scale, y_zero)


@operator("QLinearMatMul")
def qlinear_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
) -> Tensor:
    y = matmul(dequantise(a, a_scale, a_zero, -2), dequantise_weight(b, b_scale, b_zero, -1))
    return quantise(y, y_scale, y_zero, -2)


@operator("DynamicQuantizeLinear", results=3)
def dynamic_quantize_linear(x: Tensor) -> Tensor:
    if is_traced(x) and x.dtype == np.float32 and x.size:
        grid = apply(dynamic.FindGrid(), {"x": x})
        return (
            kernels.flipped_to(_UINT8, apply(kernels.ByGrid(INT8), {"x": x, "grid": grid})),
            numpy_step(dynamic.scale_of, grid, shape=()),
            numpy_step(dynamic.zero_point_of, grid, shape=(), dtype=_UINT8),
        )
    ends = (x.min(), x.max()) if x.size else (like(x, 0),) * 2
    low, high = np.minimum(ends[0], like(x, 0)), np.maximum(ends[1], like(x, 0))
    scale = np.where(high == low, like(x, 1), (high - low) / like(x, 255))
    zero_point = quantise(-low, scale, np.zeros((), np.uint8))
    return quantise(x, scale, zero_point), scale, zero_point


def _steps(x: Tensor, zero_point: Tensor, axis: int) -> Tensor:
    return dequantise_weight(x, np.ones((), np.float32), zero_point, axis)


def _suits_kernels(x: Tensor, zero_point: Tensor, weight: Tensor, filter_axis: int) -> bool:
    """Whether they are bytes with one zero point, and constant bytes with at most one for each filter."""
    return (
        is_traced(x)
        and x.dtype in (INT8, _UINT8)
        and bool(x.size)
        and (zero_point is None or (zero_point.size == 1 and zero_point.dtype == x.dtype))
        and isinstance(weight, QuantisedWeight)
        and weight.zero_points.size == weight.zero_points.shape[filter_axis]
    )


def _integer_sums(layer: Convolution | Dense, x: Tensor, zero_point: Tensor) -> Tensor:
    zero_point = np.zeros((), x.dtype) if zero_point is None else zero_point
    grid = numpy_step(dynamic.grid_of_steps, zero_point, shape=dynamic.GRID_SHAPE, dtype=np.float32)

    def sums(x: Tensor) -> Tensor:
        return apply(dynamic.DynamicLayer(layer, dynamic.INT32), {"x": x, "grid": grid})

    x = kernels.flipped_to(INT8, x)
    return sums(x) if isinstance(layer, Dense) else as_images(sums, x)


def _exact(steps: Tensor) -> Tensor:
    """In float64, where sums of products of bytes are exact."""
    return once(_in_float64, steps) if isinstance(steps, Weight) else steps.astype(np.float64)


def _in_float64(weight: Weight) -> Tensor:
    return frozen(weight.values(), np.dtype(np.float64))


def _wrapped(sums: Tensor) -> Tensor:
    """As sums in int32 wrap round. From a float, each CPU would saturate in its own way."""
    return sums.astype(np.int64).astype(np.int32)


@operator("ConvInteger")
def conv_integer(
    x: Tensor,
    weight: Tensor,
    x_zero: Tensor = None,
    weight_zero: Tensor = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    """Runs in NumPy in three dimensions, and with weights that are computed."""
    weight = _steps(weight, weight_zero, 0)
    window = conv_window(x, weight, auto_pad, dilations, group, kernel_shape, pads, strides)
    if x.ndim <= 4 and _suits_kernels(x, x_zero, weight, 0):
        return _integer_sums(once(convolution_of, window, auto_pad, group, weight, None), x, x_zero)
    return _wrapped(convolve(window, auto_pad, group, _exact(_steps(x, x_zero, 1)), _exact(weight), None))


@operator("MatMulInteger")
def matmul_integer(a: Tensor, b: Tensor, a_zero: Tensor = None, b_zero: Tensor = None) -> Tensor:
    """Runs in NumPy unless `B` is a constant matrix and `A` has one zero point."""
    b = _steps(b, b_zero, -1)
    if b.ndim == 2 and _suits_kernels(a, a_zero, b, 1):
        Product().shape(a.shape, b.shape)  # for its error
        return _integer_sums(once(dense_of, b), a, a_zero)
    return _wrapped(matmul(_exact(_steps(a, a_zero, -2)), _exact(b)))
