"""A call of a NumPy function that no operation stands for, as one NumPy step."""

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from .._checks.arguments import integer
from .._checks.arrays import Shape
from .._checks.shapes import broadcast_shapes, reduced
from .symbols import Value, pinned, probe, stand_in

_signature = cache(inspect.signature)


def takes(function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]) -> bool:
    try:
        _signature(function).bind(*arguments, **options)
    except TypeError:
        return False
    return True


def sorted_axes(axis: Any, rank: int) -> Shape:
    given = range(rank) if axis is None else axis if isinstance(axis, tuple | list) else [axis]
    axes = tuple(sorted(integer(a, "axis", -rank, rank - 1) % rank for a in given))
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis must not repeat, got {axis}")
    return axes


def _reduced_shape(a: Any, axis: Any = None, *, keepdims: bool = False, dtype: Any = None) -> Shape | None:
    if not isinstance(a, Value) or not (a.ndim or axis in (None, ())):  # NumPy lets a scalar have axis 0
        return None
    return reduced(a.shape, sorted_axes(axis, a.ndim), keepdims)


def _picked_shape(a: Any, axis: Any = None, *, keepdims: bool = False) -> Shape | None:
    """NumPy has the error for an empty array."""
    return _reduced_shape(a, axis, keepdims=keepdims) if np.size(a) else None


def _common_shape(*operands: Any) -> Shape:
    return broadcast_shapes(*map(np.shape, operands))


# The shapes of NumPy steps. One that has no rule here is run on zeros.
_SHAPES: dict[Any, Callable[..., Shape | None]] = {
    np.where: lambda condition, x, y: _common_shape(condition, x, y),
    np.clip: lambda a, a_min, a_max: _common_shape(a, a_min, a_max),
    np.cumsum: lambda a, axis=None: (a.size,) if axis is None or not a.ndim else a.shape,
    **dict.fromkeys((np.sum, np.prod, np.mean, np.all, np.any), _reduced_shape),
    **dict.fromkeys((np.max, np.amax, np.min, np.amin, np.argmax, np.argmin), _picked_shape),
}


def call_in_numpy(
    traced: Value,
    function: Callable[..., Any],
    arguments: Sequence[Any],
    options: dict[str, Any],
    shape: Shape | None = None,
) -> Any:
    """One NumPy step, whose inputs are all the arrays among the arguments."""
    arrays: list[Any] = []

    def hollow(value: Any) -> Callable[[Sequence[Any]], Any]:
        if isinstance(value, list | tuple):
            parts, kind = [hollow(part) for part in value], list if isinstance(value, list) else tuple
            return lambda values: kind(part(values) for part in parts)
        value = pinned(value)
        if not isinstance(value, Value | np.ndarray):
            return lambda values: value
        arrays.append(value)
        return operator.itemgetter(len(arrays) - 1)

    positional, named = hollow(arguments), {name: hollow(value) for name, value in options.items()}

    def call(*values: Any) -> Any:
        return function(*positional(values), **{name: fill(values) for name, fill in named.items()})

    rule = _SHAPES.get(function)
    if rule and takes(rule, arguments, options):
        shape = rule(*arguments, **options)
    if shape is None:
        return traced.in_numpy(call, arrays, function)
    found = probe(call, [stand_in(x) for x in arrays])
    result = traced.step(call, arrays, shape, found.dtype, origin=function)
    result.is_scalar = isinstance(found, np.generic)
    return result
