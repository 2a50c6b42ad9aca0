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

    def fields(self, problem: Problem) -> dict[str, Any]:
        """Those of `struct conv_plan` that don't depend on the operands."""

        def axis(slide: Slide, size: int, block: int, taps: int) -> dict[str, int]:
            return {
                "kernel": slide.kernel,
                "stride": slide.stride,
                "dilation": slide.dilation,
                "before": slide.before,
                "block": block,
                "taps": taps,
                "counted_from": -slide.before if problem.counts_padding else 0,
                "counted_to": size + slide.after if problem.counts_padding else size,
            }

        return {
            "method": _METHODS[self.method],
            "y": axis(problem.y, problem.input.height, self.rows, self.taps[0]),
            "x": axis(problem.x, problem.input.width, self.columns, self.taps[1]),
            "border": BORDERS[problem.border],
            "groups": problem.groups,
            "block_channels": self.block_channels,
            "pass_channels": self.pass_channels,
            "planar": self.planar,
            "tile": self.tile,
            "block_tiles": self.block_tiles,
            "sharers": self.threads * self.share_blocks,
            "expand_weights": self.expand_weights,
            "stays_local": self.stays_local,
        }


def even_block(size: int, most: int, unit: int = 1) -> int:
    """The block that cuts `size` into the fewest equal parts of at most `most`, in whole units."""
    parts = 1 if size <= most else ceil_div(size, max(unit, most // unit * unit))
    return min(size, round_up(ceil_div(size, parts), unit))
