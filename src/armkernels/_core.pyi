from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, final

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Plan: TypeAlias = Mapping[str, object]
_Activation: TypeAlias = tuple[int, float, float, _Array | None]
_Batch: TypeAlias = Sequence[tuple[int, int, int]]

BACKEND: str
BACKENDS: tuple[str, ...]
LANES: int
PANEL: int
TILE_ROWS: int
OPENMP: bool
MAX_THREADS: int
MAX_REACH: int
PADDINGS: dict[str, int]
CURVES: dict[str, int]
METHODS: dict[str, int]
STAGES: dict[str, int]

class _Runnable:
    @property
    def weight_floats(self) -> int: ...
    @property
    def scratch_bytes(self) -> int: ...
    def run(
        self,
        x: _Array,
        weights: _Array | None,
        bias: _Array | None,
        activation: _Activation,
        residual: _Array | None,
        out: _Array,
    ) -> None: ...

@final
class ConvPlan(_Runnable):
    def __init__(self, plan: _Plan) -> None: ...
    def transform_weights(self, plain: _Array, out: _Array) -> None: ...

@final
class MatmulPlan(_Runnable):
    def __init__(self, plan: _Plan, axes: _Batch) -> None: ...

@final
class TransposePlan:
    def __init__(self, plan: _Plan, axes: _Batch) -> None: ...
    def run(self, x: _Array, out: _Array) -> None: ...

class PadPlan:
    def __init__(self, plan: _Plan) -> None: ...
    def run(self, x: _Array, fill: bytes, out: _Array) -> None: ...

class ScaleAddPlan:
    def __init__(self, plan: _Plan) -> None: ...
    def run(
        self,
        x: _Array | None,
        scale: _Array | None,
        bias: _Array,
        activation: _Activation,
        residual: _Array | None,
        out: _Array,
    ) -> None: ...

def openmp_threads() -> int: ...
def usable_cpus() -> int: ...
def may_overlap(first: _Array, second: _Array) -> bool: ...
def stage(
    plan: _Plan, x: _Array, scales: _Array, bias: _Array | None, activation: _Activation, out: _Array
) -> None: ...
def from_frame(
    frame: _Array, scale: Sequence[float], bias: Sequence[float], output: _Plan, threads: int, out: _Array
) -> None: ...
def resample(plan: _Plan, average: bool, x: _Array, out: _Array) -> None: ...
