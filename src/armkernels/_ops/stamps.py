"""Transposed convolution as a product: each input pixel gives a stamp, with a value for every tap.

That is a 1x1 convolution whose channels are (kh, kw, K), and it multiplies no padding. Stamps that tile the
output are written straight to it, and those that overlap are added up. The filters have one group.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from .._checks.arrays import FLOAT32, Array
from .._planner import Machine, Problem
from .._planner.geometry import Slide, ceil_div
from .._program import View
from .._weights.epilogue import NOTHING, Epilogue
from .._weights.filters import Filters
from .._weights.weight import Weight
from .arithmetic import Arithmetic
from .filtering import lower_filters
from .operation import Lowering
from .regions import STEP_COST, tap_cost
from .windows import Sites, images_of

_CHANNELS_LAST, _CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)
_PASS_COST = 8  # operations to take one vector through memory once more


def _repeated(values: Array | None, times: int) -> Array | None:
    return None if values is None else np.tile(values, times)


def _stamp_filters(filters: Filters) -> Filters:
    _, inputs, height, width = filters.weight.shape
    return filters._replace(
        weight=filters.weight.transpose((2, 3, 0, 1)).reshape((-1, inputs, 1, 1)),
        bias=np.tile(filters.bias, height * width),
        output_factors=_repeated(filters.output_factors, height * width),
    )


def _reshaped(view: View, *shape: int) -> View:
    reshaped = view.reshape(shape)
    assert reshaped
    return reshaped


def _lower_pointwise(into: Lowering, filters: Filters, epilogue: Epilogue, sites: Sites) -> None:
    assert sites.input and sites.output
    problem = Problem(images_of(sites.input), images_of(sites.output), Slide(1), Slide(1), filters.groups)
    lower_filters(into, filters, epilogue, problem, sites, "direct")


def lower_tiled(into: Lowering, filters: Filters, epilogue: Epilogue, sites: Sites) -> None:
    """One convolution for each row of a stamp, whose "pixel" is that row's kw * K contiguous outputs."""
    source, residual, output = sites
    assert source and output
    (samples, _, height, width), (count, _, rows, columns) = source.shape, filters.weight.shape
    # Whole stamps are contiguous in an image one stamp wide. Those that fit a vector are worth a move.
    together = width == 1 or rows * columns * count <= into.machine(output).lanes
    parts, order = (1, None) if together else (rows, (0, 1, 3, 2, 4, 5))
    size = rows * columns * count // parts

    def stamps_of(view: View) -> View:
        return _reshaped(view, samples, count, height, rows, width, columns).transpose((0, 2, 4, 3, 5, 1))

    def part_of(stamps: View, i: int) -> View:
        part = stamps if together else stamps.slice(3, i, 1)
        return _reshaped(part, samples, height, width, size).transpose(_CHANNELS_FIRST)

    residual = residual and into.dense_input(stamps_of(residual), order)
    output, filters = into.dense_output(stamps_of(output), order), _stamp_filters(filters)
    slopes, scales, shifts = (
        _repeated(values, size // count) for values in (epilogue.slopes, epilogue.scales, epilogue.shifts)
    )
    epilogue = epilogue._replace(slopes=slopes, scales=scales, shifts=shifts)
    for i in range(parts):
        its_sites = Sites(source, residual and part_of(residual, i), part_of(output, i))
        _lower_pointwise(into, filters.of_channels(slice(i * size, (i + 1) * size)), epilogue, its_sites)


class _Run(NamedTuple):
    """Along one axis, stamp values that land on different outputs: one tap's, or one pixel's."""

    pixels: range
    taps: range
    outputs: range


def _runs(slide: Slide, size: int, outputs: int) -> list[_Run]:
    def inside(first: int, step: int, count: int) -> tuple[range, range]:
        """Which of some evenly spaced values are not cropped, and where they land."""
        kept = range(ceil_div(max(-first, 0), step), min(ceil_div(outputs - first, step), count))
        return kept, range(first + kept.start * step, first + kept.stop * step, step)

    runs = []
    for i in range(min(size, slide.kernel)):
        if size < slide.kernel:
            taps, landed = inside(i * slide.stride - slide.before, slide.dilation, slide.kernel)
            runs.append(_Run(range(i, i + 1), taps, landed))
        else:
            pixels, landed = inside(i * slide.dilation - slide.before, slide.stride, size)
            runs.append(_Run(pixels, range(i, i + 1), landed))
    return [run for run in runs if run.outputs]


def _taken(view: View, *ranges: range) -> View:
    """A range of each axis after the first."""
    for axis, taken in enumerate(ranges, 1):
        view = view.slice(axis, taken.start, len(taken), taken.step)
    return view


def summed_cost(filters: Filters, source: View, output: View, machine: Machine) -> int:
    (samples, _, height, width), (count, _, rows, columns) = source.shape, filters.weight.shape
    one_pass = _PASS_COST * machine.vectors(count)
    products: int = samples * height * width * rows * columns * (tap_cost(filters, machine) + 2 * one_pass)
    steps: int = 3 + min(height, rows) * min(width, columns)
    return products + 2 * one_pass * samples * math.prod(output.shape[2:]) + steps * STEP_COST


def lower_summed(
    into: Lowering, filters: Filters, epilogue: Epilogue, slides: tuple[Slide, Slide], sites: Sites
) -> None:
    source, _, output = sites
    assert source and output
    (samples, _, height, width), (count, _, rows, columns) = source.shape, filters.weight.shape
    stamps = View.new((samples, height, width, rows, columns, count), output.dtype)
    unbiased = _stamp_filters(filters._replace(bias=np.zeros_like(filters.bias)))
    product = _reshaped(stamps, samples, height, width, unbiased.count).transpose(_CHANNELS_FIRST)
    _lower_pointwise(into, unbiased, NOTHING, Sites(source, None, product))

    sums = View.new(output.transpose(_CHANNELS_LAST).shape, output.dtype)
    into.lower(Arithmetic("copy"), [View.of_constant(np.zeros((), output.dtype))], sums)
    for y, x in itertools.product(*map(_runs, slides, (height, width), output.shape[2:])):
        part = _taken(sums, y.outputs, x.outputs)
        terms = _taken(stamps.transpose((0, 1, 3, 2, 4, 5)), y.pixels, y.taps, x.pixels, x.taps)
        into.lower(Arithmetic("add"), [part, _reshaped(terms, *part.shape)], part)

    # A depthwise convolution by 1 brings the bias, the residual, the epilogue and the output's layout.
    ones = Filters(Weight.of(np.ones((count, 1, 1, 1), FLOAT32)), filters.bias, count)
    _lower_pointwise(into, ones, epilogue, sites._replace(input=sums.transpose(_CHANNELS_FIRST)))
