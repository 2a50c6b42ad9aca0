"""Puts a step's named numbers and operands in the order that its driver's C declarations have."""

import functools
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

from .._core import DRIVERS, NUMBER_BYTES, OPERAND_NAMES

T = TypeVar("T")


def _invalid(what: str) -> ValueError:
    return ValueError(f"armkernels made an invalid plan ({what}); please report this")


class _Struct(NamedTuple):
    name: str
    fields: tuple[str, ...]
    # Those that are not one number, last first: their place, their struct, and an array's length or 0.
    nested: tuple[tuple[int, "_Struct | None", int], ...]
    numbers: int

    def flatten(self, given: Any) -> list[Any]:
        """Only moves the values about, so they may stand for numbers. An array's unused end is zeros."""
        named = given if isinstance(given, dict) else given._asdict()
        try:
            flat = [named[field] for field in self.fields]
        except KeyError as missing:
            raise _invalid(f"struct {self.name} needs {missing}") from None
        if len(named) != len(flat):
            raise _invalid(f"struct {self.name} has no {min(named.keys() - self.fields)!r}")
        for i, struct, length in self.nested:
            members = flat[i] if length else [flat[i]]
            unused = (length or 1) - len(members)
            if unused < 0:
                raise _invalid(f"{self.fields[i]!r} of struct {self.name} has room for {length}")
            if struct:
                members, unused = [n for m in members for n in struct.flatten(m)], unused * struct.numbers
            flat[i : i + 1] = [*members, *[0] * unused]
        return flat


def _parse(name: str, sources: Mapping[str, tuple[str, int]]) -> _Struct:
    """`sources` has each struct's body and its size in bytes."""
    body, size = sources[name]
    fields: list[str] = []
    nested, numbers = [], 0
    for kind, declarators in re.findall(r"(?:ptrdiff_t|struct (\w+)) ([^;]+);", body):
        struct = _parse(kind, sources) if kind else None
        for field, length in re.findall(r"(\w+)(?:\[(\d+)\])?", declarators):
            if struct or length:
                nested.append((len(fields), struct, int(length or 0)))
            fields.append(field)
            numbers += int(length or 1) * (struct.numbers if struct else 1)
    if numbers * NUMBER_BYTES != size:
        raise _invalid(f"struct {name} has {size} bytes, but {numbers} numbers")
    return _Struct(name, tuple(fields), tuple(reversed(nested)), numbers)


@functools.cache
def _plan_struct(driver: str) -> _Struct:
    return _parse(f"{driver}_plan", DRIVERS[driver][0])


def flat_plan(driver: str, plan: Any) -> list[Any]:
    """The numbers of a plan, whose structs are dicts or named tuples, and whose arrays are sequences."""
    return _plan_struct(driver).flatten(plan)


@functools.cache
def _slots(driver: str) -> dict[str, int]:
    """A driver's own name for a slot replaces the usual one."""
    slots = {name: slot for slot, name in enumerate(OPERAND_NAMES)}
    slots["table"] = slots["slopes"]  # `TABLE` in C
    for own, usual in re.findall(r"(\w+) = (\w+)", DRIVERS[driver][1].lower()):
        slots[own] = slots.pop(usual)
    return slots


def in_slots(driver: str, operands: Mapping[str, T | None]) -> list[T | None]:
    slots = _slots(driver)
    placed: list[T | None] = [None] * len(OPERAND_NAMES)
    for name, operand in operands.items():
        if operand is not None:
            if name not in slots or placed[slots[name]] is not None:
                raise _invalid(f"{driver} has no slot for the operand {name!r}")
            placed[slots[name]] = operand
    return placed
