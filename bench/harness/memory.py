"""Resident memory, as Linux counts it."""

import gc
import multiprocessing
import re
from collections.abc import Callable
from pathlib import Path

STATUS = Path("/proc/self/status")


def resident_mb() -> float:
    gc.collect()
    return _status_mb("VmRSS")


def peak_mb() -> float:
    return _status_mb("VmHWM")


def in_new_process(function: Callable[..., float], *arguments: object) -> float:
    """A new process holds no freed memory or scratch to reuse."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def _status_mb(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+) kB", STATUS.read_text())[0]) * 1024 / 1e6
