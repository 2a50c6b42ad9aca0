"""NumPy's functions on traced arrays.

Each here has NumPy's signature, and returns None to leave a call to NumPy.
"""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._checks.arrays import FLOAT32, Shape
from .._checks.shapes import (
    always_equal,
    as_shape,
    as_size,
    broadcasts_to,
    reduced,
    reshaped,
)
from .._ops.gather import take
from .._ops.moves import Broadcast, Concatenate, Reshape, Transpose, permutation
from .._ops.pad import pad2d
from .._ops.reductions import CumulativeSum, Maximum, Mean, Sum
from .._sizes import Size, present, smaller
from .numpy_calls import call_in_numpy, sorted_axes, takes
from .symbols import Value, needs_values, pinned, stand_in
from .ufuncs import bound_of, clamp

# Their results' shapes follow from their arguments' shapes, so they can be NumPy steps.
_IN_NUMPY = """
    all amax amin any append argmax argmin argpartition argsort around atleast_3d average clip
    column_stack concatenate convolve copy correlate cross cumprod cumsum diag diagonal diff digitize dot
    dstack einsum flip fliplr flipud full_like hstack imag inner interp isclose isin isneginf isposinf kron
    max mean median min nan_to_num nanmax nanmean nanmin nansum norm outer pad partition percentile prod ptp
    quantile ravel real repeat reshape roll rot90 round round_ searchsorted select sort stack std sum take
    take_along_axis tensordot tile trace tril triu var vstack where
""".split()  # noqa: SIM905
_SIZED_BY_LATER_ARGUMENTS = "broadcast_to", "diag", "diagonal", "pad", "repeat", "reshape", "tile"
_FEW_AXES = 32  # every NumPy allows so many


def _only_splits(shape: Shape, new_shape: Shape) -> bool:
    """Whether no axes are merged. A no is always safe, so it makes no condition."""
    cuts, new_cuts = ([1, *itertools.accumulate(sizes, operator.mul)] for sizes in (shape, new_shape))
    if type(cuts[-1]) is int and type(new_cuts[-1]) is int and cuts[-1]:
        return set(cuts) <= set(new_cuts)
    cuts = [cut for cut in cuts if not any([cut is other for other in new_cuts])]
    by_value = {present(cut): cut for cut in new_cuts}
    return all(present(cut) in by_value for cut in cuts) and all(
        cut == by_value[present(cut)] for cut in cuts
    )


def _reshaped(x: Value, shape: Shape, *, needs_dense: bool = False) -> Any:
    """NumPy copies where it has to merge axes that don't lie so. `ravel` copies whatever is not dense."""
    if len(shape) > _FEW_AXES:
        np.empty((0,) * len(shape))  # for NumPy's limit, which depends on its version
    is_view = x.is_dense or (not needs_dense and _only_splits(x.shape, shape))
    result = x.record(Reshape(shape), [x]).as_view_of(x, (np.reshape, shape) if is_view else None)
    result.is_dense, result.is_scalar = x.is_dense, x.is_scalar and not shape
    return result


def _reshape(
    a: Value,
    shape: Any = None,
    order: Any = "C",
    *,
    newshape: Any = None,
    copy: Any = None,
    ravels: bool = False,
) -> Any:
    shape, order = reshaped(a.shape, as_shape(newshape if shape is None else shape)), (order or "C").upper()
    if order in ("A", "K"):
        raise TypeError(f"order {order!r} can't be traced, since the compiler chooses each layout")
    if order == "C":
        result = _reshaped(a, shape, needs_dense=ravels)
    else:
        result = call_in_numpy(a, np.reshape, (a, shape), {"order": order}).as_view_of(a)
    return result.copy() if copy else result


def _squeeze(a: Value, axis: Any = None) -> Any:
    axes = tuple([i for i, n in enumerate(a.shape) if n == 1]) if axis is None else sorted_axes(axis, a.ndim)
    if any(a.shape[i] != 1 for i in axes):
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return _reshaped(a, reduced(a.shape, axes, False))


def _expand_dims(a: Value, axis: Any) -> Any:
    sizes, is_new = iter(a.shape), np.expand_dims(np.empty((0,) * a.ndim), axis).shape
    return _reshaped(a, tuple([new or next(sizes) for new in is_new]))


def _broadcast_to(array: Value, shape: Any, subok: bool = False) -> Any:
    shape = as_shape(shape)
    if any(n < 0 for n in shape) or not broadcasts_to(array.shape, shape):
        raise ValueError(f"an array of shape {array.shape} could not be broadcast to {shape}")
    return array.record(Broadcast(shape), [array]).as_view_of(array)


def _tile(A: Any, reps: Any) -> Any:
    counts = as_shape(reps)
    if any(count < 0 for count in counts):
        raise ValueError("negative dimensions are not allowed")
    pairs = itertools.zip_longest(A.shape[::-1], counts[::-1], fillvalue=1)
    result = A.step(np.tile, [A], tuple([size * count for size, count in pairs])[::-1], A.dtype, (counts,))
    result.is_scalar = False
    return result


def _take(a: Any, indices: Any, axis: Any = None) -> Any:
    if type(indices) is Size:
        indices = type(a)(a.node_of(indices), a.trace)
    a, indices = (x if isinstance(x, Value) else np.asarray(x) for x in (a, indices))
    if indices.dtype.kind not in "iu" or not np.can_cast(indices.dtype, np.intp):
        return None
    if axis is None or not a.ndim:
        a, axis = a.reshape((a.size,)), 0
    return take(a, indices, sorted_axes(operator.index(axis), a.ndim)[0])


def _cumsum(a: Any, axis: Any = None) -> Any:
    if a.dtype != FLOAT32 or not a.ndim:
        return None
    if axis is None:
        a, axis = a.reshape((a.size,)), 0
    return a.record(CumulativeSum(sorted_axes(operator.index(axis), a.ndim)[0]), [a])


def _flip(m: Any, axis: Any = None) -> Any:
    axes = sorted_axes(axis, m.ndim)
    return m[tuple([slice(None, None, -1 if i in axes else None) for i in range(m.ndim)])]


def _transpose(a: Value, axes: Any = None) -> Any:
    order = permutation(axes, a.ndim)
    return a.record(Transpose(order), [a]).as_view_of(a, (np.transpose, order))


def _as_numpy_flips(function: Callable[..., Any]) -> Callable[..., Any]:
    def flip(m: Value, *arguments: Any, **options: Any) -> Any:
        shape = None if function is np.rot90 else m.shape
        result = call_in_numpy(m, function, (m, *arguments), options, shape)
        way = lambda whole, _: function(whole, *arguments, **options), None
        return result.as_view_of(m, way) if m.ndim else result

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
    return traced.record(Concatenate(sorted_axes(operator.index(axis), traced.ndim)[0]), parts)


def _stack(arrays: Sequence[Any], axis: Any = 0) -> Any:
    return np.concatenate([np.expand_dims(x, axis) for x in arrays], axis)


def _splitter(function: Callable[..., Any]) -> Callable[..., Any]:
    def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
        if isinstance(indices_or_sections, Value):
            needs_values(f"np.{function.__name__} at traced positions")
        (axis,) = sorted_axes(axis, ary.ndim)
        cuts, size = indices_or_sections, ary.shape[axis]
        if isinstance(cuts, tuple | list) or np.ndim(cuts):
            ends = [None, *cuts, None]
        else:
            count = int(cuts)
            if function is np.split and size % count:
                raise ValueError("array split does not result in an equal division")
            if count <= 0:
                raise ValueError("number sections must be larger than 0.")
            each = size // count
            longer = 0 if function is np.split else size % count
            ends = [i * each + (smaller(i, longer) if i else 0) for i in range(count)] + [None]
        return [ary[(slice(None),) * axis + (slice(*both),)] for both in itertools.pairwise(ends)]

    return split


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if np.result_type(a if isinstance(a, Value) else np.asarray(a)) != FLOAT32:
        return None
    low, high = pinned(low), pinned(high)
    if any(not isinstance(end, Value | None) and np.isnan(end).any() for end in (low, high)):
        return None  # NumPy's versions differ on what that means
    if isinstance(a, Value) and a.size:
        ends = [
            bound_of(end, a)
            for end in (-math.inf if low is None else low, math.inf if high is None else high)
        ]
        stays = (
            None not in ends
            and np.result_type(stand_in(a), *(end for end in (low, high) if end is not None)) == FLOAT32
        )
        if stays and ends[0] is not None and ends[1] is not None and ends[0] <= ends[1]:
            return clamp(a, ends[0], ends[1])
    a = a if low is None else np.maximum(a, low)
    return (a if high is None else np.minimum(a, high)).copy("K")


def _pad(array: Any, pad_width: Any, mode: Any = "constant", constant_values: Any = 0) -> Any:
    fill = pinned(constant_values)
    if mode not in ("constant", "edge", "reflect", "wrap") or np.ndim(fill) or not array.ndim:
        return None
    pairs: Any = pad_width if isinstance(pad_width, tuple | list) and len(pad_width) == array.ndim else [None]
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        pairs = np.broadcast_to(pad_width, (array.ndim, 2)).tolist()
    widths = tuple([(as_size(before), as_size(after)) for before, after in pairs])
    if any(n < 0 for pair in widths for n in pair) or (mode != "constant" and (fill or not array.size)):
        return None
    usual = mode != "wrap" and (array.dtype == FLOAT32 or fill == 0)
    for layout, height in ("NCHW", array.ndim - 2), ("NHWC", array.ndim - 3):
        others = widths[:height] + widths[height + 2 :]
        if usual and height >= 0 and all(always_equal(n, 0) for pair in others for n in pair):
            return pad2d(array, widths[height : height + 2], mode=mode, value=fill, layout=layout)
    # As NumPy casts it, or refuses to.
    fill = np.pad(np.zeros(0, array.dtype), (0, 1), constant_values=fill).reshape(())
    if mode == "constant":
        return _framed(array, widths, fill)
    shape = tuple([size + sum(pair) for size, pair in zip(array.shape, widths, strict=True)])
    return array.step(np.pad, [array], shape, array.dtype, (widths, mode))


def _framed(x: Value, widths: Sequence[tuple[int, int]], fill: Any) -> Any:
    """As concatenations, so that the middle is written in place."""
    value = _array_of(x, fill)
    for axis, pair in enumerate(widths):
        before, after = (
            [] if always_equal(n, 0) else [_broadcast_to(value, (*x.shape[:axis], n, *x.shape[axis + 1 :]))]
            for n in pair
        )
        x = x.record(Concatenate(axis), [*before, x, *after]) if before or after else x
    return _array_of(x, x)


def _reducer(function: Callable[..., Any]) -> Callable[..., Any]:
    """Reduces float32 with the axes kept, which is the form that the passes look for."""

    def reduce(a: Any, axis: Any = None, *others: Any, keepdims: bool = False, **options: Any) -> Any:
        usual = isinstance(a, Value) and a.dtype == FLOAT32 and a.size and not others and not options
        if not usual or not (axes := sorted_axes(axis, a.ndim)):
            return None
        if function is np.mean:
            kept = a.record(Mean(axes), [a])
        elif function in (np.max, np.amax):
            kept = a.record(Maximum(axes), [a])
        elif function in (np.var, np.std):
            kept = np.mean(np.square(a - np.mean(a, axes, keepdims=True)), axes, keepdims=True)
            kept = np.sqrt(kept) if function is np.std else kept
        else:
            kept = a.record(Sum(axes), [a])
        return kept if keepdims else a.record(Reshape(reduced(a.shape, axes, False)), [kept])

    return reduce


def _filled(function: Callable[..., Any]) -> Callable[..., Any]:
    """A constant, but traced, so that the function may write into it."""

    def fill(a: Value, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None) -> Any:
        value = function(np.zeros((), a.dtype), dtype)
        whole = a.shape if shape is None else as_shape(shape)
        return _array_of(a, _broadcast_to(_array_of(a, value), whole))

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
    np.reshape: _reshape,
    np.ravel: lambda a, order="C": _reshape(a, a.size, order, ravels=True),
    np.squeeze: _squeeze,
    np.expand_dims: _expand_dims,
    np.broadcast_to: _broadcast_to,
    np.tile: _tile,
    np.take: _take,
    np.cumsum: _cumsum,
    np.flip: _flip,
    **{f: _as_numpy_transposes(f) for f in (np.swapaxes, np.moveaxis, np.rollaxis)},
    **{f: _as_numpy_flips(f) for f in (np.fliplr, np.flipud, np.rot90)},
    **{f: _splitter(f) for f in (np.split, np.array_split)},
    **{f: _reducer(f) for f in (np.mean, np.var, np.std, np.sum, np.max, np.amax)},
}


def _holds_traced(value: Any) -> bool:
    return any(map(_holds_traced, value)) if isinstance(value, list | tuple) else isinstance(value, Value)


def call_function(
    traced: Value, function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]
) -> Any:
    options = dict(options)
    out = options.pop("out", None)
    name, own = function.__name__, _TRACED.get(function)
    if name in _SIZED_BY_LATER_ARGUMENTS and _holds_traced([*arguments, *options.values()][1:]):
        needs_values(f"np.{name} of a traced size or constant")
    result = own(*arguments, **options) if own and takes(own, arguments, options) else None
    if result is None:
        if name not in _IN_NUMPY or (function is np.where and len(arguments) == 1):
            needs_values(f"np.{name} can't be traced: it")
        result = call_in_numpy(traced, function, arguments, options)
    return result if out is None else result.written_to(out)
