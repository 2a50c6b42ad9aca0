"""Reductions"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._checks.shapes import reduced
from ..._graph import is_traced
from ..model import Array
from .common import along, axes_of, axis_of, broadcast, cast, ints, like, one_int
from .steps import numpy_step
from .sums import average, summing, total
from .table import Flag, Ints, Known, Tensor, operator


def _extreme(reduce: Callable[..., Tensor], x: Tensor, **options: Any) -> Tensor:
    if x.size:
        return reduce(x, **options)
    # NumPy has no maximum of nothing. ONNX's is the type's lowest value.
    kind = x.dtype.kind
    limits = (-np.inf, np.inf) if kind == "f" else (0, 1) if kind == "b" else _integer_limits(x)
    return broadcast(
        like(x, limits[reduce is np.min]), reduced(x.shape, options["axis"], options["keepdims"])
    )


def _integer_limits(x: Tensor) -> tuple[int, int]:
    return np.iinfo(x.dtype).min, np.iinfo(x.dtype).max


def _in_one_step(function: Callable[..., Tensor], x: Tensor, axis: Ints, keepdims: bool) -> Tensor:
    shape = reduced(x.shape, axis, keepdims)
    return numpy_step(lambda x: function(x, axis, keepdims).astype(x.dtype), x, shape=shape)


def _mean(x: Tensor, **options: Any) -> Tensor:
    if not x.size:
        return np.sum(x, **options)  # undefined; these are ONNX Runtime's zeros
    if x.dtype.kind == "f":
        return average(x, **options)
    return _in_one_step(_integer_mean, x, **options)


def _integer_mean(x: Array, axis: Ints, keepdims: bool) -> Tensor:
    """Rounded towards zero. Neither sum can overflow, and float64 would lose the low bits."""
    x = cast(x, np.uint64 if x.dtype.kind == "u" else np.int64)
    count = like(x, math.prod(x.shape[i] for i in axis))
    wholes, rests = (part.sum(axis, keepdims=keepdims) for part in np.divmod(x, count))
    floor = wholes + rests // count
    return floor + ((floor < 0) & (rests % count != 0))


def _length(x: Tensor, **options: Any) -> Tensor:
    x = x if x.dtype.kind == "f" else cast(x, np.float64)  # an integer's square may not fit its type
    return np.sqrt(total(x * x, **options))


def _log_sum_exp(x: Array, axis: Ints, keepdims: Any) -> Tensor:
    return np.logaddexp.reduce(x.astype(np.float64), axis, keepdims=keepdims, initial=-np.inf)


_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "ReduceL1": lambda x, **options: total(np.abs(x), **options),
    "ReduceL2": _length,
    "ReduceLogSum": lambda x, **options: np.log(total(x, **options)),
    "ReduceLogSumExp": lambda x, **options: _in_one_step(_log_sum_exp, x, **options),
    "ReduceMax": lambda x, **options: _extreme(np.max, x, **options),
    "ReduceMean": _mean,
    "ReduceMin": lambda x, **options: _extreme(np.min, x, **options),
    "ReduceProd": np.prod,
    "ReduceSum": total,
    "ReduceSumSquare": lambda x, **options: total(x * x, **options),
}


def _enter_reduction(name: str, function: Callable[..., Tensor]) -> None:
    @operator(name)
    def reduce(
        x: Tensor, axes: Known | None = None, *, keepdims: Flag = 1, noop_with_empty_axes: Flag = 0
    ) -> Tensor:
        listed = () if axes is None else axes_of(ints(axes), x.ndim)
        if not listed and not noop_with_empty_axes:
            listed = tuple(range(x.ndim))
        return cast(function(x, axis=listed, keepdims=bool(keepdims)), x.dtype)


def _enter_search(name: str, function: Callable[..., Tensor]) -> None:
    @operator(name)
    def search(x: Tensor, *, axis: int = 0, keepdims: Flag = 1, select_last_index: Flag = 0) -> Tensor:
        axis = axis_of(axis, x.ndim)
        if select_last_index:
            found = x.shape[axis] - 1 - function(x[along(axis, slice(None, None, -1))], axis=axis)
        else:
            found = function(x, axis=axis)
        return cast(np.expand_dims(found, axis) if keepdims else found, np.int64)


for _name, _function in _REDUCTIONS.items():
    _enter_reduction(_name, _function)
_enter_search("ArgMax", np.argmax)
_enter_search("ArgMin", np.argmin)


@operator("CumSum")
def cumulative_sum(x: Tensor, axis: Known, *, exclusive: Flag = 0, reverse: Flag = 0) -> Tensor:
    summed = axis_of(one_int(axis), x.ndim)
    if is_traced(x) and x.dtype == np.float32 and x.size:
        x = np.flip(x, summed) if reverse else x
        if exclusive:
            widths = [(int(i == summed), 0) for i in range(x.ndim)]
            x = np.pad(x, widths)[along(summed, slice(x.shape[summed]))]
        return np.flip(np.cumsum(x, summed), summed) if reverse else np.cumsum(x, summed)

    def accumulate(x: Array) -> Array:
        y = np.zeros_like(x)
        source, target = (np.moveaxis(a, summed, 0)[:: -1 if reverse else 1] for a in (x, y))
        target[exclusive:] = source[: len(source) - exclusive].cumsum(axis=0)
        return y

    return numpy_step(lambda x: summing(accumulate, x.shape[summed])(x), x, shape=x.shape)
