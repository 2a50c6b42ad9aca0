"""Prints a race's results."""

from collections.abc import Callable
from statistics import geometric_mean

from bench.harness.table import show
from bench.race.contestants import COPY, EVERYONE, OURS, OURS_ON_MOVES
from bench.race.results import Case, Run
from bench.workloads.cases import TITLES, is_network

_Cell = Callable[[Case, str], str]


def show_run(run: Run) -> None:
    print(f"\n## {run.title}\n")
    print(", ".join(f"{package} {version}" for package, version in run.versions.items()))
    for who, reason in run.skipped.items():
        print(f"- Skipped {who} ({reason})")
    for heat, reason in run.failures.items():
        print(f"- Failed: {heat} ({reason})")

    how = "Modelled" if run.modelled else "Clocked"
    moves = [case for case in run.cases if case.group == "moves"]
    models = [case for case in run.cases if case.group != "moves"]
    networks, layers = (
        [case for case in models if is_network(case.name) is wanted] for wanted in (True, False)
    )
    for cases in (networks, layers, moves):
        _grid(f"{how} time, ms", cases, _figure("ms", ".2f" if cases is networks else ".3f"), speed_ups=True)

    if any(case.name == "yolo_stand_in" for case in networks):
        print(f"\nyolo_stand_in is a {TITLES['yolo_stand_in']}.")

    if run.peak_macs_per_s:
        peak = "the cores' peak" if run.modelled else "a large matrix product's rate"
        peak += f", {run.peak_macs_per_s / 1e9:.1f} G"
        _grid(
            f"{how} multiply-adds a second over {peak} (Winograd can pass 1)",
            [case for case in models if case.macs],
            lambda case, who: f"{case.macs / case.figures[who]['ms'] * 1e3 / run.peak_macs_per_s:.2f}",
        )
    if run.modelled:
        caption = "Modelled DRAM traffic, MB, beside one pass of the float32 input, weights and output"
        _grid(caption, models, _figure("dram_mb", ".2f"), one_pass=True)
    _summary(run, how, moves)


def _figure(key: str, form: str) -> _Cell:
    return lambda case, who: format(case.figures[who][key], form) if key in case.figures[who] else ""


def _grid(
    caption: str, cases: list[Case], cell: _Cell, *, speed_ups: bool = False, one_pass: bool = False
) -> None:
    present = [who for who in EVERYONE if any(who in case.figures for case in cases)]
    ours = [who for who in (*OURS, OURS_ON_MOVES) if speed_ups and any(c.speed_up(who) for c in cases)]
    rows = [
        [case.name]
        + [cell(case, who) if who in case.figures else "" for who in present]
        + [f"{gain:.2f}x" if (gain := case.speed_up(who)) else "" for who in ours]
        + [f"{case.least_mb:.2f}" if case.least_mb else ""] * one_pass
        for case in cases
    ]
    head = ["case", *present, *(f"{OURS.get(who, who)} speed-up" for who in ours), *["one pass"] * one_pass]
    show(caption, head, rows)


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
    both = [case.figures for case in moves if {COPY, OURS_ON_MOVES} <= case.figures.keys()]
    if slow := [figures[OURS_ON_MOVES]["ms"] / figures[COPY]["ms"] for figures in both]:
        mean = geometric_mean(slow)
        print(f"\n{how} time of the moves over a copy's: geometric mean {mean:.2f}, worst {max(slow):.2f}")
