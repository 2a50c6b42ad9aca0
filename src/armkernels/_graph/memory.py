"""Which traced arrays would share memory in NumPy, so that a write to one is seen by the others."""

from collections.abc import Callable
from typing import Any, TypeAlias

from .._checks.arrays import Array
from .graph import Node

# A way from an array to a view of it: `function(array, argument)`, of a traced array as well as a real one.
Way: TypeAlias = tuple[Callable[[Any, Any], Any], Any]
Path: TypeAlias = tuple[Way, ...]


class _Kin:
    """Memories that may or may not be one, as a reshaped array's and its source's are."""

    def __init__(self, is_writable: bool) -> None:
        self.is_writable, self.writes = is_writable, 0


class Memory:
    """A whole array's present value."""

    __slots__ = "_kin", "_writes", "node"

    def __init__(self, node: Node, *, is_writable: bool = True, perhaps: "Memory | None" = None) -> None:
        self._kin: _Kin = perhaps._kin if perhaps else _Kin(is_writable)
        self.node, self._writes = node, self._kin.writes

    @property
    def is_writable(self) -> bool:
        return self._kin.is_writable

    @property
    def is_known(self) -> bool:
        """False once a memory that may be the same one has been written."""
        return self._writes == self._kin.writes

    def write(self, node: Node) -> None:
        self._kin.writes += 1
        self.node, self._writes = node, self._kin.writes


def follow(path: Path, whole: Any) -> Any:
    for function, argument in path:
        whole = function(whole, argument)
    return whole


def assign(whole: Array, values: Array, path: Path) -> Array:
    result: Array = whole.copy()
    follow(path, result)[...] = values
    return result
