"""Arithmetic, comparisons and logic"""

import functools
from collections.abc import Callable
from typing import Literal

import numpy as np

from ..._checks.shapes import broadcast_shapes
from ..._graph import is_traced
from ..model import MAX_ELEMENTS, Array, check_size
from .common import cast, like, same_dtype
from .steps import numpy_step
from .table import Flag, Tensor, operator

_UNARY = {
    "Abs": np.abs,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "BitwiseNot": np.invert,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Floor": np.floor,
    "IsNaN": np.isnan,
    "Log": np.log,
    "Log1p": np.log1p,
    "Not": np.logical_not,
    "Round": np.rint,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Sqrt": np.sqrt,
    "Tan": np.tan,
    "Tanh": np.tanh,
}
_BINARY = {
    "Add": np.add,
    "And": np.logical_and,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Mul": np.multiply,
    "Or": np.logical_or,
    "Sub": np.subtract,
    "Xor": np.logical_xor,
}
_VARIADIC = {"Max": np.maximum, "Min": np.minimum, "Sum": np.add}


def _combine(ufunc: np.ufunc, a: Tensor, b: Tensor) -> Tensor:
    same_dtype(a, b)
    if not (is_traced(a) or is_traced(b)) and a.size * b.size > MAX_ELEMENTS:  # before it is allocated
        check_size(broadcast_shapes(a.shape, b.shape))
    return ufunc(a, b)


def _unary(ufunc: np.ufunc) -> Callable[..., Tensor]:
    return lambda x: ufunc(x)


def _binary(ufunc: np.ufunc) -> Callable[..., Tensor]:
    return lambda a, b: _combine(ufunc, a, b)


def _variadic(ufunc: np.ufunc) -> Callable[..., Tensor]:
    return lambda *operands: functools.reduce(_binary(ufunc), operands)


for _ufuncs, _function_of in (_UNARY, _unary), (_BINARY, _binary), (_VARIADIC, _variadic):
    for _name, _ufunc in _ufuncs.items():
        operator(_name)(_function_of(_ufunc))


@operator("Mean")
def mean(*operands: Tensor) -> Tensor:
    return _variadic(np.add)(*operands) / like(operands[0], len(operands))


@operator("Neg")
def negative(x: Tensor) -> Tensor:
    return x * like(x, -1)  # a product joins the layer before it


@operator("Reciprocal")
def reciprocal(x: Tensor) -> Tensor:
    return like(x, 1) / x


@operator("Div")
def divide(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype.kind == "f":
        return _combine(np.divide, a, b)
    return np.floor_divide(a - _combine(np.fmod, a, b), b)  # integers round towards zero


@operator("Mod")
def modulo(a: Tensor, b: Tensor, *, fmod: Flag = 0) -> Tensor:
    return _combine(np.fmod if fmod else np.remainder, a, b)


@operator("Pow")
def power(x: Tensor, exponent: Tensor) -> Tensor:
    if x.dtype.kind == "f" and not is_traced(exponent) and exponent.size == 1 and exponent.ndim <= x.ndim:
        match exponent.item():  # those of norms and of GELU, which have kernels this way
            case 0.5:
                return np.sqrt(x)
            case 1:
                return x
            case 2:
                return x * x
            case 3:
                return x * x * x
    # A constant exponent takes the type of `x`, if that loses nothing.
    if not is_traced(exponent) and np.array_equal(cast(exponent, x.dtype), exponent):
        exponent = cast(exponent, x.dtype)
    if "f" not in (x.dtype.kind, exponent.dtype.kind):
        shape = check_size(broadcast_shapes(x.shape, exponent.shape))
        return numpy_step(_integer_power, x, exponent, shape=shape)
    common = x.dtype if x.dtype == exponent.dtype else np.float64
    return cast(_combine(np.power, cast(x, common), cast(exponent, common)), x.dtype)


def _integer_power(x: Array, exponent: Array) -> Array:
    """A negative power is a fraction, which rounds to 0, unless its base is 1 or -1."""
    powers = np.power(x.astype(np.uint64), exponent.astype(np.uint64))  # wrapping keeps signs and parity
    return np.where((exponent < 0) & (np.abs(x) != 1), like(x, 0), powers.astype(x.dtype))


@operator("BitShift")
def bit_shift(x: Tensor, places: Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    return _combine(np.left_shift if direction == "LEFT" else np.right_shift, x, places)


@operator("IsInf")
def is_infinite(x: Tensor, *, detect_negative: Flag = 1, detect_positive: Flag = 1) -> Tensor:
    return np.isinf(x) & np.where(x > 0, bool(detect_positive), bool(detect_negative))


@operator("Where")
def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    same_dtype(a, b)
    check_size(broadcast_shapes(condition.shape, a.shape, b.shape))
    return np.where(condition, a, b)
