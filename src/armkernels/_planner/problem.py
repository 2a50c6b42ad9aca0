"""The planner's question and its answer."""

from typing import NamedTuple

from .. import _core
from .._geometry import Images, Slide, ceil_div, round_up

FLOAT = 4  # bytes


class Problem(NamedTuple):
    """A convolution or a pooling."""

    input: Images
    output: Images
    y: Slide
    x: Slide
    groups: int = 1
    padding_mode: str = "constant"

    @property
    def pixels(self) -> int:
        return self.output.samples * self.output.height * self.output.width


class Blocks(NamedTuple):
    """How to run a Problem. `struct conv_plan` explains the fields."""

    method: str
    threads: int
    cost: float = 0
    rows: int = 1
    columns: int = 1
    taps: tuple[int, int] = (1, 1)
    block_channels: int = 1
    pass_channels: int = 1
    planar: bool = False
    tile: int = 0
    block_tiles: int = 0
    share_blocks: bool = False
    expand_weights: bool = False

    def compile(self, problem: Problem, count_padding: bool = True) -> _core.ConvPlan:
        def axis(slide: Slide, size: int, block: int, taps: int) -> dict[str, int]:
            start, end = (-slide.before, size + slide.after) if count_padding else (0, size)
            return slide._asdict() | {"block": block, "taps": taps, "counted_from": start, "counted_to": end}

        return _core.ConvPlan(
            self._asdict()
            | {
                "method": _core.METHODS[self.method],
                "input": problem.input._asdict(),
                "output": problem.output._asdict(),
                "y": axis(problem.y, problem.input.height, self.rows, self.taps[0]),
                "x": axis(problem.x, problem.input.width, self.columns, self.taps[1]),
                "padding": _core.PADDINGS[problem.padding_mode],
                "groups": problem.groups,
            }
        )


def even_block(size: int, most: int, unit: int = 1) -> int:
    """The block that cuts `size` into the fewest equal parts of at most `most`, in whole units."""
    parts = ceil_div(size, max(unit, most // unit * unit))
    return min(size, round_up(ceil_div(size, parts), unit))
