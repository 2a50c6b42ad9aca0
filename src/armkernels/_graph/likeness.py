"""Whether two traces of a function came out the same."""

import functools
import operator
import types
from typing import Any

import numpy as np

from .._sizes import Size, SizeArray, holds_sizes, present
from .._weights.weight import Weight
from .graph import Node


def same_value(a: Any, b: Any) -> bool:
    """Numbers and text compare by value, to the bit, and the rest by identity."""
    if type(a) is Size or type(b) is Size:  # on one tape, equal expressions are one object
        are_free = holds_sizes(a) and holds_sizes(b) and getattr(a, "tape", 0) is getattr(b, "tape", 1)
        return a is b if are_free else same_value(present(a), present(b))
    if a is b or type(a) is not type(b):
        return a is b
    if issubclass(type(a), float | complex | np.generic):
        return bool(np.asarray(a).tobytes() == np.asarray(b).tobytes())
    return issubclass(type(a), int | str | bytes | range) and bool(a == b)


def same_array(a: Any, b: Any) -> bool:
    return a is b or ((a.shape, a.dtype) == (b.shape, b.dtype) and a.tobytes() == b.tobytes())


def _parts(value: Any) -> list[Any] | None:
    """What makes it what it is; None for a thing that has no parts."""
    if isinstance(value, Node):
        return [value.operation, value.inputs, value.shape, value.dtype, value.values]
    if isinstance(value, Weight):  # not what has been made from it
        return [part for name, part in vars(value).items() if not name.startswith("_")]
    if isinstance(value, tuple | list):
        return list(value)
    if type(value) is SizeArray:
        return [value.elements, value.shape, value.dtype]
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, types.FunctionType):  # a NumPy step keeps its plain arguments in cells
        return [value.__code__, value.__defaults__, value.__closure__]
    if isinstance(value, types.CellType):
        return [] if value == types.CellType() else [value.cell_contents]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, functools.partial | operator.itemgetter | operator.methodcaller | slice):
        return list(value.__reduce__())
    if holds_sizes(value):  # a real number
        return [value.slot, value.value]
    if str(type(value).__module__).startswith("armkernels"):
        return [getattr(value, "__dict__", None)]
    return None


def alike(first: Any, second: Any) -> bool:
    """Compares nested values, nodes and operations. Both traces must start from the same input nodes."""
    pending, seen = [(first, second)], {}
    while pending:
        a, b = pair = pending.pop()
        if (id(a), id(b)) in seen or same_value(a, b):
            continue
        seen[id(a), id(b)] = pair  # which keeps the ids taken
        is_input = isinstance(a, Node) and a.operation is None and a.values is None
        if type(a) is not type(b) or type(a) is Size or is_input:
            equal = False
        elif isinstance(a, np.ndarray):
            equal = same_array(a, b)
        elif (ours := _parts(a)) is not None and (theirs := _parts(b)) is not None:
            equal = len(ours) == len(theirs)
            pending += zip(ours, theirs, strict=False)
        else:
            equal = not isinstance(a, float | np.generic) and bool(a == b)
        if not equal:
            return False
    return True
