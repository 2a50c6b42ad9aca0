"""Holds a compiled function to its arguments: one trace must stand for every later call.

What it closes over keeps the values of the first trace. It may change things itself, such as a cache of
layers or a count of its calls, only if its results don't follow from that.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from .graph import Graph
from .holders import ABSENT, Contents, Draws, Holder, Members, Values
from .likeness import alike
from .nesting import Form
from .snapshot import Snapshot, meanwhile

Tracing = Callable[[], tuple[Graph, Form]]

_turn = threading.RLock()  # functions may share their surroundings, so traces take turns


def _free_turn() -> None:
    global _turn
    _turn = threading.RLock()


os.register_at_fork(after_in_child=_free_turn)


class _Tally:
    """Stands for a counter or a log. It can be added to and printed, but nothing can be learnt from it."""

    def _add(self, *_: object) -> "_Tally":
        return self

    def _read(self, *_: object) -> NoReturn:
        raise TypeError("this changes from call to call")

    def __format__(self, _: str) -> str:
        return "..."

    def _note(self, *_: object) -> None:
        pass

    __add__ = __radd__ = __sub__ = __getitem__ = __next__ = _add
    __setitem__ = append = appendleft = extend = add = _note
    __bool__ = __eq__ = __ne__ = __iter__ = _read


def _refusal(problem: str) -> TypeError:
    return TypeError(
        f"a compiled function runs only while it is traced, so it can't keep state, but this one {problem}; "
        "pass the state in as an argument, and out as a result"
    )


def _listed(names: list[str]) -> str:
    return " or ".join(f"`{name}`" for name in list(dict.fromkeys(names))[:4])


def _place(holder: Holder, key: Any) -> tuple[int, Any]:
    """Members move, so they count as one."""
    return id(holder.subject), None if isinstance(holder, Members) else key


class Purity:
    def __init__(self, function: object) -> None:
        self._function = function
        self._first: Snapshot | None = None  # with the function's own changes since
        self._own: set[tuple[int, Any]] = set()  # the places of those
        self.has_drawn = False  # random numbers, which a trace that is given up would waste

    @contextlib.contextmanager
    def inside_another(self) -> Iterator[None]:
        """For a call that is part of another function's trace, which does the checking."""
        with _turn, meanwhile(self._way_back(self._first)):
            before = Snapshot(self._function)
            self._first = self._first or before
            try:
                yield
            finally:
                self._note_own(before.changes())

    def _note_own(self, changes: dict[Holder, Contents]) -> None:
        self.has_drawn |= any(isinstance(holder, Draws) for holder in changes)
        self._own |= {_place(holder, key) for holder, keys in changes.items() for key in keys}

    def _way_back(self, first: Snapshot | None) -> dict[Holder, Contents]:
        """What to write for the function to see what it saw first. A copy stands in for a changed array."""
        if first is None:
            return {}
        changes = {}
        for holder, earlier in first.changes().items():
            now = holder.read()
            keys = [
                k for k in earlier if _place(holder, k) not in self._own and type(now.get(k)) is not _Tally
            ]
            if keys:
                changes[holder] = {key: earlier[key] for key in keys}
        arrays = {id(h.subject): h for h in changes if isinstance(h, Values)}
        writes, placed = first.replacing({i: changes[h][None].copy() for i, h in arrays.items()})
        for i in arrays.keys() - placed:
            raise TypeError(
                f"an array in `{arrays[i].name}` has changed since the compiled function's first call; "
                "pass it as an argument, or compile the function again"
            )
        others = {holder: earlier for holder, earlier in changes.items() if not isinstance(holder, Values)}
        return {holder: others.get(holder, {}) | writes.get(holder, {}) for holder in (*others, *writes)}

    def traced(self, trace: Tracing, *, may_change: bool) -> tuple[Graph, Form]:
        """What `trace` gives, if it would at every call. A failure undoes the function's changes."""
        with _turn, meanwhile(self._way_back(self._first)):
            before = Snapshot(self._function)
            try:
                result = trace()
                changes = before.changes()
                if changes and not may_change:
                    raise _refusal("may keep a free size")
                after = Snapshot(self._function) if changes else before
                for i in after.stand_ins.keys() - before.stand_ins.keys():
                    raise _refusal(f"leaves an array in `{after.stand_ins[i][1]}`")
                if changes or self._first is None:  # the clock, for one, changes unseen
                    _check_later_calls(trace, result, after, changes)
            except BaseException:
                before.restore()
                raise
            self._note_own(changes)
            self._first = after
            return result


def _check_later_calls(
    trace: Tracing, first: tuple[Graph, Form], after: Snapshot, changes: dict[Holder, Contents]
) -> None:
    """Traces again, and if things still change, once more with those unreadable. Leaves all as in `after`."""

    def check(changes: dict[Holder, Contents]) -> None:
        names = [holder.describe(key) for holder, keys in changes.items() for key in keys]
        names += after.iterators.values()
        problem = f"depends on {_listed(names)}, which it changes" if names else "differs from call to call"
        try:
            with meanwhile(after.replacing({i: _Tally() for i in after.iterators})[0]):
                graph, form = trace()
        except Exception as error:
            raise _refusal(problem) from error
        if not alike((first[0].outputs, first[1]), (graph.outputs, form)):
            raise _refusal(problem)

    try:
        check(changes)
        lasting = after.changes()
        if draws := [holder.name for holder in lasting if isinstance(holder, Draws)]:
            raise _refusal(f"draws random numbers from {_listed(draws)}")
        if lasting:
            for holder, contents in _as_tallies(after, lasting).items():
                holder.write(contents)
            check(lasting)
    finally:
        after.restore()


def _as_tallies(snapshot: Snapshot, changes: dict[Holder, Contents]) -> dict[Holder, Contents]:
    """An array, or a container that grows, is replaced as a whole."""
    wholes = [
        holder
        for holder, earlier in changes.items()
        if isinstance(holder, Values) or any(value is ABSENT for value in earlier.values())
    ]
    writes = snapshot.replacing({id(holder.subject): _Tally() for holder in wholes})[0]
    for holder, earlier in changes.items():
        if holder not in wholes and not isinstance(holder.subject, set):
            writes.setdefault(holder, {}).update(dict.fromkeys(earlier, _Tally()))
    return writes
