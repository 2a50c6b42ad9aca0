"""Rounding to float16's values, as a step that the choice of halves can recognise."""

from typing import Any

import numpy as np

from .._checks.arrays import FLOAT32
from .symbols import Value


def round_to_halves(x: Any) -> Any:
    """The nearest halves, as float32."""
    if isinstance(x, Value):
        return x.in_numpy(round_to_halves, [x])
    return x.astype(np.float16).astype(FLOAT32)
