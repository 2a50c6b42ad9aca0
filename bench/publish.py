"""Write the tables of README.md and docs/performance.md, and the chart, from bench/results.csv."""

import argparse
import re
from collections.abc import Callable, Iterable, Iterator
from statistics import geometric_mean

from bench.armcost.boards import BOARDS, CORES
from bench.harness import kept
from bench.harness.folders import ROOT
from bench.harness.process import Failure, Figures, say
from bench.harness.table import markdown, number
from bench.race import chart
from bench.race.contestants import COPY, FASTEST, LAYER_BY_LAYER, LOAD, OURS_ON_MOVES, PEERS, RIVALS
from bench.race.results import Case, Run
from bench.workloads.cases import GROUPS, HEADLINE, TITLES, group_of
from bench.workloads.models import PRECISIONS
from bench.zoo import files
from bench.zoo.command import STREAM

Rows = dict[kept.Key, kept.Row]
Pairs = dict[str, tuple[Figures, Figures]]  # by file: its engine's, and ours

PAGES = "README.md", "docs/performance.md"
CHART = "docs/speed-ups.svg"
_REGION = re.compile(r"(<!-- bench: (\S+) -->\n).*?(<!-- /bench -->)", re.S)
_HEADLINE_BOARDS = "pi3", "rk3566", "pi4-harsh", "pi5-harsh", "pi4-32"
_ONE_CORE_BOARDS = "pi4", "pi5", "pi4-32"
# Some of each group, with the smallest gain of the floating-point files and of the quantised ones.
_HEADLINE_FILES = (
    "yolo11n",
    "mobilenetv3",
    "silero",
    "piper",
    "whisper_token",
    "palm",
    "birdnet",
    "movenet_int8",
    "micro_wake_int8",
)
_GROUP_TITLES = {
    "vision": "Vision, ONNX",
    "speech": "Speech and text, ONNX",
    "whisper": "Whisper, ONNX",
    "tflite": "TFLite",
    "tflite_quantised": "Quantised TFLite",
}


def main(parser: argparse.ArgumentParser, arguments: list[str]) -> None:
    parser.parse_args(arguments)
    rows = kept.load()
    headline = list(_runs(rows, _HEADLINE_BOARDS, HEADLINE))
    tables = {
        "headline-each-file": _each_file(rows),
        "headline-files": _groups(rows),
        "headline-networks": _networks(headline, HEADLINE, brief=True),
        "networks": _networks(_runs(rows, BOARDS, HEADLINE), HEADLINE),
        "layers": _on_one_core(rows, ["winograd", "other"], _layer_figures),
        "moves": _on_one_core(rows, ["moves"], _move_figures),
        "files": _modelled_files(rows),
        "host-files": _host_files(rows),
        "streams": _streams(rows),
    }

    def fill(region: re.Match[str]) -> str:
        if region[2] not in tables:
            raise Failure(f"unknown table {region[2]!r}: expected one of {', '.join(tables)}")
        if not tables[region[2]]:
            say(f"{region[2]} is left as it was: no results of ours are kept for it")
            return region[0]
        return f"{region[1]}\n{tables[region[2]]}\n\n{region[3]}"

    for page in PAGES:
        text, count = _REGION.subn(fill, (ROOT / page).read_text())
        (ROOT / page).write_text(text)
        say(f"{page}: {count} tables")
    if svg := chart.draw(headline):
        (ROOT / CHART).write_text(svg)


def _runs(rows: Rows, boards: Iterable[str], names: Iterable[str]) -> Iterator[Run]:
    """The races on all cores for which ours and a peer's figures are kept."""
    for board in boards:
        for precision in PRECISIONS:
            title = f"{BOARDS[board].title}, {precision}, modelled"
            run = Run(title, board, True, CORES, precision, [Case(name, group_of(name)) for name in names])
            for key, row in rows.items():
                if key[:3] == (board, CORES, precision):
                    run.enter(key.contestant, {key.case: row.figures})
            if run.speed_ups(LOAD):
                yield run


def _networks(runs: Iterable[Run], names: Iterable[str], *, brief: bool = False) -> str:
    def cell(case: Case) -> str:
        if not (gain := case.speed_up(LOAD)):
            return ""
        best = min((figures["ms"], who) for who, figures in case.figures.items() if who in RIVALS)[1]
        peer = "" if brief or best == FASTEST else f" {PEERS[best].title}"
        return f"{number(case.figures[LOAD]['ms'])} ms, {_gain(gain)}{peer}"

    lines = []
    for run in runs:
        (gains,) = run.speed_ups(LOAD).values()
        mean = [] if brief else [_gain(geometric_mean(gains))]
        lines.append([BOARDS[run.board].title, run.precision, *map(cell, run.cases), *mean])
    head = ["Board", "Precision", *(TITLES[name] for name in names), *["Geometric mean"] * (not brief)]
    return markdown(head, lines)


def _layer_figures(case: Case) -> list[tuple[float, bool]]:
    return [(gain, True) for who in LAYER_BY_LAYER if (gain := case.speed_up(who))]


def _move_figures(case: Case) -> list[tuple[float, bool]]:
    gain = case.speed_up(OURS_ON_MOVES)
    return (
        [(case.figures[OURS_ON_MOVES]["ms"] / case.figures[COPY]["ms"], False), (gain, True)] if gain else []
    )


def _on_one_core(rows: Rows, groups: list[str], figures: Callable[[Case], list[tuple[float, bool]]]) -> str:
    """`figures` gives a case's numbers, each with whether it is a speed-up."""

    def case(board: str, name: str) -> Case:
        found = {
            key.contestant: row.figures
            for key, row in rows.items()
            if key[:3] + key[4:] == (board, 1, "float32", name)
        }
        return Case(name, group_of(name), figures=found)

    def cell(cases: list[Case]) -> str:
        columns = zip(*map(figures, cases), strict=False)
        means = [(geometric_mean(value for value, _ in column), column[0][1]) for column in columns]
        return " / ".join(_gain(mean) if is_gain else f"{mean:.2f}" for mean, is_gain in means)

    lines = [
        [title, *(cell([case(board, name) for name in names]) for board in _ONE_CORE_BOARDS)]
        for group in groups
        for title, names in [
            *((f"`{name}`", [name]) for name in GROUPS[group]),
            ("Their geometric mean", GROUPS[group]),
        ]
    ]
    return markdown(
        ["Case", *(BOARDS[board].title for board in _ONE_CORE_BOARDS)],
        [line for line in lines if any(line[1:])],
    )


def _pairs(rows: Rows, board: str, threads: int, precision: str, names: Iterable[str]) -> Pairs:
    return {
        name: (theirs.figures, ours.figures)
        for name in names
        for engine in ("onnxruntime", "xnnpack")
        if (theirs := rows.get(kept.Key(board, threads, "float32", engine, name)))
        and (ours := rows.get(kept.Key(board, threads, precision, LOAD, name)))
    }


def _each_file(rows: Rows) -> str:
    lines = [
        [
            files.FILES[name].title,
            "LiteRT" if name in files.TFLITE | files.TFLITE_QUANTISED else "ONNX Runtime",
            *_times(*pair),
        ]
        for name, pair in _pairs(rows, "pi4", CORES, "float32", _HEADLINE_FILES).items()
    ]
    return markdown(
        ["On a Pi 4's four cores", "Its engine", "That engine, ms", "Ours, ms", "Speed-up"], lines
    )


def _groups(rows: Rows) -> str:
    lines = []
    for group, title in _GROUP_TITLES.items():
        names = files.GROUPS[group]
        if gains := [
            theirs["ms"] / ours["ms"]
            for theirs, ours in _pairs(rows, "pi4", CORES, "float32", names).values()
        ]:
            count = str(len(gains)) if len(gains) == len(names) else f"{len(gains)} of {len(names)}"
            lines.append([title, count, *map(_gain, (geometric_mean(gains), min(gains), max(gains)))])
    return markdown(["Real files on a Pi 4", "Files", "Geometric mean", "Least", "Most"], lines)


def _modelled_files(rows: Rows) -> str:
    lines = [
        [
            files.FILES[name].title,
            BOARDS[board].title + ", ours in float16" * (precision == "float16"),
            str(threads),
            *_times(*pair),
        ]
        for board in BOARDS
        for threads in (CORES, 1)
        for precision in ("float32", "float16")
        for name, pair in _pairs(rows, board, threads, precision, files.FILES).items()
    ]
    return markdown(["File", "Board", "Cores", "Its engine, modelled ms", "Ours", "Speed-up"], lines)


def _host_files(rows: Rows) -> str:
    lines = [
        [files.FILES[name].title, *_times(theirs, ours)]
        + [f"{theirs[key]:.0f} / {ours[key]:.0f}" if key in ours else "" for key in ("start_ms", "peak_mb")]
        for name, (theirs, ours) in _pairs(rows, "host", 1, "float32", files.FILES).items()
    ]
    head = [
        "File",
        "Its engine, ms",
        "Ours",
        "Speed-up",
        "Start, ms: engine / ours",
        "Memory, MB: engine / ours",
    ]
    return markdown(head, lines)


def _streams(rows: Rows) -> str:
    pairs = _pairs(rows, "host", 1, "float32", (name + STREAM for name in files.STREAMS))
    lines = [[files.FILES[name.removesuffix(STREAM)].title, *_times(*pair)] for name, pair in pairs.items()]
    return markdown(["Each call has a new shape", "ONNX Runtime, ms a call", "Ours", "Speed-up"], lines)


def _times(theirs: Figures, ours: Figures) -> list[str]:
    return [number(theirs["ms"]), number(ours["ms"]), _gain(theirs["ms"] / ours["ms"])]


def _gain(gain: float) -> str:
    return f"{gain:.2f}x" if round(gain, 2) >= 1 else f"**{gain:.2f}x**"
