"""Our own casts and folds ignore floating-point errors, as the kernels do, whatever `np.errstate` says.

`np.errstate` won't do: Ctrl-C inside its `__enter__` or `__exit__` leaves the caller's state changed.
"""

import contextvars
import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
T = TypeVar("T")


def _in_a_context(function: Callable[[], T]) -> T:
    """NumPy 2 keeps the state in a context variable, so a copy of the context needs no undoing."""
    context = contextvars.copy_context()
    context.run(np.seterr, all="ignore")
    return context.run(function)


def _in_this_thread(function: Callable[[], T]) -> T:
    """NumPy 1 keeps it for each thread, as (buffer size, modes, callback)."""
    numpy: Any = np
    saved, restore = numpy.geterrobj(), numpy.seterrobj
    try:
        try:
            restore([saved[0], 0, None])
            return function()
        finally:
            restore(saved)
    finally:
        restore(saved)  # Ctrl-C may have come just before the first


_ignoring_errors = _in_this_thread if np.__version__.startswith("1.") else _in_a_context


def quiet(function: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(function)
    def quietly(*arguments: P.args, **options: P.kwargs) -> T:
        return _ignoring_errors(functools.partial(function, *arguments, **options))

    return quietly
