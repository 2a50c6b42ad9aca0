"""What `Network.plan` and `Network.profile` return."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._checks.arrays import Shape
from .._checks.records import Record
from .._program import AnyStep, Label, NumpyStep, View

_MOVES = "copy", "transpose", "pad"  # drivers that take any dtype


class PlannedStep(Record):
    name: str
    operation: str
    algorithm: str
    dtype: np.dtype[Any]
    output_shape: Shape


class TimedStep(PlannedStep):
    seconds: float


def describe(step: AnyStep, label: Label) -> PlannedStep:
    if isinstance(step, NumpyStep):
        return PlannedStep(label.name, label.operation, "numpy", step.output.dtype, label.output_shape)
    output = step.operands.output
    dtype = output.dtype if step.driver in _MOVES and isinstance(output, View) else np.dtype(step.element)
    return PlannedStep(label.name, label.operation, step.algorithm or step.driver, dtype, label.output_shape)


def _as_text(name: str) -> str:
    """A name from a model file must not steer the terminal."""
    return name if name.isprintable() else ascii(name)[1:-1]


def in_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)) for row in rows]


def _table(steps: Sequence[PlannedStep], extra: Sequence[Sequence[str]]) -> str:
    """`extra` has more cells for the heading, and for each step."""
    rows = [["name", "operation", "algorithm", "dtype", "output shape"]]
    rows += [
        [_as_text(s.name), s.operation, s.algorithm, s.dtype.name, "x".join(map(str, s.output_shape))]
        for s in steps
    ]
    lines = (
        [line, *(cell.rjust(8) for cell in more)] for line, more in zip(in_columns(rows), extra, strict=True)
    )
    return "\n".join("  ".join(line).rstrip() for line in lines)


class NetworkPlan(Record):
    steps: tuple[PlannedStep, ...]
    weight_bytes: int
    activation_bytes: int

    def __str__(self) -> str:
        sizes = f"weights {self.weight_bytes / 1e6:.2f} MB, activations {self.activation_bytes / 1e6:.2f} MB"
        return f"{_table(self.steps, [()] * (len(self.steps) + 1))}\n{sizes}"


class Profile(tuple[TimedStep, ...]):
    """The steps in order. It prints as a table."""

    __slots__ = ()

    @property
    def steps(self) -> tuple[TimedStep, ...]:
        return tuple(self)

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self)

    def _times(self) -> Iterator[tuple[str, str]]:
        yield "ms", "share"
        total = self.seconds or 1
        yield from ((f"{1000 * step.seconds:.3f}", f"{step.seconds / total:.1%}") for step in self)

    def __repr__(self) -> str:
        return f"{_table(self, list(self._times()))}\ntotal {1000 * self.seconds:.3f} ms"
