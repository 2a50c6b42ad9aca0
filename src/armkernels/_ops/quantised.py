"""Operations on int8 tensors. A uint8 tensor is the int8 one 128 lower, so the kernels know one type."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._checks.arrays import FLOAT32, Array, Shape
from .._checks.quiet import quiet
from .._program import Operands, Order, Step, View
from .._weights.epilogue import OPEN, Clamp, Epilogue
from .._weights.quantised import INT8
from .arithmetic import Arithmetic, aligned_rows, arithmetic_step
from .operation import Lowering, Operation, apply

BYTES = np.arange(256, dtype=np.uint8)  # what a table is indexed by
FLIP = (BYTES ^ 0x80).tobytes()  # the table from uint8 to int8, and back
_COST = 16  # in sweeps over the bytes


class Grid(NamedTuple):
    """An int8 value q stands for (q - zero) * scale."""

    scale: float
    zero: int

    def quantise(self, values: Any) -> Array:
        steps = np.rint(np.asarray(values, FLOAT32) / np.float32(self.scale)) + self.zero
        result: Array = np.where(np.isnan(steps), self.zero, np.minimum(np.maximum(steps, -128), 127)).astype(
            INT8
        )
        return result

    def dequantise(self, integers: Array) -> Array:
        values: Array = (integers.astype(FLOAT32) - self.zero) * np.float32(self.scale)
        return values

    def clamp(self, ends: Clamp) -> Clamp:
        low, high = self.quantise(ends).tolist()
        return OPEN if (low, high) == (-128, 127) else (low, high)


class _Bytewise(Operation):
    def shape(self, *shapes: Shape) -> Shape:
        return Arithmetic("copy").shape(*shapes)

    def dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        return INT8

    def order(self, inputs: Sequence[View], shape: Shape) -> Order | None:
        return Arithmetic("copy").order(inputs, shape)

    @quiet
    def _lower(
        self,
        into: Lowering,
        formula: str,
        inputs: Sequence[View],
        output: View,
        epilogue: Epilogue,
        factors_and_zeros: Sequence[float] | View = (),
    ) -> None:
        """kernels/int8/arithmetic.c says what the factors and zero points are."""
        views = aligned_rows(into, inputs, output, self.order(inputs, output.shape))
        step: Step = arithmetic_step(formula, views, INT8, _COST)
        operands = Operands(step.operands, table=epilogue.table)
        if given := factors_and_zeros:
            operands["factors_and_zeros"] = given if isinstance(given, View) else np.array(given, FLOAT32)
        into.add(step._replace(epilogue=epilogue.fields, operands=operands))


class Quantise(_Bytewise):
    name = "quantise"

    grid: Grid

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        self._lower(into, "narrow", inputs, output, Epilogue(zero=0), (*self.grid, 0, 0))


class Dequantise(_Bytewise):
    name = "dequantise"

    grid: Grid

    def dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        return FLOAT32

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        self._lower(into, "widen", inputs, output, Epilogue(zero=0), (*self.grid, 0, 0))


class ByGrid(_Bytewise):
    """Quantises to int8, or dequantises to float32, by a grid that is its second input: see dynamic.py."""

    result: np.dtype[Any]

    @property
    def name(self) -> str:  # type: ignore[override]
        return "quantise" if self.result == INT8 else "dequantise"

    def shape(self, *shapes: Shape) -> Shape:
        return shapes[0]

    def dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        return self.result

    def order(self, inputs: Sequence[View], shape: Shape) -> Order | None:
        return super().order(inputs[:1], shape)

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        formula = "narrow" if self.result == INT8 else "widen"
        self._lower(into, formula, inputs[:1], output, Epilogue(zero=0), inputs[1])


class Lookup(_Bytewise):
    """Any function of one byte."""

    name = "lookup"

    table: bytes
    result: np.dtype[Any] = INT8

    def dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        return self.result

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        self._lower(into, "copy", inputs, output, Epilogue().looking_up(self.table))


class IntegerArithmetic(_Bytewise, eq=False):
    formula: str  # "add" or "multiply"
    epilogue: Epilogue
    factors_and_zeros: tuple[float, ...]

    @classmethod
    def of(cls, formula: str, a: Grid, b: Grid, result: Grid, clamp: Clamp) -> "IntegerArithmetic":
        """The formula may be "subtract" too."""
        first, second = (
            a.scale / result.scale,
            (-b.scale if formula == "subtract" else b.scale) / result.scale,
        )
        constants = first * b.scale if formula == "multiply" else first, a.zero, second, b.zero
        epilogue = Epilogue(result.clamp(clamp), zero=result.zero)
        return cls("multiply" if formula == "multiply" else "add", epilogue, constants)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.formula

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        self._lower(into, self.formula, inputs, output, self.epilogue, self.factors_and_zeros)


def grid_of(scale: Any, zero_point: Any, dtype: np.dtype[Any]) -> Grid | None:
    """None unless the kernels can serve: 8 bits, and one known scale and zero point for the whole tensor."""
    given = [x for x in (scale, zero_point) if x is not None]
    if dtype not in (INT8, np.uint8) or not all(
        isinstance(x, np.ndarray | np.generic) and x.size == 1 for x in given
    ):
        return None
    zero = (0 if zero_point is None else int(zero_point.item())) - 128 * (dtype == np.uint8)
    return Grid(float(scale.item()), zero) if 1e-30 < scale.item() < 1e30 and -128 <= zero < 128 else None


def flipped_to(dtype: np.dtype[Any], x: Any) -> Any:
    """int8 as the uint8 that is 128 higher, or the reverse."""
    return x if x.dtype == dtype else apply(Lookup(FLIP, dtype), {"x": x})


def quantise(x: Any, grid: Grid, dtype: np.dtype[Any]) -> Any:
    return flipped_to(dtype, apply(Quantise(grid), {"x": x}))


def dequantise(x: Any, grid: Grid) -> Any:
    return apply(Dequantise(grid), {"x": flipped_to(INT8, x)})
