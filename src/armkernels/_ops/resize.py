"""Resizing."""

import sys
from collections.abc import Sequence

from numpy.typing import ArrayLike

from .._checks.arguments import Pair, Size, choice, flag, is_channels_last, pair
from .._checks.arrays import Floats, Shape, floats
from .._core import L1_BYTES
from .._planner.geometry import Images, ceil_div
from .._program import Operands, Order, Step, View
from .._runtime import threads_for
from .._sizes import larger, smaller
from .operation import Lowering, apply
from .windows import OnImages

_BAND_ROWS = 32  # a band's first row is stretched again, which then costs 3%
_INTERLEAVED = 0, 2, 3, 1


class Resize(OnImages):
    name = "resize2d"

    size: Pair
    bilinear: bool
    align_corners: bool
    asymmetric: bool = False  # output i lies at i times the ratio of the sizes, as in TensorFlow 1

    def shape(self, *shapes: Shape) -> Shape:
        source = Images.of(shapes[0], self.channels_last)
        source.require_pixels("resizing")
        return source._replace(height=self.size[0], width=self.size[1]).shape(
            len(shapes[0]), self.channels_last
        )

    def order(self, inputs: Sequence[View], shape: Shape) -> Order | None:
        return inputs[0].order

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        source, result = self.canonical(inputs[0]), self.canonical(output)
        samples, channels, *size = source.shape
        # Interleaved pixels may have gaps between them, as a range of a wider image's channels does.
        if channels > 1 and _pixel_stride(result):
            source = source if _pixel_stride(source) else into.dense_input(source, _INTERLEAVED)
            planes, strides = samples, (_pixel_stride(source), _pixel_stride(result))
        else:
            source, result = into.dense_input(source), into.dense_output(result)
            planes, channels, strides = samples * channels, 1, (1, 1)
        threads = threads_for(source.nbytes + result.nbytes)
        rows = larger(_BAND_ROWS, 2 * L1_BYTES // smaller(self.size[1] * channels * 4, L1_BYTES // 4))
        rows = smaller(rows, 2 * ceil_div(planes * self.size[0], 2 * threads))
        plan = {
            "planes": planes,
            "channels": channels,
            "height": size[0],
            "width": size[1],
            "new_height": self.size[0],
            "new_width": self.size[1],
            "input_stride": strides[0],
            "output_stride": strides[1],
            "bilinear": self.bilinear and self.size != tuple(size),
            "align_corners": self.align_corners,
            "asymmetric": self.asymmetric,
            "band_rows": rows,
        }
        into.add(Step("resize", plan, Operands(input=source, output=result), threads, output.dtype.name))


def _pixel_stride(view: View) -> int:
    """Of (N, C, H, W) images with contiguous channels and evenly spaced pixels; otherwise 0."""
    pixels = view.transpose(_INTERLEAVED).reshape((view.size // view.shape[1], view.shape[1]))
    if not pixels or pixels.strides[1] != 1:
        return 0
    return view.shape[1] if pixels.shape[0] == 1 else pixels.strides[0]  # which is 0 if they are broadcast


def resize2d(
    x: ArrayLike,
    size: Size,
    *,
    mode: str = "nearest",
    align_corners: bool | None = False,
    layout: str = "NCHW",
    out: Floats | None = None,
) -> Floats:
    """Resize to `size` in pixels, as PyTorch's `interpolate(size=...)` does without antialiasing.

    `mode` is "nearest" or "bilinear"; only the latter takes `align_corners`.

    >>> import armkernels as ak
    >>> ak.resize2d([[[0, 4]]], (1, 4), mode="bilinear")
    array([[[0., 1., 3., 4.]]], dtype=float32)
    """
    mode, align_corners = (
        choice(mode, "mode", ("nearest", "bilinear")),
        align_corners is not None and flag(align_corners, "align_corners"),
    )
    if align_corners and mode == "nearest":
        raise ValueError("align_corners needs mode 'bilinear', got 'nearest'")
    operation = Resize(
        is_channels_last(layout), pair(size, "size", 1, sys.maxsize), mode == "bilinear", align_corners
    )
    result: Floats = apply(operation, {"x": floats(x, "x")}, out)
    return result
