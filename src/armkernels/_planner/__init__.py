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
    candidates = [plan_direct(now, machine)] * (not is_named) + [
        plan_winograd(now, tile, machine) for tile in tiles
    ]
    best = min(candidates, key=lambda blocks: blocks.cost)
    if not best.tile:
        return plan_direct(problem, machine)
    if holds_sizes(problem):
        best = plan_winograd(problem, best.tile, machine, best.expand_weights)
    return best._replace(stays_local=rounds and not is_named)
