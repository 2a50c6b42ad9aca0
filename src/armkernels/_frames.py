"""Camera frames to tensors."""

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arguments import flag, is_channels_last, show
from ._arrays import Array, Floats, deliver, destination, numbers, reals, refuse_overlap
from ._geometry import Images
from ._runtime import threads_for


def from_image(
    frame: ArrayLike,
    *,
    scale: ArrayLike = 1 / 255,
    mean: ArrayLike = 0,
    std: ArrayLike = 1,
    swap_rb: bool = False,
    layout: str = "NCHW",
    out: Floats | None = None,
) -> Floats:
    """Turn a uint8 frame into a 4-D tensor in one pass: `(frame * scale - mean) / std`.

    Parameters
    ----------
    frame : uint8 (H, W), (H, W, C) or (N, H, W, C)
        C is 1, 3 or 4, and a fourth channel is dropped. Crops, padded rows and reversed channels
        are read in place. A PIL image will do, in mode L, RGB or RGBA.
    scale, mean, std : scalar or (C,)
        In the output's order of channels.
    swap_rb : bool
        Exchanges the first and third channels, to read OpenCV's BGR as RGB.

    Examples
    --------
    >>> import numpy as np, armkernels as ak
    >>> frame = np.zeros((480, 640, 4), np.uint8)
    >>> ak.from_image(frame[:224, :224], mean=0.5, std=0.5, swap_rb=True).shape
    (1, 3, 224, 224)
    """
    pixels, channels_last = _colours(frame, flag(swap_rb, "swap_rb")), is_channels_last(layout)
    samples, height, width, channels = pixels.shape
    scales, means = _each_channel(scale, "scale", channels), _each_channel(mean, "mean", channels)
    deviations = _each_channel(std, "std", channels)
    if 0 in deviations:
        raise ValueError(f"std must not be zero, got {show(std)}")
    images = Images.dense(samples, channels, height, width, channels_last)
    result = destination(out, images.shape(4, channels_last))
    for name, given in ("frame", pixels), ("scale", scale), ("mean", mean), ("std", std):
        refuse_overlap(out, name, given)
    if result.size:
        factors = [value / deviation for value, deviation in zip(scales, deviations, strict=True)]
        biases = [-value / deviation for value, deviation in zip(means, deviations, strict=True)]
        _core.from_frame(pixels, factors, biases, images._asdict(), threads_for(result.nbytes), result)
    return deliver(result, out)


def _colours(frame: ArrayLike, swap_rb: bool) -> Array:
    """A view (N, H, W, 1 or 3), in the output's order of channels."""
    if hasattr(frame, "getbands") and (mode := getattr(frame, "mode", "")) not in (
        "L",
        "RGB",
        "RGBA",
        "RGBX",
    ):
        raise ValueError(
            f"frame must be grey or RGB, got a PIL image of mode {mode!r}; use frame.convert('RGB')"
        )
    pixels = numbers(frame, "frame")
    if isinstance(frame, list | tuple) and pixels.dtype.kind == "i" and not np.any(pixels >> 8):
        pixels = pixels.astype(np.uint8)
    if pixels.dtype != np.uint8:
        raise TypeError(
            f"frame must be uint8, got {pixels.dtype}; if it holds 0 to 255, use frame.astype(np.uint8)"
        )
    if pixels.ndim == 2:
        return pixels[None, :, :, None]
    if pixels.ndim not in (3, 4) or pixels.shape[-1] not in (1, 3, 4):
        raise ValueError(
            f"frame must have shape (H, W), (H, W, C) or (N, H, W, C) with C of 1, 3 or 4, got {pixels.shape}"
        )
    pixels = pixels[..., 2::-1] if swap_rb else pixels[..., :3]
    return pixels[None] if pixels.ndim == 3 else pixels


def _each_channel(value: ArrayLike, name: str, channels: int) -> list[float]:
    array = reals(value, name)
    if array.shape not in ((), (channels,)):
        raise ValueError(f"{name} must be a scalar or have shape ({channels},), got {array.shape}")
    return [float(item) for item in array.flat] * (channels // array.size)
