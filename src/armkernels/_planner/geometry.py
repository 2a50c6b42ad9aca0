"""Where images lie in arrays, and how a kernel slides over them."""

import sys
from typing import NamedTuple

from .._checks.arguments import Pair, Sides
from .._checks.arrays import Shape
from .._core import MAX_REACH


def ceil_div(n: int, step: int) -> int:
    return -(-n // step)


def round_up(n: int, step: int) -> int:
    return ceil_div(n, step) * step


class Images(NamedTuple):
    """A batch of images in an array: `struct images` in C, less its last field."""

    samples: int
    channels: int
    height: int
    width: int
    sample_stride: int
    channel_stride: int
    row_stride: int
    pixel_stride: int

    @classmethod
    def dense(cls, samples: int, channels: int, height: int, width: int, channels_last: bool) -> "Images":
        if max(samples, 1) * channels * height * width > sys.maxsize // 4:
            shape = f"{samples} images of {channels}x{height}x{width}"
            raise ValueError(f"x and the result must each fit in {sys.maxsize} bytes, got a shape of {shape}")
        strides = (1, width * channels, channels) if channels_last else (height * width, width, 1)
        return cls(samples, channels, height, width, channels * height * width, *strides)

    @classmethod
    def of(cls, shape: Shape, channels_last: bool) -> "Images":
        """The images in a C-contiguous `x`."""
        if len(shape) not in (3, 4):
            axes = "H, W, C" if channels_last else "C, H, W"
            raise ValueError(f"x must have shape (N, {axes}) or ({axes}), got {shape}")
        *batch, a, b, c = shape
        channels, height, width = (c, a, b) if channels_last else (a, b, c)
        return cls.dense(batch[0] if batch else 1, channels, height, width, channels_last)

    def shape(self, rank: int, channels_last: bool) -> Shape:
        n, c, h, w = self[:4]
        return ((n, h, w, c) if channels_last else (n, c, h, w))[-rank:]

    @property
    def size(self) -> Pair:
        return self.height, self.width

    @property
    def interleaved(self) -> bool:
        return self.channel_stride == 1

    def as_one_row(self) -> "Images | None":
        """All the pixels of the batch in one row, if they are evenly spaced."""
        count, stride = 1, self.channels
        axes = (
            (self.width, self.pixel_stride),
            (self.height, self.row_stride),
            (self.samples, self.sample_stride),
        )
        for size, its_stride in axes:
            if size > 1 and count > 1 and its_stride != count * stride:
                return None
            count, stride = count * size, its_stride if count == 1 and size > 1 else stride
        return Images(1, self.channels, 1, count, count * stride, self.channel_stride, count * stride, stride)

    def require_pixels(self, purpose: str) -> None:
        if 0 in self.size:
            raise ValueError(f"x must have at least one pixel for {purpose}, got {self.height}x{self.width}")


class Slide(NamedTuple):
    """A kernel's walk along one axis."""

    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def outputs(self, size: int, ceil_mode: bool = False) -> int:
        room = self.before + size + self.after - self.span
        if ceil_mode and ceil_div(room, self.stride) * self.stride < self.before + size:
            return ceil_div(room, self.stride) + 1  # the last window overhangs, but starts in time
        return room // self.stride + 1


def check_span(kernel: Pair, dilation: Pair) -> None:
    if max(Slide(k, 1, d).span for k, d in zip(kernel, dilation, strict=True)) > MAX_REACH:
        raise ValueError(f"a kernel may span {MAX_REACH} pixels, got size {kernel} at dilation {dilation}")


def slides(
    size: Pair, kernel: Pair, stride: Pair, dilation: Pair, padding: Sides | str
) -> tuple[Slide, Slide]:
    """The walks down and across. A named `padding` is "same", or "same_lower" for the odd pixel first."""

    def along(axis: int) -> Slide:
        slide = Slide(kernel[axis], stride[axis], dilation[axis])
        if isinstance(padding, str):
            total = max(0, round_up(size[axis], slide.stride) - slide.stride + slide.span - size[axis])
            before = (total + 1) // 2 if padding == "same_lower" else total // 2
            return slide._replace(before=before, after=total - before)
        return slide._replace(before=padding[axis][0], after=padding[axis][1])

    return along(0), along(1)


def output_size(size: Pair, y: Slide, x: Slide, name: str = "x", ceil_mode: bool = False) -> Pair:
    height, width = y.outputs(size[0], ceil_mode), x.outputs(size[1], ceil_mode)
    if height < 1 or width < 1:
        padded = f"{y.before + size[0] + y.after}x{x.before + size[1] + x.after}"
        raise ValueError(
            f"{name} must be at least as large as the kernel, which spans {y.span}x{x.span}; "
            f"got {size[0]}x{size[1]}, which is {padded} with its padding"
        )
    return height, width
