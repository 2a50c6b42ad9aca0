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


@functools.cache
def _ignoring() -> list[tuple[contextvars.ContextVar[Any], Any]]:
    """What `np.seterr` sets. Setting that again is several times quicker than calling it."""
    context = contextvars.Context()
    context.run(np.seterr, all="ignore")
    return list(context.items())


def _in_a_context(function: Callable[P, T]) -> Callable[P, T]:
    """NumPy 2 keeps the state in a context variable, so a copy of the context needs no undoing."""

    def quietly(*arguments: P.args, **options: P.kwargs) -> T:
        run = contextvars.copy_context().run
        for variable, value in _ignoring():
            run(variable.set, value)
        return run(function, *arguments, **options)

    return quietly


def _in_this_thread(function: Callable[P, T]) -> Callable[P, T]:
    """NumPy 1 keeps it for each thread, as (buffer size, modes, callback)."""
    numpy: Any = np

    def quietly(*arguments: P.args, **options: P.kwargs) -> T:
        saved, restore = numpy.geterrobj(), numpy.seterrobj
        try:
            try:
                restore([saved[0], 0, None])
                return function(*arguments, **options)
            finally:
                restore(saved)
        finally:
            restore(saved)  # Ctrl-C may have come just before the first

    return quietly


_ignoring_errors = _in_this_thread if np.__version__.startswith("1.") else _in_a_context


def quiet(function: Callable[P, T]) -> Callable[P, T]:
    return functools.wraps(function)(_ignoring_errors(function))
