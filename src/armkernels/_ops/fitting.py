"""Where a frame lies in a tensor of another size, and the way back."""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._checks.arguments import Pair, Size, choice, pair
from .._checks.arrays import FLOAT32, array_of
from .._checks.records import Record

FITS = "stretch", "letterbox", "crop"


class Placement(Record):
    """A frame of `frame_size`, resized to `scaled_size`, and put at `offset` in a tensor of `size`."""

    frame_size: Pair
    size: Pair
    scaled_size: Pair
    offset: Pair

    def to_frame(self, points: ArrayLike) -> NDArray[np.floating[Any]]:
        """Map (..., 2k) x, y pairs, such as boxes or keypoints, from the tensor's pixels to the frame's."""
        pairs = array_of(points, "points", "iuf", "real numbers", traceable=True)
        if pairs.ndim == 0 or pairs.shape[-1] % 2:
            raise ValueError(f"points must have shape (..., 2k), of x, y pairs, got {pairs.shape}")
        dtype, count = FLOAT32 if pairs.dtype == FLOAT32 else np.float64, pairs.shape[-1] // 2
        ratios = self.frame_size[1] / self.scaled_size[1], self.frame_size[0] / self.scaled_size[0]
        shifted = pairs - np.array(self.offset[::-1] * count, dtype)
        result: NDArray[np.floating[Any]] = shifted * np.array(ratios * count, dtype)
        return result


def place(frame_size: Pair, size: Pair, fit: str) -> Placement:
    (height, width), (new_height, new_width) = frame_size, size
    if fit == "stretch":
        scaled = size
    elif (height * new_width <= width * new_height) == (fit == "letterbox"):
        scaled = max(1, round(height * new_width / width)), new_width
    else:
        scaled = new_height, max(1, round(width * new_height / height))
    if max(scaled) > sys.maxsize // 2:
        raise ValueError(f"a frame of {frame_size} is too thin to be cropped to {size}")
    # Rounding towards zero puts the odd pixel last, both of the bars and of what is cropped.
    return Placement(
        frame_size, size, scaled, (int((size[0] - scaled[0]) / 2), int((size[1] - scaled[1]) / 2))
    )


def image_placement(frame_size: Size, size: Size, *, fit: str = "stretch") -> Placement:
    """Say where `from_image` puts a frame, in order to map a network's results back to it.

    Both sizes are (height, width). Returns a frozen record of them, `scaled_size`, to which the frame is
    resized, and `offset`, the (top, left) of that in the tensor, which is negative for a crop.

    Its `to_frame(points)` maps (..., 2k) x, y pairs, such as boxes or keypoints, to the frame's pixels.
    (0, 0) is the outer corner of the first pixel, and points in the bars land outside the frame.
    float32 stays float32, and anything else gives float64.

    >>> import armkernels as ak
    >>> placement = ak.image_placement((720, 1280), (320, 320), fit="letterbox")
    >>> placement.scaled_size, placement.offset
    ((180, 320), (70, 0))
    >>> placement.to_frame([[0, 70, 160, 250]]).tolist()
    [[0.0, 0.0, 640.0, 720.0]]
    """
    return place(pair(frame_size, "frame_size", 1, sys.maxsize), pair(size, "size"), choice(fit, "fit", FITS))
