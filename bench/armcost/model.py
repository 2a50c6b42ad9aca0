"""Runs a script on an emulated board, and prices each call that it measures."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.armcost import guest, pipeline
from bench.armcost.boards import CORES, LINE_BYTES, Board
from bench.armcost.pipeline import Block
from bench.process import Failure, Figures, watch

L1_MISS_CYCLES = 1  # prefetchers hide the rest; larger values fit the published timings worse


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


@dataclass
class _Region:
    l1_misses: int
    dram_lines: int
    runs: Counter[Block] = field(default_factory=Counter)


def run(
    board: Board, arguments: Sequence[str], folders: Sequence[Path], threads: int, *, echo: bool = False
) -> tuple[list[Call], dict[str, str]]:
    """The calls that `python arguments...` measures, and the facts that it notes."""
    if missing := [tool for tool in ("cc", "mmdebstrap", pipeline.MCA) if not shutil.which(tool)]:
        raise Failure(f"{', '.join(missing)} not found: apt-get install gcc mmdebstrap llvm-{pipeline.LLVM}")
    with tempfile.TemporaryDirectory() as scratch:
        trace = Path(scratch, "trace")
        command = [*guest.command(board, threads, Path(scratch), trace), *arguments]
        report = watch(command, guest.environment(board, threads, folders), echo=echo)
        regions = _read(trace)

    listings = pipeline.disassemble({block for r in regions for block in pipeline.hot_blocks(r.runs)}, board)
    cycles = pipeline.cycles_per_run(listings, board)
    calls = []
    for (name, _), region in zip(report.measured, regions, strict=True):
        blocks = [HotBlock(n, cycles[b], listings[b]) for b, n in region.runs.items() if b in cycles]
        blocks.sort(key=lambda block: -block.runs * block.cycles)
        calls.append(Call(name, _price(region, cycles, board), blocks))
    return calls, report.facts


def _read(trace: Path) -> list[_Region]:
    regions: list[_Region] = []
    for line in trace.read_text().splitlines():
        head, *rest = line.split()
        if head == "region":
            regions.append(_Region(int(rest[0]), int(rest[1])))
        else:
            regions[-1].runs[tuple(rest)] += int(head)
    return regions


def _price(region: _Region, cycles: dict[Block, float], board: Board) -> Figures:
    core_cycles = sum(n * cycles.get(block, len(block)) for block, n in region.runs.items())
    on_chip_ms = (core_cycles + region.l1_misses * L1_MISS_CYCLES) / board.ghz / 1e6
    dram_mb = region.dram_lines * LINE_BYTES / 1e6
    dram_ms = dram_mb / board.dram_gb_per_s
    return {
        "ms": on_chip_ms + dram_ms,
        "ms_4_cores": on_chip_ms / CORES + dram_ms,
        "core_ms": core_cycles / board.ghz / 1e6,
        "instructions": sum(n * len(block) for block, n in region.runs.items()),
        "l1_misses": region.l1_misses,
        "dram_mb": dram_mb,
    }
