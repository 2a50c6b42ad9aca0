from typing import Any, final

from numpy.typing import NDArray

BACKEND: str
BACKENDS: tuple[str, ...]
VECTORS: dict[str, tuple[int, int, int, int, int, int]]
CURVES: dict[str, int]
OPERAND_NAMES: list[str]
DRIVERS: dict[str, tuple[dict[str, tuple[str, int]], str]]
NUMBER_BYTES: int
OPENMP: bool
LINE_BYTES: int
L1_BYTES: int
WIDE_IMAGE: int
MAX_PASS_SPAN: int
BORDER_BYTES: int
MAX_THREADS: int
MAX_REACH: int
MAX_LINKS: int
LITTLE_SLOWNESS: int

def openmp_threads() -> int: ...
def set_openmp_threads(count: int) -> None: ...
def usable_cpus() -> int: ...
def bound_cpus() -> set[int]: ...
def set_core_kinds(kinds: bytes) -> None: ...
def review_team() -> None: ...
def may_overlap(first: NDArray[Any], second: NDArray[Any]) -> bool: ...
def address(array: NDArray[Any]) -> int: ...

@final
class Program:
    def __init__(
        self,
        steps: list[Any],
        plans: list[list[int]] | Program,
        team_size: int,
        patches: list[tuple[int, int, int]] = ...,
        values: list[Any] = ...,
    ) -> None: ...
    @property
    def scratch_bytes(self) -> int: ...
    def bind(
        self, operands: list[list[object]], arrays: int, arena_bytes: int, values: list[Any]
    ) -> None: ...
    def run(self, *arrays: NDArray[Any] | None) -> None: ...
    def time(self, *arrays: NDArray[Any] | None) -> list[float]: ...
