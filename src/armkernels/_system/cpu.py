"""Finds the biggest core that the process may use."""

import functools
import os
import re
from pathlib import Path
from typing import NamedTuple

from .. import _core
from . import files
from .caches import Cache, caches_of
from .cores import ARM, CORES, Core

# Of the kernel's many names, those that bear on a network's speed.
_ARM_FEATURES = ("neon", "vfpv4", "asimd", "asimdhp", "asimddp", "i8mm", "bf16", "sve", "sve2")
_X86_FEATURES = ("avx2", "fma", "f16c", "avx_vnni", "avx512f", "avx512_vnni")

_LITTLE = 0x80  # as in runtime/core.h
_LITTLE_CAPACITY = (
    0.6  # of the biggest core's. A phone's little cores have up to half, and its middle ones 3/4
)

_Fields = dict[str, str]


class Processor(NamedTuple):
    name: str
    features: tuple[str, ...]
    caches: tuple[Cache, ...]  # data and unified, innermost first; empty if nothing is known
    is_in_order: bool = False
    big_cpus: int = 0  # where the team has little ones too; otherwise 0


@functools.cache
def processor(root: Path = files.ROOT, allowed: frozenset[int] | None = None) -> Processor:
    """Describes the biggest core among the `allowed` CPUs: by default, those that the process may use.

    On big.LITTLE chips CPU 0 is a little core, but the scheduler gives heavy work to the big ones.
    """
    cpus = _described_cpus(root)
    usable = sorted(cpus.keys() & (_affinity() if allowed is None else allowed) or cpus)
    cpu = _biggest(root, {cpu: cpus[cpu] for cpu in usable})
    fields = cpus[cpu]
    core = CORES.get(_part(fields)) or Core(_name(fields))
    alike = sum(_part(other) == _part(fields) for other in cpus.values())
    flags = (fields.get("Features") or fields.get("flags", "")).split()
    features = tuple(name for name in (*_ARM_FEATURES, *_X86_FEATURES) if name in flags)
    big = len(set(usable) - _little_cpus(root))
    is_mixed = big < len(usable) and not _core.bound_cpus()
    caches = caches_of(root, cpu, core, alike, len(cpus))
    return Processor(core.name, features, caches, core.is_little, big * is_mixed)


def core_kinds(root: Path = files.ROOT) -> bytes:
    """For each CPU, the micro-kernel's loop that suits it, and whether it is little."""
    loops = {cpu: CORES.get(_part(fields), Core("")).loop for cpu, fields in _described_cpus(root).items()}
    little, count = _little_cpus(root), min(max(loops) + 1, _core.MAX_THREADS)
    return bytes(loops.get(cpu, 0) | _LITTLE * (cpu in little) for cpu in range(count))


def _little_cpus(root: Path) -> set[int]:
    """Those of a chip that has much faster ones too. Other makers' cores are told by their capacities."""
    parts = {cpu: _part(fields) for cpu, fields in _described_cpus(root).items()}
    if len({fields.get("CPU part") for fields in _described_cpus(root).values()}) == 1:
        return set()
    if CORES.keys() >= set(parts.values()):
        little = {cpu for cpu, part in parts.items() if CORES[part].is_little}
    else:
        sizes = {cpu: files.number(root / files.CPUS / f"cpu{cpu}/cpu_capacity") for cpu in parts}
        little = {cpu for cpu, size in sizes.items() if 0 < size < _LITTLE_CAPACITY * max(sizes.values())}
    return little if len(little) < len(parts) else set()


def _affinity() -> set[int]:
    if bound := _core.bound_cpus():  # OpenMP has then pinned this thread to the first of them
        return bound
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()  # macOS has none


@functools.cache
def _described_cpus(root: Path) -> dict[int, _Fields]:
    """Each CPU's paragraph of /proc/cpuinfo. There is always at least one CPU."""
    wanted = r"^(processor|model name|flags|Features|CPU implementer|CPU part)[ \t]*: *(.*)"
    cpus: dict[int, _Fields] = {}
    fields: _Fields = {}
    for key, value in re.findall(wanted, files.text(root / "proc/cpuinfo"), re.MULTILINE):
        if key == "processor" and value.isdecimal():
            fields = cpus[int(value)] = {}
        fields[key] = value
    return cpus or {cpu: {} for cpu in files.cpu_list(root / files.CPUS / "online") or {0}}


def _part(fields: _Fields) -> int:
    """The part number of a core of Arm's own, or 0. Other makers reuse the numbers."""
    try:
        return int(fields["CPU part"], 16) if int(fields["CPU implementer"], 16) == ARM else 0
    except (KeyError, ValueError):
        return 0


def _name(fields: _Fields) -> str:
    if "CPU part" in fields:  # ARM's model names say only "ARMv8 Processor"
        return f"part {fields['CPU part']} of implementer {fields.get('CPU implementer', 'unknown')}"
    return fields.get("model name", "unknown")


def _biggest(root: Path, cpus: dict[int, _Fields]) -> int:
    """Narrows the CPUs by each measure of size that all of them have."""
    ranks = {part: rank for rank, part in enumerate(CORES, 1)}
    folder = root / files.CPUS
    best = list(cpus)
    for sizes in (
        {cpu: ranks.get(_part(fields), 0) for cpu, fields in cpus.items()},
        {cpu: files.number(folder / f"cpu{cpu}/cpu_capacity") for cpu in cpus},
        {cpu: files.number(folder / f"cpu{cpu}/cpufreq/cpuinfo_max_freq") for cpu in cpus},
    ):
        if all(sizes[cpu] for cpu in best):
            largest = max(sizes[cpu] for cpu in best)
            best = [cpu for cpu in best if sizes[cpu] == largest]
    return best[0]
