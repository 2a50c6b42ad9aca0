"""Block sizes for direct convolution, the stencils and matrix products."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from .._core import MAX_PASS_SPAN, WIDE_IMAGE
from .._sizes import derived, estimate
from .geometry import Images, Slide, ceil_div, round_up
from .machine import Machine
from .problem import Blocks, Problem, even_block
from .tuning import (
    EVEN_ITEMS,
    FEWEST_SUMS,
    GEMM_START,
    ITEMS_PER_THREAD,
    LOAD,
    MAX_BLOCK,
    MAX_PASS_DEPTH,
    MAX_PASS_DILATION,
    PACK,
    PASS_DEPTH,
    PASS_START,
    PLANAR_WIDTH,
    READ_WEIGHT,
    STENCIL_WAITING,
    TRANSPOSE,
    UNEVEN,
)

MAX_WINDOW = 32768  # pixels, which the extension's limit on a window's side allows


def gemm_step_cost(height: Any, columns: int, machine: Machine) -> Any:
    """Of one step of depth, for a micro-kernel's rows (a number, or an array of them) and all columns.

    With few sums it waits on their multiply-adds' latency, or on its loads.
    """
    whole, rest = divmod(machine.vectors(columns), machine.panel // machine.lanes)

    def panel(vectors: int) -> Any:
        return np.maximum(height * vectors, FEWEST_SUMS) + LOAD * (height + vectors)

    return whole * panel(machine.panel // machine.lanes) + (panel(rest) if rest else 0)


def gemm_cost(rows: float, columns: int, depth: float, machine: Machine) -> float:
    patches = math.ceil(rows / machine.sum_rows)
    return float(
        patches * gemm_step_cost(rows / patches, columns, machine) * (depth * machine.depth_cost + GEMM_START)
    )


def transpose_cost(problem: Problem) -> tuple[float, float]:
    """Of reading the input once, and of writing the output, where they are NCHW."""
    source, result = (
        0 if images.interleaved else math.prod(images[:4]) / 4 * TRANSPOSE
        for images in (problem.input, problem.output)
    )
    return source, result


def _pass_taps(slide: Slide) -> int:
    return (
        even_block(slide.kernel, MAX_PASS_SPAN // slide.dilation)
        if slide.dilation <= MAX_PASS_DILATION
        else 1
    )


def takes_one_pass(slide: Slide) -> bool:
    """Whether a stencil does, along this axis. In int8 it must."""
    return _pass_taps(slide) == slide.kernel


def _pixel_block(
    problem: Problem, taps: tuple[int, int], pixels: int, window: int, unit: int = 1
) -> tuple[int, int]:
    """Rows and columns of at most `pixels` outputs, whose window has about `window` pixels at most."""
    y_step, x_step = (s.stride if t > 1 else 1 for s, t in zip((problem.y, problem.x), taps, strict=True))
    y_span, x_span = ((t - 1) * s.dilation + 1 for s, t in zip((problem.y, problem.x), taps, strict=True))
    window = min(window, MAX_WINDOW)
    most = min(pixels, max(window // y_span, x_span) // x_step)
    columns = even_block(problem.output.width, most, unit if most >= unit else 1)
    window_rows = max(window // ((columns - 1) * x_step + x_span), y_span)
    return even_block(
        problem.output.height, min(pixels // columns, (window_rows - y_span) // y_step + 1)
    ), columns


def _items(out: Images, rows: int, columns: int, channels: int) -> int:
    return (
        out.samples
        * ceil_div(out.height, rows)
        * ceil_div(out.width, columns)
        * ceil_div(out.channels, channels)
    )


def _too_few(items: int, machine: Machine) -> bool:
    return items % machine.threads != 0 and items < ITEMS_PER_THREAD * machine.threads


def _time_of_slowest_thread(
    problem: Problem, box: tuple[int, int], channels: int, passes: int, machine: Machine
) -> float:
    """Of a direct convolution whose items are a box of pixels by some channels."""
    y, x, out = problem.y, problem.x, problem.output
    inputs, filters = problem.input.channels // problem.groups, out.channels // problem.groups
    depth, fetch = inputs * y.kernel * x.kernel, machine.line_cost / machine.line
    per_item = passes * PASS_START + channels * depth * fetch
    per_pixel = machine.vectors(channels) * (depth * machine.depth_cost + GEMM_START * passes)
    per_pixel += inputs * min(y.stride, y.kernel) * min(x.stride, x.kernel) * fetch
    span = max(channels, filters)  # a block is some whole groups, or part of one
    turns = ceil_div(_items(out, *box, span) * ceil_div(span, channels), machine.threads)
    return (per_item + per_pixel * max(box[0] * box[1], 2)) * (turns + UNEVEN)


def _direct_passes(problem: Problem, machine: Machine) -> tuple[tuple[int, int], int]:
    """A pass's taps and channels. They fix the weights' order, so they ignore the image and the threads."""
    inputs, x_taps = problem.input.channels // problem.groups, _pass_taps(problem.x)
    if problem.y.kernel == 1:  # the window is no taller than the block, so it may be much longer
        most = min(PASS_DEPTH // min(inputs, machine.line), ceil_div(MAX_BLOCK, problem.x.dilation))
        x_taps = max(x_taps, even_block(problem.x.kernel, most))
    y_taps = _pass_taps(problem.y) if x_taps == problem.x.kernel else 1
    channels = even_block(inputs, PASS_DEPTH * machine.depth_unit // (y_taps * x_taps), machine.line)
    # Sums of halves drift, so their passes stay short.
    deepest = PASS_DEPTH if machine.element == "float16" else MAX_PASS_DEPTH * machine.depth_unit
    return (even_block(y_taps, deepest // (x_taps * channels)), x_taps), channels


@derived
def plan_direct(problem: Problem, machine: Machine) -> Blocks:
    y, x, out, groups = problem.y, problem.x, problem.output, problem.groups
    inputs, filters = problem.input.channels // groups, out.channels // groups
    depth = inputs * y.kernel * x.kernel
    machine = machine.for_work(max(problem.pixels, READ_WEIGHT) * groups * machine.vectors(filters) * depth)
    taps, pass_channels = _direct_passes(problem, machine)
    passes = ceil_div(inputs, pass_channels)

    if groups > 1 and max(inputs, filters) <= MAX_BLOCK // 2:
        unit, most = filters, MAX_BLOCK // 2 // max(inputs, filters) * filters
        channels = even_block(out.channels, most, unit)
    else:
        unit = machine.least_cut
        channels = even_block(filters, MAX_BLOCK, unit)

    # Weights that stay in the cache cost little to read again, so their blocks can fit L1.
    room = machine.cache_per_thread // 2 // machine.size
    weights = out.channels * depth
    pixels = min(MAX_BLOCK, room // 2 // channels)
    if weights <= room // 2:
        pixels = min(pixels, max(machine.l1 // channels, MAX_BLOCK // 2))
    window = room // ((ceil_div(channels, filters) - 1) * inputs + pass_channels)
    box = _pixel_block(problem, taps, pixels, window)

    if machine.threads > 1 and _items(out, *box, channels) < EVEN_ITEMS * machine.threads:
        area, span = out.height * out.width, max(channels, filters)
        more = range(2 * machine.threads)  # parts to try, beyond those of the largest blocks
        boxes_now, widths_now = _items(out._replace(samples=1), *box, out.channels), ceil_div(span, channels)
        areas = {min(pixels, ceil_div(area, boxes_now + i)) for i in more}
        limits = {min(channels, round_up(ceil_div(span, widths_now + i), unit)) for i in more}
        boxes = sorted({_pixel_block(problem, taps, size, window) for size in areas})
        widths = sorted({even_block(span, limit, unit) for limit in limits})
        box, channels = min(
            itertools.product(boxes, widths),
            key=lambda cut: _time_of_slowest_thread(problem, cut[0], cut[1], passes, machine),
        )

    items, pixel_blocks = _items(out, *box, channels), _items(out, *box, out.channels)
    one_pass = gemm_cost(problem.pixels / pixel_blocks, filters, pass_channels * y.kernel * x.kernel, machine)
    products = pixel_blocks * groups * one_pass * inputs / pass_channels
    runs = problem.pixels * y.kernel * groups * machine.vectors(filters) * passes  # one for each row of taps
    work = products + runs + pixel_blocks * passes * PASS_START + sum(transpose_cost(problem))
    rereads = 0 if weights <= room else pixel_blocks - 1
    traffic = machine.memory_cost(weights * machine.size, rereads * weights * machine.size)
    cost = work * ceil_div(items, machine.threads) / items + traffic
    return Blocks("direct", machine.threads, cost, *box, taps, channels, pass_channels)


def _dilated_block(problem: Problem, planar: bool, machine: Machine) -> tuple[int, int, int] | None:
    """Rows, columns and channels, if a few far-apart taps are best taken in one pass.

    They are where the block is so large that its one window has half the pixels of a window for each tap.
    """
    y, x = problem.y, problem.x
    taps, lanes = (y.kernel, x.kernel), 1 if planar else machine.line
    window = min(machine.cache_per_thread // machine.size // lanes, MAX_WINDOW)
    if (
        max(y.dilation, x.dilation) <= MAX_PASS_DILATION
        or max(y.stride, x.stride) > 1
        or max(taps) > MAX_PASS_SPAN // MAX_PASS_DILATION
        or y.span * x.span > window
    ):
        return None
    rows, columns = _pixel_block(problem, taps, window, window, machine.lanes if planar else 4)
    if 2 * (rows + y.span - 1) * (columns + x.span - 1) > rows * columns * y.kernel * x.kernel:
        return None
    return (
        rows,
        columns,
        even_block(problem.output.channels, machine.l1 // (rows * columns)) if planar else lanes,
    )


@derived
def plan_stencil(problem: Problem, method: str, machine: Machine) -> Blocks:
    y, x, source, out = problem.y, problem.x, problem.input, problem.output
    machine = machine.for_work(
        STENCIL_WAITING * problem.pixels * machine.vectors(out.channels) * y.kernel * x.kernel
    )
    wide = out.width >= PLANAR_WIDTH or out.channels < min(machine.lanes, out.width)
    planar = source.pixel_stride == 1 and wide and not problem.interleaved_only and machine.element != "int8"
    taps = _pass_taps(y), 1 if planar and x.stride > 2 else _pass_taps(x)
    if dilated := _dilated_block(problem, planar, machine):
        taps, (rows, columns, channels) = (y.kernel, x.kernel), dilated
    elif planar:
        rows, columns = _pixel_block(problem, taps, 2 * machine.l1, 2 * machine.l1, machine.lanes)
        channels = even_block(out.channels, machine.l1 // (rows * columns))
    elif source.interleaved and source.width >= WIDE_IMAGE:
        # Whole pixels, so that memory is read in order; only borders are copied.
        area = min(y.span, MAX_PASS_SPAN) * min(x.span, MAX_PASS_SPAN)
        most = min(4 * MAX_BLOCK, machine.cache_per_thread // machine.size // (2 * area))
        channels = round_up(even_block(out.channels, most, machine.line), machine.line)
        window = machine.cache_per_thread // machine.size // channels
        rows, columns = _pixel_block(
            problem, taps, 2 * machine.l1 // min(channels, MAX_BLOCK), window // 2, 4
        )
    else:
        plane = (source.height + y.span - 1) * (source.width + x.span - 1)
        channels = round_up(even_block(out.channels, machine.l1 // max(plane, 1), machine.line), machine.line)
        rows, columns = _pixel_block(
            problem, taps, 2 * machine.l1 // machine.line, 2 * machine.l1 // machine.line, 4
        )
    # Outputs further apart than the image is long would make passes over the padding between them.
    rows, columns = 1 if y.stride > source.height else rows, 1 if x.stride > source.width else columns
    while rows > 1 and _too_few(_items(out, rows, columns, channels), machine):
        rows = even_block(out.height, rows - 1)
    return Blocks(method, machine.threads, 0, rows, columns, taps, channels, planar=planar)


def pixels_suit_lanes(problem: Problem, machine: Machine) -> bool:
    """Whether a 1x1 convolution of NCHW is best a plain product. Small planes leave lanes empty, and
    transposing them costs less."""
    channels, filters = int(problem.input.channels), int(problem.output.channels)
    pixels = estimate(problem.output.height * problem.output.width)
    as_product = (filters + PACK) * channels * machine.vectors(pixels)
    transposed = pixels * (channels * machine.vectors(filters) + (channels + filters) / 4 * TRANSPOSE)
    return as_product < transposed


class ProductBlocks(NamedTuple):
    """That part of `struct matmul_plan`."""

    block_rows: int
    block_columns: int
    pass_depth: int
    pack: bool


@derived
def plan_matmul(count: int, rows: int, b: Images, machine: Machine) -> tuple[ProductBlocks, int]:
    """The blocks and threads for `count` products.

    `b`'s channels are the depth, and its pixels the columns.
    """
    columns = b.height * b.width
    machine = machine.for_work(count * max(rows, READ_WEIGHT) * machine.vectors(columns) * b.channels)
    # One tile of rows uses each value of B once, so packing would only add a pass. B is then read a
    # few long rows at a time, which prefetchers follow.
    pack = rows > machine.sum_rows or b.height > 1 or b.pixel_stride != 1
    side = min(MAX_BLOCK, math.isqrt(machine.cache_per_thread // 6 // machine.size))  # three blocks in half
    block_rows = even_block(rows, side * max(1, side // b.channels), machine.sum_rows)
    # A small A costs little to read again, and a narrower block of B evicts less of the last layer's output.
    width = min(side, MAX_BLOCK // 2) if rows * b.channels <= 2 * side**2 else side
    block_columns = even_block(columns, width if pack else machine.l1 // 2 // rows, machine.panel)
    deepest = side if pack else max(8, machine.l1 // 2 // columns)
    pass_depth = even_block(
        b.channels, min(deepest, PASS_DEPTH) if machine.element == "float16" else deepest, 4
    )
    while _too_few(count * ceil_div(rows, block_rows) * ceil_div(columns, block_columns), machine):
        if block_columns > max(machine.panel, block_rows // 4):
            block_columns = even_block(columns, block_columns - 1, machine.panel)
        elif block_rows > machine.sum_rows:
            block_rows = even_block(rows, block_rows - 1, machine.sum_rows)
        else:
            break
    return ProductBlocks(block_rows, block_columns, pass_depth, pack), machine.threads
