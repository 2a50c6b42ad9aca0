"""What ONNX Runtime's quantiser adds in its QOperator format, and its optimiser to dynamic models"""

from collections.abc import Callable
from typing import Literal

import numpy as np

from ..model import OLDEST_OPSET
from .activations import leaky_relu, sigmoid
from .common import fits_into, like
from .matrices import gemm
from .pooling import average_pool, global_average_pool
from .quantised import (
    dequantise,
    dequantise_weight,
    dequantize_linear,
    dynamic_quantize_linear,
    matmul_integer,
    quantise,
    quantize_linear,
)
from .shapes import concat
from .table import Flag, Ints, Tensor, find, operator
from .windows import AutoPad

# These took 16-bit integers before ONNX's own did.
operator("com.microsoft.QuantizeLinear")(quantize_linear)
operator("com.microsoft.DequantizeLinear", folds=False)(dequantize_linear)


def _or_zero(zero_point: Tensor, x: Tensor) -> Tensor:
    return like(x, 0) if zero_point is None else zero_point


@operator("com.microsoft.QGemm")
def qgemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    c: Tensor = None,
    y_scale: Tensor = None,
    y_zero: Tensor = None,
    *,
    alpha: float = 1.0,
    transA: Flag = 0,
    transB: Flag = 0,
) -> Tensor:
    bias = None if c is None else dequantise(c, a_scale * b_scale, None, -1)
    left, right = dequantise(a, a_scale, a_zero), dequantise_weight(b, b_scale, b_zero, 0 if transB else 1)
    y = gemm(left, right, bias, alpha=alpha, beta=alpha, transA=transA, transB=transB)
    return y if y_scale is None else quantise(y, y_scale, _or_zero(y_zero, a))


@operator("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor = None,
    b_zero: Tensor = None,
    bias: Tensor = None,
) -> Tensor:
    sums = matmul_integer(a, b, a_zero, b_zero).astype(np.float32)
    y = sums * fits_into(a_scale * b_scale, sums.shape)
    return y if bias is None else y + fits_into(bias, y.shape)


@operator("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    a: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor = None, bias: Tensor = None
) -> Tensor:
    integers, scale, zero_point = dynamic_quantize_linear(a)
    return matmul_integer_to_float(integers, b, scale, b_scale, zero_point, b_zero, bias)


def _enter_binary(name: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @operator(name)
    def binary(
        a: Tensor,
        a_scale: Tensor,
        a_zero: Tensor,
        b: Tensor,
        b_scale: Tensor,
        b_zero: Tensor,
        y_scale: Tensor,
        y_zero: Tensor = None,
    ) -> Tensor:
        y = function(dequantise(a, a_scale, a_zero), dequantise(b, b_scale, b_zero))
        return quantise(y, y_scale, _or_zero(y_zero, a))


_enter_binary("com.microsoft.QLinearAdd", np.add)
_enter_binary("com.microsoft.QLinearMul", np.multiply)


@operator("com.microsoft.QLinearSigmoid")
def qlinear_sigmoid(
    x: Tensor, x_scale: Tensor, x_zero: Tensor, y_scale: Tensor, y_zero: Tensor = None
) -> Tensor:
    return quantise(sigmoid(dequantise(x, x_scale, x_zero)), y_scale, _or_zero(y_zero, x))


@operator("com.microsoft.QLinearLeakyRelu")
def qlinear_leaky_relu(
    x: Tensor, x_scale: Tensor, x_zero: Tensor, y_scale: Tensor, y_zero: Tensor = None, *, alpha: float = 0.01
) -> Tensor:
    return quantise(leaky_relu(dequantise(x, x_scale, x_zero), alpha=alpha), y_scale, _or_zero(y_zero, x))


@operator("com.microsoft.QLinearSoftmax")
def qlinear_softmax(
    x: Tensor, x_scale: Tensor, x_zero: Tensor, y_scale: Tensor, y_zero: Tensor, *, axis: int = -1, opset: int
) -> Tensor:
    softmax = find("Softmax", max(opset, OLDEST_OPSET)).function
    return quantise(softmax(dequantise(x, x_scale, x_zero), axis=axis), y_scale, y_zero)


@operator("com.microsoft.QLinearGlobalAveragePool")
def qlinear_global_average_pool(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    *,
    channels_last: Literal[0] = 0,
) -> Tensor:
    return quantise(global_average_pool(dequantise(x, x_scale, x_zero)), y_scale, y_zero)


@operator("com.microsoft.QLinearAveragePool")
def qlinear_average_pool(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    channels_last: Literal[0] = 0,
    count_include_pad: Flag = 0,
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    y = average_pool(
        dequantise(x, x_scale, x_zero),
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    return quantise(y, y_scale, _or_zero(y_zero, x))


@operator("com.microsoft.QLinearConcat")
def qlinear_concat(y_scale: Tensor, y_zero: Tensor, *triples: Tensor, axis: int) -> Tensor:
    parts = zip(triples[::3], triples[1::3], triples[2::3], strict=True)
    return quantise(concat(*(dequantise(*part) for part in parts), axis=axis), y_scale, y_zero)
