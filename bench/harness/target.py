"""Where a worker runs: on this machine, or on a modelled board."""

import argparse
import os
import platform
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.armcost import model
from bench.armcost.boards import BOARDS, Board
from bench.harness.folders import ROOT
from bench.harness.process import Failure, Report, watch

NAMES = ["host", *BOARDS]


@dataclass(frozen=True)
class Target:
    name: str = "host"
    threads: int = 1
    paths: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.board and self.threads > self.board.cores:
            raise Failure(f"--threads is {self.threads}, but {self.name} has {self.board.cores} cores")
        for folder in self.folders:
            if not folder.is_dir():
                raise Failure(f"--path {folder} is not a folder: build armkernels for {self.name} there")

    @property
    def board(self) -> Board | None:
        return BOARDS.get(self.name)

    @property
    def folders(self) -> list[Path]:
        machine = self.board.arch.machine if self.board else "host"
        return [Path(path.replace("{machine}", machine)).resolve() for path in self.paths]

    @property
    def title(self) -> str:
        threads = f"{self.threads} thread{'s' * (self.threads > 1)}"
        return (
            f"{self.board.title}, {threads}, modelled" if self.board else f"{host_name()}, {threads}, clocked"
        )

    def run(self, label: str, *arguments: object, wheels: Sequence[Path] = ()) -> Report:
        """Runs Python with `arguments` in a new process, so that no contestant disturbs another."""
        print(f"{self.name}: {label} ", end="", file=sys.stderr, flush=True)
        words, folders = [str(word) for word in arguments], [*self.folders, *wheels]
        if self.board:
            calls, facts = model.run(self.board, words, folders, self.threads)
            return Report([(call.name, call.figures) for call in calls], facts)
        path = [*map(str, folders), *filter(None, [os.environ.get("PYTHONPATH")]), str(ROOT)]
        limits = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
        env = {**os.environ, **dict.fromkeys(limits, str(self.threads)), "PYTHONPATH": os.pathsep.join(path)}
        return watch([sys.executable, *words], env)


def add_options(parser: argparse.ArgumentParser, threads: int | None = 1) -> None:
    parser.add_argument(
        "--threads",
        type=positive,
        default=threads,
        metavar="N",
        help=f"{threads or 'one for each core'} by default",
    )
    parser.add_argument(
        "--path",
        action="append",
        default=[],
        metavar="SITE",
        help="a folder with armkernels built for the board; {machine} becomes aarch64, armv7l or host",
    )


def add_keeping(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--fresh", action="store_true", help="model the peers again, and keep their new rows")
    parser.add_argument("--keep", action="store_true", help="keep our rows too, for the docs' tables")


def cores(name: str) -> int:
    if name in BOARDS:
        return BOARDS[name].cores
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected 1 or more, got {text}")
    return int(text)


def host_name() -> str:
    """A board's name where the kernel knows it, otherwise the CPU's."""
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    found = re.search(r"^Model\s*: (.+)", text, re.M) or re.search(r"^model name\s*: (.+)", text, re.M)
    return f"{found[1] if found else platform.system()} ({platform.machine()})"
