"""Block sizes for direct convolution, the stencils and matrix products."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._core import L1_BYTES, LINE_BYTES, MAX_PASS_SPAN, WIDE_IMAGE
from .._sizes import derived, estimate
from .geometry import Images, Slide, ceil_div, round_up
from .machine import Machine
from .problem import Blocks, Problem, even_block
from .traffic import Reused, traffic
from .tuning import (
    DILATED_OVERLAP,
    DRIFT,
    EVEN_ITEMS,
    FLATTEST_BLOCK,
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
    SHORTEST_PASS,
    SMALL_BLOCK,
    STENCIL_WAITING,
    STENCIL_WINDOW,
    TRANSPOSE,
    UNEVEN,
    WIDEST_STENCIL,
)

_STENCIL_OUTPUTS = 4  # as in kernels/stencil.h
_SUM_BYTES = 4  # between passes
_FACTORS = 4  # steps of depth that the micro-kernel takes together, at the least
MAX_WINDOW = 32768  # pixels, which the extension's limit on a window's side allows


def gemm_step_cost(rows: Any, columns: Any, machine: Machine) -> Any:
    """Of one step of depth. The rows and columns are numbers, or arrays of them.

    With few sums a patch waits on their multiply-adds' latency, or on its loads.
    """
    patches, across = ceil_div(rows, machine.sum_rows), machine.panel // machine.lanes
    whole, rest = divmod(machine.vectors(columns), across)

    def panel(vectors: Any) -> Any:
        return np.maximum(rows * vectors, patches * machine.fewest_sums) + LOAD * (rows + patches * vectors)

    return whole * panel(across) + (rest > 0) * panel(rest)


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


def _items(out: Images, rows: Any, columns: Any, channels: Any) -> Any:
    return (
        out.samples
        * ceil_div(out.height, rows)
        * ceil_div(out.width, columns)
        * ceil_div(out.channels, channels)
    )


def _too_few(items: int, machine: Machine) -> bool:
    return items % machine.big_threads != 0 and items < ITEMS_PER_THREAD * machine.big_threads


def _direct_costs(
    problem: Problem, rows: Any, columns: Any, channels: Any, pass_channels: int, machine: Machine
) -> Any:
    """Of a direct convolution whose items are a box of pixels by some channels, for arrays of those."""
    y, x, out, size = problem.y, problem.x, problem.output, machine.size
    inputs, filters = problem.input.channels // problem.groups, out.channels // problem.groups
    depth, passes = inputs * y.kernel * x.kernel, ceil_div(inputs, pass_channels)
    pixels, groups, widths = rows * columns, ceil_div(channels, filters), np.minimum(channels, filters)
    parts = ceil_div(filters, widths)  # a block is some whole groups, or part of one
    blocks = ceil_div(problem.groups, groups) * parts
    items = _items(out, rows, columns, out.channels) * blocks
    turns = machine.turns(items)

    # A pass reads its window again for each group of panels that fills half of L1.
    window = pixels * min(y.stride, y.kernel) * min(x.stride, x.kernel) * pass_channels * size
    weights = widths * depth * size
    sweeps = np.where(
        window > L1_BYTES // 2,
        np.minimum(ceil_div(widths, machine.panel), ceil_div(weights // passes, L1_BYTES // 2)),
        1,
    )
    products = gemm_step_cost(pixels, widths, machine) * (depth * machine.depth_cost + GEMM_START * passes)
    runs = pixels * y.kernel * machine.vectors(widths) * passes  # one for each row of taps
    fetches = (weights + window * sweeps * passes) / LINE_BYTES * machine.line_cost
    is_copied = max(y.before, x.before) > 0  # with its padding
    fetches += is_copied * window * passes / size / machine.elements * PACK
    item = groups * (products + runs + fetches) + passes * PASS_START + sum(transpose_cost(problem)) / items

    # Each thread goes through one block's boxes, so several blocks are open at once.
    open_blocks, all_passes = np.minimum(blocks, machine.sharers), turns * passes
    source, result = (math.prod(images[:4]) * size for images in (problem.input, out))
    all_weights = out.channels * depth * size
    moved = traffic(
        machine,
        all_weights + source + result,
        Reused(open_blocks * groups * weights, np.maximum(0, turns - blocks / open_blocks)),
        Reused(source, (parts > 1) * (DRIFT * ceil_div(parts, open_blocks) - 1)),
        Reused(machine.sharers * window, all_passes * (sweeps - 1 + is_copied), all_passes * is_copied),
        Reused(machine.sharers * pixels * channels * _SUM_BYTES * (passes > 1), all_passes, all_passes),
    )
    return item * (turns + UNEVEN * (machine.threads > 1)) + machine.memory_cost(all_weights, moved)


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
def plan_direct(problem: Problem, machine: Machine, with_cost: bool = False) -> Blocks:
    y, x, out, groups = problem.y, problem.x, problem.output, problem.groups
    inputs, filters = problem.input.channels // groups, out.channels // groups
    depth = inputs * y.kernel * x.kernel
    machine = machine.for_work(max(problem.pixels, READ_WEIGHT) * groups * machine.vectors(filters) * depth)
    taps, pass_channels = _direct_passes(problem, machine)

    if groups > 1 and max(inputs, filters) <= SMALL_BLOCK:
        unit, most = filters, SMALL_BLOCK // max(inputs, filters) * filters
        channels = even_block(out.channels, most, unit)
    else:
        unit = machine.least_cut
        channels = even_block(filters, MAX_BLOCK, unit)

    # Half of the room is for results. Weights that fit the other cost little to read again, so their
    # blocks can fit L1.
    half, weights = machine.block_room // 2, out.channels * depth
    pixels = min(MAX_BLOCK, half // channels)
    if weights <= half:
        pixels = min(pixels, max(machine.l1 // channels, SMALL_BLOCK))
    window = machine.block_room // ((ceil_div(channels, filters) - 1) * inputs + pass_channels)
    box = _pixel_block(problem, taps, pixels, window)
    cuts = [(*box, channels)]

    is_uneven = machine.threads > 1 and _items(out, *box, channels) < EVEN_ITEMS * machine.threads
    if is_uneven or weights > machine.block_room:
        area, span = out.height * out.width, max(channels, filters)
        fewest = ceil_div(area, pixels if weights <= half else MAX_BLOCK)
        counts = (
            *machine.item_counts(fewest),
            *machine.item_counts(_items(out._replace(samples=1), *box, out.channels)),
        )
        boxes = {_pixel_block(problem, taps, size, window) for size in {ceil_div(area, n) for n in counts}}
        counts = *machine.item_counts(ceil_div(span, channels)), ITEMS_PER_THREAD * machine.big_threads
        widths = {even_block(span, min(channels, round_up(ceil_div(span, n), unit)), unit) for n in counts}
        cuts += [(*box, width) for box in sorted(boxes) for width in sorted(widths)]
    elif not with_cost:
        return Blocks("direct", machine.threads, 0, *box, taps, channels, pass_channels)
    all_rows, all_columns, all_channels = np.array(cuts, float).T
    costs = _direct_costs(problem, all_rows, all_columns, all_channels, pass_channels, machine)
    rows, columns, channels = cuts[costs.argmin()]
    return Blocks("direct", machine.threads, float(costs.min()), rows, columns, taps, channels, pass_channels)


def _dilated_block(problem: Problem, planar: bool, machine: Machine) -> tuple[int, int, int] | None:
    """Rows, columns and channels, if a few far-apart taps are best taken in one pass."""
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
    rows, columns = _pixel_block(problem, taps, window, window, machine.lanes if planar else _STENCIL_OUTPUTS)
    if (rows + y.span - 1) * (columns + x.span - 1) > DILATED_OVERLAP * rows * columns * y.kernel * x.kernel:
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
    window = int(STENCIL_WINDOW * machine.l1)
    if dilated := _dilated_block(problem, planar, machine):
        taps, (rows, columns, channels) = (y.kernel, x.kernel), dilated
    elif planar:
        rows, columns = _pixel_block(problem, taps, window, window, machine.lanes)
        channels = even_block(out.channels, machine.l1 // (rows * columns))
    elif source.interleaved and source.width >= WIDE_IMAGE:
        # Whole pixels, so that memory is read in order; only borders are copied.
        area = min(y.span, MAX_PASS_SPAN) * min(x.span, MAX_PASS_SPAN)
        most = min(WIDEST_STENCIL, machine.block_room // area)
        channels = round_up(even_block(out.channels, most, machine.line), machine.line)
        pixels = window // min(channels, MAX_BLOCK)
        rows, columns = _pixel_block(problem, taps, pixels, machine.block_room // channels, _STENCIL_OUTPUTS)
    else:
        plane = (source.height + y.span - 1) * (source.width + x.span - 1)
        channels = round_up(even_block(out.channels, machine.l1 // max(plane, 1), machine.line), machine.line)
        pixels = window // machine.line
        rows, columns = _pixel_block(problem, taps, pixels, pixels, _STENCIL_OUTPUTS)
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
    side = min(MAX_BLOCK, math.isqrt(machine.block_room // 3))  # a square of each matrix
    block_rows = even_block(rows, side * max(1, side // b.channels), machine.sum_rows)
    # A small A costs little to read again, and a narrower block of B evicts less of the last layer's output.
    width = min(side, SMALL_BLOCK) if rows * b.channels <= 2 * side**2 else side  # two of the squares
    half_l1 = machine.l1 // 2  # for unpacked B, and for the sums
    block_columns = even_block(columns, width if pack else half_l1 // rows, machine.panel)
    deepest = side if pack else max(SHORTEST_PASS, half_l1 // columns)
    pass_depth = even_block(
        b.channels, min(deepest, PASS_DEPTH) if machine.element == "float16" else deepest, _FACTORS
    )
    while _too_few(count * ceil_div(rows, block_rows) * ceil_div(columns, block_columns), machine):
        if block_columns > max(machine.panel, block_rows // FLATTEST_BLOCK):
            block_columns = even_block(columns, block_columns - 1, machine.panel)
        elif block_rows > machine.sum_rows:
            block_rows = even_block(rows, block_rows - 1, machine.sum_rows)
        else:
            break
    return ProductBlocks(block_rows, block_columns, pass_depth, pack), machine.threads
