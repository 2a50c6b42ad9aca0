"""Chooses algorithms and block sizes. Every function is pure: shapes and a Machine in, a plan out.

Costs are in "operations": the time of one vector multiply-add on a core that does nothing else.
"""

import functools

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


@functools.lru_cache(maxsize=256)  # networks repeat their layers
def plan_convolution(problem: Problem, algorithm: str, machine: Machine) -> Blocks:
    """The cheapest way to run `algorithm`, which must apply to the problem."""
    tiles = [] if algorithm == "direct" else winograd_tiles(problem.y, problem.x, problem.groups, machine)
    if algorithm.startswith("winograd") and tiles:  # only float32 has every tile
        wanted = int(algorithm.removeprefix("winograd"))
        return plan_winograd(problem, wanted if wanted in tiles else max(tiles), machine)
    if problem.input.channels == problem.output.channels == problem.groups:
        return plan_stencil(problem, "depthwise", machine)
    rounds = machine.element != "int8"
    if rounds and problem.input.channels > _DEEPEST_WINOGRAD:
        tiles = []
    candidates = [plan_winograd(problem, tile, machine)._replace(stays_local=rounds) for tile in tiles]
    return min([plan_direct(problem, machine), *candidates], key=lambda blocks: blocks.cost)
