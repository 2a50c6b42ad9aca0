"""NumPy's ufuncs on traced arrays. In float32 the common ones have kernels."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._checks.arrays import FLOAT32
from .._ops.arithmetic import Arithmetic
from .._ops.fallback import Numpy
from .._ops.products import Dense, Product
from .._weights.frozen import frozen
from .symbols import Value, probe

_FORMULAS = {
    getattr(np, name): Arithmetic(name)
    for name in ("add", "subtract", "multiply", "divide", "maximum", "minimum")
}
_CURVES = {
    getattr(np, name): Arithmetic("copy", curve=name) for name in ("tanh", "log", "exp", "log1p", "expm1")
}
_SPELLINGS: dict[Any, Callable[[Any], Any]] = {
    np.negative: lambda x: x * np.float32(-1),
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: np.float32(1) / x,
}
_POWERS: dict[float, Callable[[Any], Any]] = {0.5: np.sqrt, 2: lambda x: x * x, 3: lambda x: x * x * x}


def _stand_in(x: Any) -> Any:
    """One element, which NumPy promotes as it would `x`."""
    return np.zeros((1,) * x.ndim, x.dtype) if isinstance(x, Value) or np.ndim(x) else x


def _gives_float32(ufunc: np.ufunc, inputs: Sequence[Any]) -> bool:
    """Whether the traced inputs are float32 and not empty, and the constants would be converted to that."""
    if any(x.dtype != FLOAT32 or 0 in x.shape for x in inputs if isinstance(x, Value)):
        return False
    if all(getattr(x, "dtype", None) == FLOAT32 and 0 not in x.shape for x in inputs):
        return True
    return all(np.size(x) for x in inputs if not isinstance(x, Value)) and (
        probe(ufunc, [_stand_in(x) for x in inputs]).dtype == FLOAT32
    )


def clamp(x: Value, low: float, high: float) -> Any:
    return x.record(Arithmetic("copy", (low, high)), [x])


def bound_of(value: Any, x: Value) -> float | None:
    """A constant's value, if it can be one end of a clamp of `x`."""
    if isinstance(value, Value) or np.size(value) != 1 or np.ndim(value) > x.ndim:
        return None
    bound = float(np.asarray(value).item())
    return None if math.isnan(bound) else bound


def _with_kernel(ufunc: np.ufunc, traced: Value, inputs: Sequence[Any]) -> Any:
    if ufunc in _SPELLINGS:
        return _SPELLINGS[ufunc](traced)
    if ufunc is np.power:
        power = bound_of(inputs[1], traced)
        return _POWERS[power](traced) if power in _POWERS else None
    if ufunc in (np.maximum, np.minimum):
        bound = bound_of(inputs[inputs[0] is traced], traced)
        if bound is not None:
            return clamp(traced, bound, math.inf) if ufunc is np.maximum else clamp(traced, -math.inf, bound)
    floats = [x if isinstance(x, Value) else np.asarray(x, FLOAT32) for x in inputs]
    return traced.record(_FORMULAS.get(ufunc) or _CURVES[ufunc], floats)


def _product(traced: Value, a: Any, b: Any) -> Any:
    if not _gives_float32(np.multiply, (a, b)):
        return traced.in_numpy(np.matmul, [a, b])
    if isinstance(b, np.ndarray) and b.ndim == 2:
        Product().shape(a.shape, b.shape)  # for its error
        return traced.record(Dense.of(frozen(b.T, FLOAT32), np.zeros(b.shape[1], FLOAT32)), [a])
    return traced.record(Product(), [x if isinstance(x, Value) else np.asarray(x, FLOAT32) for x in (a, b)])


_WITH_KERNELS = {*_FORMULAS, *_CURVES, *_SPELLINGS, np.power}


def call_ufunc(traced: Value, ufunc: np.ufunc, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    """`traced` is one of the inputs."""
    inputs = [np.asarray(x) if isinstance(x, list | tuple) else x for x in inputs]
    if ufunc is np.matmul and not options:
        return _product(traced, *inputs)
    if ufunc in _WITH_KERNELS and not options and _gives_float32(ufunc, inputs):
        result = _with_kernel(ufunc, traced, inputs)
        if result is not None:
            return result

    # Python's own numbers stay as they are, since an array of one would promote differently.
    is_array = [not isinstance(x, int | float | complex) or isinstance(x, np.generic) for x in inputs]
    numbers = [None if array else x for x, array in zip(inputs, is_array, strict=True)]
    arrays = [x for x, array in zip(inputs, is_array, strict=True) if array]

    def function(*values: Any) -> Any:
        given = iter(values)
        return ufunc(*[next(given) if number is None else number for number in numbers], **options)

    if ufunc.signature:
        return traced.in_numpy(function, arrays, ufunc)
    dtype = probe(function, [_stand_in(x) for x in arrays]).dtype

    def checked(*values: Any) -> Any:
        result = function(*values)
        if result.dtype != dtype:  # NumPy 1 promotes by the value of an operand that has no axes
            raise TypeError(
                f"np.{ufunc.__name__} gave {dtype} when traced, and {result.dtype} for these values; "
                "give its operands one dtype with astype"
            )
        return result

    shape = np.broadcast_shapes(*[np.shape(x) for x in arrays])
    return traced.record(Numpy(checked, ufunc, shape, dtype, is_pointwise=True), arrays)
