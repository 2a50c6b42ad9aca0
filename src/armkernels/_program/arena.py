"""Places a program's values in one arena, where those that are never live together share memory."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import BORDER_BYTES, LINE_BYTES
from .._sizes import holds_sizes, larger, present
from .steps import AnyStep
from .views import Buffer


def lifetimes(steps: Sequence[AnyStep]) -> dict[Buffer, tuple[int, int]]:
    """The first and the last step that touch each of the arena's buffers."""
    lives: dict[Buffer, tuple[int, int]] = {}
    for i, step in enumerate(steps):
        for view in step.views():
            if view.buffer.in_arena:
                lives[view.buffer] = lives.get(view.buffer, (i, i))[0], i
    return lives


def room_for(buffer: Buffer) -> int:
    return -(-buffer.readable * buffer.dtype.itemsize // LINE_BYTES) * LINE_BYTES + BORDER_BYTES


def place(steps: Sequence[AnyStep]) -> int:
    """Sets each buffer's start, and returns the arena's bytes.

    The largest go first, each in the lowest gap.
    """
    lives = lifetimes(steps)
    if not lives:
        return 0
    rooms = {buffer: room_for(buffer) for buffer in lives}
    buffers = sorted(lives, key=lambda buffer: -present(rooms[buffer]))
    if sum(map(present, rooms.values())) >= 2**63:
        raise MemoryError("the values inside this network are more than any process can address")
    born, dead = np.array([lives[buffer] for buffer in buffers]).T.copy()
    starts, ends = np.zeros((2, len(buffers)), np.int64)
    for i, buffer in enumerate(buffers):
        first, last = lives[buffer]
        (others,) = ((born[:i] <= last) & (dead[:i] >= first)).nonzero()
        start, room = 0, present(rooms[buffer])
        for taken, free in sorted(zip(starts[others].tolist(), ends[others].tolist(), strict=True)):
            if start + room <= taken:
                break
            start = max(start, free)
        buffer.start = starts[i] = start
        ends[i] = start + room
    if not holds_sizes(list(rooms.values())):
        return int(ends.max())
    return _stacked([buffers[i] for i in np.argsort(starts, kind="stable")], lives, rooms)


def _stacked(buffers: list[Buffer], lives: dict[Buffer, tuple[int, int]], rooms: dict[Buffer, int]) -> int:
    """For free sizes: each buffer, from the lowest up, rests on the highest that is live beside it."""
    tops: list[Any] = [0] * (1 + max(last for _, last in lives.values()))  # at each step
    for buffer in buffers:
        first, last = lives[buffer]
        buffer.start = _highest(tops[first : last + 1])
        tops[first : last + 1] = [buffer.start + rooms[buffer]] * (last + 1 - first)
    return _highest(tops)


def _highest(tops: list[int]) -> int:
    return functools.reduce(larger, {id(top): top for top in tops}.values())
