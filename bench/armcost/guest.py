"""Starts a board's Python under QEMU, with the probe attached."""

import os
from collections.abc import Sequence
from pathlib import Path

from bench.armcost import downloads, sysfs
from bench.armcost.boards import Board
from bench.folders import CACHE, ROOT, is_stale
from bench.process import output_of

LAST_LEVEL_WAYS = 16


def command(board: Board, threads: int, scratch: Path, trace: Path) -> list[str]:
    """The probe gets one thread's share of the last cache, while /sys shows all of it, as on a board."""
    tree = downloads.tree(board.arch)
    caches = f"l1={board.l1_kib}:{board.l1_ways},ll={board.last_level_kib // threads}:{LAST_LEVEL_WAYS}"
    return [
        *downloads.qemu(board.arch),
        *("-cpu", board.qemu_cpu),
        *("-L", str(_furnish(scratch / "root", tree, board))),
        *("-plugin", f"{_probe()},out={trace},{caches}"),
        *("-E", f"LD_LIBRARY_PATH={tree}/usr/lib/{board.arch.triplet}/openblas-pthread"),
        f"{tree}/usr/bin/python{downloads.PYTHON}",
    ]


def environment(board: Board, threads: int, folders: Sequence[Path]) -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "OPENBLAS_", "PYTHON"))}
    return inherited | {
        "ARMCOST": "1",
        "OMP_NUM_THREADS": str(threads),
        "OMP_THREAD_LIMIT": "1",  # the probe follows one thread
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
    source, plugin = Path(__file__).with_name("probe.c"), CACHE / "probe.so"
    if is_stale(plugin, source):
        partial = plugin.with_suffix(f".{os.getpid()}.so")  # a run in progress may have the old one loaded
        output_of("cc", "-std=c11", "-O2", "-shared", "-fPIC", source, "-o", partial)
        partial.replace(plugin)
    return plugin
