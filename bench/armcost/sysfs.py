"""The /proc and /sys files from which libraries learn a board's core and caches."""

from collections.abc import Iterator

from bench.armcost.boards import CORES, LINE_BYTES, Board

_CPUS = "sys/devices/system/cpu"
_CORTEX_A55 = 0xD05


def files(board: Board) -> Iterator[tuple[str, object]]:
    """Each file's path and content."""
    yield "proc/cpuinfo", "\n".join(_cpuinfo(board, cpu) for cpu in range(board.cores))
    yield f"{_CPUS}/kernel_max", 255
    for state in ("possible", "present", "online"):
        yield f"{_CPUS}/{state}", f"0-{board.cores - 1}"
    for cpu in range(board.cores):
        for path, content in _cpu_files(board, cpu):
            yield f"{_CPUS}/cpu{cpu}/{path}", content


def _part(board: Board, cpu: int) -> int:
    return board.part if cpu < CORES else _CORTEX_A55


def _cpuinfo(board: Board, cpu: int) -> str:
    features = f"{board.arch.features} {board.extensions}".strip()
    return (
        f"processor\t: {cpu}\nFeatures\t: {features}\nCPU implementer\t: 0x41\n"
        f"CPU architecture: 8\nCPU variant\t: {board.variant:#x}\n"
        f"CPU part\t: {_part(board, cpu):#x}\nCPU revision\t: 3\n"
    )


def _cpu_files(board: Board, cpu: int) -> Iterator[tuple[str, object]]:
    yield "regs/identification/midr_el1", f"{0x410F0003 | board.variant << 20 | _part(board, cpu) << 4:#018x}"
    yield "cpufreq/cpuinfo_max_freq", int(board.ghz * 1e6)
    yield "topology/thread_siblings", f"{1 << cpu:x}"
    yield "topology/thread_siblings_list", cpu
    caches = [(1, "Data", board.l1_kib), (1, "Instruction", board.l1_kib), (2, "Unified", board.l2_kib)]
    if board.l3_kib:
        caches.append((3, "Unified", board.l3_kib))
    for index, (level, kind, kib) in enumerate(caches):
        here, shared = f"cache/index{index}", index == len(caches) - 1
        yield f"{here}/level", level
        yield f"{here}/type", kind
        yield f"{here}/size", f"{kib}K"
        yield f"{here}/coherency_line_size", LINE_BYTES
        yield f"{here}/shared_cpu_map", f"{(1 << board.cores) - 1 if shared else 1 << cpu:x}"
        yield f"{here}/shared_cpu_list", f"0-{board.cores - 1}" if shared else cpu
