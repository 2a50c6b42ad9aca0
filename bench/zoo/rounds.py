"""Races one file on one target."""

from collections.abc import Sequence
from pathlib import Path

from bench.armcost import downloads
from bench.export import mnn
from bench.harness import kept
from bench.harness.process import Failure, Figures
from bench.harness.target import Target
from bench.race.contestants import PEERS, installed_version
from bench.workloads.models import Model
from bench.zoo import files
from bench.zoo.engines import OURS

Results = dict[str, Figures]  # by contestant


def write_bytecode(host: Target) -> None:
    """As pip does. Without it, start-up would count compiling our sources."""
    script = "import armkernels, compileall; compileall.compile_dir(armkernels.__path__[0], quiet=2)"
    host.run("writing bytecode", "-c", script)


def clocked(host: Target, file: Path, model: Model, lineup: Sequence[str], rounds: int) -> Results:
    """Contestants take turns, and each figure is its least: other work on the machine can only add."""
    return _least([{who: _heat(host, who, file, model) for who in lineup} for _ in range(rounds)])


def stream(host: Target, name: str, file: Path, rounds: int) -> Results:
    arguments = "-m", "bench.zoo.stream", name, file
    return _least([host.run(f"new shapes of {name}", *arguments).fastest() for _ in range(rounds)])


def modelled(target: Target, file: Path, model: Model, lineup: Sequence[str], fresh: bool) -> Results:
    """The first of the lineup is the file's engine, whose figures are kept."""
    engine, *others = lineup
    key = kept.Key(target.name, target.threads, "float32", engine, model.case)
    row = kept.load().get(key)
    if fresh or not row or row.version != version(target, engine):
        row = kept.Row(version(target, engine), _heat(target, engine, file, model))
        kept.store(key, row, listed=model.case in files.FILES)
    return {engine: row.figures} | {who: _heat(target, who, file, model) for who in others}


def version(target: Target, who: str) -> str:
    if who == OURS:
        return ""
    if not target.board:
        return str(installed_version(PEERS[who].package))
    if (machine := target.board.arch.machine) not in PEERS[who].modelled:
        raise Failure(f"{who} has no wheel for {machine}")
    return PEERS[who].modelled[machine]


def _heat(target: Target, who: str, file: Path, model: Model) -> Figures:
    wheels = []
    if target.board and who != OURS:
        wheels = [downloads.wheel(target.board.arch, PEERS[who].package, version(target, who))]
    if who == "mnn":
        Target().run("converting for MNN", "-m", mnn.__name__, file, model.path("mnn"))
    arguments = "-m", "bench.zoo.heat", who, target.threads, model.precision, model.case, file
    report = target.run(f"{who} on {model.case}", *arguments, wheels=wheels)
    return report.fastest()[model.case] | {name: float(fact) for name, fact in report.facts.items()}


def _least(rounds: list[Results]) -> Results:
    return {
        who: {k: min(each[who][k] for each in rounds) for k in figures} for who, figures in rounds[0].items()
    }
