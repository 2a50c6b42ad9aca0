"""Runs a script on an emulated board, and prices each call that it measures."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from bench.armcost import guest, pipeline
from bench.armcost.boards import LINE_BYTES, Board
from bench.armcost.pipeline import Block, Prices
from bench.harness.process import Failure, Figures, watch


@dataclass(frozen=True)
class HotBlock:
    runs: int
    cycles: float
    assembly: list[str]


@dataclass(frozen=True)
class Call:
    name: str
    figures: Figures
    blocks: list[HotBlock]  # the costliest first


@dataclass(frozen=True)
class _Region:
    """What the probe saw between two marks."""

    kind: str  # "warm" or "measured"
    blocks: list[tuple[Block, int]]  # with their runs; QEMU may translate the same code more than once
    l1_misses: int
    dram_lines: int
    cycles: int  # on the calling thread's clock, as if each core had a bus of its own
    bus_cycles: int  # what sharing the bus adds to that
    sleeps: int
    most_threads: int

    @property
    def runs(self) -> Counter[Block]:
        runs: Counter[Block] = Counter()
        for block, n in self.blocks:
            runs[block] += n
        return runs


def run(
    board: Board, arguments: Sequence[str], folders: Sequence[Path], threads: int, *, echo: bool = False
) -> tuple[list[Call], dict[str, str]]:
    """The calls that `python arguments...` measures, and the facts that it notes."""
    if missing := [tool for tool in ("cc", "mmdebstrap", pipeline.MCA) if not shutil.which(tool)]:
        raise Failure(f"{', '.join(missing)} not found: apt-get install gcc mmdebstrap llvm-{pipeline.LLVM}")
    prices = Prices(board)
    (reports_in, reports_out), (prices_in, prices_out) = os.pipe(), os.pipe()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(1) as pool:
        serving = pool.submit(_serve, reports_in, prices_out, prices, threads)
        try:
            command = [*guest.command(board, threads, Path(scratch), reports_out, prices_in), *arguments]
            environment = guest.environment(board, threads, folders)
            report = watch(command, environment, echo=echo, pipes=(reports_out, prices_in))
        finally:
            os.close(reports_out)
            os.close(prices_in)
            regions = serving.result()  # if pricing failed, that is why the guest did
    names = [name for name, _ in report.measured]
    calls = [_call(name, region, prices, threads) for name, region in zip(names, regions, strict=True)]
    return calls, report.facts


def _serve(reports_in: int, prices_out: int, prices: Prices, threads: int) -> list[_Region]:
    """Answers each warm call with its blocks' prices, by which the threads' clocks then run."""
    measured = []
    with open(reports_in) as reports, open(prices_out, "w") as answers:
        for region in _read(reports):
            if region.kind == "measured" or threads > 1:
                prices.learn(region.runs)
            if region.kind == "measured":
                measured.append(region)
            else:
                print(*(prices.of(block) for block, _ in region.blocks), file=answers, flush=True)
    return measured


def _read(reports: TextIO) -> Iterator[_Region]:
    while head := reports.readline():
        kind, *totals = head.split()
        blocks = []
        while row := reports.readline().split():
            blocks.append((tuple(row[1:]), int(row[0])))
        yield _Region(kind, blocks, *map(int, totals))


def _call(name: str, region: _Region, prices: Prices, threads: int) -> Call:
    runs = region.runs
    blocks = [HotBlock(n, prices.of(b), prices.listings[b]) for b, n in runs.items() if b in prices.listings]
    blocks.sort(key=lambda block: -block.runs * block.cycles)
    return Call(name, _figures(region, prices, threads), blocks)


def _figures(region: _Region, prices: Prices, threads: int) -> Figures:
    board, per_ms = prices.board, prices.board.ghz * 1e6
    core_cycles = sum(n * prices.of(block) for block, n in region.blocks)
    memory_cycles = region.l1_misses * board.l1_miss_cycles + region.dram_lines * board.dram_line_cycles
    figures = {
        "ms": (core_cycles + memory_cycles) / per_ms,
        "core_ms": core_cycles / per_ms,
        "instructions": sum(n * len(block) for block, n in region.blocks),
        "l1_misses": region.l1_misses,
        "dram_mb": region.dram_lines * LINE_BYTES / 1e6,
    }
    if threads == 1:
        return figures
    return figures | {
        "ms": (region.cycles + region.bus_cycles) / per_ms,
        "bus_ms": region.bus_cycles / per_ms,
        "sleeps": region.sleeps,
        "most_threads": region.most_threads,
    }
