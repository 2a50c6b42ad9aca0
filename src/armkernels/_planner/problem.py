"""The planner's question and its answer."""

from typing import Any, NamedTuple

from .geometry import Images, Slide, ceil_div, round_up

BORDERS = {"constant": 0, "edge": 1, "reflect": 2}  # `enum border` in C
_METHODS = {"direct": 0, "winograd": 1, "depthwise": 2, "max": 3, "average": 4}  # `enum method`


class Problem(NamedTuple):
    """A convolution or a pooling."""

    input: Images
    output: Images
    y: Slide
    x: Slide
    groups: int = 1
    border: str = "constant"
    interleaved_only: bool = False  # the lanes must hold channels
    counts_padding: bool = True  # in an average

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
    stays_local: bool = False

    def numbers(
        self, problem: Problem, readable: int, residual: Images, zero: int, filter_size: int, panel_width: int
    ) -> tuple[Any, ...]:
        """`struct conv_plan` in C."""

        def axis(slide: Slide, size: int, block: int, taps: int) -> tuple[int, ...]:
            counted = (-slide.before, size + slide.after) if problem.counts_padding else (0, size)
            return *slide[:4], block, taps, *counted

        return (
            _METHODS[self.method],
            (problem.input, readable, problem.output, 0, residual, 0),
            axis(problem.y, problem.input.height, self.rows, self.taps[0]),
            axis(problem.x, problem.input.width, self.columns, self.taps[1]),
            (BORDERS[problem.border], zero, problem.groups, filter_size, panel_width),
            (self.block_channels, self.pass_channels, self.planar, self.tile, self.block_tiles),
            (self.threads if self.share_blocks else 0, self.expand_weights, self.stays_local),
        )


def even_block(size: int, most: int, unit: int = 1) -> int:
    """The block that cuts `size` into the fewest equal parts of at most `most`, in whole units."""
    parts = ceil_div(size, max(unit, most // unit * unit))
    return min(size, round_up(ceil_div(size, parts), unit))
