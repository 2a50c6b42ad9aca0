"""Camera frames to tensors."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._checks.arguments import Pair, Size, choice, flag, is_channels_last, pair, show
from .._checks.arrays import FLOAT32, Array, Floats, Shape, numbers, reals, refuse_overlap
from .._planner.geometry import Images, ceil_div
from .._program import Operands, Step, View
from .._runtime import threads_for
from .fitting import FITS, place
from .operation import Lowering, apply
from .pixel_formats import MATRICES, YUV_FORMATS, planes_of, yuv_size
from .windows import OnImages, image_fields, images_of

_OUTPUT_TYPES = FLOAT32, np.dtype(np.uint8), np.dtype(np.int8)  # as kernels/pixel_bytes.h numbers them
_MOST_BAND_ROWS = 256
_LEAST_BAND_ROWS = 16  # a band's tables cost about as much as two rows


class FromFrame(OnImages):
    """Its input is (N, H, W, C) bytes, of which it takes as many channels as it has factors."""

    name = "from_image"
    reads_any_strides = True

    swap_rb: bool
    factors: tuple[float, ...]
    offsets: tuple[float, ...]
    result: np.dtype[Any]

    def shape(self, *shapes: Shape) -> Shape:
        samples, height, width, _ = shapes[0]
        return Images.dense(samples, len(self.factors), height, width, False).shape(4, self.channels_last)

    def dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        return self.result

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        channels, order = len(self.factors), self.order(inputs, output.shape)
        frame = inputs[0].transpose((0, 3, 1, 2))
        frame = frame.slice(1, channels - 1, channels, -1) if self.swap_rb else frame.slice(1, 0, channels)
        result = self.canonical(output if output.is_dense() else into.dense_output(output, order))
        origin = -sum(
            min(0, (size - 1) * stride) for size, stride in zip(frame.shape, frame.strides, strict=True)
        )
        plan = {
            "frame": image_fields(Images(*frame.shape, *frame.strides)),
            "output": image_fields(images_of(result)),
            "origin": origin,
            "output_type": _OUTPUT_TYPES.index(self.result),
        }
        lowest = frame._replace(offset=frame.offset - origin)
        operands = Operands(
            input=lowest,
            multipliers=np.array(self.factors, FLOAT32),
            offsets=np.array(self.offsets, FLOAT32),
            output=result,
        )
        into.add(Step("frame", plan, operands, threads_for(4 * result.size)))


class FromCamera(FromFrame):
    """Also resizes, and converts YUV. Its input is (N, rows, columns, C) bytes, as `planes_of` takes them."""

    format: str | None
    yuv: str
    frame_size: Pair
    size: Pair
    fit: str
    fill: tuple[float, ...]

    def shape(self, *shapes: Shape) -> Shape:
        return Images.dense(shapes[0][0], len(self.factors), *self.size, False).shape(4, self.channels_last)

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        frame, order = inputs[0], self.order(inputs, output.shape)
        result = self.canonical(output if output.is_dense() else into.dense_output(output, order))
        if abs(frame.shape[2] * frame.strides[2]) >= 1 << 32:  # the driver's tables have 32 bits
            raise ValueError(f"a row of frame must span less than 4 GB, got strides of {frame.strides}")
        planes, reverse = planes_of(frame, self.format), self.swap_rb
        if self.format is None and frame.strides[3] < 0:  # the driver is fastest with them in memory's order
            planes, reverse = planes[::-1], not reverse
        placement = place(self.frame_size, self.size, self.fit)
        down, across = (
            {"size": size, "scaled": scaled, "start": start}
            for size, scaled, start in zip(
                self.frame_size, placement.scaled_size, placement.offset, strict=True
            )
        )
        threads = threads_for(16 * result.size)  # the arithmetic takes several times as long as the stores
        bands = 1 if threads == 1 else ceil_div(4 * threads, result.shape[0])
        rows = min(max(ceil_div(self.size[0], bands), _LEAST_BAND_ROWS), _MOST_BAND_ROWS)
        plan = {
            "output": image_fields(images_of(result)),
            "down": down,
            "across": across,
            "yuv": self.format is not None,
            "reversed": reverse,
            "band_rows": rows,
            "sample_stride": frame.strides[0],
            "planes": planes,
            "output_type": _OUTPUT_TYPES.index(self.result),
        }
        operands = Operands(input=frame._replace(offset=0), colouring=self._colours(), output=result)
        into.add(Step("camera", plan, operands, threads))

    def _colours(self) -> Floats:
        """`struct colours` in C."""
        bars = [f * x + offset for f, x, offset in zip(self.factors, self.fill, self.offsets, strict=True)]
        copies = 3 // len(bars)
        return np.array(
            [*self.factors * copies, *self.offsets * copies, *bars * copies, *MATRICES[self.yuv]], FLOAT32
        )


def from_image(
    frame: ArrayLike,
    *,
    format: str | None = None,
    yuv: str = "bt601",
    width: SupportsIndex | None = None,
    height: SupportsIndex | None = None,
    size: Size | None = None,
    fit: str = "stretch",
    fill: ArrayLike = 0,
    scale: ArrayLike = 1 / 255,
    mean: ArrayLike = 0,
    std: ArrayLike = 1,
    swap_rb: bool = False,
    layout: str = "NCHW",
    dtype: DTypeLike = np.float32,
    out: Array | None = None,
) -> Array:
    """Turn a uint8 frame into a 4-D tensor in one pass: to RGB, to `size`, then `(x * scale - mean) / std`.

    Parameters
    ----------
    frame : uint8 (H, W), (H, W, C) or (N, H, W, C)
        C is 1, 3 or 4, and a fourth channel is dropped. Crops, padded rows and reversed channels
        are read in place. A PIL image will do, in mode L, RGB or RGBA.
    format : None, "i420", "yv12", "nv12", "nv21", "yuyv", "uyvy", "yvyu" or "vyuy"
        For a YUV frame, which gives RGB. The first four are (H * 3 / 2, W). The others are (H, W, 2),
        or rows of bytes, (H, W * 2).
    yuv : "bt601", "bt709", "bt601-full" or "bt709-full"
        A YUV frame's matrix and range. The first two have luma from 16 to 235. The default is that of
        OpenCV's `cvtColor`, and JPEG's is "bt601-full".
    width, height : int
        The picture's own size, in a YUV frame whose array includes padding: Picamera2 pads each row, and
        hardware decoders store 1080 rows as 1088. Give the whole array, since each plane has its padding.
    size : (height, width)
        Resizes as `cv2.resize` does, bilinearly and without antialiasing, but doesn't round to bytes.
    fit : "stretch", "letterbox" or "crop"
        The last two keep the frame's proportions: all of it between bars, or its centre.
        `image_placement` says where it lands.
    fill : scalar or (C,)
        The bars' pixel value, from 0 to 255. It is normalised like any other.
    scale, mean, std : scalar or (C,)
        In the output's order of channels, as `fill` is.
    swap_rb : bool
        Exchanges the first and third channels, to read OpenCV's BGR as RGB, or YUV as BGR.
    dtype : float32, uint8 or int8
        Bytes are for quantised models: the same values, rounded and saturated. `scale=1` keeps a pixel's.

    Examples
    --------
    >>> import numpy as np, armkernels as ak
    >>> frame = np.zeros((480, 640, 4), np.uint8)
    >>> ak.from_image(frame[:224, :224], mean=0.5, std=0.5, swap_rb=True).shape
    (1, 3, 224, 224)
    >>> frame = np.zeros((720 * 3 // 2, 1280), np.uint8)
    >>> ak.from_image(frame, format="nv12", size=(320, 320), fit="letterbox", fill=114).shape
    (1, 3, 320, 320)
    """
    format = None if format is None else choice(format, "format", YUV_FORMATS)
    yuv, fit = choice(yuv, "yuv", MATRICES), choice(fit, "fit", FITS)
    if format is None and (width is not None or height is not None or yuv != "bt601"):
        name = "width" if width is not None else "height" if height is not None else "yuv"
        raise ValueError(f"{name} is for YUV frames, but format is None")
    if size is None and fit != "stretch":
        raise ValueError(f"fit {fit!r} needs a size, got None")
    pixels, frame_size = _yuv(frame, format, height, width) if format else _colours(frame)
    swap_rb, channels_last = flag(swap_rb, "swap_rb"), is_channels_last(layout)
    channels = 3 if format else min(pixels.shape[3], 3)
    scales, means = _each_channel(scale, "scale", channels), _each_channel(mean, "mean", channels)
    deviations, bars = _each_channel(std, "std", channels), _each_channel(fill, "fill", channels)
    if 0 in deviations:
        raise ValueError(f"std must not be zero, got {show(std)}")
    if not all([0 <= value <= 255 for value in bars]):
        raise ValueError(f"fill must be a pixel value, from 0 to 255, got {show(fill)}")
    for name, given in ("scale", scale), ("mean", mean), ("std", std), ("fill", fill):
        refuse_overlap(out, name, given)
    new_size = frame_size if size is None else pair(size, "size")
    if size is not None and 0 in frame_size:
        raise ValueError(f"resizing needs a frame with pixels, got one of {frame_size}")
    factors = tuple([value / deviation for value, deviation in zip(scales, deviations, strict=True)])
    offsets = tuple([-value / deviation for value, deviation in zip(means, deviations, strict=True)])
    shared = channels_last, swap_rb, factors, offsets, _output_type(dtype)
    if format is None and new_size == frame_size:
        operation = FromFrame(*shared)
    else:
        operation = FromCamera(*shared, format, yuv, frame_size, new_size, fit, tuple(bars))
    result: Array = apply(operation, {"frame": pixels}, out)
    return result


def _output_type(dtype: Any) -> np.dtype[Any]:
    try:
        found: np.dtype[Any] = np.dtype(dtype)
    except (TypeError, ValueError):
        raise TypeError(f"dtype must be float32, uint8 or int8, got {show(dtype)}") from None
    if found not in _OUTPUT_TYPES:
        raise ValueError(f"dtype must be float32, uint8 or int8, got {found}")
    return found


def _bytes(frame: ArrayLike) -> Array:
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
    return pixels


def _colours(frame: ArrayLike) -> tuple[Array, Pair]:
    """A view (N, H, W, C), and its size."""
    pixels = _bytes(frame)
    if pixels.ndim == 2:
        pixels = pixels[None, :, :, None]
    elif pixels.ndim not in (3, 4) or pixels.shape[-1] not in (1, 3, 4):
        raise ValueError(
            f"frame must have shape (H, W), (H, W, C) or (N, H, W, C) with C of 1, 3 or 4, got {pixels.shape}"
        )
    return pixels[None] if pixels.ndim == 3 else pixels, (pixels.shape[-3], pixels.shape[-2])


def _yuv(
    frame: ArrayLike, format: str, height: SupportsIndex | None, width: SupportsIndex | None
) -> tuple[Array, Pair]:
    """A view (1, rows, columns, C), and the size of its picture."""
    pixels = _bytes(frame)
    size = yuv_size(pixels.shape, format, height, width)
    return pixels[None] if pixels.ndim == 3 else pixels[None, :, :, None], size


def _each_channel(value: ArrayLike, name: str, channels: int) -> list[float]:
    if type(value) is float or (type(value) is int and 0 <= value <= 255):  # the usual, without NumPy's delay
        return [float(value)] * channels
    array = reals(value, name)
    if array.shape not in ((), (channels,)):
        raise ValueError(f"{name} must be a scalar or have shape ({channels},), got {array.shape}")
    return [float(item) for item in array.flat] * (channels // array.size)
