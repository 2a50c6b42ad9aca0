"""Pauses the garbage collector while a graph is built. It would search the same live objects many times."""

import functools
import gc
import os
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_is_paused = False


def without_collection(function: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(function)
    def paused(*arguments: P.args, **options: P.kwargs) -> T:
        global _is_paused
        if not gc.isenabled():
            return function(*arguments, **options)
        try:
            try:
                _is_paused = True
                gc.disable()
                return function(*arguments, **options)
            finally:
                gc.enable()
        finally:
            _is_paused = False
            gc.enable()  # Ctrl-C may have come just before the first

    return paused


# The thread that would end the pause does not exist in a forked child.
os.register_at_fork(after_in_child=lambda: gc.enable() if _is_paused else None)
