"""Measures calls inside a worker process: by the clock, or by the probe on a modelled board."""

import ctypes
import json
import os
import statistics
import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

TAG = "bench-record "
MODELLED = "ARMCOST" in os.environ
PAIRS, PAIR_SECONDS = 15, 0.05

_WARM, _BEGIN, _END = 0x7A5C0001, 0x7A5C0002, 0x7A5C0003  # as in armcost/probe.c
_mark = ctypes.CDLL(None).close

if MODELLED and os.environ.get("OMP_NUM_THREADS") != "1":
    # QEMU stops the world when a second thread first starts, which must not happen under the probe.
    _first = threading.Thread()
    _first.start()
    _first.join()


def clock(call: Callable[[], object], seconds: float = 0.15) -> float:
    """The median time of a warm call in ms, over `seconds` and five calls at least."""
    call()
    times: list[float] = []
    stop = time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < stop:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def ratio(first: Callable[[], object], second: Callable[[], object], pairs: int = PAIRS) -> float:
    """The median of pairs clocked back to back, since a shared or warming machine changes its speed."""
    return statistics.median(clock(first, PAIR_SECONDS) / clock(second, PAIR_SECONDS) for _ in range(pairs))


def measure(name: str, call: Callable[[], T], seconds: float = 0.15) -> T:
    """Reports the cost of a warm `call`, and returns what a warm call returns."""
    if not MODELLED:
        _report(name=name, ms=clock(call, seconds))
        return call()
    _mark(_WARM)
    call()
    _mark(_BEGIN)
    result = call()
    _mark(_END)
    _report(name=name)
    return result


def record(name: str, **figures: float) -> None:
    """Reports figures that the worker has measured by itself."""
    _report(name=name, **figures)


def note(name: str, fact: str) -> None:
    """Reports something that only the worker can know, such as the back end in use."""
    _report(name=name, fact=fact)


def _report(**fields: object) -> None:
    print(TAG + json.dumps(fields), flush=True)
