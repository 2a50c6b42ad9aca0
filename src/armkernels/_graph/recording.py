"""What a trace keeps track of: its nodes' names, and whether it is still going on."""

import contextlib
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from types import FrameType
from typing import NoReturn

step_name: ContextVar[str | None] = ContextVar("step_name", default=None)  # for the steps being recorded
_refusals: ContextVar[list[TypeError]] = ContextVar("refusals")
_LIBRARIES = "armkernels.", "numpy."


class Trace:
    is_open = True


_trace: ContextVar[Trace | None] = ContextVar("trace", default=None)
current_trace = _trace.get


def refuse(message: str) -> NoReturn:
    """For what NumPy would do, but a trace can't."""
    error = TypeError(message)
    _refusals.get([]).append(error)
    raise error


@contextlib.contextmanager
def recording() -> Iterator[Trace]:
    """A refusal stands even if the function catches it, since a plain call would not go that way."""
    trace, refusals = Trace(), list[TypeError]()
    token, outer = _refusals.set(refusals), _trace.set(trace)
    try:
        yield trace
    finally:
        trace.is_open = False
        _refusals.reset(token)
        _trace.reset(outer)
    if refusals:
        raise refusals[0]


def current_name() -> str:
    """The name that was given, or else the line of the function that is being traced."""
    if (name := step_name.get()) is not None:
        return name
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""
