"""A network's arguments and results, as flat lists of arrays."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._checks.arrays import Array, Symbol, numbers
from .._checks.subclasses import refuse_own_arithmetic
from .._program import copy_into
from .nesting import ARRAY, SCALAR, Form, is_plain, put_together, take_apart


def flat_arguments(positional: tuple[Any, ...], named: dict[str, Any]) -> tuple[Sequence[Array], Form | None]:
    """Dense or traced arrays, and the call's form, which is None if they came singly and by position."""
    if not named:
        for value in positional:
            if type(value) is not np.ndarray or value.dtype.kind not in "biufc":
                break
            flags = value.flags
            if not (flags.c_contiguous and flags.aligned):
                break
        else:
            return positional, None
    arrays: list[Any] = []

    def found(value: Any, name: str) -> None:
        arrays.append(value if isinstance(value, Symbol) else _as_array(value, name))

    parts = [take_apart(value, f"argument {i}", found) for i, value in enumerate(positional)]
    parts += [take_apart(value, name, found) for name, value in named.items()]
    usual = not named and all(part is ARRAY for part in parts)
    return arrays, None if usual else Form(tuple, tuple(parts), tuple(named))


def _as_array(value: Any, name: str) -> Array:
    refuse_own_arithmetic(value, name)
    return dense(numbers(value, name))


def dense(array: Array) -> Array:
    if array.flags.c_contiguous and array.flags.aligned:
        return array
    return copy_into(np.empty(array.shape, array.dtype), array)


def call_flat(
    function: Callable[..., Any], form: Form | None, arrays: Iterable[Any]
) -> tuple[list[Any], Form]:
    """Calls the function with arguments of that form. Returns its results' arrays, and their form."""
    values = list(arrays) if form is None else put_together(form, iter(arrays))
    names = () if form is None else form.value
    count, before = len(values) - len(names), list(map(_contents, values))
    returned = function(*values[:count], **dict(zip(names, values[count:], strict=True)))
    for name, value, contents in zip([*range(count), *names], values, before, strict=True):
        if _contents(value)[:2] != contents[:2]:
            raise TypeError(
                f"a compiled function can't change a list or dict in its argument {name}; "
                "pass the state in, and return a new one"
            )
    results: list[Any] = []

    def found(value: Any, name: str) -> None:
        if not isinstance(value, Symbol | np.ndarray | np.generic):
            raise TypeError(
                "a compiled function must return arrays, or tuples, lists and dicts of them, "
                f"but {name} is a {type(value).__name__}"
            )
        results.append(value)

    if returned is not None and is_plain(returned):
        found(returned, "its result")
    form = take_apart(returned, "its result", found)
    if form.kind is list and {*form.parts} <= {ARRAY, SCALAR}:  # the manual promises a tuple of these
        form = form._replace(kind=tuple)
    return results, form


def _contents(value: Any) -> tuple[Form, list[int], list[Any]]:
    """The arrays come along so that their ids stay taken."""
    arrays: list[Any] = []
    return take_apart(value, "an argument", lambda x, _: arrays.append(x)), list(map(id, arrays)), arrays
