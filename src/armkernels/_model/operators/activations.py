"""Activations"""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from ..._checks.shapes import always_equal
from ..._graph import is_traced
from ..._ops import activate, leak
from ..._ops.reductions import softmax
from ..model import Array
from .common import axis_of, cast, fits_into, like, single
from .steps import numpy_step
from .sums import total
from .table import Tensor, operator


def _of_each(function: Callable[[float], float]) -> Callable[[Array], Array]:
    return np.vectorize(function, otypes=[np.float64])


def _logistic(x: Array) -> Tensor:
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))


# The kernels' curves, for the types that have no kernels.
_IN_FLOAT64: dict[str, Callable[[Array], Tensor]] = {
    "erf": _of_each(math.erf),
    "gelu": _of_each(lambda x: x / 2 * math.erfc(-x / math.sqrt(2))),
    "gelu_tanh": lambda x: x * _logistic(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
    "hardswish": lambda x: x * (np.clip(x + 3, 0, 6) / 6),
    "sigmoid": _logistic,
    "silu": lambda x: x * _logistic(x),
}


def _activated(x: Tensor, curve: str) -> Tensor:
    if x.dtype == np.float32:
        return activate(x, curve)
    return cast(numpy_step(_IN_FLOAT64[curve], cast(x, np.float64), shape=x.shape), x.dtype)


@operator("Relu")
def relu(x: Tensor) -> Tensor:
    return activate(x, "relu") if x.dtype == np.float32 else np.maximum(x, like(x, 0))


@operator("Clip")
def clip(x: Tensor, min: Tensor = None, max: Tensor = None) -> Tensor:
    low, high = (None if limit is None else cast(single(limit), x.dtype).reshape(()) for limit in (min, max))
    if low is not None and high is not None and not (is_traced(low) or is_traced(high)) and low <= high:
        return np.clip(x, low, high)
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


@operator("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return activate(x, ("leaky_relu", alpha)) if x.dtype == np.float32 else prelu(x, like(x, alpha))


@operator("PRelu")
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    fits_into(slope, x.shape)
    if x.dtype == np.float32 and not is_traced(slope):
        return leak(x, cast(slope, np.float32))
    return relu(x) + np.minimum(x, like(x, 0)) * slope


@operator("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return np.where(x > like(x, alpha), x, like(x, 0))


@operator("Shrink")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    # A whole bias keeps integers out of floating point.
    step = np.asarray(bias).astype(x.dtype) if x.dtype.kind == "f" or bias % 1 == 0 else bias
    return cast(np.where(x < -lambd, x + step, np.where(x > lambd, x - step, like(x, 0))), x.dtype)


@operator("Sigmoid")
def sigmoid(x: Tensor) -> Tensor:
    return _activated(x, "sigmoid")


@operator("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return np.clip(x * like(x, alpha) + like(x, beta), like(x, 0), like(x, 1))


@operator("HardSwish")
def hard_swish(x: Tensor) -> Tensor:
    return _activated(x, "hardswish")


@operator("Swish")
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return _activated(x, "silu") if alpha == 1 else x * sigmoid(x * like(x, alpha))


@operator("Gelu")
def gelu(x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    return _activated(x, "gelu" if approximate == "none" else "gelu_tanh")


@operator("Erf")
def erf(x: Tensor) -> Tensor:
    return _activated(x, "erf")


@operator("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    if not math.isfinite(alpha):  # the product would spoil the positive values too
        raise ValueError(f"its alpha must be finite, got {alpha}")
    return relu(x) + np.expm1(np.minimum(x, like(x, 0))) * like(x, alpha)


@operator("Selu")
def selu(x: Tensor, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Tensor:
    return elu(x, alpha=alpha) * like(x, gamma)


@operator("Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return relu(x) + np.expm1(np.minimum(x, like(x, 0)) / like(x, alpha)) * like(x, alpha)


@operator("Softplus")
def softplus(x: Tensor) -> Tensor:
    minus_magnitude = np.minimum(x, x * like(x, -1))  # so that exp never overflows
    return relu(x) + np.log1p(np.exp(minus_magnitude))


@operator("Softsign")
def softsign(x: Tensor) -> Tensor:
    return x / (np.abs(x) + like(x, 1))


@operator("Mish")
def mish(x: Tensor) -> Tensor:
    # tanh(log(1 + e)) is n / (n + 2) for n = e * (e + 2). Past 20 that is 1, and n would soon overflow.
    e = np.exp(np.minimum(x, like(x, 20)))
    n = e * (e + like(x, 2))
    return x * (n / (n + like(x, 2)))


def softmax_along(x: Tensor, axis: int) -> Tensor:
    def shares(x: Array) -> Tensor:
        powers = np.exp(x - x.max(axis=axis, keepdims=True))
        return powers / total(powers, (axis,))

    return softmax(x, axis) if x.dtype == np.float32 else numpy_step(shares, x, shape=x.shape)


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    shifted, zero, one = x - x.max(axis=axis, keepdims=True), like(x, 0), like(x, 1)
    # The largest term, 1, is summed apart, since it would swallow the small ones.
    near_top = np.maximum(shifted + one, zero)
    rest = total(np.exp(shifted) - near_top, (axis,)) + (total(near_top, (axis,)) - one)
    return shifted - np.log1p(np.maximum(rest, zero))


def _hardmax(x: Tensor, axis: int) -> Tensor:
    def mark(x: Array) -> Array:
        y = np.zeros_like(x)
        np.put_along_axis(y, np.expand_dims(x.argmax(axis), axis), 1, axis)
        return y

    return numpy_step(mark, x, shape=x.shape)


def _enter_both_meanings(name: str, function: Callable[[Tensor, int], Tensor]) -> None:
    @operator(name)
    def over_all_later_axes(x: Tensor, *, axis: int = 1) -> Tensor:
        axis = axis_of(axis, x.ndim)
        length = math.prod(x.shape[axis:])
        if always_equal(length, x.shape[axis]):
            return over_one_axis(x, axis=axis)
        return over_one_axis(x.reshape((*x.shape[:axis], length))).reshape(x.shape)

    @operator(name, since=13)
    def over_one_axis(x: Tensor, *, axis: int = -1) -> Tensor:
        if x.dtype.kind != "f":
            raise TypeError(f"its input must be of floats, got {x.dtype}")
        return function(x, axis_of(axis, x.ndim)) if x.size else x


_enter_both_meanings("Softmax", softmax_along)
_enter_both_meanings("LogSoftmax", _log_softmax)
_enter_both_meanings("Hardmax", _hardmax)
