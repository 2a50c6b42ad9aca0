"""The one cache of prepared programs."""

import itertools
from collections.abc import Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")
_clock = itertools.count()


class Recent(Generic[T]):
    """Keeps the most recently used entries.

    It has no lock, which a fork could inherit held. Threads that race prepare twice, and agree.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._entries: dict[Hashable, list[Any]] = {}  # each is [last use, value]

    def get(self, key: Hashable) -> T | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        entry[0] = next(_clock)
        value: T = entry[1]
        return value

    def put(self, key: Hashable, value: T) -> T:
        entries = self._entries.copy()
        entries[key] = [next(_clock), value]
        if len(entries) > self._size:
            del entries[min(entries.items(), key=lambda item: item[1][0])[0]]
        self._entries = entries
        return value
