"""The peers' modelled rows. They repeat to about 1% and take minutes to model, so they are kept."""

import csv
from pathlib import Path

from bench.cases import UNLISTED, group_of
from bench.folders import CACHE
from bench.process import Figures

Key = tuple[str, ...]  # board, contestant, version, case

_LISTED, _UNLISTED = Path(__file__).with_name("peers.csv"), CACHE / "peers.csv"
_KEY = ["board", "contestant", "version", "case"]
_FIGURES = ["ms", "core_ms", "dram_mb"]


def load(board: str, who: str, version: str) -> dict[str, Figures]:
    """By case."""
    rows = _read(_UNLISTED) | _read(_LISTED)
    return {key[3]: figures for key, figures in rows.items() if key[:3] == (board, who, version)}


def store(board: str, who: str, version: str, rows: dict[str, Figures]) -> None:
    """Listed cases go to the file under version control, and replace any other version's."""
    for case, figures in rows.items():
        path = _UNLISTED if group_of(case) == UNLISTED else _LISTED
        others = {key: row for key, row in _read(path).items() if (*key[:2], key[3]) != (board, who, case)}
        _write(path, others | {(board, who, version, case): figures})


def _read(path: Path) -> dict[Key, Figures]:
    rows = csv.DictReader(path.read_text().splitlines() if path.exists() else [])
    return {tuple(row[k] for k in _KEY): {k: float(row[k]) for k in _FIGURES} for row in rows}


def _write(path: Path, rows: dict[Key, Figures]) -> None:
    lines = [_KEY + _FIGURES] + [[*key, *(f"{rows[key][k]:.5g}" for k in _FIGURES)] for key in sorted(rows)]
    path.write_text("".join(",".join(line) + "\n" for line in lines))
