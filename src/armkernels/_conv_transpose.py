"""Transposed convolution, as ordinary ones.

The outputs that share a position modulo the stride are a convolution of the input with some of
the taps, so no zero is ever inserted or multiplied.
"""

import itertools
import math
import sys
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._activations import ActivationSpec, parse_activation, plain_activation
from ._arguments import Padding, Size, integer, is_channels_last, pair, sides, sides_or_same
from ._arrays import Floats, Shape
from ._filters import Filters, Step
from ._geometry import Images, Slide, ceil_div, check_span
from ._layer import Layer, input_images
from ._planner import Machine, Problem

_MAX_STRIDE = 256  # a layer runs a convolution for each phase of its stride


class _Phase(NamedTuple):
    """The outputs first, first + stride, ... along one axis."""

    first: int
    taps: list[int]
    slide: Slide


def _phases(slide: Slide) -> list[_Phase]:
    def phase(first: int) -> _Phase:
        # Output `first` meets tap k at input (first + before - k * dilation) / stride.
        reach = first + slide.before
        taps = [k for k in reversed(range(slide.kernel)) if (reach - k * slide.dilation) % slide.stride == 0]
        before = (taps[0] * slide.dilation - reach) // slide.stride if taps else 0
        return _Phase(
            first, taps, Slide(len(taps), 1, slide.dilation // math.gcd(slide.stride, slide.dilation), before)
        )

    return [phase(first) for first in range(slide.stride)]


class ConvTranspose2d(Layer):
    """A prepared transposed convolution, with PyTorch's meanings. It is called as `Conv2d` is.

    Along each axis it gives `(size - 1) * stride + (k - 1) * dilation + 1 + output_padding` pixels,
    less the padding of both sides.

    Parameters
    ----------
    weight : (C, K / groups, kh, kw)
    bias : (K,), optional
    padding : n, (h, w) or ((top, bottom), (left, right))
        What is cut from the output.
    output_padding : n or (height, width)
        Added to the bottom and the right; less than the stride or the dilation.

    Examples
    --------
    >>> import numpy as np, armkernels as ak
    >>> up = ak.ConvTranspose2d(np.ones((16, 8, 4, 4)), stride=2, padding=1)
    >>> up(np.ones((1, 16, 5, 5), np.float32)).shape
    (1, 8, 10, 10)
    """

    __module__ = "armkernels"  # the name that pickles keep

    def __init__(
        self,
        weight: ArrayLike,
        bias: ArrayLike | None = None,
        *,
        stride: Size = 1,
        padding: Padding = 0,
        output_padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        activation: ActivationSpec = None,
        layout: str = "NCHW",
    ) -> None:
        super().__init__(weight, bias, ("C", "K / groups", "kh", "kw"))
        channels, per_group, height, width = self._weight.shape
        stride, dilation = pair(stride, "stride", 1, _MAX_STRIDE), pair(dilation, "dilation")
        if isinstance(padding, str) and sides_or_same(padding) == "same":
            raise ValueError("a transposed convolution's padding must be numbers or 'valid', got 'same'")
        cuts = sides(0 if isinstance(padding, str) else padding)
        self._extra = pair(output_padding, "output_padding", 0)
        if any(extra >= max(s, d) for extra, s, d in zip(self._extra, stride, dilation, strict=True)):
            raise ValueError(
                f"output_padding must be less than stride {stride} or dilation {dilation}, got {self._extra}"
            )
        check_span((height, width), dilation)
        groups = integer(groups, "groups", 1, sys.maxsize)
        if channels % groups:
            raise ValueError(f"groups must divide the weight's {channels} input channels, got {groups}")
        self._channels_last = is_channels_last(layout)
        self._slides = [
            Slide(k, s, d, *cut) for k, s, d, cut in zip((height, width), stride, dilation, cuts, strict=True)
        ]
        self._phases = self._split(groups, per_group * groups, activation)
        self._arguments = {
            "stride": stride,
            "padding": cuts,
            "output_padding": self._extra,
            "dilation": dilation,
            "groups": groups,
            "activation": plain_activation(activation),
            "layout": "NHWC" if self._channels_last else "NCHW",
        }

    def _split(self, groups: int, count: int, spec: ActivationSpec) -> list[tuple[_Phase, _Phase, Filters]]:
        activation = parse_activation(spec, count)
        kernel = self._weight.shape[2:]
        weight = (
            self._weight.reshape(groups, -1, count // groups, *kernel)
            .swapaxes(1, 2)
            .reshape(count, -1, *kernel)
        )
        bias_alone = Filters(np.zeros((count, 1, 1, 1), np.float32), self._bias, 1, activation)
        return [
            (
                y,
                x,
                Filters(weight[:, :, y.taps][..., x.taps], self._bias, groups, activation)
                if y.taps and x.taps
                else bias_alone,
            )
            for y, x in itertools.product(*map(_phases, self._slides))
        ]

    def __call__(
        self, x: ArrayLike, *, residual: ArrayLike | None = None, out: Floats | None = None
    ) -> Floats:
        """Up-sample `x`. `residual` has the result's shape, and may be `out`."""
        return self._run(x, residual, out)

    def _steps(self, shape: Shape, machine: Machine) -> tuple[Shape, list[Step]]:
        source = input_images(shape, len(self._weight), self._channels_last)
        source.require_pixels("a transposed convolution")
        height, width = (
            (size - 1) * slide.stride + slide.span + extra - slide.before - slide.after
            for size, slide, extra in zip(source.size, self._slides, self._extra, strict=True)
        )
        if height < 1 or width < 1:
            raise ValueError(f"padding must leave some output, but x of shape {shape} gives {height}x{width}")
        out = Images.dense(source.samples, len(self._phases[0][2].weight), height, width, self._channels_last)
        y_stride, x_stride = (slide.stride for slide in self._slides)
        steps = []
        for y, x, filters in self._phases:
            part = out._replace(
                height=ceil_div(height - y.first, y_stride),
                width=ceil_div(width - x.first, x_stride),
                offset=y.first * out.row_stride + x.first * out.pixel_stride,
                row_stride=out.row_stride * min(y_stride, height),
                pixel_stride=out.pixel_stride * min(x_stride, width),
            )
            if y.taps and x.taps:
                problem = Problem(source, part, y.slide, x.slide, filters.groups)
            else:  # no tap lands here, so read an empty image
                problem = Problem(Images.dense(source.samples, 1, 0, 0, True), part, Slide(1), Slide(1))
            if min(source.samples, *part.size) > 0:
                steps += filters.steps(problem, "direct", machine)
        return out.shape(len(shape), self._channels_last), steps
