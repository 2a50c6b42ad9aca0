"""Results that are kept: the peers', which take minutes to model, and ours, which the docs publish."""

import csv
from pathlib import Path
from typing import NamedTuple

from bench.harness.folders import CACHE, ROOT
from bench.harness.process import Figures

LISTED, UNLISTED = ROOT / "bench" / "results.csv", CACHE / "unlisted-results.csv"
FIGURES = ["ms", "dram_mb", "start_ms", "peak_mb"]


class Key(NamedTuple):
    board: str
    threads: int
    precision: str
    contestant: str
    case: str


class Row(NamedTuple):
    version: str
    figures: Figures


def load() -> dict[Key, Row]:
    return _read(UNLISTED) | _read(LISTED)


def store(key: Key, row: Row, *, listed: bool) -> None:
    """Listed cases go to the file under version control, and others to the cache."""
    path = LISTED if listed else UNLISTED
    lines = [[*Key._fields, "version", *FIGURES]]
    for each, (version, figures) in sorted((_read(path) | {key: row}).items()):
        lines.append(
            [*map(str, each), version, *(f"{figures[k]:.5g}" if k in figures else "" for k in FIGURES)]
        )
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(lines)


def _read(path: Path) -> dict[Key, Row]:
    rows = {}
    for line in csv.DictReader(path.read_text().splitlines() if path.exists() else []):
        key = Key(line["board"], int(line["threads"]), line["precision"], line["contestant"], line["case"])
        rows[key] = Row(line["version"], {k: float(line[k]) for k in FIGURES if line[k]})
    return rows
