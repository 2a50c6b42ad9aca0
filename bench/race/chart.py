"""Draws the speed-ups of one or more races as an SVG chart."""

import math
from collections.abc import Iterator, Sequence
from html import escape
from statistics import geometric_mean

from bench.race.contestants import OURS, OURS_ON_MOVES
from bench.race.results import Run

# The SVG is written directly: 32-bit boards have no wheel of a plotting library on PyPI.
WIDTH, LEFT, TOP, ROW, COLUMN = 760, 170, 78, 22, 60
INK, FAINT, GRID = "#1f2328", "#656d76", "#d8dee4"
# Each series' colour, safe for colour-blind readers, and its offset within a row.
SERIES = {
    "ak-nhwc": ("#0072b2", -4),
    "ak-nchw": ("#d55e00", 4),
    "ak-compile": ("#009e73", -4),
    "ak-load": ("#cc79a7", 4),
    OURS_ON_MOVES: (INK, 0),
}


def draw(runs: Sequence[Run]) -> str | None:
    """None if no run has a peer to compare with."""
    gains = [gain for run in runs for who in SERIES for group in _rows(run, who).values() for gain in group]
    if not gains:
        return None
    present = [who for who in OURS if any(_rows(run, who) for run in runs)]
    # Where each series' means are written. The moves have rows of their own, so they need no column.
    columns = {who: WIDTH - 16 - COLUMN * i for i, who in enumerate(reversed(present))}
    low, high = math.floor(math.log2(min(*gains, 0.99))), math.ceil(math.log2(max(*gains, 1.01)))
    axis = _Axis(low, high, right=WIDTH - 26 - COLUMN * max(len(present), 1))
    parts = [
        _text(16, 26, "armkernels' speed-up over the fastest peer", size=15, weight=600),
        _text(16, 45, "Small dots are cases; large dots and figures are their geometric mean.", FAINT),
        *(_text(columns[who], 66, OURS[who], SERIES[who][0], "end", weight=600) for who in present),
        *(_text(axis.x(tick), 66, f"{tick:g}x", FAINT, "middle") for tick in axis.ticks()),
    ]
    y = TOP
    for run in runs:
        if groups := [*dict.fromkeys(group for who in SERIES for group in _rows(run, who))]:
            parts += _panel(run, groups, axis, columns, y)
            y += ROW * (len(groups) + 1) + 6
    size, box = f'width="{WIDTH}" height="{y + 8}"', f"0 0 {WIDTH} {y + 8}"
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="{box}" font-family="sans-serif">'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])


def _rows(run: Run, who: str) -> dict[str, list[float]]:
    return run.speed_ups(who, networks_apart=True)


class _Axis:
    """Logarithmic, so that a loss looks as large as the same win."""

    def __init__(self, low: int, high: int, right: int) -> None:
        self.low, self.high, self.right = low, high, right

    def x(self, gain: float) -> float:
        return LEFT + (self.right - LEFT) * (math.log2(gain) - self.low) / (self.high - self.low)

    def ticks(self) -> list[float]:
        return [2.0**power for power in range(self.low, self.high + 1)]


def _panel(run: Run, groups: list[str], axis: _Axis, columns: dict[str, int], top: int) -> Iterator[str]:
    yield _text(16, top + 14, run.title, weight=600)
    for tick in axis.ticks():
        line = f"M{axis.x(tick):.1f} {top + ROW}v{ROW * len(groups)}"
        yield f'<path d="{line}" stroke="{FAINT if tick == 1 else GRID}"/>'
    for row, group in enumerate(groups, 1):
        y = top + ROW * row + ROW // 2
        yield _text(28, y + 4, group)
        for who, (colour, offset) in SERIES.items():
            if gains := _rows(run, who).get(group):
                mean = geometric_mean(gains)
                yield from (_dot(axis.x(gain), y + offset, 2.2, colour, 0.45) for gain in gains)
                yield _dot(axis.x(mean), y + offset, 4.2, colour, 1)
                yield _text(columns.get(who, WIDTH - 16), y + 4, f"{mean:.2f}x", colour, "end")


def _dot(x: float, y: float, radius: float, colour: str, opacity: float) -> str:
    return f'<circle cx="{x:.1f}" cy="{y}" r="{radius}" fill="{colour}" opacity="{opacity}"/>'


def _text(
    x: float, y: float, text: str, colour: str = INK, anchor: str = "start", size: int = 12, weight: int = 400
) -> str:
    style = f'fill="{colour}" text-anchor="{anchor}" font-size="{size}" font-weight="{weight}"'
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(text, quote=False)}</text>'
