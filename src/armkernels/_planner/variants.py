"""Winograd's variants: the published matrices, and how the kernels' transforms differ from them.

The kernels (winograd_1d.h) leave G's rows unscaled and BT's monic, and divide in the output
transform. Either convention is the other with each point rescaled.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]

_POINTS = (0, 1, -1, 2, -2, 1 / 2, -1 / 2)  # and infinity; a variant takes as many as it needs


class Variant(NamedTuple):
    """The published scalings, one for each point and the last for infinity."""

    tile: int
    kernel: int
    g_scales: tuple[float, ...]
    at_scales: tuple[float, ...]

    @property
    def side(self) -> int:
        return self.tile + self.kernel - 1

    def _powers(self, count: int) -> Matrix:
        return np.vstack([np.vander(_POINTS[: self.side - 1], count, increasing=True), np.eye(count)[-1]])

    def _divisors(self) -> Matrix:
        """The product of each point's distances to the other finite ones."""
        points = _POINTS[: self.side - 1]
        return np.array([*(np.prod([p - q for q in points if q != p]) for p in points), 1.0])

    def bt_scales(self) -> Matrix:
        return 1 / (self._divisors() * self.g_scales * self.at_scales)

    def output_scales(self) -> Matrix:
        """From published products to those that the output kernel takes."""
        scales: Matrix = self._divisors() * self.at_scales / self.gain()
        return scales

    def gain(self, element: str = "float32") -> float:
        """What the output kernel multiplies by, along each axis. Halves have their points 3/4 as far out."""
        return float(self._divisors()[1]) * (0.75**4 if element == "float16" and self.side == 6 else 1)

    def matrices(self) -> tuple[Matrix, Matrix, Matrix]:
        points = _POINTS[: self.side - 1]
        monic = np.zeros((self.side, self.side))
        for row, skipped in zip(monic, (*points, None), strict=True):
            coefficients = np.poly([p for p in points if p != skipped])[::-1]
            row[: len(coefficients)] = coefficients
        at = np.ascontiguousarray(self._powers(self.tile).T) * self.at_scales
        g = self._powers(self.kernel) * np.array(self.g_scales)[:, None]
        return at + 0.0, g + 0.0, monic * self.bt_scales()[:, None] + 0.0  # no negative zeros


_SIX = (1 / 4, -1 / 6, -1 / 6, 1 / 24, 1 / 24, 1)
_EIGHT = (1, -2 / 9, -2 / 9, 1 / 90, 1 / 90)
VARIANTS = {
    (variant.tile, variant.kernel): variant
    for variant in [
        Variant(2, 3, (1, 1 / 2, 1 / 2, 1), (1, 1, 1, -1)),
        Variant(4, 3, _SIX, (1,) * 6),
        Variant(6, 3, (*_EIGHT, 32 / 45, 32 / 45, 1), (1,) * 8),
        Variant(2, 5, _SIX, (1,) * 6),
        Variant(4, 5, (*_EIGHT, 4 / 45, 4 / 45, 1), (1, 1, 1, 1, 1, 8, 8, 1)),
    ]
}


def tiles_for(kernel: int, element: str) -> list[int]:
    """Those that kernels/winograd.c has."""
    if element == "int8":
        return [4] if kernel == 3 else []
    longest = 8 if element == "float32" else 6
    return [v.tile for v in VARIANTS.values() if v.kernel == kernel and v.side <= longest]
