"""What the planner knows of the CPU."""

import functools
from pathlib import Path
from typing import NamedTuple

from .. import _core

KIB = 1024
_CACHES = Path("/sys/devices/system/cpu/cpu0/cache")
_BOARD_CACHE = 512 * KIB  # where the system doesn't say: a Pi 3's, the smallest that we serve
_LARGE_CACHE = 8192 * KIB  # no board has a last cache this large, and few laptops a smaller one
_DRAM_BYTE_COST = 0.5  # a Pi 4 does 1.8 G operations a second against 4 GB/s, and a Pi 5 4.8 G against 8.4
_OPERATIONS_PER_THREAD = 150_000  # ten times what it takes to wake one


class Machine(NamedTuple):
    lanes: int
    panel: int
    tile_rows: int
    threads: int
    cache: int  # the bytes that blocks are sized for
    cache_is_shared: bool  # by all threads, as on every Pi; otherwise each has its own
    line_cost: float  # of bringing 64 bytes from that cache to L1
    byte_cost: float  # of bringing one byte from beyond it

    @property
    def sharers(self) -> int:
        return self.threads if self.cache_is_shared else 1

    @property
    def cache_per_thread(self) -> int:
        return self.cache // self.sharers

    def vectors(self, floats: int) -> int:
        return -(-floats // self.lanes)

    def for_work(self, operations: float) -> "Machine":
        """This machine with only the threads that are worth waking."""
        return self._replace(threads=max(1, min(self.threads, int(operations // _OPERATIONS_PER_THREAD))))

    def memory_cost(self, weight_bytes: float, other_bytes: float) -> float:
        """Weights are first read from DRAM, since a network's don't fit any cache."""
        cost = weight_bytes * _DRAM_BYTE_COST + other_bytes * self.byte_cost
        return cost if self.cache_is_shared else cost / self.threads  # a board's cores share one bus


@functools.cache
def _cache_sizes() -> dict[int, int]:
    """Bytes by level, as Linux reports them."""
    try:
        return {
            int((folder / "level").read_text()): int((folder / "size").read_text().strip().rstrip("K")) * KIB
            for folder in _CACHES.glob("index*")
        }
    except (OSError, ValueError):
        return {}


@functools.cache
def this_machine(threads: int) -> Machine:
    sizes = _cache_sizes()
    last = max(sizes.get(2, 0), sizes.get(3, 0)) or _BOARD_CACHE
    shape = _core.LANES, _core.PANEL, _core.TILE_ROWS, threads
    if last < _LARGE_CACHE:
        return Machine(*shape, last, cache_is_shared=True, line_cost=1.5, byte_cost=_DRAM_BYTE_COST)
    # A large L3 stands in for a board's DRAM. These costs were fitted on a Zen 5.
    return Machine(*shape, sizes.get(2, _BOARD_CACHE), cache_is_shared=False, line_cost=1.0, byte_cost=0.1)
