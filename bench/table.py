"""Prints results as Markdown tables, which read well in a terminal and paste into a report."""

from collections.abc import Callable, Sequence
from statistics import geometric_mean

from bench.contestants import COPY, EVERYONE, OURS, OURS_ON_MOVES
from bench.results import Case, Run


def show(caption: str, head: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """The first column is text, and the others are aligned as numbers."""
    if not rows:
        return
    widths = [max(3, *map(len, column)) for column in zip(head, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    print(f"\n{caption}\n")
    for first, *rest in (head, rule, *rows):
        print("|", " | ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]), "|")


def show_run(run: Run) -> None:
    print(f"\n## {run.title}\n")
    print(", ".join(f"{package} {version}" for package, version in run.versions.items()))
    for who, reason in run.skipped.items():
        print(f"- Skipped {who} ({reason})")

    graphs, moves = [case for case in run.cases if case.macs], [case for case in run.cases if not case.macs]
    how = "Modelled" if run.modelled else "Clocked"
    for cases in (graphs, moves):
        _grid(f"{how} time, ms", cases, lambda case, who: f"{case.figures[who]['ms']:.3f}", speed_ups=True)

    peak = "the core's peak" if run.modelled else "a large matrix product's rate"
    _grid(
        f"{how} multiply-adds a second over {peak}, {run.peak_macs_per_s / 1e9:.1f} G (Winograd can pass 1)",
        graphs,
        lambda case, who: f"{case.macs / case.figures[who]['ms'] * 1e3 / run.peak_macs_per_s:.2f}",
    )
    if run.modelled:
        _grid(
            "Modelled DRAM bytes over one pass of input, weights and output (under 1: some stay in cache)",
            graphs,
            lambda case, who: f"{case.figures[who]['dram_mb'] / case.least_mb:.2f}",
        )
    _summary(run, how, moves)


def _grid(caption: str, cases: list[Case], cell: Callable[[Case, str], str], speed_ups: bool = False) -> None:
    present = [who for who in EVERYONE if any(who in case.figures for case in cases)]
    ours = [who for who in (*OURS, OURS_ON_MOVES) if speed_ups and any(c.speed_up(who) for c in cases)]
    rows = [
        [case.name]
        + [cell(case, who) if who in case.figures else "" for who in present]
        + [f"{gain:.2f}x" if (gain := case.speed_up(who)) else "" for who in ours]
        for case in cases
    ]
    show(caption, ["case", *present, *(f"{OURS.get(who, who)} speed-up" for who in ours)], rows)


def _summary(run: Run, how: str, moves: list[Case]) -> None:
    rows = [
        [
            f"{group}, {OURS[who]}" if who in OURS else group,
            f"{geometric_mean(gains):.2f}",
            f"{min(gains):.2f}",
        ]
        for who in (*OURS, OURS_ON_MOVES)
        for group, gains in run.speed_ups(who).items()
    ]
    show(f"{how} speed-up over the fastest peer", ["cases", "geometric mean", "worst"], rows)
    if slow := [c.figures[OURS_ON_MOVES]["ms"] / c.figures[COPY]["ms"] for c in moves if COPY in c.figures]:
        mean = geometric_mean(slow)
        print(f"\n{how} time of the moves over a copy's: geometric mean {mean:.2f}, worst {max(slow):.2f}")
