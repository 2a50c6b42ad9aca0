"""NumPy's ufuncs on traced arrays. In float32 the common ones have kernels."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._checks.arrays import FLOAT32
from .._checks.shapes import broadcast_shapes
from .._ops.arithmetic import Arithmetic
from .._ops.fallback import Numpy
from .._ops.products import Dense, Product
from .._sizes import Size, SizeArray, derive, holds_sizes, present
from .._weights.frozen import frozen
from .symbols import Value, node_of_sizes, pinned, probe, stand_in

_FORMULAS = {
    getattr(np, name): Arithmetic(name)
    for name in ("add", "subtract", "multiply", "divide", "maximum", "minimum")
}
_CURVES = {
    getattr(np, name): Arithmetic("copy", curve=name)
    for name in ("tanh", "log", "exp", "log1p", "expm1", "sin", "cos")
}
_SPELLINGS: dict[Any, Callable[[Any], Any]] = {
    np.negative: lambda x: x * np.float32(-1),
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: np.float32(1) / x,
}
_POWERS: dict[float, Callable[[Any], Any]] = {0.5: np.sqrt, 2: lambda x: x * x, 3: lambda x: x * x * x}


def _gives_float32(ufunc: np.ufunc, inputs: Sequence[Any]) -> bool:
    """Whether the traced inputs are float32 and not empty, and the constants would be converted to that."""
    if any(x.dtype != FLOAT32 or 0 in x.shape for x in inputs if isinstance(x, Value)):
        return False
    if all(getattr(x, "dtype", None) == FLOAT32 and 0 not in x.shape for x in inputs):
        return True
    return all(np.size(present(x)) for x in inputs if not isinstance(x, Value)) and (
        probe(ufunc, [stand_in(present(x)) for x in inputs]).dtype == FLOAT32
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
        shape = Product().shape(np.shape(a), np.shape(b))
        return traced.step(np.matmul, [a, b], shape, probe(np.matmul, [stand_in(a), stand_in(b)]).dtype)
    if isinstance(b, np.ndarray) and b.ndim == 2:
        Product().shape(a.shape, b.shape)  # for its error
        return traced.record(Dense.of(frozen(b.T, FLOAT32), np.zeros(b.shape[1], FLOAT32)), [a])
    return traced.record(Product(), [x if isinstance(x, Value) else np.asarray(x, FLOAT32) for x in (a, b)])


_WITH_KERNELS = {*_FORMULAS, *_CURVES, *_SPELLINGS, np.power}


def _dtype_of(ufunc: np.ufunc, *stand_ins: Any) -> np.dtype[Any]:
    return probe(ufunc, stand_ins).dtype


def _with_size(traced: Value, ufunc: np.ufunc, a: Any, b: Any) -> Any:
    """One operand is a free size, and the other is `traced`."""
    size = b if a is traced else a
    if ufunc is not np.ldexp and _gives_float32(ufunc, (a, b)):
        operand = type(traced)(node_of_sizes(size, FLOAT32), traced.trace)
        return ufunc(a, operand) if a is traced else ufunc(operand, b)
    dtype = derive(_dtype_of, ufunc, stand_in(a), stand_in(b))  # it may depend on the size, or not fit it
    function = ufunc if a is traced else lambda x, size: ufunc(size, x)
    return traced.step(function, [traced], traced.shape, dtype, (size,), ufunc)


def call_ufunc(traced: Value, ufunc: np.ufunc, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    """`traced` is one of the inputs."""
    if any([type(x) is Size or type(x) is SizeArray for x in inputs]):
        inputs = [
            type(traced)(traced.node_of(x), traced.trace) if type(x) is SizeArray else x for x in inputs
        ]
        if len(inputs) == 2 and holds_sizes(inputs) and not options and not ufunc.signature:
            return _with_size(traced, ufunc, *inputs)
        inputs = pinned(inputs)
    inputs = [
        x if isinstance(x, Value | int | float | complex | np.generic) else np.asarray(x) for x in inputs
    ]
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

    def with_numbers(*values: Any) -> Any:
        given = iter(values)
        return ufunc(*[next(given) if number is None else number for number in numbers], **options)

    function: Callable[..., Any] = ufunc if all(is_array) and not options else with_numbers
    if ufunc.signature:
        return traced.in_numpy(function, arrays, ufunc)
    dtype = probe(function, [stand_in(x) for x in arrays]).dtype

    def checked(*values: Any) -> Any:
        result = function(*values)
        if result.dtype != dtype:  # NumPy 1 promotes by the value of an operand that has no axes
            raise TypeError(
                f"np.{ufunc.__name__} gave {dtype} when traced, and {result.dtype} for these values; "
                "give its operands one dtype with astype"
            )
        return result

    shapes = [np.shape(x) for x in arrays]
    step = function if all(shapes) else checked
    return traced.record(Numpy(step, ufunc, broadcast_shapes(*shapes), dtype, is_pointwise=True), arrays)
