"""Figures that have targets, clocked on this machine."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import armkernels as ak
from bench.harness import table
from bench.harness.process import Failure
from bench.harness.target import host_name


class Row(NamedTuple):
    what: str
    value: float
    least: float = -math.inf
    most: float = math.inf

    @property
    def met(self) -> bool:
        return self.least <= self.value <= self.most

    def cells(self) -> list[str]:
        limits = [(">=", self.least), ("<=", self.most)]
        goal = " ".join(f"{sign} {limit:g}" for sign, limit in limits if math.isfinite(limit))
        return [self.what, f"{self.value:.2f}", goal, ("yes" if self.met else "NO") if goal else ""]


def judge(caption: str, rows: Sequence[Row]) -> None:
    """Prints the rows, and fails if any misses its target."""
    print(f"\n## {host_name()}, clocked\n\narmkernels {ak.__version__} ({ak.info().backend})")
    table.show(caption, ["", "figure", "target", "met"], [row.cells() for row in rows])
    if missed := sum(not row.met for row in rows):
        raise Failure(f"\ntargets missed: {missed}")
