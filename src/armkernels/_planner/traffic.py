"""The bytes that cross the last cache's far side.

A board's cache replaces lines at random, and pages lie anywhere in it. So nothing is safe for being recent,
and there is no size at which a block suddenly stops fitting: a line outlasts fills of `n` bytes with the
chance exp(-n / size). What is lost is fetched again, which loses more.
"""

from typing import Any, NamedTuple

import numpy as np

from .._core import L1_BYTES
from .machine import Machine
from .tuning import USABLE_CACHE

_ROUNDS = 3  # of that feedback


class Reused(NamedTuple):
    """Data that the threads of one cache come back to. Each field has a number for each plan."""

    size: Any
    returns: Any  # in the whole step
    writes: Any = 0  # how many of them write it


def traffic(machine: Machine, streamed: Any, *reused: Reused) -> Any:
    """Beyond the `streamed` bytes, which are fetched once whatever the blocks."""
    caches = machine.big_threads // machine.sharers
    streamed, cache = streamed / caches, USABLE_CACHE * machine.cache
    cache += machine.is_in_order * machine.sharers * L1_BYTES  # theirs holds no copies of what is in L1

    sizes, returns, writes = table = np.empty((3, len(reused), np.size(reused[0].size)))
    for i, data in enumerate(reused):
        sizes[i], returns[i], writes[i] = data
    table[1:] += 1e-9  # what is never come back to loses nothing
    (read, written), (between_reads, between_writes) = -sizes * table[1:], -1 / (cache * table[1:])

    fills = streamed
    for _ in range(_ROUNDS):
        fills = streamed + (read * np.expm1(fills * between_reads)).sum(0)
    return caches * (fills - streamed + (written * np.expm1(fills * between_writes)).sum(0))
