"""Convolutions that would mostly multiply padding, as one with a huge dilation does.

The output is cut into regions in which the same taps reach the image, and each gets a convolution of just
those taps.
"""

import itertools
from typing import NamedTuple

import numpy as np

from .._planner import Machine, Problem
from .._planner.geometry import Slide, ceil_div
from .._planner.tuning import READ_WEIGHT
from .._program import View
from .._sizes import holds_sizes, present
from .._weights.epilogue import Epilogue
from .._weights.filters import Filters, filter_sums
from .._weights.weight import Weight
from .filtering import lower_filters
from .operation import Lowering
from .windows import Sites, images_of

STEP_COST = 4000  # operations to start a step and its first pass
WORTHWHILE = 0.5  # of the plain cost: these counts are rough, and more steps take longer to plan
_MOST_WEIGHTS = 4  # times the plain size: each region packs its own


class _Band(NamedTuple):
    """Outputs along one axis, and the taps that reach the image from each of them."""

    first: int
    outputs: int
    taps: range

    def slide(self, whole: Slide) -> Slide:
        skipped = self.first * whole.stride + self.taps.start * whole.dilation
        return whole._replace(kernel=len(self.taps), before=whole.before - skipped, after=0)


def _bands(slide: Slide, size: int, outputs: int) -> list[_Band]:
    def first_to_reach(position: int, offset: int, step: int, most: int) -> int:
        return min(max(ceil_div(position + slide.before - offset, step), 0), most)

    cuts = {0, outputs}  # and wherever a tap enters or leaves the image
    for tap in range(slide.kernel):
        cuts.update(first_to_reach(edge, tap * slide.dilation, slide.stride, outputs) for edge in (0, size))
    bands = []
    for start, end in itertools.pairwise(sorted(cuts)):
        taps = (
            first_to_reach(edge, start * slide.stride, slide.dilation, slide.kernel) for edge in (0, size)
        )
        bands.append(_Band(start, end - start, range(*taps)))
    return bands


def _regions(axes: list[tuple[Slide, int, int]], cut: list[bool]) -> tuple[list[_Band], list[_Band]]:
    down, across = (
        _bands(*axis) if is_cut else [_Band(0, axis[2], range(axis[0].kernel))]
        for axis, is_cut in zip(axes, cut, strict=True)
    )
    return down, across


def tap_cost(filters: Filters, machine: Machine) -> int:
    """The multiply-adds of one tap at one pixel."""
    inputs: int = filters.weight.shape[1]
    if inputs == 1 and filters.groups == filters.count:
        return machine.vectors(filters.count)
    return inputs * filters.groups * machine.vectors(filters.count // filters.groups)


def _saves_work(problem: Problem, down: list[_Band], across: list[_Band], per_tap: int) -> bool:
    def cost(pixels: int, taps: int) -> int:
        return STEP_COST + max(problem.output.samples * pixels, READ_WEIGHT) * taps * per_tap

    taps = problem.y.kernel * problem.x.kernel
    if sum(len(y.taps) for y in down) * sum(len(x.taps) for x in across) > _MOST_WEIGHTS * taps:
        return False
    cut = sum(cost(y.outputs * x.outputs, len(y.taps) * len(x.taps)) for y in down for x in across)
    return cut < WORTHWHILE * cost(problem.output.height * problem.output.width, taps)


def _is_mostly_inside(slide: Slide, size: int, outputs: int) -> bool:
    """A quick answer for nearly all layers: three quarters of the windows need no padding."""
    overhang = (outputs - 1) * slide.stride + slide.span - slide.before - size
    return 4 * (max(slide.before, 0) + max(overhang, 0)) <= outputs * slide.stride


def lower_unpadded(
    into: Lowering,
    filters: Filters,
    epilogue: Epilogue,
    problem: Problem,
    sites: Sites,
    algorithm: str,
    always: bool = False,
) -> None:
    """As `lower_filters`, but by regions if that saves much work, or `always`.

    Otherwise a weight that is not finite keeps its padding, since their product is a NaN that shows.
    """
    assert sites.output
    axes = list(zip((problem.y, problem.x), problem.input.size, problem.output.size, strict=True))
    may_cut = problem.border == "constant" and not algorithm.startswith("winograd")
    if always or (may_cut and not all(_is_mostly_inside(*present(axis)) for axis in axes)):
        per_tap, now = tap_cost(filters, into.machine(sites.output)), present(problem)
        # Cutting along a free axis pins it, so that is the last resort.
        for pins in (False, True)[always : 1 + (always or holds_sizes(axes))]:
            cut = [pins or not holds_sizes(axis) for axis in axes]
            if always or (
                _saves_work(now, *_regions(present(axes), cut), per_tap) and filters.weight.is_finite()
            ):
                for y, x in itertools.product(*_regions(axes, cut)):
                    _lower_region(into, filters, epilogue, problem, sites, y, x)
                return
    lower_filters(into, filters, epilogue, problem, sites, algorithm)


def _lower_region(
    into: Lowering, filters: Filters, epilogue: Epilogue, problem: Problem, sites: Sites, y: _Band, x: _Band
) -> None:
    def region_of(view: View) -> View:
        return view.slice(2, y.first, y.outputs).slice(3, x.first, x.outputs)

    assert sites.output
    output = region_of(sites.output)
    sites = Sites(sites.input, sites.residual and region_of(sites.residual), output)
    if not (y.taps and x.taps):
        lower_bias_alone(into, filters, epilogue, sites)
        return
    weight = filters.weight[:, :, y.taps.start : y.taps.stop, x.taps.start : x.taps.stop]
    problem = problem._replace(output=images_of(output), y=y.slide(problem.y), x=x.slide(problem.x))
    lower_filters(into, _with_fewer_taps(filters, weight), epilogue, problem, sites, "direct")


def _with_fewer_taps(filters: Filters, weight: Weight) -> Filters:
    """In int8, padding holds the zero point and the bias takes it away, so a dropped tap's share goes too."""
    if not filters.zero:
        return filters._replace(weight=weight)
    dropped = filter_sums(filters.weight) - filter_sums(weight)
    return filters._replace(weight=weight, bias=filters.bias + filters.zero * dropped.astype(np.int32))


def lower_bias_alone(into: Lowering, filters: Filters, epilogue: Epilogue, sites: Sites) -> None:
    """For outputs that no tap reaches: a convolution of an empty image, by zeros."""
    assert sites.input and sites.output
    nothing = sites.input._replace(shape=(sites.input.shape[0], 1, 0, 0))
    weight = Weight.of(np.zeros((filters.count, 1, 1, 1), filters.weight.dtype))
    zeros = _with_fewer_taps(filters, weight)._replace(groups=1, output_factors=None, input_factors=None)
    problem = Problem(images_of(nothing), images_of(sites.output), Slide(1), Slide(1))
    lower_filters(into, zeros, epilogue, problem, sites._replace(input=nothing), "direct")
