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
    """Data that the threads of one cache come back to. Each field is a number, or an array of them."""

    size: Any
    returns: Any  # in the whole step
    writes: Any = 0  # how many of them write it


def traffic(machine: Machine, streamed: Any, *reused: Reused) -> Any:
    """Beyond the `streamed` bytes, which are fetched once whatever the blocks."""
    caches = machine.big_threads // machine.sharers
    streamed, cache = streamed / caches, USABLE_CACHE * machine.cache
    cache += machine.is_in_order * machine.sharers * L1_BYTES  # theirs holds no copies of what is in L1

    def lost(size: Any, times: Any) -> Any:
        return -size * times * np.expm1(-fills / cache / (times + 1e-9))

    fills = streamed
    for _ in range(_ROUNDS):
        fills = streamed + sum(lost(data.size, data.returns) for data in reused)
    return caches * (fills - streamed + sum(lost(data.size, data.writes) for data in reused))
