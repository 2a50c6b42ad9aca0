"""Where each format keeps its channels, and how YUV becomes RGB."""

import math
from typing import NamedTuple, SupportsIndex

from .._checks.arguments import Pair, integer
from .._checks.arrays import Shape
from .._program import View

# Each format's samples, in the order that memory has them.
_PLANAR = {"i420": "uv", "yv12": "vu"}  # after the luma, a plane of each
_SEMI_PLANAR = {"nv12": "uv", "nv21": "vu"}  # after the luma, one plane of pairs
_PACKED = "yuyv", "uyvy", "yvyu", "vyuy"  # the four bytes of two pixels
YUV_FORMATS = *_PLANAR, *_SEMI_PLANAR, *_PACKED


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


def yuv_size(shape: Shape, format: str, height: SupportsIndex | None, width: SupportsIndex | None) -> Pair:
    """Checks the shape of a YUV frame's array, and gives the size of the picture in its top left corner."""
    if format in _PACKED:
        if len(shape) < 2 or shape[2:] not in ((), (2,)):
            raise ValueError(f"a frame in {format!r} must have shape (H, W, 2) or (H, W * 2), got {shape}")
        rows, row_bytes, shared_rows = shape[0], math.prod(shape[1:]), 1
        columns, ends_with_a_pair = row_bytes // 2, row_bytes % 4 == 0
    else:
        if len(shape) != 2 or shape[0] % 3:
            raise ValueError(
                f"a frame in {format!r} must have shape (H * 3 / 2, W) with H even, "
                f"where H and W count any padding, got {shape}"
            )
        rows, columns, shared_rows = shape[0] // 3 * 2, shape[1], 2
        ends_with_a_pair = columns % 2 == 0
    # Padding may have any length, unless it is split between two rows of chroma.
    if not ends_with_a_pair and (width is None or format in _PLANAR):
        raise ValueError(f"a frame in {format!r} must have an even number of pixels in a row, got {shape}")
    return _shown(height, "height", rows, shared_rows), _shown(width, "width", columns, 2)


def _shown(size: SupportsIndex | None, name: str, stored: int, sharing_chroma: int) -> int:
    shown = stored if size is None else integer(size, name, sharing_chroma, stored)
    if shown % sharing_chroma:
        raise ValueError(f"{name} must be even, got {shown}")
    return shown


def planes_of(frame: View, format: str | None) -> list[Plane]:
    """Of an (N, rows, columns, C) view, from the start of its buffer: its first channels, or Y, U and V."""
    _, rows, columns, channels = frame.shape
    _, row, column, channel = frame.strides
    first = Plane(frame.offset, 2 * row, row, column)
    if format is None:
        return [first._replace(offset=first.offset + c * channel) for c in range(min(channels, 3))]
    if format in _PACKED:
        pixel, second_byte = (column, channel) if channels == 2 else (2 * column, column)
        y, u, v = (frame.offset + i // 2 * pixel + i % 2 * second_byte for i in map(format.index, "yuv"))
        return [Plane(y, 2 * row, row, pixel), *(Plane(at, 2 * row, row, 2 * pixel, 0, 1) for at in (u, v))]
    luma_rows = rows // 3 * 2  # with any padding, of which chroma has its share
    chroma = first.offset + luma_rows * row
    if format in _SEMI_PLANAR:
        starts = (chroma + _SEMI_PLANAR[format].index(name) * column for name in "uv")
        return [first, *(Plane(start, 2 * row, row, 2 * column, 1, 1) for start in starts)]

    def half_row(index: int) -> int:
        return chroma + index // 2 * row + index % 2 * (columns // 2) * column

    tops = (_PLANAR[format].index(name) * luma_rows // 2 for name in "uv")
    return [first, *(Plane(half_row(i), row, half_row(i + 1) - half_row(i), column, 1, 1) for i in tops)]
