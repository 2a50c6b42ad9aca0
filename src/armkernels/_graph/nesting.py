"""Takes nested arguments and results apart into arrays and a form, and puts them together again."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

MAX_DEPTH = 32

_PLAIN = bool, int, float, complex, type(None)


class Form(NamedTuple):
    """All of a nested value but its arrays. Equal forms look the same to a function."""

    kind: type
    parts: tuple["Form", ...] = ()
    value: Any = None  # a Python number, or a dict's keys
    spelling: Hashable = None  # tells 0.0 from -0.0, and a key of 1 from one of True


ARRAY, SCALAR = Form(np.ndarray), Form(np.generic)
_NAN = Form(float, (), float("nan"))  # tuples take one NaN for equal to itself, but not to another


def is_plain(value: object) -> bool:
    return isinstance(value, _PLAIN) and not isinstance(value, np.generic)


def take_apart(value: Any, name: str, found: Callable[[Any, str], None], depth: int = 0) -> Form:
    """Hands whatever should be an array to `found`, with its name."""
    kind = type(value)
    if issubclass(kind, _PLAIN) and not issubclass(kind, np.generic):
        return _NAN if kind is float and value != value else Form(kind, (), value, repr(value))
    if not issubclass(kind, tuple | list | dict):
        found(value, name)
        return SCALAR if isinstance(value, np.generic) else ARRAY
    if kind not in (tuple, list, dict, OrderedDict) and not hasattr(kind, "_make"):
        raise TypeError(f"{name} is a {kind.__name__}; use a plain tuple, list or dict, or a named tuple")
    if depth == MAX_DEPTH:
        raise ValueError(f"{name.partition('[')[0]} holds itself, or is nested more than {MAX_DEPTH} deep")
    items = value.items() if isinstance(value, dict) else enumerate(value)
    parts = tuple([take_apart(item, f"{name}[{key!r}]", found, depth + 1) for key, item in items])
    if isinstance(value, dict):
        return Form(kind, parts, tuple(value), tuple(map(repr, value)))
    return Form(kind, parts)


def put_together(form: Form, arrays: Iterator[Any]) -> Any:
    kind: Any = form.kind
    if form is ARRAY or form is SCALAR:
        return next(arrays)
    if issubclass(kind, _PLAIN):
        return form.value
    parts = [put_together(part, arrays) for part in form.parts]
    if issubclass(kind, dict):
        return kind(zip(form.value, parts, strict=True))
    return getattr(kind, "_make", kind)(parts)


def leaves(form: Form) -> Iterator[Form]:
    """`ARRAY` or `SCALAR` for each array, in order."""
    if form is ARRAY or form is SCALAR:
        yield form
    for part in form.parts:
        yield from leaves(part)
