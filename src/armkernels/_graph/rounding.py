"""Rounding to float16's values, as a step that the choice of halves can recognise."""

from typing import Any

import numpy as np

from .._checks.arrays import FLOAT32
from .symbols import Value

_EXPONENT = np.uint32(0x7F800000)


def round_to_halves(x: Any) -> Any:
    """The nearest halves, as float32."""
    if isinstance(x, Value):
        return x.step(round_to_halves, [x], x.shape, FLOAT32)
    if x.dtype != FLOAT32 or not x.ndim:
        return x.astype(np.float16).astype(FLOAT32)
    # NumPy's own conversions take three times as long. Adding a number whose last bit is a half's last bit
    # rounds, and scaling to the end of float32's range overflows where halves do.
    rounder = (x.view(np.uint32) & _EXPONENT).view(FLOAT32)
    np.clip(rounder, 2.0**-14, 2.0**16, out=rounder)
    rounder *= 1.5 * 2**13
    y = x + rounder
    y -= rounder
    y *= 2.0**112
    y *= 2.0**-112
    return np.copysign(y, x, out=y)
