"""Functions of free sizes that are recorded whole, and structures with free sizes in them."""

import functools
import operator
from collections.abc import Callable, Hashable
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

from .arrays import SizeArray
from .size import Real, Size, slot_of
from .tape import Tape, Values

P = ParamSpec("P")
T = TypeVar("T")

_PLAIN = frozenset([int, bool, float, str, type(None)])
_KEPT_RESULTS = 1024
_FAR = 4  # times: a choice that was made for one size is made again beyond this


def _parts(value: Any) -> Any:
    """Structures are tuples, named or not, lists, slices and size arrays."""
    kind = type(value)
    if issubclass(kind, (tuple, list)):
        return value
    if kind is SizeArray:
        return value.elements
    return (value.start, value.stop, value.step) if kind is slice else ()


def _rebuilder(value: Any) -> Callable[[list[Any]], Any]:
    kind = type(value)
    if kind is SizeArray:
        return lambda parts: np.array(parts, value.dtype).reshape(value.shape)
    return (lambda parts: slice(*parts)) if kind is slice else getattr(kind, "_make", kind)


def _tape_of(value: Any) -> Tape | None:
    if type(value) is Size or type(value) is Real:
        return None if getattr(value, "is_pinned", False) else value.tape
    for part in _parts(value):
        if type(part) not in _PLAIN and (tape := _tape_of(part)):
            return tape
    return None


def holds_sizes(value: Any) -> bool:
    return _tape_of(value) is not None


def present(value: T) -> T:
    """With each size's value of now, on no condition. For what may be stale without being wrong."""
    if type(value) is Size or type(value) is Real:
        return cast(T, cast(Size, value).value)
    parts = _parts(value)
    if _PLAIN.issuperset(map(type, parts)) and type(value) is not SizeArray:
        return value
    result: T = _rebuilder(value)([part if type(part) in _PLAIN else present(part) for part in parts])
    return result


def filler(value: T) -> Callable[[Values], T]:
    """What gives the structure for a replay's values. The tape must still be open."""
    return _filler(value)[0]


def _filler(value: Any) -> tuple[Callable[[Values], Any], Any]:
    """Also a key that only equal structures have."""
    tape = _tape_of(value)
    if tape is None:
        fixed = present(value)
        return lambda _: fixed, (type(fixed), _key_of(fixed))
    if type(value) is Size or type(value) is Real:
        slot = value.slot if type(value) is Real else slot_of(tape, value)
        return operator.itemgetter(slot), slot
    (fillers, keys), rebuild = zip(*map(_filler, _parts(value)), strict=True), _rebuilder(value)
    kind = (value.shape, value.dtype) if type(value) is SizeArray else type(value)
    return lambda values: rebuild([fill(values) for fill in fillers]), (kind, *keys)


def _key_of(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, value.tobytes()
    return tuple(map(_key_of, parts)) if (parts := _parts(value)) or isinstance(value, list) else value


def _flatten(value: Any, numbers: list[Any]) -> Any:
    """Appends its numbers, and returns all else that it holds."""
    if type(value) in (int, float, bool):
        numbers.append(value)
        return None
    if isinstance(value, np.ndarray):
        if value.dtype.kind == "b":  # decisions, which later values must repeat
            return value.shape, value.tobytes()
        numbers += value.ravel().tolist()
        return value.shape
    return [_flatten(part, numbers) for part in value] if isinstance(value, tuple | list) else value


def _symbolic(value: Any, slots: Any, tape: Tape) -> Any:
    if type(value) in (int, float, bool):
        return (Real if type(value) is float else Size.at)(tape, next(slots))
    if isinstance(value, np.ndarray) and value.dtype.kind != "b":
        return SizeArray.of(
            [_symbolic(x, slots, tape) for x in value.ravel().tolist()], value.shape, value.dtype
        )
    if isinstance(value, tuple | list):
        return _rebuilder(value)([_symbolic(part, slots, tape) for part in value])
    return value


def derive(function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)` as one entry of the tape, so that its own comparisons are no conditions.

    It must be pure, and keep no free size of its own. The numbers in its result are free, and all else
    there is a condition.
    """
    tape = _tape_of(arguments)
    if tape is None:
        return function(*present(arguments))
    fill, key = _filler(arguments)
    if (function, key) not in tape.known:
        result, numbers = function(*fill(tape.values)), list[Any]()
        rest = _flatten(result, numbers)

        def again(values: Values) -> list[Any] | None:
            numbers: list[Any] = []
            try:
                return numbers if _flatten(function(*fill(values)), numbers) == rest else None
            except (ArithmeticError, IndexError, ValueError):  # a new trace will raise it, and say where
                return None

        tape.known[function, key] = _symbolic(result, iter(tape.call_many(again, numbers)), tape)
    found: T = tape.known[function, key]
    return found


def _is_near(a: int, b: int) -> bool:
    return abs(a) <= _FAR * abs(b) and abs(b) <= _FAR * abs(a)


def estimate(size: int) -> int:
    """Its value of now, for a choice that is right for any size, and good for those near this one."""
    tape, value = _tape_of(size), present(size)
    if tape:
        tape.call(_is_near, slot_of(tape, size), tape.constant(value), is_condition=True)
    return value


def _extreme(choose: Callable[[int, int], int]) -> Callable[[int, int], int]:
    def extreme(a: int, b: int) -> int:
        if type(a) is int and type(b) is int:
            return choose(a, b)
        tape = _tape_of((a, b))
        if tape is None or type(a - b) is int:
            return a if choose(a - b, 0) == a - b else b
        found: int = Size.at(tape, tape.call(choose, *sorted([slot_of(tape, a), slot_of(tape, b)])))
        return found

    return extreme


smaller, larger = _extreme(min), _extreme(max)  # on no condition, as the built-in ones would make


@functools.lru_cache(_KEPT_RESULTS)
def _remembered(function: Callable[..., T], *arguments: Hashable) -> T:
    return function(*arguments)


def derived(function: Callable[P, T]) -> Callable[P, T]:
    """Makes each call a `derive`, and keeps recent results, since networks repeat their layers."""
    return functools.wraps(function)(functools.partial(derive, _remembered, function))
