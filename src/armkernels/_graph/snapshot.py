"""A function's surroundings at one moment: what has changed since, and the way back."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from .holders import ABSENT, Contents, Draws, Holder, Values
from .likeness import same_array, same_value
from .surroundings import Surroundings


def _differing(holder: Holder, then: Contents, now: Contents) -> Contents:
    """The earlier value of each key that differs."""
    same = same_array if isinstance(holder, Values) else same_value
    earlier = dict.fromkeys(now, ABSENT) | then
    return {key: value for key, value in earlier.items() if not same(value, now.get(key, ABSENT))}


class Snapshot:
    def __init__(self, function: object) -> None:
        found = Surroundings(function)
        self.stand_ins, self.iterators = found.stand_ins, found.iterators
        self.contents = {holder: holder.read() for holder in found.holders.values()}

    def changes(self) -> dict[Holder, Contents]:
        """What to write to undo them."""
        found = {holder: _differing(holder, then, holder.read()) for holder, then in self.contents.items()}
        return {holder: earlier for holder, earlier in found.items() if earlier}

    def restore(self) -> None:
        for holder, earlier in self.changes().items():
            holder.write(earlier)

    def replacing(self, objects: dict[int, Any]) -> tuple[dict[Holder, Contents], set[int]]:
        """What to write to put `objects` where those with their ids are, and the ids that had a place."""
        placed = set()

        def replaced(value: Any) -> Any:
            if id(value) in objects:
                placed.add(id(value))
                return objects[id(value)]
            if issubclass(type(value), tuple):
                parts = list(map(replaced, value))
                if any(new is not old for new, old in zip(parts, value, strict=True)):
                    make: Callable[..., Any] = getattr(value, "_make", tuple)
                    return make(parts)
            return value

        writes: dict[Holder, Contents] = {}
        for holder, contents in self.contents.items() if objects else ():
            for key, value in contents.items():
                if not isinstance(holder, Values | Draws) and (new := replaced(value)) is not value:
                    writes.setdefault(holder, {})[key] = new
        return writes, placed


@contextlib.contextmanager
def meanwhile(writes: dict[Holder, Contents]) -> Iterator[None]:
    """Writes them, and afterwards undoes those that nobody has overwritten."""
    before = {holder: holder.read() for holder in writes}
    try:
        for holder, contents in writes.items():
            holder.write(contents)
        yield
    finally:
        for holder, contents in writes.items():
            now = holder.read()
            kept = [key for key, value in contents.items() if same_value(value, now.get(key, ABSENT))]
            if kept:
                holder.write({key: before[holder].get(key, ABSENT) for key in kept})
