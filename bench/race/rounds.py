"""Races armkernels and its peers on one target."""

import platform
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import export
from bench.armcost import downloads
from bench.armcost.boards import Board
from bench.harness import kept
from bench.harness.process import Failure, Figures, say
from bench.harness.target import Target
from bench.race import contestants, peak
from bench.race.contestants import COPY, FASTEST, OURS, OURS_ON_MOVES, PEERS
from bench.race.results import Case, Run
from bench.workloads import cases
from bench.workloads.moves import MOVES

ROUNDS = 3  # contestants take turns, so that a busy or a hot spell does not fall on one alone


@dataclass(frozen=True)
class Rules:
    precision: str
    ours: Sequence[str] | None  # None leaves the choice to each case
    peers: Sequence[str]
    fresh: bool  # model the peers again
    keep: bool  # our modelled rows too


def race(target: Target, names: list[str], rules: Rules) -> Run:
    title, modelled = f"{target.title}, {rules.precision}", bool(target.board)
    run = Run(title, target.name, modelled, target.threads, rules.precision, [*map(_case, names)])
    export.update(["npz"], [name for name in names if name not in MOVES], rules.precision)
    heats = _Heats(run, target, rules)
    has_peak = rules.precision == "float32" and any(case.macs for case in run.cases)
    if target.board:
        run.peak_macs_per_s = target.board.peak_macs_per_s * target.threads * has_peak
        heats.round()
        return run

    run.versions["Python"] = platform.python_version()
    for turn in range(1, ROUNDS + 1):
        say(f"round {turn} of {ROUNDS}")
        if has_peak:
            run.peak_macs_per_s = max(run.peak_macs_per_s, peak.macs_per_s(target))
        heats.round()
    return run


def _case(name: str) -> Case:
    if name in MOVES:
        return Case(name, cases.group_of(name))
    graph = cases.graph(name)
    return Case(name, cases.group_of(name), graph.macs, graph.least_bytes / 1e6)


class _Heats:
    """A heat is one contestant's process. Each network has its own, so that a failure costs no other."""

    def __init__(self, run: Run, target: Target, rules: Rules) -> None:
        self.run, self.target, self.rules = run, target, rules
        self.failed: set[tuple[str, str]] = set()

    def round(self) -> None:
        for who in (*OURS, OURS_ON_MOVES, COPY, "numpy", *PEERS):
            for names in self._entries(who):
                if who not in self.run.skipped and (who, names[0]) not in self.failed:
                    self._attempt(who, names)

    def _entries(self, who: str) -> Iterator[list[str]]:
        names = [case.name for case in self.run.cases if self._enters(who, case.name)]
        if small := [name for name in names if not cases.is_network(name)]:
            yield small
        yield from ([name] for name in names if cases.is_network(name))

    def _enters(self, who: str, case: str) -> bool:
        if who in OURS and self.rules.ours is None:
            chosen = who in contestants.usual_ours(case, self.rules.precision)
        elif who in OURS:
            chosen = who in (self.rules.ours or ())
        else:
            chosen = who not in PEERS or who in self.rules.peers
        return chosen and contestants.runs(who, case, self.rules.precision)

    def _attempt(self, who: str, names: list[str]) -> None:
        """Some wheels install on CPUs that cannot run them, and some converters mistranslate a file."""
        try:
            if who in OURS or who == OURS_ON_MOVES:
                self._ours(who, names)
            elif self.target.board:
                self._modelled_peer(self.target.board, who, names)
            else:
                self._clocked_peer(who, names)
        except Failure as failure:
            say(str(failure))
            self.failed.add((who, names[0]))
            self.run.failures[f"{who} on {', '.join(names)}"] = str(failure).splitlines()[-1]
            self.run.ours_failed |= who in OURS or who == OURS_ON_MOVES

    def _ours(self, who: str, names: list[str]) -> None:
        if self._is_installed(who):
            rows = self._heat(who, names)
            if self.target.board and self.rules.keep:
                self._keep(who, "", rows)

    def _clocked_peer(self, who: str, names: list[str]) -> None:
        if self._is_installed(who):
            package = contestants.package_of(who)
            self.run.versions[package] = str(contestants.installed_version(package))
            self._heat(who, names)

    def _modelled_peer(self, board: Board, who: str, names: list[str]) -> None:
        package, machine = contestants.package_of(who), board.arch.machine
        version = (PEERS[who].modelled if who in PEERS else downloads.NUMPY).get(machine)
        if not version:
            return self._skip(who, f"not modelled on {machine}")
        self.run.versions[package] = version
        self.run.enter(who, rows := self._kept(who, version, names))
        self.run.enter(FASTEST, best := self._kept(FASTEST, "", names))
        new = [name for name in names if name not in rows | best]
        if who == "opencv" and self.target.threads > 1:  # it is far from the fastest, and slow to model
            new = [name for name in new if name in MOVES]
        if new and (missing := contestants.missing_packages(who, self.rules.precision, modelled=True)):
            raise Failure(f"no kept rows, and its files are written with {', '.join(missing)}: not installed")
        if new:
            wheels = [downloads.wheel(board.arch, package, version)] if who in PEERS else []
            self._keep(who, version, self._heat(who, new, wheels))

    def _kept(self, who: str, version: str, names: list[str]) -> dict[str, Figures]:
        rows = {} if self.rules.fresh else kept.load()
        found = {name: rows.get(self._key(who, name)) for name in names}
        return {name: row.figures for name, row in found.items() if row and row.version == version}

    def _keep(self, who: str, version: str, rows: dict[str, Figures]) -> None:
        for case, figures in rows.items():
            listed = cases.group_of(case) != cases.UNLISTED
            kept.store(self._key(who, case), kept.Row(version, figures), listed=listed)

    def _key(self, who: str, case: str) -> kept.Key:
        return kept.Key(self.target.name, self.target.threads, self.rules.precision, who, case)

    def _heat(self, who: str, names: list[str], wheels: Sequence[Path] = ()) -> dict[str, Figures]:
        precision = self.rules.precision
        export.update(contestants.model_files(who), [name for name in names if name not in MOVES], precision)
        label = f"{who} on {names[0]}" if len(names) == 1 else who
        arguments = "-m", "bench.race.heat", who, self.target.threads, precision, *names
        report = self.target.run(label, *arguments, wheels=wheels)
        self.run.versions |= report.facts
        self.run.enter(who, rows := report.fastest())
        return rows

    def _is_installed(self, who: str) -> bool:
        if missing := contestants.missing_packages(who, self.rules.precision):
            self._skip(who, f"not installed: {', '.join(missing)}")
        return not missing

    def _skip(self, who: str, reason: str) -> None:
        self.run.skipped[who] = reason
        say(f"{self.run.board}: skipping {who} ({reason})")
