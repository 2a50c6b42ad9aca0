"""What `run` was told. It is kept in the environment, which child processes inherit."""

import os
from pathlib import Path
from typing import Any

from .. import _core

_PRECISION, _THREADS = "ARMKERNELS_RUN_PRECISION", "ARMKERNELS_RUN_THREADS"


def export(precision: str | None, threads: int | None) -> None:
    if precision:
        os.environ[_PRECISION] = precision
    if threads:
        os.environ[_THREADS] = os.environ["OMP_NUM_THREADS"] = str(threads)
    folders = str(Path(__file__).with_name("_startup")), os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))


def load_options(threads: int | None) -> dict[str, Any]:
    """For `load`. `threads` is what the application asked for, and the command line overrules it."""
    count = int(os.environ.get(_THREADS) or threads or 0)
    return {
        "precision": os.environ.get(_PRECISION) or "float32",
        "threads": min(count, _core.MAX_THREADS) if count > 0 else None,
    }
