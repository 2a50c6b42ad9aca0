"""Indexing of traced arrays."""

import operator
from functools import partial
from typing import Any

import numpy as np

from .._checks.arrays import Shape
from .._checks.shapes import always_same, as_size, broadcast_shapes, broadcasts_to, sliced
from .._ops.gather import check_index, in_bounds, take
from .._ops.moves import Flip, Reshape, Run, Slice
from .._sizes import Size
from .symbols import Value, needs_values, pinned, probe, stand_in

Index = tuple[Any, ...]


def _is_array(part: Any) -> bool:
    return isinstance(part, Value | np.ndarray)


def _parts(index: Any) -> Index:
    parts = [
        np.asarray(part, int if part == [] else None) if isinstance(part, list) else part
        for part in (index if isinstance(index, tuple) else (index,))
    ]
    if any(isinstance(part, Value) and part.dtype == bool for part in parts):
        needs_values("a boolean mask")
    return tuple(parts)


def _has_rule(part: Any) -> bool:
    if part is None or part is Ellipsis or type(part) is slice:
        return True
    if _is_array(part):
        return part.dtype.kind in "iu"
    return isinstance(part, int | np.integer) and not isinstance(part, bool)


def _selection(shape: Shape, index: Index) -> tuple[list[Run], Shape]:
    """What an index without arrays takes of each axis, and any index's resulting shape."""
    ellipses = sum([part is Ellipsis for part in index])
    spare = len(shape) - sum([part is not None for part in index]) + ellipses
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if spare < 0:
        raise IndexError(
            f"too many indices for array: array is {len(shape)}-dimensional, "
            f"but {len(shape) - spare} were indexed"
        )
    runs: list[Run] = []
    result: list[int] = []
    picks: list[tuple[int, int, Shape]] = []  # an integer's or array's place in the index and in the result
    for place, part in enumerate(index if ellipses else (*index, ...)):
        axis = len(runs)
        if part is None:
            result.append(1)
        elif part is Ellipsis:
            runs += [Run(0, size, 1) for size in shape[axis : axis + spare]]
            result += shape[axis : axis + spare]
        elif type(part) is slice:
            runs.append(Run(*sliced(part, shape[axis])))
            result.append(runs[-1].length)
        else:
            is_array = _is_array(part)
            at = 0 if is_array else as_size(part)
            if isinstance(part, np.ndarray):  # a traced array's values are checked when they are known
                in_bounds(part, axis, shape[axis])
            elif not is_array:
                check_index(at, axis, shape[axis])
            runs.append(Run(at + shape[axis] if at < 0 else at, 1, 1))
            picks.append((place, len(result), part.shape if is_array else ()))
    if picks:
        places, positions, shapes = zip(*picks, strict=True)
        at = positions[0] if places[-1] - places[0] < len(places) else 0  # first, unless they are neighbours
        try:
            result[at:at] = broadcast_shapes(*shapes)
        except ValueError as error:
            raise IndexError(str(error)) from None
    return runs, tuple(result)


def _split(index: Index) -> tuple[list[Any], Index]:
    """The index's arrays, and the index with `np.ndarray` in their places."""
    return list(filter(_is_array, index)), tuple([np.ndarray if _is_array(part) else part for part in index])


def _joined(arrays: Index, hollow: Index) -> Index:
    given = iter(arrays)
    return tuple([next(given) if part is np.ndarray else part for part in hollow])


def _take(values: Any, *rest: Any) -> Any:
    return values[_joined(rest[:-1], rest[-1])]


def _assign(old: Any, new: Any, *rest: Any) -> Any:
    result = old.copy()
    result[_joined(rest[:-1], rest[-1])] = new
    return result


def _closed(function: Any, hollow: Index, *arrays: Any) -> Any:
    return function(*arrays, hollow)


def _gathered_axis(rank: int, index: Index) -> int | None:
    """Where an index has one array, and takes all of the other axes."""
    whole = [p is Ellipsis or (type(p) is slice and p.start is p.stop is p.step is None) for p in index]
    if whole.count(False) != 1 or not _is_array(index[at := whole.index(False)]):
        return None
    return at + rank - len(index) if any([part is Ellipsis for part in index[:at]]) else at


def _forwards(run: Run) -> Run:
    return run if run.step > 0 else Run(run.start + (run.length - 1) * run.step, run.length, -run.step)


def get_item(x: Value, index: Any) -> Any:
    index = _parts(index)
    arrays, hollow = _split(index)
    if not all(map(_has_rule, index)):
        return x.in_numpy(partial(_closed, _take, pinned(hollow)), [x, *arrays], np.take)
    runs, shape = _selection(x.shape, index)
    if (axis := _gathered_axis(x.ndim, index)) is not None:
        result = take(x, arrays[0], axis)
    elif arrays:
        result = x.step(_take, [x, *arrays], shape, x.dtype, (hollow,), np.take)
    else:
        result = x.record(Slice(tuple(map(_forwards, runs))), [x])
        if flipped := tuple([axis for axis, run in enumerate(runs) if run.step < 0]):
            result = x.record(Flip(flipped), [result])
        result = result if always_same(result.shape, shape) else x.record(Reshape(shape), [result])
    result.is_scalar = not shape and not any([part is Ellipsis for part in index])
    if arrays or result.is_scalar:
        return result
    result.as_view_of(x, (operator.getitem, index))
    result.is_dense = x.is_dense and all(isinstance(part, int) for part in index)
    return result


def set_item(x: Value, index: Any, values: Any) -> None:
    index = _parts(index)
    arrays, hollow = _split(index)
    if all(map(_has_rule, index)) and (_is_array(values) or isinstance(values, int | float | np.generic)):
        values = int(values) if type(values) is Size else values
        if broadcasts_to(np.shape(values), _selection(x.shape, index)[1]):
            probe(_assign, [np.zeros((), x.dtype), stand_in(values, 0), ()])  # for the errors of its cast
            x.step(_assign, [x, values, *arrays], x.shape, x.dtype, (hollow,)).written_to(x)
            return
    x.in_numpy(partial(_closed, _assign, pinned(hollow)), [x, pinned(values), *arrays], _assign).written_to(x)
