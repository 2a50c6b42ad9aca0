"""Indexing of traced arrays."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._ops.moves import Reshape, Slice
from .symbols import Value, needs_values


def _is_basic(part: Any) -> bool:
    if isinstance(part, slice):
        return part.step is None or operator.index(part.step) > 0
    return (
        part is None
        or part is Ellipsis
        or (isinstance(part, int | np.integer) and not isinstance(part, bool))
    )


def _split(index: tuple[Any, ...]) -> tuple[list[Any], Callable[..., tuple[Any, ...]]]:
    """The index's arrays, and a function that puts their values back."""
    parts = [
        np.asarray(part, int if part == [] else None) if isinstance(part, list) else part for part in index
    ]
    is_array = [isinstance(part, Value | np.ndarray) for part in parts]
    arrays = [part for part, array in zip(parts, is_array, strict=True) if array]
    if any(isinstance(array, Value) and array.dtype == bool for array in arrays):
        needs_values("a boolean mask")
    plain = [None if array else part for part, array in zip(parts, is_array, strict=True)]

    def rebuild(*values: Any) -> tuple[Any, ...]:
        given = iter(values)
        return tuple(next(given) if array else part for part, array in zip(plain, is_array, strict=True))

    return arrays, rebuild


def get_item(x: Value, index: Any) -> Any:
    index = index if isinstance(index, tuple) else (index,)
    if not all(map(_is_basic, index)):
        arrays, rebuild = _split(index)
        result = x.in_numpy(lambda values, *parts: values[rebuild(*parts)], [x, *arrays], np.take)
        is_view = all(_is_basic(part) or isinstance(part, slice) for part in index)
        return result.as_view_of(x, operator.itemgetter(index)) if is_view else result

    found = np.broadcast_to(np.False_, x.shape)[index]  # NumPy checks the index
    parts = [part for part in index if part is not None]
    at = parts.index(Ellipsis) if Ellipsis in parts else len(parts)
    parts[at : at + 1] = [slice(None)] * (x.ndim - len(parts) + (at < len(parts)))
    ranges = tuple(
        range(size)[part] if isinstance(part, slice) else range(int(part) % size, int(part) % size + 1)
        for part, size in zip(parts, x.shape, strict=True)
    )
    result = x.record(Slice(ranges), [x])
    result = result if result.shape == found.shape else x.record(Reshape(found.shape), [result])
    if isinstance(found, np.generic):
        return result
    result.as_view_of(x, operator.itemgetter(index))
    result.is_dense = x.is_dense and all(isinstance(part, int) for part in index)
    return result


def set_item(x: Value, index: Any, values: Any) -> None:
    arrays, rebuild = _split(index if isinstance(index, tuple) else (index,))

    def assign(old: Any, new: Any, *parts: Any) -> Any:
        result = old.copy()
        result[rebuild(*parts)] = new
        return result

    x.in_numpy(assign, [x, values, *arrays]).written_to(x)
