"""The record of what was worked out from free sizes, and of the conditions that were assumed."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

Values: TypeAlias = list[Any]  # by slot
_ANY = object()


class Tape:
    """Each entry calls a function of earlier slots. The same call is never entered twice."""

    def __init__(self, free: Sequence[Any]) -> None:
        self.values: Values = list(free)  # as they are while it is recorded; the free ones come first
        self.is_open = True
        self.known: dict[Any, Any] = {}  # what has been recorded, by what it was made from
        self._entries: list[tuple[int | slice, Callable[..., Any], Callable[[Values], Any], object]] = []

    def close(self) -> None:
        self.is_open, self.known = False, {}

    def constant(self, value: Any) -> int:
        key = type(value), value
        if key not in self.known:
            self.known[key] = len(self.values)
            self.values.append(value)
        slot: int = self.known[key]
        return slot

    def call(self, function: Callable[[Any, Any], Any], a: int, b: int, *, is_condition: bool = False) -> int:
        """The slot of `function` of two slots. A condition must give its present result again."""
        key = function, a, b, is_condition
        if key not in self.known:
            result = function(self.values[a], self.values[b])
            slot = self.known[key] = len(self.values)
            self.values.append(result)
            self._entries.append(
                (slot, function, operator.itemgetter(a, b), result if is_condition else _ANY)
            )
        found: int = self.known[key]
        return found

    def call_many(self, function: Callable[[Values], Sequence[Any] | None], results: Sequence[Any]) -> range:
        """Slots for all that `function` makes of the earlier ones. Its None is a condition that fails."""
        slots = range(len(self.values), len(self.values) + len(results))
        self.values += results
        self._entries.append((slice(slots.start, slots.stop), function, _itself, _ANY))
        return slots

    def replay(self, free: Sequence[Any]) -> Values | None:
        """Every slot's value for other free sizes, or None if a condition fails."""
        values = [*free, *self.values[len(free) :]]
        for slot, function, arguments, expected in self._entries:
            result = function(*arguments(values))
            if result is None or (expected is not _ANY and result != expected):
                return None
            values[slot] = result
        return values


def _itself(values: Values) -> tuple[Values]:
    return (values,)
