"""Transposed convolution as a product: each input pixel gives a stamp, with a value for every tap.

That is a 1x1 convolution whose channels are (kh, kw, K), and it multiplies no padding. Stamps that tile the
output are written straight to it, and those that overlap are added up. The filters have one group.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._checks.arrays import FLOAT32, Array
from .._planner import Machine, Problem
from .._planner.geometry import Slide, ceil_div
from .._program import View
from .._sizes import estimate, larger, present
from .._weights.epilogue import NOTHING, Epilogue
from .._weights.filters import Filters
from .._weights.weight import Weight
from .arithmetic import Arithmetic
from .filtering import lower_filters
from .operation import Lowering
from .regions import STEP_COST
from .windows import Sites, images_of

_CHANNELS_LAST, _CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)
_MOST_GROWTH, _FEW_VALUES = 4, 2**20
_LONG_RUN = 32  # values: enough to hide the start of a row of additions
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


class _Comb(NamedTuple):
    """Along one axis, evenly spaced teeth of `width` neighbouring taps, which land in one stride each."""

    first: int
    teeth: int
    width: int


def _combs(slide: Slide) -> list[_Comb]:
    if slide.dilation == 1:
        teeth, rest = divmod(slide.kernel, slide.stride)
        combs = _Comb(0, teeth, slide.stride), _Comb(teeth * slide.stride, 1, rest)
        return [comb for comb in combs if comb.teeth and comb.width]
    period = _period(slide)
    return [_Comb(i, ceil_div(slide.kernel - i, period), 1) for i in range(min(period, slide.kernel))]


def _period(slide: Slide) -> int:
    """Taps this far apart land at the same place in a stride."""
    return slide.stride // math.gcd(slide.stride, slide.dilation)


def _strides(slide: Slide, size: int, outputs: int) -> int:
    """How many hold every stamp and every output, before any is cropped."""
    return larger(size + (slide.span - 1) // slide.stride, ceil_div(slide.before + outputs, slide.stride))


def _runs(slide: Slide, axis: int, stamps: View, sums: View) -> Iterator[tuple[View, View]]:
    """Parts of the stamps whose values land on different sums along one axis, and those sums.

    From `axis` on, the stamps have (pixel, tap) and the sums (stride, place in it).
    """
    size, period = stamps.shape[axis], _period(slide)
    for first, teeth, width in _combs(slide):
        start, place = divmod(first * slide.dilation, slide.stride)
        gap, targets = period * slide.dilation // slide.stride, sums.slice(axis + 1, place, width)
        if present(size) >= teeth:
            for i in range(teeth):
                yield (
                    stamps.slice(axis + 1, first + i * period, width),
                    targets.slice(axis, start + i * gap, size),
                )
            continue
        for i in range(size):  # a pixel's teeth take the place of a tooth's pixels
            part = stamps.slice(axis, i, 1).slice(axis + 1, first, width)
            shape, strides = list(part.shape), list(part.strides)
            shape[axis], strides[axis] = teeth, period * stamps.strides[axis + 1]
            yield (
                part._replace(shape=tuple(shape), strides=tuple(strides)),
                targets.slice(axis, start + i, teeth, gap),
            )


def summed_cost(
    filters: Filters, slides: tuple[Slide, Slide], source: View, output: View, machine: Machine
) -> int:
    (samples, _, *sizes), (count, inputs, rows, columns) = source.shape, filters.weight.shape
    stamps = samples * math.prod(sizes) * machine.vectors(rows * columns * count)
    sums, steps = samples * count, 1
    for slide, size, outputs in zip(slides, sizes, output.shape[2:], strict=True):
        sums *= _strides(slide, size, outputs) * slide.stride
        steps *= sum(min(size, comb.teeth) for comb in _combs(slide))
    passes: int = 2 * stamps + 3 * machine.vectors(sums)
    return int(stamps * inputs) + passes * _PASS_COST + (3 + steps) * STEP_COST


def have_room(filters: Filters, source: View, output: View) -> bool:
    """Whether the stamps are small, or else not much larger than the layer's two images."""
    count, inputs, rows, columns = filters.weight.shape
    values = source.size // inputs * rows * columns * count
    return (
        present(values) <= _MOST_GROWTH * present(source.size + output.size)
        or estimate(values) <= _FEW_VALUES
    )


def lower_summed(
    into: Lowering, filters: Filters, epilogue: Epilogue, slides: tuple[Slide, Slide], sites: Sites
) -> None:
    source, residual, output = sites
    assert source and output
    (samples, _, height, width), (count, _, rows, columns) = source.shape, filters.weight.shape
    (y, x), dtype = slides, output.dtype
    # The additions run along the pixels of a plane, or else along the taps and channels of a stride.
    is_planar = min(x.stride, columns) * count < min(present(width), _LONG_RUN)
    unbiased = _stamp_filters(filters._replace(bias=np.zeros_like(filters.bias)))
    product = View.new((samples, unbiased.count, height, width), dtype, None if is_planar else _CHANNELS_LAST)
    _lower_pointwise(into, unbiased, NOTHING, Sites(source, None, product))
    stamps = _reshaped(product, samples, rows, columns, count, height, width).transpose((0, 3, 4, 1, 5, 2))

    down, across = map(_strides, slides, (height, width), output.shape[2:])
    shape, interleaved = (samples, count, down, y.stride, across, x.stride), (0, 2, 3, 4, 5, 1)
    sums = View.new(shape, dtype, (0, 1, 3, 5, 2, 4) if is_planar else interleaved)
    bias = View.of_constant(filters.bias.astype(dtype).reshape(count, 1, 1, 1, 1))
    into.lower(Arithmetic("copy"), [bias], sums)
    for band in _runs(y, 2, stamps, sums):
        for terms, part in _runs(x, 4, *band):
            into.lower(Arithmetic("add"), [part, terms], part)

    image = into.dense_input(sums, None if is_planar else interleaved)
    image = _reshaped(image, samples, count, down * y.stride, across * x.stride)
    image = image.slice(2, y.before, output.shape[2]).slice(3, x.before, output.shape[3])
    if epilogue.is_empty and not residual:
        into.copy(image, output)
    else:  # a depthwise convolution by 1 brings those
        ones = Filters(Weight.of(np.ones((count, 1, 1, 1), FLOAT32)), np.zeros(count, FLOAT32), count)
        _lower_pointwise(into, ones, epilogue, sites._replace(input=image))
