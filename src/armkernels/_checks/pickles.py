"""The check of a pickled object's state."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from .arguments import show


@contextlib.contextmanager
def restoring(name: str, state: Any, newest: int, checksum: Callable[[Any], int]) -> Iterator[None]:
    """Checks the checksum, and that the format is from 1 to `newest`. An error inside also means damage."""
    version = state.get("version") if isinstance(state, dict) else None
    if type(version) is int and version > newest:
        raise ValueError(
            f"this pickled {name} has format version {version}, and this release reads up to {newest}; "
            "upgrade armkernels"
        )
    try:
        if type(version) is not int or version < 1:
            raise ValueError(f"its format version is {show(version)}")
        if state["checksum"] != checksum(state):
            raise ValueError("its checksum does not match")
        yield
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"this pickled {name} is damaged: {error!r}") from None
