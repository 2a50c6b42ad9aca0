"""Activations"""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

import armkernels as ak

from ..._graph import is_traced
from ..._ops import activate, leak
from ..model import Array
from .common import axis_of, cast, fits_into, in_float32, like
from .steps import numpy_step
from .table import Tensor, operator


def _activated(x: Tensor, spec: Any) -> Tensor:
    return in_float32(lambda x: activate(x, spec), x)


@operator("Relu")
def relu(x: Tensor) -> Tensor:
    return activate(x, "relu") if x.dtype == np.float32 else np.maximum(x, like(x, 0))


@operator("Clip")
def clip(x: Tensor, min: Tensor = None, max: Tensor = None) -> Tensor:
    low, high = (None if limit is None else cast(limit, x.dtype).reshape(()) for limit in (min, max))
    if low is not None and high is not None and not (is_traced(low) or is_traced(high)) and low <= high:
        return np.clip(x, low, high)
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


@operator("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return _activated(x, ("leaky_relu", alpha))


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
    return cast(np.where(x < -lambd, x + bias, np.where(x > lambd, x - bias, like(x, 0))), x.dtype)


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
    return relu(x) + (np.exp(np.minimum(x, like(x, 0))) - like(x, 1)) * like(x, alpha)


@operator("Selu")
def selu(x: Tensor, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Tensor:
    return elu(x, alpha=alpha) * like(x, gamma)


@operator("Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return relu(x) + (np.exp(np.minimum(x, like(x, 0)) / like(x, alpha)) - like(x, 1)) * like(x, alpha)


@operator("Softplus")
def softplus(x: Tensor) -> Tensor:
    minus_magnitude = np.minimum(x, x * like(x, -1))  # so that exp never overflows
    return relu(x) + np.log(np.exp(minus_magnitude) + like(x, 1))


@operator("Softsign")
def softsign(x: Tensor) -> Tensor:
    return x / (np.abs(x) + like(x, 1))


@operator("Mish")
def mish(x: Tensor) -> Tensor:
    # tanh(log(1 + e)) is n / (n + 2) for n = e * (e + 2). Past 20 that is 1, and n would soon overflow.
    e = np.exp(np.minimum(x, like(x, 20)))
    n = e * (e + like(x, 2))
    return x * (n / (n + like(x, 2)))


def _softmax(x: Tensor, axis: int) -> Tensor:
    return in_float32(lambda x: ak.softmax(x, axis), x)


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    def logarithms(x: Array) -> Tensor:
        shifted = x - x.max(axis=axis, keepdims=True)
        # The largest term, 1, is left out of the sum, where it would swallow the small ones.
        is_top = shifted == 0
        rest = (np.exp(shifted) - is_top).sum(axis=axis, keepdims=True)
        return shifted - np.log1p(rest + (is_top.sum(axis=axis, keepdims=True) - 1).astype(x.dtype))

    return numpy_step(logarithms, x)


def _hardmax(x: Tensor, axis: int) -> Tensor:
    def mark(x: Array) -> Array:
        y = np.zeros_like(x)
        np.put_along_axis(y, np.expand_dims(x.argmax(axis), axis), 1, axis)
        return y

    return numpy_step(mark, x)


def _enter_both_meanings(name: str, function: Callable[[Tensor, int], Tensor]) -> None:
    @operator(name)
    def over_all_later_axes(x: Tensor, *, axis: int = 1) -> Tensor:
        axis = axis_of(axis, x.ndim)
        length = math.prod(x.shape[axis:])
        if length == x.shape[axis]:
            return over_one_axis(x, axis=axis)
        return over_one_axis(x.reshape((*x.shape[:axis], length))).reshape(x.shape)

    @operator(name, since=13)
    def over_one_axis(x: Tensor, *, axis: int = -1) -> Tensor:
        return function(x, axis_of(axis, x.ndim)) if x.size else x


_enter_both_meanings("Softmax", _softmax)
_enter_both_meanings("LogSoftmax", _log_softmax)
_enter_both_meanings("Hardmax", _hardmax)
