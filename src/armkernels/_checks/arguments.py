"""Checks of plain arguments. Each error names the argument, what came and what was expected."""

import operator
import reprlib
from collections.abc import Collection, Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from .. import _sizes
from .._core import MAX_REACH

Size: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Padding: TypeAlias = SupportsIndex | str | Sequence[Size]
Pair: TypeAlias = tuple[int, int]
Sides: TypeAlias = tuple[Pair, Pair]  # ((top, bottom), (left, right))

MAX_AXES = 64  # as in NumPy

show = reprlib.repr
_SEQUENCES = tuple, list, range


def is_sequence(value: object) -> bool:
    return isinstance(value, _SEQUENCES) or (isinstance(value, np.ndarray) and value.ndim > 0)


def integer(value: Any, name: str, least: int, most: int = MAX_REACH) -> int:
    if type(value) in (int, _sizes.Size) and least <= value <= most:
        whole: int = value
        return whole
    try:
        if isinstance(value, bool | np.bool_):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {show(value)}") from None
    if not least <= number <= most:
        raise ValueError(f"{name} must be from {least} to {most}, got {show(number)}")
    return number


def integers(value: Any, name: str, least: int, most: int) -> tuple[int, ...]:
    if not is_sequence(value):
        raise TypeError(f"{name} must be a tuple of integers, got {show(value)}")
    if len(value[: MAX_AXES + 1]) > MAX_AXES:  # a range may be too long even to count
        raise ValueError(f"{name} may have {MAX_AXES} numbers at most, got {show(value)}")
    name = "each of " + name
    return tuple([integer(item, name, least, most) for item in value])


def pair(value: Any, name: str, least: int = 1, most: int = MAX_REACH) -> Pair:
    if not is_sequence(value):
        number = integer(value, name, least, most)
        return number, number
    if len(value[:3]) != 2:
        raise ValueError(f"{name} must be an integer or two of them, got {show(value)}")
    return integer(value[0], name, least, most), integer(value[1], name, least, most)


def sides(padding: Any) -> Sides:
    if not is_sequence(padding):
        both = pair(padding, "padding", 0)
        return both, both
    if len(padding[:3]) != 2:
        raise ValueError(f"padding must be n, (h, w) or ((top, bottom), (left, right)), got {show(padding)}")
    return pair(padding[0], "padding", 0), pair(padding[1], "padding", 0)


def sides_or_same(padding: Any) -> Sides | str:
    if isinstance(padding, str):
        return "same" if choice(padding, "a padding given by name", ("valid", "same")) == "same" else sides(0)
    return sides(padding)


def choice(value: object, name: str, options: Collection[str]) -> str:
    if isinstance(value, str) and value in options:
        return str.__str__(value)  # a plain str, also for an enum's member
    error = ValueError if isinstance(value, str) else TypeError
    raise error(f"{name} must be one of {', '.join(map(repr, options))}, got {show(value)}")


def flag(value: object, name: str) -> bool:
    if isinstance(value, int | np.integer | np.bool_) and value in (0, 1):  # ONNX writes flags as integers
        return bool(value)
    raise TypeError(f"{name} must be True or False, got {show(value)}")


def is_channels_last(layout: object) -> bool:
    return choice(layout, "layout", ("NCHW", "NHWC")) == "NHWC"
