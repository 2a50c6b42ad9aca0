"""The cost model for Winograd convolution: arithmetic, plus the traffic of weights and points."""

from collections.abc import Iterator

from .._geometry import Slide, ceil_div, round_up
from .._variants import VARIANTS
from .blocked import gemm_cost, transpose_cost
from .machine import Machine
from .problem import FLOAT, LINE, Blocks, Problem, even_block

BLOCK_ROWS = (1, 2, 3, 4, 6, 8, 12, 16, 24)  # the sizes of block to try, in micro-kernel tiles
MAX_POINT_BYTES = 4 << 20  # a block's, which bounds the scratch
EXPANDED_FLOATS = 1024  # for each point: 64 channels of NEON's panel
USABLE_CACHE = 0.8  # the rest goes to conflicts, code and the stack
CALL = 60  # operations to start one GEMM
BARRIER = 5000  # operations lost when threads wait for each other


def winograd_tiles(y: Slide, x: Slide, groups: int) -> list[int]:
    """The output tiles that can serve a convolution."""
    plain = groups == y.stride == x.stride == y.dilation == x.dilation == 1
    return [tile for tile, kernel in VARIANTS if plain and kernel == y.kernel == x.kernel]


def _transform_costs(tile: int, kernel: int) -> tuple[float, float, float]:
    """Operations for one vector of an input, a filter and an output tile, counted from winograd_1d.h."""
    side = tile + kernel - 1
    pairs = side // 2 - 1
    return (
        2 * side * (2 * pairs * (pairs + 1) + pairs) + side * side,
        (kernel + side) * pairs * (kernel + 1) + side * side / 2,
        (side + tile) * (2 * pairs + tile * (pairs - 1) + 3) + 2 * tile * tile + side * side / 2,
    )


def _points_along(size: int, tile: int, side: int) -> int:
    """Those that are multiplied: an overhanging end skips one."""
    return ceil_div(size, tile) * side - min(2, -size % tile)


def _block_sizes(tiles: int, most: int, machine: Machine) -> set[int]:
    sizes = {min(rows * machine.tile_rows, most, tiles) for rows in BLOCK_ROWS}
    return {
        ceil_div(tiles, round_up(ceil_div(tiles, n), step)) for n in sizes for step in (1, machine.threads)
    }


def _candidates(problem: Problem, tile: int, machine: Machine) -> Iterator[Blocks]:
    out, kernel, threads = problem.output, problem.y.kernel, machine.threads
    channels, filters, side = problem.input.channels, out.channels, tile + kernel - 1
    points, panels = side * side, ceil_div(filters, machine.panel)
    tiles = out.samples * ceil_div(out.height, tile) * ceil_div(out.width, tile)
    used = (
        out.samples
        * _points_along(out.height, tile, side)
        * _points_along(out.width, tile, side)
        / (tiles * points)
    )
    input_cost, filter_cost, output_cost = _transform_costs(tile, kernel)
    read_cost, write_cost = transpose_cost(problem)
    pass_channels = even_block(channels, EXPANDED_FLOATS // machine.panel, 4)
    passes, columns = ceil_div(channels, pass_channels), round_up(filters, machine.lanes)
    point_bytes = points * round_up(channels, machine.lanes) * FLOAT
    product_bytes = points * min(columns, machine.panel) * FLOAT
    fill = machine.vectors(channels) * input_cost + (read_cost * side / tile) / tiles
    drain = machine.vectors(filters) * output_cost + write_cost / tiles
    # Each panel reads a tile's points again; its products go out and come back.
    lines = (point_bytes * (panels + 1) + 2 * product_bytes * panels) / (LINE * FLOAT)
    sharers = threads if machine.cache_is_shared else 1

    for size in _block_sizes(tiles, max(1, MAX_POINT_BYTES // point_bytes), machine):
        blocks = ceil_div(tiles, size)
        mean = tiles / blocks
        for expand in (False, True):
            weights = (kernel * kernel if expand else points) * channels * columns * FLOAT
            depth = channels / passes if expand else channels
            steps = passes if expand else 1
            multiply = (
                points * steps * (gemm_cost(max(1, mean * used), columns, depth, machine) + panels * CALL)
            )
            multiply += mean * drain + (mean * lines + points * channels * columns / LINE) * machine.line_cost
            own = size * product_bytes + weights / panels
            if expand:
                multiply += channels * machine.vectors(filters) * filter_cost
                multiply += (
                    (weights + points * channels * columns * FLOAT) / (LINE * FLOAT) * machine.line_cost
                )
                own += pass_channels * product_bytes
            for share in (False, True) if threads > 1 and panels > 1 else (False,):
                # What passes through the cache between two uses of a point, and of a weight.
                copies = 1 if share else sharers
                between_points = copies * size * point_bytes + sharers * own
                pixels = size * tile * (side * channels + tile * filters) * FLOAT
                between_weights = between_points - sharers * weights / panels + weights + copies * pixels
                traffic = weights * (1 + (blocks - 1) * _missed(between_weights, machine))
                traffic += (
                    tiles * (point_bytes + product_bytes) * (panels + 1) * _missed(between_points, machine)
                )
                if share:
                    fillers = min(threads, ceil_div(channels, LINE))
                    work = blocks * (
                        mean * fill / fillers + multiply * ceil_div(panels, threads) / panels + 2 * BARRIER
                    )
                    traffic += 0 if machine.cache_is_shared else 2 * threads * tiles * point_bytes
                else:
                    work = ceil_div(blocks, threads) * (mean * fill + multiply)
                    traffic += 0 if machine.cache_is_shared else weights * (min(threads, blocks) - 1)
                yield Blocks(
                    "winograd",
                    threads,
                    work + machine.memory_cost(traffic),
                    pass_channels=pass_channels,
                    tile=tile,
                    block_tiles=size,
                    share_blocks=share,
                    expand_weights=expand,
                )


def _missed(n_bytes: float, machine: Machine) -> float:
    """The share of a working set that is gone from the cache when it is needed again."""
    return min(1, max(0, (n_bytes / machine.cache - USABLE_CACHE) / (1.1 - USABLE_CACHE)))


def plan_winograd(problem: Problem, tile: int, machine: Machine) -> Blocks:
    work = max(problem.pixels, 8) * 4 * problem.input.channels * machine.vectors(problem.output.channels)
    return min(_candidates(problem, tile, machine.for_work(work)), key=lambda blocks: blocks.cost)
