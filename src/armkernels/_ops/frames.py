"""Camera frames to tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks.arguments import flag, is_channels_last, show
from .._checks.arrays import FLOAT32, Array, Floats, Shape, numbers, reals, refuse_overlap
from .._planner.geometry import Images
from .._program import Operands, Step, View
from .._runtime import threads_for
from .operation import Lowering, apply
from .windows import OnImages, images_of


@dataclass(frozen=True)
class FromFrame(OnImages):
    """Its input is (N, H, W, C) bytes, of which it takes as many channels as it has factors."""

    name = "from_image"
    reads_any_strides = True

    swap_rb: bool
    factors: tuple[float, ...]
    offsets: tuple[float, ...]

    def shape(self, *shapes: Shape) -> Shape:
        samples, height, width, _ = shapes[0]
        return Images.dense(samples, len(self.factors), height, width, False).shape(4, self.channels_last)

    def dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        return FLOAT32

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        channels, order = len(self.factors), self.order(inputs, output.shape)
        frame = inputs[0].transpose((0, 3, 1, 2))
        frame = frame.slice(1, channels - 1, channels, -1) if self.swap_rb else frame.slice(1, 0, channels)
        result = self.canonical(output if output.is_dense() else into.dense_output(output, order))
        origin = -sum(
            min(0, (size - 1) * stride) for size, stride in zip(frame.shape, frame.strides, strict=True)
        )
        plan = frame.shape, frame.strides, 0, images_of(result), 0, origin
        lowest = frame._replace(offset=frame.offset - origin)
        operands = Operands(
            lowest, np.array(self.factors, FLOAT32), np.array(self.offsets, FLOAT32), output=result
        )
        into.add(Step("frame", plan, operands, threads_for(result.nbytes)))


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
    pixels, swap_rb, channels_last = _colours(frame), flag(swap_rb, "swap_rb"), is_channels_last(layout)
    channels = min(pixels.shape[3], 3)
    scales, means = _each_channel(scale, "scale", channels), _each_channel(mean, "mean", channels)
    deviations = _each_channel(std, "std", channels)
    if 0 in deviations:
        raise ValueError(f"std must not be zero, got {show(std)}")
    for name, given in ("scale", scale), ("mean", mean), ("std", std):
        refuse_overlap(out, name, given)
    factors = tuple([value / deviation for value, deviation in zip(scales, deviations, strict=True)])
    offsets = tuple([-value / deviation for value, deviation in zip(means, deviations, strict=True)])
    result: Floats = apply(FromFrame(channels_last, swap_rb, factors, offsets), {"frame": pixels}, out)
    return result


def _colours(frame: ArrayLike) -> Array:
    """A view (N, H, W, C)."""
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
    return pixels[None] if pixels.ndim == 3 else pixels


def _each_channel(value: ArrayLike, name: str, channels: int) -> list[float]:
    array = reals(value, name)
    if array.shape not in ((), (channels,)):
        raise ValueError(f"{name} must be a scalar or have shape ({channels},), got {array.shape}")
    return [float(item) for item in array.flat] * (channels // array.size)
