"""The cost model for Winograd convolution: arithmetic, plus the traffic of weights and points."""

import itertools
from typing import NamedTuple

from .._core import L1_BYTES, LINE_BYTES
from .blocked import READ_WEIGHT, gemm_cost, transpose_cost
from .geometry import Slide, ceil_div, round_up
from .machine import BARRIER, Machine
from .problem import Blocks, Problem, even_block
from .variants import VARIANTS

BLOCK_ROWS = (1, 2, 3, 4, 6, 8, 12, 16, 24)  # the sizes of block to try, in micro-kernel tiles
MAX_BLOCK_BYTES = 3 << 19  # of points and products, which bounds the scratch
# The passes to try for weights that are transformed on the fly, in vectors for each point. The next
# pass is prefetched in bursts between the points, and longer ones stall the core.
EXPANDED_VECTORS = (64, 128, 256)
FITS, THRASHES = 0.85, 1.2  # working sets, as shares of the cache; from the modelled Pi 4's traffic
FITS_TOGETHER = 0.75  # a margin, not a measurement: threads drift apart, and all of them wait for a miss
CALL = 60  # operations to start one GEMM
HANDOVER = 6  # reads that it costs to pass a written byte between private caches; fitted on a Zen 5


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


def _missed(n_bytes: float, machine: Machine) -> float:
    """The share of a working set that is gone from the cache when it is needed again."""
    fits = FITS_TOGETHER if machine.sharers > 1 else FITS
    return min(1, max(0, (n_bytes / machine.cache - fits) / (THRASHES - fits)))


class _Cut(NamedTuple):
    tiles: int  # in a block
    expanded: int  # channels of plain weights to transform at a time; 0 if they are stored transformed
    shared: bool


class _Model:
    """The costs of one variant on one problem. Sizes are in bytes, and most are for one tile."""

    def __init__(self, problem: Problem, tile: int, machine: Machine) -> None:
        out, kernel = problem.output, problem.y.kernel
        side = tile + kernel - 1
        self.machine, self.tile, self.taps, self.points = machine, tile, kernel * kernel, side * side
        self.channels, self.columns = problem.input.channels, round_up(out.channels, machine.lanes)
        self.stored_columns = round_up(
            out.channels, min(machine.line, machine.panel)
        )  # whole lines are moved
        self.panels = ceil_div(out.channels, machine.panel)
        self.tiles = out.samples * ceil_div(out.height, tile) * ceil_div(out.width, tile)
        products = out.samples * _points_along(out.height, tile, side) * _points_along(out.width, tile, side)
        self.used = products / (self.tiles * self.points)

        self.point_bytes = self.points * round_up(self.channels, machine.lanes) * machine.size
        self.product_bytes = self.points * min(self.stored_columns, machine.panel) * machine.size
        self.pixel_bytes = tile * (side * self.channels + tile * out.channels) * machine.size

        input_cost, self.filter_cost, output_cost = _transform_costs(tile, kernel)
        read_cost, write_cost = transpose_cost(problem)
        self.fill_cost = machine.vectors(self.channels) * input_cost + read_cost * side / tile / self.tiles
        self.drain_cost = machine.vectors(self.columns) * output_cost + write_cost / self.tiles

    def weight_bytes(self, plain: bool) -> int:
        return (self.taps if plain else self.points) * self.channels * self.stored_columns * self.machine.size

    def cuts(self) -> list[_Cut]:
        machine = self.machine
        most = max(1, min(self.tiles, MAX_BLOCK_BYTES // (self.point_bytes + self.product_bytes)))
        counts = {ceil_div(self.tiles, min(rows * machine.sum_rows, most)) for rows in BLOCK_ROWS}
        counts |= {round_up(count, machine.threads) for count in counts}
        sizes = sorted({ceil_div(self.tiles, count) for count in counts})
        short, *longer = (vectors // machine.vectors(machine.panel) for vectors in EXPANDED_VECTORS)
        longer = [depth for depth in longer if 3 * depth * self.product_bytes <= machine.cache_per_thread]
        depths = sorted({even_block(self.channels, depth, 4) for depth in (short, *longer)})
        shares = (False, True) if min(machine.threads, self.panels) > 1 else (False,)
        cuts = [_Cut(*choice) for choice in itertools.product(sizes, [0, *depths], shares)]
        # Threads that thrash a shared cache all stall, so the model is not trusted to trade that off.
        safe = [cut for cut in cuts if machine.sharers == 1 or self.scratch(cut) <= machine.cache]
        return safe or cuts

    def cost(self, cut: _Cut) -> float:
        weights = self.weight_bytes(plain=cut.expanded > 0)
        return self.work(cut) + self.machine.memory_cost(weights, self.traffic(cut))

    def work(self, cut: _Cut) -> float:
        """The slowest thread's operations."""
        machine, blocks = self.machine, ceil_div(self.tiles, cut.tiles)
        tiles, passes = self.tiles / blocks, ceil_div(self.channels, cut.expanded or self.channels)
        product = gemm_cost(max(1, tiles * self.used), self.columns, self.channels / passes, machine)
        panels = self.points * passes * (product + self.panels * CALL) + tiles * self.drain_cost
        # Between L1 and the cache: the weights, points for each panel, and products out and back.
        moved = self.weight_bytes(plain=False) + tiles * self.point_bytes * (self.panels + 1)
        moved += tiles * self.product_bytes * self.panels * (passes + 1)
        if cut.expanded:
            panels += self.channels * machine.vectors(self.columns) * self.filter_cost
            moved += self.weight_bytes(plain=False) + self.weight_bytes(plain=True)
        panels += moved / LINE_BYTES * machine.line_cost
        fill = tiles * self.fill_cost
        if not cut.shared:
            return ceil_div(blocks, machine.threads) * (fill + panels)
        fill /= min(machine.threads, ceil_div(self.channels, machine.line))
        panels *= ceil_div(self.panels, machine.threads) / self.panels
        return blocks * (fill + panels + 2 * BARRIER)

    def own_scratch(self, cut: _Cut) -> int:
        """One thread's products, transformed weights and window."""
        return (cut.tiles + cut.expanded) * self.product_bytes + L1_BYTES

    def scratch(self, cut: _Cut) -> int:
        """That of all the threads that share a cache."""
        points = cut.tiles * self.point_bytes * (1 if cut.shared else self.machine.sharers)
        return points + self.machine.sharers * self.own_scratch(cut)

    def traffic(self, cut: _Cut) -> float:
        """The bytes that cross the cache's far side, beyond one pass over the images and the weights."""
        machine, blocks = self.machine, ceil_div(self.tiles, cut.tiles)
        open_blocks = 1 if cut.shared else machine.sharers
        weights, all_points = self.weight_bytes(plain=cut.expanded > 0), self.tiles * self.point_bytes
        owned, scratch = machine.sharers * self.own_scratch(cut), self.scratch(cut)
        # What passes through the cache in one block, in one panel, and in one pass over some channels.
        block_set: float = scratch + weights + open_blocks * cut.tiles * self.pixel_bytes
        if machine.sharers > 1:  # a margin: resident weights that just fit would cost dearly if they didn't
            block_set += weights / 2
        panel_set = scratch + machine.sharers * weights / self.panels
        pass_set = owned + (panel_set - owned) * (cut.expanded or self.channels) / self.channels

        traffic = scratch / 2  # it displaces images, which the next layer wants
        traffic += (blocks - 1) * (weights + scratch / open_blocks) * _missed(block_set, machine)
        # Threads that share points read them together.
        readings = ceil_div(self.panels, machine.sharers // open_blocks)
        traffic += all_points * (readings + 1) * _missed(panel_set, machine)
        rewritten = self.tiles * self.product_bytes * self.panels
        rewritten += blocks * self.weight_bytes(plain=False) if cut.expanded else 0
        traffic += 2 * rewritten * _missed(pass_set, machine)
        if not machine.cache_is_shared:  # each thread fetches its own copy of what they have in common
            traffic += (machine.threads - 1) * (HANDOVER * all_points if cut.shared else weights)
        return traffic


def plan_winograd(problem: Problem, tile: int, machine: Machine) -> Blocks:
    products = max(problem.pixels, READ_WEIGHT) * 4 * problem.input.channels  # F(2,3)'s four an output
    machine = machine.for_work(products * machine.vectors(problem.output.channels))
    model = _Model(problem, tile, machine)
    cost, cut = min((model.cost(cut), cut) for cut in model.cuts())
    return Blocks(
        "winograd",
        machine.threads,
        cost,
        pass_channels=cut.expanded or 1,
        tile=tile,
        block_tiles=cut.tiles,
        share_blocks=cut.shared,
        expand_weights=cut.expanded > 0,
    )
