"""Transposed convolution, as ordinary ones.

The outputs that share a position modulo the stride are a convolution of the input with some of
the taps, so no zero is ever inserted or multiplied.
"""

import itertools
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._checks.arguments import Padding, Pair, Size, integer, is_channels_last, pair, sides, sides_or_same
from .._checks.arrays import FLOAT32, Floats, Shape
from .._planner import Problem
from .._planner.geometry import Images, Slide, ceil_div, check_span
from .._program import View
from .._weights.epilogue import ActivationSpec, parse_activation, plain_activation
from .._weights.filters import Filters
from .._weights.frozen import frozen
from .filtering import Filtering, lower_filters
from .layer import Layer, Plan, input_images
from .operation import Lowering
from .windows import Sites, images_of

_MAX_STRIDE = 256  # a layer runs a convolution for each phase of its stride


class _Phase(NamedTuple):
    """The outputs first, first + stride, ... along one axis."""

    first: int
    taps: slice
    slide: Slide


def _phases(slide: Slide) -> list[_Phase]:
    def phase(first: int) -> _Phase:
        # Output `first` meets tap k at input (first + before - k * dilation) / stride.
        reach = first + slide.before
        taps = [k for k in reversed(range(slide.kernel)) if (reach - k * slide.dilation) % slide.stride == 0]
        before = (taps[0] * slide.dilation - reach) // slide.stride if taps else 0
        common = math.gcd(slide.stride, slide.dilation)
        backwards = slice(taps[0], None, -slide.stride // common) if taps else slice(0)
        return _Phase(first, backwards, Slide(len(taps), 1, slide.dilation // common, before))

    return [phase(first) for first in range(slide.stride)]


@dataclass(frozen=True, eq=False)
class TransposedConvolution(Filtering):
    """Its filters have a convolution's order of axes."""

    name = "conv_transpose2d"

    slides: tuple[Slide, Slide]
    output_padding: Pair

    def shape(self, *shapes: Shape) -> Shape:
        x = shapes[0]
        source = input_images(x, self.filters.weight.shape[1] * self.filters.groups, self.channels_last)
        source.require_pixels("a transposed convolution")
        height, width = (
            (size - 1) * slide.stride + slide.span + extra - slide.before - slide.after
            for size, slide, extra in zip(source.size, self.slides, self.output_padding, strict=True)
        )
        if height < 1 or width < 1:
            raise ValueError(f"padding must leave some output, but x of shape {x} gives {height}x{width}")
        result = Images.dense(source.samples, self.filters.count, height, width, self.channels_last)
        return self.check_residual(result.shape(len(x), self.channels_last), *shapes[1:])

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        source, residual, result = self.sites(into, inputs, output)
        assert source and result
        nothing = source._replace(shape=(source.shape[0], 1, 0, 0))
        bias_alone = Filters(frozen(np.zeros((self.filters.count, 1, 1, 1)), FLOAT32), self.filters.bias)
        for y, x in itertools.product(*map(_phases, self.slides)):
            part = self._phase_of(result, y, x)
            if 0 in part.shape:
                continue
            sites = Sites(source, residual and self._phase_of(residual, y, x), part)
            if y.slide.kernel and x.slide.kernel:
                filters = self.filters._replace(weight=self.filters.weight[:, :, y.taps, x.taps])
                problem = Problem(images_of(source), images_of(part), y.slide, x.slide, filters.groups)
            else:  # no tap lands here, so read an empty image
                filters, sites = bias_alone, sites._replace(input=nothing)
                problem = Problem(images_of(nothing), images_of(part), Slide(1), Slide(1))
            lower_filters(into, filters, self.epilogue, problem, sites, "direct")

    def _phase_of(self, view: View, y: _Phase, x: _Phase) -> View:
        for axis, phase, slide in (2, y, self.slides[0]), (3, x, self.slides[1]):
            count = max(0, ceil_div(view.shape[axis] - phase.first, slide.stride))
            view = view.slice(axis, phase.first, count, slide.stride)
        return view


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
        extras = pair(output_padding, "output_padding", 0)
        if any(extra >= max(s, d) for extra, s, d in zip(extras, stride, dilation, strict=True)):
            raise ValueError(
                f"output_padding must be less than stride {stride} or dilation {dilation}, got {extras}"
            )
        check_span((height, width), dilation)
        groups = integer(groups, "groups", 1, sys.maxsize)
        if channels % groups:
            raise ValueError(f"groups must divide the weight's {channels} input channels, got {groups}")
        channels_last = is_channels_last(layout)
        count = per_group * groups
        by_group = self._weight.reshape(groups, -1, per_group, height, width).swapaxes(1, 2)
        filters = Filters(
            frozen(by_group.reshape(count, -1, height, width), FLOAT32), self._bias_for(count), groups
        )
        down, across = (
            Slide(height, stride[0], dilation[0], *cuts[0]),
            Slide(width, stride[1], dilation[1], *cuts[1]),
        )
        epilogue = parse_activation(activation, count)
        self._operation = TransposedConvolution(channels_last, filters, epilogue, (down, across), extras)
        self._arguments = {
            "stride": stride,
            "padding": cuts,
            "output_padding": extras,
            "dilation": dilation,
            "groups": groups,
            "activation": plain_activation(activation),
            "layout": "NHWC" if channels_last else "NCHW",
        }

    def __call__(
        self, x: ArrayLike, *, residual: ArrayLike | None = None, out: Floats | None = None
    ) -> Floats:
        """Up-sample `x`. `residual` has the result's shape, and may be `out`."""
        return self._run(x, residual, out)

    def plan(self, x_shape: Shape) -> Plan:
        """Say how a call would run now, as `Conv2d.plan` does."""
        return self._plan(x_shape, "direct")
