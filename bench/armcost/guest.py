"""Starts a board's Python under QEMU, with the probe attached."""

import os
import zlib
from collections.abc import Sequence
from pathlib import Path

from bench.armcost import downloads, sysfs
from bench.armcost.boards import ARMV7L, Board
from bench.harness.folders import CACHE, ROOT
from bench.harness.process import output_of

LAST_LEVEL_WAYS = 16


def command(board: Board, threads: int, scratch: Path, reports: int, prices: int) -> list[str]:
    """The probe writes to the descriptor `reports`, and reads from `prices`."""
    tree = downloads.tree(board.arch)
    settings = {
        "reports": f"/dev/fd/{reports}",
        "prices": f"/dev/fd/{prices}",
        "l1": f"{board.l1_kib}:{board.l1_ways}",
        "ll": f"{board.last_level_kib(threads)}:{LAST_LEVEL_WAYS}",
        "line": board.dram_line_cycles,
        "miss": board.l1_miss_cycles,
        "harsh": int(board.harsh),
        "cores": threads,
        "little": board.little_slowness,
        "arm32": int(board.arch == ARMV7L),
    }
    probe = ",".join([str(_probe()), *(f"{key}={value}" for key, value in settings.items())])
    return [
        *downloads.qemu(board.arch),
        *("-cpu", board.qemu_cpu),
        *("-L", str(_furnish(scratch / "root", tree, board))),
        *("-plugin", probe),
        *("-E", f"LD_LIBRARY_PATH={tree}/usr/lib/{board.arch.triplet}/openblas-pthread"),
        f"{tree}/usr/bin/python{downloads.PYTHON}",
    ]


def environment(board: Board, threads: int, folders: Sequence[Path]) -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "OPENBLAS_", "PYTHON"))}
    return inherited | {
        "ARMCOST": "1",
        "OMP_NUM_THREADS": str(threads),
        "OPENBLAS_NUM_THREADS": "1",
        "PYTHONHASHSEED": "0",
        "PYTHONNOUSERSITE": "1",
        "PYTHONPATH": os.pathsep.join(map(str, [*folders, *downloads.numpy(board.arch), ROOT])),
        "PYTHONPYCACHEPREFIX": str(CACHE / "pycache"),
    }


def _furnish(root: Path, tree: Path, board: Board) -> Path:
    root.mkdir()
    for folder in ("etc", "lib", "usr"):
        (root / folder).symlink_to(tree / folder)
    for path, content in sysfs.files(board):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(f"{content}\n")
    return root


def _probe() -> Path:
    source = Path(__file__).with_name("probe.c")
    plugin = CACHE / f"probe-{zlib.crc32(source.read_bytes()):x}.so"  # several checkouts share the cache
    if not plugin.exists():
        partial = plugin.with_suffix(f".{os.getpid()}.so")
        output_of("cc", "-std=c11", "-O2", "-shared", "-fPIC", "-pthread", source, "-o", partial)
        partial.replace(plugin)
    return plugin
