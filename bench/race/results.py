"""The results of one race, their JSON form, and the speed-ups drawn from them."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.harness.process import Figures
from bench.race.contestants import RIVALS
from bench.workloads.cases import is_network


@dataclass
class Case:
    name: str
    group: str
    macs: int = 0  # of direct convolution; 0 for a move
    least_mb: float = 0
    figures: dict[str, Figures] = field(default_factory=dict)  # by contestant

    def speed_up(self, who: str) -> float | None:
        """Over the fastest peer, if both ran."""
        rivals = [figures["ms"] for rival, figures in self.figures.items() if rival in RIVALS]
        return min(rivals) / self.figures[who]["ms"] if rivals and who in self.figures else None


@dataclass
class Run:
    title: str
    board: str
    modelled: bool
    threads: int
    precision: str
    cases: list[Case]
    peak_macs_per_s: float = 0
    versions: dict[str, str] = field(default_factory=dict)  # by package
    skipped: dict[str, str] = field(default_factory=dict)  # by contestant, the reason
    failures: dict[str, str] = field(default_factory=dict)  # by heat, the reason
    ours_failed: bool = False

    def enter(self, who: str, rows: dict[str, Figures]) -> None:
        """Keeps each case's best measurement: other work on the machine can only add time."""
        for case in self.cases:
            if new := rows.get(case.name):
                case.figures[who] = min(case.figures.get(who, new), new, key=lambda figures: figures["ms"])

    def speed_ups(self, who: str, *, networks_apart: bool = False) -> dict[str, list[float]]:
        """By group, or with each network as a group of its own."""
        groups: dict[str, list[float]] = {}
        for case in self.cases:
            if gain := case.speed_up(who):
                apart = networks_apart and is_network(case.name)
                groups.setdefault(case.name if apart else case.group, []).append(gain)
        return groups

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")
