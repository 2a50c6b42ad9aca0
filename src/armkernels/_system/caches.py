"""One CPU's caches: what the kernel reports, mended with what is known of the core."""

import re
from pathlib import Path
from typing import NamedTuple

from . import files
from .cores import Core

_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20}


class Cache(NamedTuple):
    level: int
    size: int  # bytes
    sharers: int  # CPUs


def caches_of(root: Path, cpu: int, core: Core, alike: int, total: int) -> tuple[Cache, ...]:
    """Data and unified caches, innermost first. `alike` of the machine's `total` CPUs have this core."""
    found = _reported(root / files.CPUS / f"cpu{cpu}" / "cache")
    for level, kib in enumerate(core.cache_kib, 1):
        cache = found.get(level, Cache(level, 0, 0))
        found[level] = cache._replace(size=cache.size or kib * 1024)
    caches = sorted(cache for cache in found.values() if cache.size)
    return tuple(
        cache._replace(sharers=_sharers(cache, cache is caches[-1], core, alike, total)) for cache in caches
    )


def _reported(folder: Path) -> dict[int, Cache]:
    """By level. A size or a count of sharers is 0 where the kernel gives none."""
    found = {}
    for entry in sorted(folder.glob("index*")):
        level = files.number(entry / "level")
        # Should `type` be unreadable, the data cache is the first at its level.
        if level and level not in found and files.text(entry / "type") != "Instruction":
            size = re.fullmatch(r"(\d+)([KM]?)", files.text(entry / "size"))
            n_bytes = int(size[1]) * _UNITS[size[2]] if size else 0
            found[level] = Cache(level, n_bytes, len(files.cpu_list(entry / "shared_cpu_list")))
    return found


def _sharers(cache: Cache, is_last: bool, core: Core, alike: int, total: int) -> int:
    """The kernel's count, unless the core's design rules it out. It comes from firmware, unchecked."""
    shared = is_last and cache.level > 1
    if not core.cache_kib:
        return cache.sharers or (total if shared else 1)
    if cache.level == 1 or (cache.level == 2 and len(core.cache_kib) == 3):
        return 1  # an early Pi 5's device tree has one L2 for all four cores
    if cache.level == 2 and not shared:
        return cache.sharers or 1
    # An L2 serves one cluster of like cores, but an S922X lists one for both of its clusters. An Orin
    # may do so with its L3s. And an Altra may list the chip's one L3 as each core's own.
    most = min(alike if cache.level == 2 else total, core.cluster or total)
    return cache.sharers if 1 < cache.sharers <= most else most
