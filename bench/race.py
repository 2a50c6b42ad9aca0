"""Races armkernels and its peers on one target."""

import platform
from collections.abc import Sequence
from pathlib import Path

from bench import cases, contestants, kept, peak
from bench.armcost import downloads
from bench.armcost.boards import Board
from bench.contestants import COPY, OURS, OURS_ON_MOVES, PEERS, RIVALS
from bench.folders import MODELS, ROOT, is_stale
from bench.moves import MOVES
from bench.process import Failure, Figures, say
from bench.results import Case, Run
from bench.target import Target

ROUNDS = 3  # contestants take turns, so that a busy or a hot spell does not fall on one alone


def race(target: Target, names: list[str], *, fresh: bool = False) -> Run:
    run = Run(target.title, target.name, bool(target.board), target.threads, [_case(name) for name in names])
    ours, peers = _entries([*OURS, OURS_ON_MOVES], names), _entries([COPY, *RIVALS], names)
    _export("npy", names)
    if target.board:
        run.peak_macs_per_s = target.board.peak_macs_per_s
        for who, entered in ours.items():
            _heat(run, target, who, entered)
        for who, entered in peers.items():
            _model_peer(run, target, target.board, who, entered, fresh)
        return run

    run.versions["Python"] = platform.python_version()
    for turn in range(1, ROUNDS + 1):
        say(f"round {turn} of {ROUNDS}")
        run.peak_macs_per_s = max(run.peak_macs_per_s, peak.macs_per_s(target))
        for who, entered in ours.items():
            _heat(run, target, who, entered)
        for who, entered in peers.items():
            if who not in run.skipped:
                _clock_peer(run, target, who, entered)
    return run


def _case(name: str) -> Case:
    if name in MOVES:
        return Case(name, cases.group_of(name))
    graph = cases.graph(name)
    return Case(name, cases.group_of(name), graph.macs, graph.least_bytes / 1e6)


def _entries(lineup: list[str], names: list[str]) -> dict[str, list[str]]:
    """The cases of each contestant that has any."""
    return {who: found for who in lineup if (found := [n for n in names if contestants.runs(who, n)])}


def _export(suffix: str, names: list[str]) -> None:
    sources = [ROOT / "bench" / f"{module}.py" for module in ("cases", "graphs", "reference")]
    sources += (ROOT / "bench" / "export").glob("*.py")
    if stale := [n for n in names if n not in MOVES and is_stale(MODELS / f"{n}.{suffix}", *sources)]:
        Target().run(f"writing .{suffix} files", "-m", "bench.export", suffix, *stale)


def _heat(
    run: Run, target: Target, who: str, names: list[str], wheels: Sequence[Path] = ()
) -> dict[str, Figures]:
    if who in PEERS and (suffix := PEERS[who].model):
        _export(suffix, names)
    report = target.run(who, "-m", "bench.heat", who, target.threads, *names, wheels=wheels)
    run.versions |= report.facts
    run.enter(who, rows := report.fastest())
    return rows


def _clock_peer(run: Run, target: Target, who: str, names: list[str]) -> None:
    if missing := contestants.missing_packages(who):
        return _skip(run, who, f"not installed: {', '.join(missing)}")
    package = contestants.package_of(who)
    run.versions[package] = str(contestants.installed_version(package))
    try:
        _heat(run, target, who, names)
    except Failure as failure:  # some wheels install on CPUs that cannot run them
        say(str(failure))
        _skip(run, who, f"failed: {str(failure).splitlines()[-1]}")


def _model_peer(run: Run, target: Target, board: Board, who: str, names: list[str], fresh: bool) -> None:
    package, machine = contestants.package_of(who), board.arch.machine
    version = (PEERS[who].modelled if who in PEERS else downloads.NUMPY).get(machine)
    if not version:
        return _skip(run, who, f"not modelled on {machine}")
    if target.threads > 1:
        return _skip(run, who, "modelled for one thread only")
    run.versions[package] = version
    rows = {} if fresh else kept.load(target.name, who, version)
    run.enter(who, rows)
    if not (new := [name for name in names if name not in rows]):
        return
    if missing := contestants.missing_packages(who):  # its model files are written on this machine
        return _skip(run, who, f"no kept rows for {', '.join(new)}, and not installed: {', '.join(missing)}")
    wheels = [downloads.wheel(board.arch, package, version)] if who in PEERS else []
    kept.store(target.name, who, version, _heat(run, target, who, new, wheels))


def _skip(run: Run, who: str, reason: str) -> None:
    run.skipped[who] = reason
    say(f"{run.board}: skipping {who} ({reason})")
