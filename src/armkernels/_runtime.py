"""The back end in use, and the number of threads."""

import os
from dataclasses import dataclass
from typing import SupportsIndex

from . import _core
from ._arguments import integer

# Waking a thread takes about as long as moving this much memory does.
_BYTES_PER_THREAD = 512 * 1024


@dataclass(frozen=True)
class Info:
    backend: str
    backends: tuple[str, ...]
    threads: int
    openmp: bool


def _default_threads() -> int:
    # OMP_NUM_THREADS may list a count for each level of nesting. OpenMP itself warns of a bad one.
    named = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    count = int(named) if named.isdecimal() and _core.OPENMP else 0
    return min(count or _core.usable_cpus(), _core.MAX_THREADS)


_threads = _default_threads()
_openmp_threads_at_import = _core.openmp_threads()


def set_num_threads(n: SupportsIndex) -> None:
    """Set the most threads that a call may use, for the whole process: 1 to 1024."""
    global _threads
    _threads = integer(n, "n, the number of threads,", 1, _core.MAX_THREADS)


def get_num_threads() -> int:
    """Return the most threads that a call from this thread may use.

    The default is `OMP_NUM_THREADS`, or else the CPUs that the process may use. A limit set through
    OpenMP since import, as by threadpoolctl, lowers it.
    """
    limit = _core.openmp_threads()
    return _threads if limit == _openmp_threads_at_import else min(_threads, limit)


def info() -> Info:
    """Describe this build on this CPU.

    Returns a frozen record: `backend`, the one in use; `backends`, all that could be, best first;
    `threads`; and `openmp`, without which every call runs on one thread.

    >>> import armkernels as ak
    >>> ak.info().backend in ak.info().backends
    True
    """
    return Info(_core.BACKEND, _core.BACKENDS, get_num_threads(), _core.OPENMP)


def threads_for(n_bytes: int) -> int:
    """The threads worth waking for one pass over this much memory."""
    return min(get_num_threads(), n_bytes // _BYTES_PER_THREAD) or 1
