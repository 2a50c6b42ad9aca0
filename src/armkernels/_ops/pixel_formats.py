"""Where each format keeps its channels, and how YUV becomes RGB."""

from typing import NamedTuple

from .._checks.arguments import Pair
from .._checks.arrays import Shape
from .._program import View

YUV_FORMATS = "i420", "nv12", "yuyv"


def _matrix(red: float, blue: float, full_range: bool) -> tuple[float, ...]:
    """The end of `struct colours` in C, from the shares of red and blue in a standard's luma."""
    black, luma_gain, chroma_gain = (0, 1.0, 1.0) if full_range else (16, 255 / 219, 255 / 224)
    red_v, blue_u, green = 2 * (1 - red) * chroma_gain, 2 * (1 - blue) * chroma_gain, 1 - red - blue
    return luma_gain, -black * luma_gain, red_v, -blue_u * blue / green, -red_v * red / green, blue_u


MATRICES = {
    "bt601": _matrix(0.299, 0.114, False),
    "bt601-full": _matrix(0.299, 0.114, True),
    "bt709": _matrix(0.2126, 0.0722, False),
    "bt709-full": _matrix(0.2126, 0.0722, True),
}


class Plane(NamedTuple):
    """`struct plane` in C."""

    offset: int
    pair_stride: int
    odd_row_offset: int
    pixel_stride: int
    row_shift: int = 0
    column_shift: int = 0


def yuv_size(shape: Shape, format: str) -> Pair:
    """Checks the shape of a YUV frame's array, and gives its size in pixels, with any padding."""
    if format == "yuyv":
        if len(shape) != 3 or shape[2] != 2 or shape[1] % 2:
            raise ValueError(f"a frame in 'yuyv' must have shape (H, W, 2) with W even, got {shape}")
        return shape[0], shape[1]
    if len(shape) != 2 or shape[0] % 3 or shape[1] % 2:
        raise ValueError(
            f"a frame in {format!r} must have shape (H * 3 / 2, W) with H and W even, got {shape}"
        )
    return shape[0] // 3 * 2, shape[1]


def planes_of(frame: View, format: str | None) -> list[Plane]:
    """Of an (N, rows, columns, C) view, from the start of its buffer: its first channels, or Y, U and V."""
    _, rows, columns, channels = frame.shape
    _, row, column, channel = frame.strides
    first = Plane(frame.offset, 2 * row, row, column)
    if format is None:
        return [first._replace(offset=first.offset + c * channel) for c in range(min(channels, 3))]
    if format == "yuyv":
        starts = first.offset + channel, first.offset + channel + column
        return [first, *(Plane(start, 2 * row, row, 2 * column, 0, 1) for start in starts)]
    height = rows // 3 * 2
    chroma = first.offset + height * row
    if format == "nv12":
        return [first, *(Plane(start, 2 * row, row, 2 * column, 1, 1) for start in (chroma, chroma + column))]

    def half_row(index: int) -> int:
        return chroma + index // 2 * row + index % 2 * (columns // 2) * column

    return [
        first,
        *(Plane(half_row(i), row, half_row(i + 1) - half_row(i), column, 1, 1) for i in (0, height // 2)),
    ]
