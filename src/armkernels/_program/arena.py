"""Places a program's values in one arena, where those that are never live together share memory."""

from collections.abc import Sequence

import numpy as np

from .._core import BORDER_BYTES, LINE_BYTES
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
    buffers = sorted(lives, key=room_for, reverse=True)
    if sum(map(room_for, buffers)) >= 2**63:
        raise MemoryError("the values inside this network are more than any process can address")
    born, dead = np.array([lives[buffer] for buffer in buffers]).T.copy()
    starts, ends = np.zeros((2, len(buffers)), np.int64)
    for i, buffer in enumerate(buffers):
        first, last = lives[buffer]
        (others,) = ((born[:i] <= last) & (dead[:i] >= first)).nonzero()
        start, room = 0, room_for(buffer)
        for taken, free in sorted(zip(starts[others].tolist(), ends[others].tolist(), strict=True)):
            if start + room <= taken:
                break
            start = max(start, free)
        buffer.start = starts[i] = start
        ends[i] = start + room
    return int(ends.max())
