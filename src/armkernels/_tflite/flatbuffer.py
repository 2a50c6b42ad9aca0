"""FlatBuffers' tables and FlexBuffers' maps, with every offset checked."""

import struct
from typing import Any

_SCALARS = {code: struct.Struct(f"<{code}") for code in "?bBHiIqQfd"}
# Offsets may share a target, so a small file could spell an endless one. Reading is charged in bytes.
_TABLE_COST, _BUDGET_PER_BYTE, _LEAST_BUDGET = 32, 8, 2**16


def damaged(problem: str) -> ValueError:
    return ValueError(f"the TFLite file is truncated or damaged: {problem}")


class Flatbuffer:
    def __init__(self, data: bytes) -> None:
        self.data, self._view = data, memoryview(data)
        self._vtables: dict[int, tuple[int, ...]] = {}
        self._budget = _LEAST_BUDGET + _BUDGET_PER_BYTE * len(data)

    def root(self) -> "Table":
        return Table(self, self.scalar("I", 0))

    def scalar(self, code: str, at: int) -> Any:
        if at >= 0:
            try:
                return _SCALARS[code].unpack_from(self.data, at)[0]
            except (struct.error, OverflowError):  # the latter where an offset is more than 32 bits
                pass
        raise self._outside(at)

    def vtable(self, at: int) -> tuple[int, ...]:
        """Where each field lies in a table. Most tables share theirs."""
        if at not in self._vtables:
            self._vtables[at] = self.numbers("H", at + 4, max(self.scalar("H", at) // 2 - 2, 0))
        return self._vtables[at]

    def span(self, start: int, size: int) -> memoryview:
        if start < 0 or start + size > len(self.data):
            raise self._outside(start + size)
        return self._view[start : start + size]

    def numbers(self, code: str, start: int, count: int) -> tuple[Any, ...]:
        self.charge(count)
        return struct.unpack(f"<{count}{code}", self.span(start, count * _SCALARS[code].size))

    def charge(self, cost: int) -> None:
        self._budget -= cost
        if self._budget < 0:
            raise damaged("it describes far more than its bytes can hold")

    def _outside(self, at: int) -> ValueError:
        return damaged(f"it points to byte {at}, but has {len(self.data)}")


class Table:
    """Fields go by their numbers in the schema, and types by `struct`'s codes. An absent table has none."""

    __slots__ = "_at", "_fields", "file"

    def __init__(self, file: Flatbuffer, at: int | None) -> None:
        self.file, self._at = file, at or 0
        self._fields = () if at is None else file.vtable(at - file.scalar("i", at))

    def __bool__(self) -> bool:
        return bool(self._at)

    def scalar(self, field: int, code: str, default: int = 0) -> Any:
        offset = self._fields[field] if field < len(self._fields) else 0
        return self.file.scalar(code, self._at + offset) if offset else default

    def _target(self, field: int) -> int | None:
        if field >= len(self._fields) or not self._fields[field]:
            return None
        distance: int = self.file.scalar("I", at := self._at + self._fields[field])
        return at + distance if distance else None

    def _vector(self, field: int) -> tuple[int, int]:
        """Its start and length."""
        at = self._target(field)
        return (0, 0) if at is None else (at + 4, self.file.scalar("I", at))

    def table(self, field: int) -> "Table":
        return Table(self.file, self._target(field))

    def tables(self, field: int) -> list["Table"]:
        start, count = self._vector(field)
        distances = self.file.numbers("I", start, count)
        self.file.charge(count * _TABLE_COST)
        return [Table(self.file, start + 4 * i + distance) for i, distance in enumerate(distances)]

    def numbers(self, field: int, code: str = "i") -> tuple[Any, ...]:
        start, count = self._vector(field)
        return self.file.numbers(code, start, count) if count else ()

    def raw(self, field: int, item_bytes: int = 1) -> memoryview:
        start, count = self._vector(field)
        return self.file.span(start, count * item_bytes)

    def text(self, field: int) -> str:
        data = self.raw(field)
        self.file.charge(len(data))
        return str(data, errors="surrogateescape")


_INT, _UINT, _FLOAT, _MAP, _BOOL = 1, 2, 3, 9, 26  # FlexBuffers' types
_LONGEST_KEY = 256


def flexible_numbers(data: bytes) -> dict[str, int | float]:
    """The entries of a FlexBuffers map that are numbers or booleans."""
    file = Flatbuffer(data)

    def integer(at: int, width: int, signed: bool = False) -> int:
        return int.from_bytes(file.span(at, width), "little", signed=signed)

    root_type, root_width = file.span(len(data) - 2, 2)
    if root_type >> 2 != _MAP:
        raise damaged("a custom operator's options are no map")
    root, width = len(data) - 2 - root_width, 1 << (root_type & 3)
    values = root - integer(root, root_width)
    to_keys, key_width, count = (integer(values - i * width, width) for i in (3, 2, 1))
    keys = values - 3 * width - to_keys
    found: dict[str, int | float] = {}
    for i, packed_type in enumerate(file.span(values + count * width, count)):
        key = keys + i * key_width - integer(keys + i * key_width, key_width)
        name = data[key : key + _LONGEST_KEY].partition(b"\0")[0].decode(errors="replace")
        kind, at = packed_type >> 2, values + i * width
        if kind == _FLOAT and width >= 4:
            found[name] = file.scalar("f" if width == 4 else "d", at)
        elif kind in (_INT, _UINT, _BOOL):
            found[name] = integer(at, width, kind == _INT)
    return found
