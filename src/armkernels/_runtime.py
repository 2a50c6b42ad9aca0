"""The back end in use, and the number of threads."""

import math
import os
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any, SupportsIndex

from . import _core
from ._checks.arguments import integer
from ._checks.records import Record
from ._sizes import larger, smaller
from ._system import Cache, core_kinds, cpu_quota, processor

# Nobody waits for a thread that is slow to wake, so it need only repay the call that wakes it.
_BYTES_PER_THREAD = 128 * 1024


class Info(Record):
    backend: str
    backends: tuple[str, ...]
    threads: int
    openmp: bool
    core: str = "unknown"
    caches: tuple[Cache, ...] = ()
    features: tuple[str, ...] = ()


def _default_threads() -> int:
    # OMP_NUM_THREADS may list a count for each level of nesting. OpenMP itself warns of a bad one.
    named = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    count = int(named) if named.isdecimal() and _core.OPENMP else 0
    if not count:
        limits = _core.usable_cpus(), len(_core.bound_cpus()), math.ceil(cpu_quota() or 0)
        count = min(filter(None, limits))
    return min(count, _core.MAX_THREADS)


class _OpenMP(threading.local):
    """OpenMP keeps a count for each calling thread, which is how threadpoolctl and PyTorch set limits."""

    unclaimed = _core.openmp_threads()  # the count, so long as no other library has set it
    overruled = unclaimed  # a count that is older than ours, and so no limit


_core.set_core_kinds(core_kinds())
_threads = _default_threads()
_openmp = _OpenMP()
_networks_own: ContextVar[int] = ContextVar("threads", default=0)


def thread_count(n: SupportsIndex, name: str) -> int:
    return integer(n, name, 1, _core.MAX_THREADS)


def with_threads(count: int, function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function for which `count` stands in for the process's number."""
    context = copy_context()
    context.run(_networks_own.set, count if _core.OPENMP else 1)
    return context.run(function, *arguments)


def set_num_threads(n: SupportsIndex) -> None:
    """Set the most threads that a call may use, for the whole process: 1 to 1024.

    This overrules any limit that the calling thread has set through OpenMP so far.
    """
    global _threads
    count = thread_count(n, "n, the number of threads,")
    _threads = count if _core.OPENMP else 1
    # A later limit shows only as a change in OpenMP's count, so that count must not start below ours.
    # But it is left alone if another library chose it, or takes it for its own, as PyTorch does.
    if _openmp.unclaimed == _core.openmp_threads() < _threads and "torch" not in sys.modules:
        _core.set_openmp_threads(_threads)
        _openmp.unclaimed = _threads
    _openmp.overruled = _core.openmp_threads()
    _core.review_team()


def get_num_threads() -> int:
    """Return the most threads that a call from this thread may use.

    The default is `OMP_NUM_THREADS`, or else the CPUs that the process may use, within its container's
    quota. A limit set through OpenMP since import or `set_num_threads`, as by threadpoolctl, lowers it.
    """
    most, limit = _networks_own.get() or _threads, _core.openmp_threads()
    return most if limit >= most or limit == _openmp.overruled else limit


def info() -> Info:
    """Describe this build on this CPU.

    Returns a frozen record: `backend`, the one in use; `backends`, all that could be, best first;
    `threads`; and `openmp`, without which every call runs on one thread. `core`, `caches` and `features`
    describe the biggest core that the process may use. Each cache has a `level`, a `size` in bytes, and
    `sharers`, a count of CPUs.

    >>> import armkernels as ak
    >>> ak.info().backend in ak.info().backends
    True
    """
    cpu = processor()
    return Info(
        _core.BACKEND, _core.BACKENDS, get_num_threads(), _core.OPENMP, cpu.name, cpu.caches, cpu.features
    )


def threads_for(n_bytes: int) -> int:
    """The threads worth waking for one pass over this much memory."""
    return 1 if (most := get_num_threads()) == 1 else larger(1, smaller(most, n_bytes // _BYTES_PER_THREAD))
