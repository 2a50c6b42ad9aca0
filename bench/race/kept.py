"""The peers' modelled rows. They repeat to about 1% and take minutes to model, so they are kept."""

import csv
from pathlib import Path
from typing import NamedTuple

from bench.harness.folders import CACHE
from bench.harness.process import Figures
from bench.workloads.cases import GROUPS, group_of


class Setting(NamedTuple):
    board: str
    threads: str
    precision: str
    contestant: str
    version: str


_Rows = dict[tuple[Setting, str], Figures]

_LISTED, _UNLISTED = Path(__file__).with_name("peers.csv"), CACHE / "unlisted-peers.csv"
_FIGURES = ["ms", "core_ms", "dram_mb"]


def load(setting: Setting) -> dict[str, Figures]:
    """By case."""
    rows = _read(_UNLISTED) | _read(_LISTED)
    return {case: figures for (other, case), figures in rows.items() if other == setting}


def store(setting: Setting, rows: dict[str, Figures]) -> None:
    """Listed cases go to the file under version control, and replace any other version's."""
    for case, figures in rows.items():
        path = _LISTED if group_of(case) in GROUPS else _UNLISTED
        others = {
            (other, name): row
            for (other, name), row in _read(path).items()
            if (other._replace(version=setting.version), name) != (setting, case)
        }
        _write(path, others | {(setting, case): figures})


def _read(path: Path) -> _Rows:
    return {
        (Setting(*(row[key] for key in Setting._fields)), row["case"]): {k: float(row[k]) for k in _FIGURES}
        for row in csv.DictReader(path.read_text().splitlines() if path.exists() else [])
    }


def _write(path: Path, rows: _Rows) -> None:
    lines = [[*Setting._fields, "case", *_FIGURES]]
    for setting, case in sorted(rows):
        lines.append([*setting, case, *(f"{rows[setting, case][key]:.5g}" for key in _FIGURES)])
    path.write_text("".join(",".join(line) + "\n" for line in lines))
