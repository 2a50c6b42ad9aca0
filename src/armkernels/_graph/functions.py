"""NumPy's functions on traced arrays.

Each here has NumPy's signature, and returns None to leave a call to NumPy.
"""

import inspect
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from .._checks.arguments import integer
from .._checks.arrays import FLOAT32, Shape
from .._ops.moves import Concatenate, Reshape, Transpose, permutation
from .._ops.pad import pad2d
from .._ops.reductions import Maximum, Mean
from .symbols import Value, needs_values
from .ufuncs import bound_of, clamp

# Their results' shapes follow from their arguments' shapes, so they can be NumPy steps.
_IN_NUMPY = """
    all amax amin any append argmax argmin argpartition argsort around atleast_3d average broadcast_to clip
    column_stack concatenate convolve copy correlate cross cumprod cumsum diag diagonal diff digitize dot
    dstack einsum flip fliplr flipud full_like hstack imag inner interp isclose isin isneginf isposinf kron
    max mean median min nan_to_num nanmax nanmean nanmin nansum norm outer pad partition percentile prod ptp
    quantile ravel real repeat reshape roll rot90 round round_ searchsorted select sort stack std sum take
    take_along_axis tensordot tile trace tril triu var vstack where
""".split()  # noqa: SIM905
_SIZED_BY_LATER_ARGUMENTS = "broadcast_to", "diag", "diagonal", "pad", "repeat", "reshape", "tile"
_LONG_SUM = 256  # terms; NumPy's error grows with their number, unless they happen to be contiguous


def _axes(axis: Any, rank: int) -> Shape:
    given = range(rank) if axis is None else axis if isinstance(axis, tuple | list) else [axis]
    axes = tuple(sorted(integer(a, "axis", -rank, rank - 1) % rank for a in given))
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis must not repeat, got {axis}")
    return axes


def _reshaped(x: Value, shape: Shape, *, needs_dense: bool = False) -> Any:
    """NumPy copies where it has to merge axes that don't lie so. `ravel` copies whatever is not dense."""
    cuts, new_cuts = ({1, *itertools.accumulate(sizes, operator.mul)} for sizes in (x.shape, shape))
    is_view = x.is_dense or (cuts <= new_cuts and not needs_dense)
    step = operator.methodcaller("reshape", shape) if is_view else None
    result = x.record(Reshape(shape), [x]).as_view_of(x, step)
    result.is_dense, result.is_scalar = x.is_dense, x.is_scalar and not shape
    return result


def _as_numpy_reshapes(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that only changes a shape: NumPy works out which, on an array without memory."""

    def reshape(a: Value, *arguments: Any, **options: Any) -> Any:
        order = next((x for x in (*arguments, *options.values()) if isinstance(x, str)), "C").upper()
        if order in ("A", "K"):
            raise TypeError(f"order {order!r} can't be traced, since the compiler chooses each layout")
        if order != "C":
            return call_in_numpy(a, function, (a, *arguments), options).as_view_of(a)
        shape = function(np.broadcast_to(np.False_, a.shape), *arguments, **options).shape
        return _reshaped(a, shape, needs_dense=function is np.ravel)

    return reshape


def _transpose(a: Value, axes: Any = None) -> Any:
    order = permutation(axes, a.ndim)
    return a.record(Transpose(order), [a]).as_view_of(a, operator.methodcaller("transpose", order))


def _as_numpy_flips(function: Callable[..., Any]) -> Callable[..., Any]:
    def flip(m: Value, *arguments: Any, **options: Any) -> Any:
        result = call_in_numpy(m, function, (m, *arguments), options)
        return (
            result.as_view_of(m, lambda whole: function(whole, *arguments, **options)) if m.ndim else result
        )

    return flip


def _array_of(a: Value, source: Any) -> Any:
    """A new array, even if it has no axes."""
    result = a.record(Reshape(source.shape), [source])
    result.is_scalar = False
    return result


def _as_numpy_transposes(function: Callable[..., Any]) -> Callable[..., Any]:
    def transpose(a: Value, *arguments: Any, **options: Any) -> Any:
        labelled = np.broadcast_to(np.False_, range(a.ndim))  # each axis's size is its number
        return _transpose(a, function(labelled, *arguments, **options).shape)

    return transpose


def _concatenate(arrays: Sequence[Any], axis: Any = 0, **options: Any) -> Any:
    parts = [x if isinstance(x, Value) else np.asarray(x) for x in arrays]
    traced = next((x for x in parts if isinstance(x, Value)), None)
    if options or axis is None or traced is None or len({x.dtype for x in parts}) > 1:
        return None
    return traced.record(Concatenate(_axes(operator.index(axis), traced.ndim)[0]), parts)


def _stack(arrays: Sequence[Any], axis: Any = 0) -> Any:
    return np.concatenate([np.expand_dims(x, axis) for x in arrays], axis)


def _splitter(function: Callable[..., Any]) -> Callable[..., Any]:
    def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
        if isinstance(indices_or_sections, Value):
            needs_values(f"np.{function.__name__} at traced positions")
        (axis,) = _axes(axis, ary.ndim)
        pieces = function(np.arange(ary.shape[axis]), indices_or_sections)
        return [
            ary[(slice(None),) * axis + (slice(p[0], p[-1] + 1) if p.size else slice(0),)] for p in pieces
        ]

    return split


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if np.result_type(a if isinstance(a, Value) else np.asarray(a)) != FLOAT32:
        return None
    if any(not isinstance(end, Value | None) and np.isnan(end).any() for end in (low, high)):
        return None  # NumPy's versions differ on what that means
    if isinstance(a, Value) and a.size:
        ends = [
            bound_of(end, a)
            for end in (-math.inf if low is None else low, math.inf if high is None else high)
        ]
        stand_in = np.zeros((1,) * a.ndim, FLOAT32)
        stays = (
            None not in ends
            and np.result_type(stand_in, *(end for end in (low, high) if end is not None)) == FLOAT32
        )
        if stays and ends[0] is not None and ends[1] is not None and ends[0] <= ends[1]:
            return clamp(a, ends[0], ends[1])
    a = a if low is None else np.maximum(a, low)
    return (a if high is None else np.minimum(a, high)).copy("K")


def _pad(array: Any, pad_width: Any, mode: Any = "constant", constant_values: Any = 0, **options: Any) -> Any:
    if options or mode not in ("constant", "edge", "reflect") or isinstance(constant_values, Value):
        return None
    widths = np.broadcast_to(pad_width, (array.ndim, 2)).tolist()
    usual = np.ndim(constant_values) == 0 and (array.dtype == FLOAT32 or constant_values == 0)
    for layout, height in ("NCHW", array.ndim - 2), ("NHWC", array.ndim - 3):
        if usual and height >= 0 and not np.any(widths[:height] + widths[height + 2 :]):
            return pad2d(array, widths[height : height + 2], mode=mode, value=constant_values, layout=layout)
    return None


def _sum_in_float64(values: Any, axes: Shape) -> Any:
    return np.sum(values, axes, np.float64, keepdims=True).astype(FLOAT32)


def _reducer(function: Callable[..., Any]) -> Callable[..., Any]:
    """Reduces float32 with the axes kept, which is the form that the passes look for."""

    def reduce(a: Any, axis: Any = None, *others: Any, keepdims: bool = False, **options: Any) -> Any:
        usual = isinstance(a, Value) and a.dtype == FLOAT32 and a.size and not others and not options
        if not usual or not (axes := _axes(axis, a.ndim)):
            return None
        if function is np.mean:
            kept = a.record(Mean(axes), [a])
        elif function in (np.max, np.amax):
            kept = a.record(Maximum(axes), [a])
        elif function in (np.var, np.std):
            kept = np.mean(np.square(a - np.mean(a, axes, keepdims=True)), axes, keepdims=True)
            kept = np.sqrt(kept) if function is np.std else kept
        elif math.prod(a.shape[i] for i in axes) > _LONG_SUM:
            kept = a.in_numpy(partial(_sum_in_float64, axes=axes), [a], function, axes)
        else:
            kept = a.in_numpy(partial(function, axis=axes, keepdims=True), [a], function, axes)
        shape = tuple(n for i, n in enumerate(a.shape) if i not in axes)
        return kept if keepdims else a.record(Reshape(shape), [kept])

    return reduce


def _filled(function: Callable[..., Any]) -> Callable[..., Any]:
    """A constant, but traced, so that the function may write into it."""

    def fill(a: Value, *arguments: Any, **options: Any) -> Any:
        values = function(np.broadcast_to(np.zeros((), a.dtype), a.shape), *arguments, **options)
        return _array_of(a, values)

    return fill


_TRACED: dict[Any, Callable[..., Any]] = {
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
    np.result_type: lambda *xs: np.result_type(*[x.dtype if isinstance(x, Value) else x for x in xs]),
    np.copy: lambda a, order="K": _array_of(a, a),
    np.transpose: _transpose,
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.hstack: lambda tup: np.concatenate([np.atleast_1d(x) for x in tup], min(np.ndim(tup[0]), 2) // 2),
    np.vstack: lambda tup: np.concatenate([np.atleast_2d(x) for x in tup]),
    np.clip: _clip,
    np.pad: _pad,
    np.dot: lambda a, b: a @ b if np.ndim(a) >= 1 and np.ndim(b) in (1, 2) else None,
    np.empty_like: _filled(np.zeros_like),
    **{f: _filled(f) for f in (np.zeros_like, np.ones_like)},
    np.atleast_1d: lambda a: a if a.ndim else _reshaped(a, (1,)),
    np.atleast_2d: lambda a: _reshaped(a, (1,) * (2 - a.ndim) + a.shape),
    **{f: _as_numpy_reshapes(f) for f in (np.reshape, np.ravel, np.squeeze, np.expand_dims)},
    **{f: _as_numpy_transposes(f) for f in (np.swapaxes, np.moveaxis, np.rollaxis)},
    **{f: _as_numpy_flips(f) for f in (np.flip, np.fliplr, np.flipud, np.rot90)},
    **{f: _splitter(f) for f in (np.split, np.array_split)},
    **{f: _reducer(f) for f in (np.mean, np.var, np.std, np.sum, np.max, np.amax)},
}


def call_in_numpy(
    traced: Value, function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]
) -> Any:
    """One NumPy step, whose inputs are all the arrays among the arguments."""
    arrays: list[Any] = []

    def hollow(value: Any) -> Callable[[Sequence[Any]], Any]:
        if isinstance(value, list | tuple):
            parts, kind = [hollow(part) for part in value], list if isinstance(value, list) else tuple
            return lambda values: kind(part(values) for part in parts)
        if not isinstance(value, Value | np.ndarray):
            return lambda values: value
        arrays.append(value)
        return operator.itemgetter(len(arrays) - 1)

    positional, named = hollow(arguments), {name: hollow(value) for name, value in options.items()}

    def call(*values: Any) -> Any:
        return function(*positional(values), **{name: fill(values) for name, fill in named.items()})

    return traced.in_numpy(call, arrays, function)


def _holds_traced(value: Any) -> bool:
    return any(map(_holds_traced, value)) if isinstance(value, list | tuple) else isinstance(value, Value)


_signature = cache(inspect.signature)


def _takes(function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]) -> bool:
    try:
        _signature(function).bind(*arguments, **options)
    except TypeError:
        return False
    return True


def call_function(
    traced: Value, function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]
) -> Any:
    options = dict(options)
    out = options.pop("out", None)
    name, own = function.__name__, _TRACED.get(function)
    if name in _SIZED_BY_LATER_ARGUMENTS and _holds_traced([*arguments, *options.values()][1:]):
        needs_values(f"np.{name} of a traced size or constant")
    result = own(*arguments, **options) if own and _takes(own, arguments, options) else None
    if result is None:
        if name not in _IN_NUMPY or (function is np.where and len(arguments) == 1):
            needs_values(f"np.{name} can't be traced: it")
        result = call_in_numpy(traced, function, arguments, options)
    return result if out is None else result.written_to(out)
