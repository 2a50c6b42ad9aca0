"""Resizing and global averages: a new height and width for the same channels."""

import sys

from numpy.typing import ArrayLike

from . import _core
from ._arguments import Pair, Size, choice, flag, is_channels_last, pair
from ._arrays import Floats, deliver, dense, destination, floats, refuse_overlap
from ._geometry import Images
from ._runtime import threads_for


def global_avg_pool2d(x: ArrayLike, *, layout: str = "NCHW", out: Floats | None = None) -> Floats:
    """Take each channel's mean. The result keeps its height and width, as 1 and 1.

    >>> import armkernels as ak
    >>> ak.global_avg_pool2d([[[1, 2], [3, 4]]])
    array([[[2.5]]], dtype=float32)
    """
    return _resample(x, (1, 1), "average", False, layout, out)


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
    return _resample(x, pair(size, "size", 1, sys.maxsize), mode, align_corners, layout, out)


def _resample(
    x: ArrayLike, size: Pair, mode: str, align_corners: bool, layout: str, out: Floats | None
) -> Floats:
    x, channels_last = floats(x, "x"), is_channels_last(layout)
    source = Images.of(x.shape, channels_last)
    source.require_pixels("an average" if mode == "average" else "resizing")
    result = destination(out, source._replace(height=size[0], width=size[1]).shape(x.ndim, channels_last))
    refuse_overlap(out, "x", x)
    if result.size:
        plan = {
            "planes": source.samples * (1 if channels_last else source.channels),
            "channels": source.channels if channels_last else 1,
            "height": source.height,
            "width": source.width,
            "new_height": size[0],
            "new_width": size[1],
            "bilinear": mode == "bilinear" and size != source.size,
            "align_corners": align_corners,
            "threads": threads_for(x.nbytes + result.nbytes),
        }
        _core.resample(plan, mode == "average", dense(x), result)
    return deliver(result, out)
