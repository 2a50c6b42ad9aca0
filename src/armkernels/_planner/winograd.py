"""The cost model for Winograd convolution: arithmetic, plus the traffic of weights and points.

It prices all ways to cut a problem at once, as arrays, since there are a few hundred.
"""

import itertools
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._core import L1_BYTES, LINE_BYTES
from .._sizes import derived
from .blocked import gemm_step_cost, transpose_cost
from .geometry import Slide, ceil_div, round_up
from .machine import Machine
from .problem import Blocks, Problem, even_block
from .traffic import Reused, traffic
from .tuning import (
    BARRIER,
    CALL,
    DRIFT,
    GEMM_START,
    HANDOVER,
    READ_WEIGHT,
    REFETCHED,
    REQUANTISE,
    TRANSFORMS,
    TRANSFORMS_IN_ORDER,
)
from .variants import tiles_for

Each: TypeAlias = NDArray[np.float64]  # a number for each cut

BLOCK_ROWS = (1, 2, 3, 4, 5, 6, 8, 12, 16, 24)  # the sizes of block to try, in micro-kernels' rows
MAX_BLOCK_BYTES = 3 << 19  # of points and products, which bounds the scratch
# The passes to try for weights that are transformed on the fly, in vectors for each point. The next
# pass is prefetched in bursts between the points, and longer ones stall the core.
EXPANDED_VECTORS = (64, 128, 256)
PANELS_TOGETHER = (1, 2, 4)


def winograd_tiles(y: Slide, x: Slide, groups: int, machine: Machine) -> list[int]:
    """The output tiles that can serve a convolution. None can beat `sdot`."""
    plain = groups == y.stride == x.stride == y.dilation == x.dilation == 1 and y.kernel == x.kernel
    return tiles_for(y.kernel, machine.element) if plain and machine.depth_cost > 1 / 4 else []


def _transform_costs(tile: int, kernel: int) -> tuple[float, float, float]:
    """Operations for one vector of an input, a filter and an output tile, counted from winograd_1d.h."""
    side = tile + kernel - 1
    pairs = side // 2 - 1
    return (
        2 * side * (2 * pairs * (pairs + 1) + pairs) + side * side,
        pairs * (2 * kernel * (kernel - 1) + side * (kernel + 1)) + side * side / 2,
        (side + tile) * (2 * pairs + tile * (pairs - 1) + 3) + 2 * tile * tile + side * side / 2,
    )


def _points_along(size: int, tile: int, side: int) -> int:
    """Those that are multiplied: an overhanging end skips one."""
    return ceil_div(size, tile) * side - min(2, -size % tile)


class _Cuts(NamedTuple):
    tiles: Each  # in a block
    expanded: Each  # channels of plain weights to transform at a time; 0 if they are stored transformed
    together: Each  # panels that take each pass together
    shared: Each  # 1 if all threads work on one block


class _Model:
    """The costs of one variant on one problem. Sizes are in bytes, and most are for one tile."""

    def __init__(self, problem: Problem, tile: int, machine: Machine, expands: bool | None) -> None:
        out, kernel, size = problem.output, problem.y.kernel, machine.size
        side = tile + kernel - 1
        integers = machine.element == "int8"
        point_size, product_size = (2, 4) if integers else (size, size)
        self.point_lanes = machine.elements * size // point_size
        self.machine, self.side, self.points = machine, side, side * side
        self.channels, self.columns = problem.input.channels, round_up(out.channels, machine.lanes)
        stored_columns = round_up(out.channels, min(machine.line, machine.panel))  # whole lines are moved
        self.panels = ceil_div(out.channels, machine.panel)
        self.tiles = out.samples * ceil_div(out.height, tile) * ceil_div(out.width, tile)
        products = out.samples * _points_along(out.height, tile, side) * _points_along(out.width, tile, side)
        self.used = products / (self.tiles * self.points)

        self.point_bytes = self.points * round_up(self.channels, self.point_lanes) * point_size
        self.product_bytes = self.points * min(stored_columns, machine.panel) * product_size
        self.expanded_bytes = side * min(stored_columns, machine.panel) * point_size  # of one input channel
        self.pixel_bytes = tile * tile * (self.channels + out.channels) * size
        self.plain_bytes = kernel * kernel * self.channels * stored_columns * size
        self.transformed_bytes = self.points * self.channels * stored_columns * point_size

        slowness = TRANSFORMS_IN_ORDER if machine.is_in_order else TRANSFORMS
        input_cost, self.filter_cost, output_cost = (
            slowness * cost for cost in _transform_costs(tile, kernel)
        )
        read_cost, write_cost = transpose_cost(problem)
        output_cost += integers * tile * tile * REQUANTISE
        self.fill_cost = ceil_div(self.channels, self.point_lanes) * input_cost
        self.fill_cost += read_cost * side / tile / self.tiles
        self.drain_cost = machine.vectors(self.columns) * output_cost + write_cost / self.tiles

        self.cuts = cuts = self._cuts(expands)
        self.blocks, self.expands = np.ceil(self.tiles / cuts.tiles), cuts.expanded > 0
        self.passes = np.ceil(self.channels / np.where(self.expands, cuts.expanded, self.channels))
        self.weight_bytes = np.where(self.expands, self.plain_bytes, self.transformed_bytes)
        # A pass's plain and transformed weights begin to miss L1 when they fill half of it.
        in_pass = cuts.expanded * (self.plain_bytes / self.channels / self.panels + self.expanded_bytes)
        self.overflow = np.clip(in_pass / L1_BYTES - 1 / 2, 0, 1)
        # Of the threads that share a cache: the blocks that they work on, and their scratch.
        self.open_blocks = np.where(cuts.shared, 1, machine.sharers)
        self.open_points = self.open_blocks * cuts.tiles * self.point_bytes
        self.open_products = machine.sharers * cuts.tiles * cuts.together * self.product_bytes
        self.spilt_weights = machine.sharers * cuts.expanded * self.expanded_bytes * self.overflow
        self.scratch = self.open_points + self.open_products + self.spilt_weights

    def _cuts(self, expands: bool | None) -> _Cuts:
        machine = self.machine
        most = max(1, min(self.tiles, MAX_BLOCK_BYTES // (self.point_bytes + self.product_bytes)))
        counts = {ceil_div(self.tiles, min(rows * machine.sum_rows, most)) for rows in BLOCK_ROWS}
        counts |= {round_up(count, machine.big_threads) for count in counts}
        sizes = sorted({ceil_div(self.tiles, count) for count in counts})
        depths = {
            even_block(self.channels, v * self.point_lanes // machine.panel, 4) for v in EXPANDED_VECTORS
        }
        # Narrower weights stay plain, so that they take less room than float32's, whichever way those go.
        passes = [(depth, 1) for depth in sorted({0, *depths} if machine.element == "float32" else depths)]
        passes += [
            (d, n)
            for d in sorted(depths)
            for n in PANELS_TOGETHER[1:]
            if d < self.channels and n <= self.panels
        ]
        passes = [both for both in passes if expands in (None, both[0] > 0)]
        shares = (0, 1) if min(machine.threads, self.panels) > 1 else (0,)
        choices = itertools.product(sizes, passes, shares)
        return _Cuts(*np.array([(size, *both, share) for size, both, share in choices], float).T)

    def costs(self) -> Each:
        machine, cuts = self.machine, self.cuts
        costs: Each = self.work() + machine.memory_cost(self.weight_bytes, self.traffic())
        # Threads that thrash a shared cache all stall, so the model is not trusted to trade that off.
        unsafe = (self.scratch > machine.cache) & (machine.sharers > 1)
        unsafe |= (cuts.together > 1) & (
            cuts.tiles * (self.point_bytes + cuts.together * self.product_bytes) > MAX_BLOCK_BYTES
        )
        return costs if unsafe.all() else np.where(unsafe, np.inf, costs)

    def work(self) -> Each:
        """The slowest thread's operations."""
        machine, cuts, passes = self.machine, self.cuts, self.passes
        tiles = self.tiles / self.blocks
        product = gemm_step_cost(np.maximum(1, tiles * self.used), self.columns, machine)
        product *= self.channels + passes * GEMM_START
        panels = self.points * (product + passes * self.panels * CALL) + tiles * self.drain_cost
        panels += self.expands * (self.channels * ceil_div(self.columns, self.point_lanes) * self.filter_cost)
        # Between L1 and the cache: the weights, points for each panel, and products out and back. Weights
        # that overflow come again for each row of points, plain, and go out and back transformed.
        refetched = REFETCHED * (self.side * self.plain_bytes + 2 * self.transformed_bytes)
        moved = self.weight_bytes + self.overflow * refetched
        moved += tiles * (
            self.point_bytes * (self.panels + 1) + self.product_bytes * self.panels * (passes + 1)
        )
        panels += moved / LINE_BYTES * machine.line_cost
        fill = tiles * self.fill_cost

        apart = machine.turns(self.blocks) * (fill + panels)
        fillers = min(machine.big_threads, ceil_div(self.point_bytes // self.points, LINE_BYTES))
        share = np.maximum(cuts.together, machine.least_cut // machine.panel)  # an item's panels
        own_panels = np.minimum(self.panels, machine.turns(np.ceil(self.panels / share)) * share)
        together = self.blocks * (fill / fillers + panels * own_panels / self.panels + 2 * BARRIER)
        slowest: Each = np.where(cuts.shared, together, apart)
        return slowest

    def traffic(self) -> Each:
        """The bytes that cross the cache's far side, beyond one pass over the images and the weights."""
        machine, cuts, weights = self.machine, self.cuts, self.weight_bytes
        rounds = np.ceil(self.blocks / np.where(cuts.shared, 1, machine.big_threads))
        # In each turn, every thread reads a block's points for some panels.
        turns = rounds * np.ceil(self.panels / cuts.together / np.where(cuts.shared, machine.big_threads, 1))
        passes = turns * self.passes
        moved: Each = traffic(
            machine,
            weights + self.tiles * self.pixel_bytes,
            Reused(weights, rounds - 1),
            Reused(self.open_points, DRIFT * turns + rounds, rounds),
            Reused(self.open_products + self.spilt_weights, passes + turns, passes),
        )
        if not machine.cache_is_shared:  # each thread fetches its own copy of what they have in common
            handed = HANDOVER * self.tiles * self.point_bytes
            moved += (machine.threads - 1) * np.where(cuts.shared, handed, weights)
        return moved


@derived
def plan_winograd(problem: Problem, tile: int, machine: Machine, expands: bool | None = None) -> Blocks:
    """`expands` says whether the weights stay plain, if that is settled."""
    products = max(problem.pixels, READ_WEIGHT) * 4 * problem.input.channels  # F(2,3)'s four an output
    machine = machine.for_work(products * machine.vectors(problem.output.channels))
    machine = machine._replace(panel=machine.point_panel)
    model = _Model(problem, tile, machine, expands)
    costs = model.costs()
    best = costs.argmin()
    tiles, expanded, together, shared = (int(values[best]) for values in model.cuts)
    return Blocks(
        "winograd",
        machine.threads,
        float(costs[best]),
        block_channels=together * machine.panel,
        pass_channels=expanded or 1,
        tile=tile,
        block_tiles=tiles,
        share_blocks=bool(shared),
        expand_weights=expanded > 0,
    )
