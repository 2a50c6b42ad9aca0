"""Chooses algorithms and block sizes. Every function is pure: shapes and a Machine in, blocks out.

With free sizes, a function that is `derived` is called again for each new shape.
Costs are in "operations": the time of one vector multiply-add on a core that does nothing else.
"""

from .._sizes import estimate, holds_sizes, present
from .blocked import pixels_suit_lanes, plan_direct, plan_matmul, plan_stencil
from .machine import Machine, this_machine
from .problem import Blocks, Problem
from .winograd import plan_winograd, winograd_tiles

__all__ = [
    "Blocks",
    "Machine",
    "Problem",
    "pixels_suit_lanes",
    "plan_convolution",
    "plan_matmul",
    "plan_stencil",
    "this_machine",
]

_DEEPEST_WINOGRAD = 2048  # input channels: its sums are taken in order, and deeper ones would drift


def _least_cost(problem: Problem, tile: int, machine: Machine) -> float:
    """Of the products and one reading of the weights alone. A tile of 0 is direct convolution."""
    kernel, channels, filters = problem.y.kernel, problem.input.channels, problem.output.channels
    depth = channels * (((tile + kernel - 1) / tile) ** 2 if tile else kernel**2 * machine.depth_cost)
    reading: float = machine.memory_cost(kernel**2 * channels * filters * machine.size, 0)
    return problem.pixels * depth * machine.vectors(filters) / machine.threads + reading


def plan_convolution(problem: Problem, algorithm: str, machine: Machine) -> Blocks:
    """The cheapest way to run `algorithm`, which must apply to the problem."""
    tiles = [] if algorithm == "direct" else winograd_tiles(problem.y, problem.x, problem.groups, machine)
    is_named, rounds = algorithm.startswith("winograd"), machine.element != "int8"
    if is_named and tiles:  # only float32 has every tile
        wanted = int(algorithm.removeprefix("winograd"))
        tiles = [wanted if wanted in tiles else max(tiles)]
    elif problem.input.channels == problem.output.channels == problem.groups:
        return plan_stencil(problem, "depthwise", machine)
    elif not tiles or (rounds and problem.input.channels > _DEEPEST_WINOGRAD):
        return plan_direct(problem, machine)
    # The algorithm and the weights' form serve a range of sizes. Only the blocks follow each size.
    estimate(problem.pixels)
    now = present(problem)

    def priced(tile: int) -> Blocks:
        return plan_winograd(now, tile, machine) if tile else plan_direct(now, machine, True)

    likeliest, *others = sorted(tiles, key=lambda tile: tile != 4) + [0] * (not is_named)
    best = priced(likeliest)
    for tile in others:
        if _least_cost(now, tile, machine) < best.cost:
            best = min(best, priced(tile), key=lambda blocks: blocks.cost)
    if not best.tile:
        return plan_direct(problem, machine) if holds_sizes(problem) else best
    if holds_sizes(problem):
        best = plan_winograd(problem, best.tile, machine, best.expand_weights)
    return best._replace(stays_local=rounds and not is_named)
