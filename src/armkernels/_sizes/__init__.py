"""Free sizes: integers that record what is done with them, so that it can be done again for other values.

Code that is written for `int` takes a `Size` as it is. Arithmetic is recorded, a comparison becomes a
condition on later values, and any other use pins the size to its present value. So nothing can go wrong
but for speed: where a condition fails, the work is done afresh.
"""

from .arrays import SizeArray
from .deriving import derive, derived, estimate, filler, holds_sizes, larger, present, smaller
from .size import Real, Size, StaleSize, slot_of
from .tape import Tape, Values

__all__ = [
    "Real",
    "Size",
    "SizeArray",
    "StaleSize",
    "Tape",
    "Values",
    "derive",
    "derived",
    "estimate",
    "filler",
    "holds_sizes",
    "larger",
    "present",
    "slot_of",
    "smaller",
]
