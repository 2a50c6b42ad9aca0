"""What the planner knows of the CPU."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._checks.arrays import FLOAT32
from .._system import Cache, processor
from .geometry import ceil_div
from .tuning import (
    BLOCK_SHARE,
    BOARD_LINE,
    DRAM_BYTE,
    FEWEST_SUMS,
    IN_ORDER_MEMORY,
    LAPTOP_BYTE,
    LAPTOP_LINE,
    OPERATIONS_PER_THREAD,
)

KIB = 1024
_BOARD_CACHE = Cache(2, 512 * KIB, 4)  # where the system doesn't say: a Pi 3's, the smallest that we serve
_LARGE_CACHE = 8192 * KIB  # no board has a last cache this large, and few laptops a smaller one


class Machine(NamedTuple):
    """A CPU's vectors for one element type, as simd/vector.h has them, and its caches."""

    element: str
    size: int  # an element's bytes
    lanes: int
    elements: int
    panel: int
    sum_rows: int
    depth_unit: int
    unit_cost: int
    threads: int
    cache: int  # the bytes that blocks are sized for
    cache_is_shared: bool  # by all threads, as on every Pi; otherwise each has its own
    line_cost: float  # of bringing 64 bytes from that cache to L1
    byte_cost: float  # of bringing one byte from beyond it
    is_in_order: bool = False
    big_cpus: int = 0  # if there are little ones too

    @property
    def big_threads(self) -> int:
        """Work is cut for these. The others help where there are items to spare."""
        return min(self.threads, self.big_cpus or self.threads)

    def item_counts(self, least: int) -> range:
        """Those worth trying: enough to come out even, and to leave some for little cores."""
        slowness = _core.LITTLE_SLOWNESS if self.threads > self.big_threads else 1
        return range(least, least + self.threads + slowness * self.big_threads)

    def turns(self, items: Any) -> Any:
        """The most items that fall to one thread: `team_share` in C."""
        big = self.big_threads
        if little := self.threads - big:
            items = items - items // (_core.LITTLE_SLOWNESS * big + little) * little
        return ceil_div(items, big)

    @property
    def sharers(self) -> int:
        return self.big_threads if self.cache_is_shared else 1

    @property
    def cache_per_thread(self) -> int:
        return self.cache // self.sharers

    @property
    def block_room(self) -> int:
        """The elements that one thread's block may fill."""
        return int(BLOCK_SHARE * self.cache_per_thread) // self.size

    @property
    def fewest_sums(self) -> int:
        """A patch with fewer takes as long. An in-order core hides a load only behind three products."""
        return (self.sum_rows - 1) * self.panel // self.lanes if self.is_in_order else FEWEST_SUMS

    @property
    def line(self) -> int:
        """The elements in a cache line."""
        return _core.LINE_BYTES // self.size

    @property
    def least_cut(self) -> int:
        """The channels that a thread takes together: whole panels, and whole cache lines of its results."""
        return max(self.panel, self.line)

    @property
    def l1(self) -> int:
        """The elements in L1."""
        return _core.L1_BYTES // self.size

    @property
    def depth_cost(self) -> float:
        """Of one element of a product's depth, for a vector of sums."""
        return self.unit_cost / self.depth_unit

    @property
    def point_panel(self) -> int:
        """The output channels of one of Winograd's products: POINT_PANEL in C."""
        return max(self.panel, self.elements)

    def vectors(self, count: int) -> int:
        return -(-count // self.lanes)

    def for_work(self, operations: float) -> "Machine":
        """This machine with only the threads that are worth waking."""
        return self._replace(threads=max(1, min(self.threads, int(operations // OPERATIONS_PER_THREAD))))

    def memory_cost(self, weight_bytes: Any, other_bytes: Any) -> Any:
        """Weights are first read from DRAM, since a network's don't fit any cache."""
        if self.cache_is_shared:  # a board's cores share one bus
            return (weight_bytes + other_bytes) * self.byte_cost
        return (weight_bytes * DRAM_BYTE + other_bytes * self.byte_cost) / self.big_threads


@functools.cache
def this_machine(threads: int, dtype: np.dtype[Any] = FLOAT32) -> Machine:
    shape = dtype.name, dtype.itemsize, *_core.VECTORS[dtype.name], threads
    cpu = processor()
    cache, is_shared, line, byte = cache_model(cpu.caches, min(threads, cpu.big_cpus or threads))
    scale = IN_ORDER_MEMORY if cpu.is_in_order else 1
    return Machine(*shape, cache, is_shared, scale * line, scale * byte, cpu.is_in_order, cpu.big_cpus)


def cache_model(caches: Sequence[Cache], threads: int) -> tuple[int, bool, float, float]:
    """A Machine's fields from `cache` to `byte_cost`."""
    outer = [cache for cache in caches if cache.level > 1] or [_BOARD_CACHE]
    if outer[-1].size >= _LARGE_CACHE:  # it stands in for a board's DRAM
        return outer[0].size // min(threads, outer[0].sharers), False, LAPTOP_LINE, LAPTOP_BYTE
    # Each cluster that the threads spread over brings its own last cache, and each further core's
    # private L2 adds to an L3, which holds its victims.
    size = outer[-1].size * -(-threads // outer[-1].sharers)
    if len(outer) > 1:
        size += (-(-threads // outer[0].sharers) - 1) * outer[0].size
    return size, True, BOARD_LINE, DRAM_BYTE
