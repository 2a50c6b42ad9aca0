"""Transposed convolution, as ordinary ones.

The outputs that share a position modulo the stride are a convolution of the input with some of
the taps, so no zero is ever inserted. stamps.py has the cases that are better as one product.
"""

import itertools
import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

from numpy.typing import ArrayLike

from .._checks.arguments import Padding, Pair, Size, integer, is_channels_last, pair, sides, sides_or_same
from .._checks.arrays import Floats, Shape
from .._planner import Machine, Problem
from .._planner.geometry import Images, Slide, ceil_div, check_span
from .._planner.tuning import READ_WEIGHT
from .._program import View
from .._sizes import present
from .._weights.epilogue import ActivationSpec, parse_activation, plain_activation
from .._weights.filters import Filters
from .._weights.weight import Weight
from . import regions, stamps
from .convolution import input_images
from .filtering import Filtering
from .layer import Layer, Plan
from .operation import Lowering
from .windows import Sites, images_of

MAX_STRIDE = 256  # a layer runs a convolution for each phase of its stride
_THIN_PRODUCT = 1.5  # times as long: with one vector of sums, each multiply-add needs a load


class _Phase(NamedTuple):
    """Along one axis, outputs that are a stride apart, and the taps that land on them."""

    first: int
    stride: int
    outputs: int
    taps: slice
    slide: Slide


def _phases(slide: Slide, outputs: int) -> list[_Phase]:
    """Those that have both outputs and taps."""
    common = math.gcd(slide.stride, slide.dilation)
    period, phases = slide.stride // common, []  # taps this far apart share a phase
    for last in range(max(slide.kernel - period, 0), slide.kernel):
        # Pixel i puts this tap on output i * stride + last * dilation - before.
        before, first = divmod(last * slide.dilation - slide.before, slide.stride)
        walk = Slide(last // period + 1, 1, slide.dilation // common, before)
        phases.append(
            _Phase(
                first, slide.stride, ceil_div(outputs - first, slide.stride), slice(last, None, -period), walk
            )
        )
    return [phase for phase in phases if phase.outputs > 0]


def _part(view: View, y: _Phase, x: _Phase) -> View:
    return view.slice(2, y.first, y.outputs, y.stride).slice(3, x.first, x.outputs, x.stride)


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
        source, _, result = sites = self.sites(into, inputs, output)
        assert source and result
        if self._tiles(source, result):
            stamps.lower_tiled(into, self.filters, self.epilogue, sites)
            return
        is_quicker = self._is_better_summed(*present((source, result)), into.machine(output))
        if is_quicker and stamps.have_room(self.filters, source, result):
            stamps.lower_summed(into, self.filters, self.epilogue, self.slides, sites)
        else:
            self._lower_phases(into, self._phases(result), sites)

    def _phases(self, result: View) -> list[tuple[_Phase, _Phase]]:
        down, across = map(_phases, self.slides, result.shape[2:])
        return list(itertools.product(down, across))

    def _tiles(self, source: View, result: View) -> bool:
        """Whether the stamps tile the output, and are worth writing in rows."""
        abut = all(
            slide.span == slide.kernel and slide.before == slide.after == 0 and slide.kernel * size == outputs
            for slide, size, outputs in zip(self.slides, source.shape[2:], result.shape[2:], strict=True)
        )
        # Among a wider image's channels the rows have gaps, and phases are written there with no copy.
        has_gaps = result.strides[1] == 1 and result.strides[3] > result.shape[1] and source.shape[3] > 1
        plain = self.filters.groups == 1 and self.output_padding == (0, 0)
        return abut and plain and self.slides[1].kernel > 1 and not has_gaps

    def _is_better_summed(self, source: View, result: View, machine: Machine) -> bool:
        """It is for few filters, which leave lanes empty, and for tiny inputs, which are mostly padding."""
        if self.filters.groups > 1 or any(slide.before < 0 for slide in self.slides):
            return False
        phases = self._phases(result)
        taps = sum(
            max(source.shape[0] * y.outputs * x.outputs, READ_WEIGHT) * y.slide.kernel * x.slide.kernel
            for y, x in phases
        )
        per_tap = regions.tap_cost(self.filters, machine)
        waits = _THIN_PRODUCT if self.filters.count <= machine.lanes else 1
        cost = taps * per_tap * waits + len(phases) * regions.STEP_COST
        return (
            stamps.summed_cost(self.filters, self.slides, source, result, machine) < regions.WORTHWHILE * cost
        )

    def _lower_phases(self, into: Lowering, phases: list[tuple[_Phase, _Phase]], sites: Sites) -> None:
        source, residual, result = sites
        assert source and result
        residuals = [residual and _part(residual, y, x) for y, x in phases]
        if sum(y.outputs * x.outputs for y, x in phases) < math.prod(result.shape[2:]):
            # One step fills everything as if no tap landed. It overwrites a residual that is `out`.
            residuals = [r and into.copy(r, View.new(r.shape, r.dtype, (0, 2, 3, 1))) for r in residuals]
            regions.lower_bias_alone(into, self.filters, self.epilogue, sites)
        is_finite = self.filters.weight.is_finite()  # so that padding may be multiplied
        for (y, x), its_residual in zip(phases, residuals, strict=True):
            part = _part(result, y, x)
            filters = self.filters._replace(weight=self.filters.weight[:, :, y.taps, x.taps])
            problem = Problem(images_of(source), images_of(part), y.slide, x.slide, filters.groups)
            its_sites = Sites(source, its_residual, part)
            regions.lower_unpadded(into, filters, self.epilogue, problem, its_sites, "direct", not is_finite)


def transposed_filters(weight: Weight, bias: Floats, groups: int) -> Filters:
    """From a weight of shape (C, K / groups, kh, kw)."""
    _, per_group, height, width = weight.shape
    by_group = weight.reshape((groups, -1, per_group, height, width)).transpose((3, 4, 0, 2, 1))
    # They lie tap by tap, so that a stamp's filters are a view of them.
    by_taps = by_group.contiguous().reshape((height, width, groups * per_group, -1))
    return Filters(by_taps.transpose((2, 3, 0, 1)), bias, groups)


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
        stride, dilation = pair(stride, "stride", 1, MAX_STRIDE), pair(dilation, "dilation")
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
        filters = transposed_filters(Weight.of(self._weight), self._bias_for(count), groups)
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
