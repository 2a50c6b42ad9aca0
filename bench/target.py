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
from bench.armcost.boards import BOARDS, CORES, Board
from bench.folders import ROOT
from bench.process import Failure, Report, watch

NAMES = ["host", *BOARDS]


@dataclass(frozen=True)
class Target:
    name: str = "host"
    threads: int = 1
    paths: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.board and self.threads > CORES:
            raise Failure(f"--threads is {self.threads}, but {self.name} has {CORES} cores")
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
        if not self.board:
            return f"{host_name()}, {self.threads} thread{'s' * (self.threads > 1)}, clocked"
        if self.threads == 1:
            return f"{self.board.title}, 1 thread, modelled"
        return f"{self.board.title}, a {self.threads}-thread plan on 1 thread, modelled"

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


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threads",
        type=positive,
        default=1,
        metavar="N",
        help="on a modelled board, one thread runs the plan for N, with 1/N of the last cache",
    )
    parser.add_argument(
        "--path",
        action="append",
        default=[],
        metavar="SITE",
        help="a folder with armkernels built for the board; {machine} becomes aarch64, armv7l or host",
    )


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
