"""The one kind of step: a driver, its plan, and where its operands lie."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from .._checks.arrays import Array, Shape
from .views import View


class Packed:
    """Weights in a driver's order. They are packed when a program first needs them."""

    def __init__(self, nbytes: int, pack: Callable[[], Array]) -> None:
        self.nbytes, self._pack = nbytes, pack
        self._array: Array | None = None

    def array(self) -> Array:
        if self._array is None:  # threads that race pack twice, and agree
            self._array = self._pack()
        return self._array


Operand: TypeAlias = View | Packed | Array | None


class Operands(dict[str, Operand]):
    """By their names in C: those of `enum operand`, or the driver's `OWN_OPERANDS`."""

    @property
    def output(self) -> Operand:
        return self.get("output")


class EpilogueFields(NamedTuple):
    """`struct epilogue` in C."""

    clamp: tuple[float, float] = -math.inf, math.inf
    last_clamp: tuple[float, float] = -math.inf, math.inf
    curve: int = 0
    residual_is_late: bool = False
    rescales: bool = False
    has_lowest: bool = False
    zero: int = 0


class Label(NamedTuple):
    """What a step is part of."""

    name: str
    operation: str
    output_shape: Shape


class Step(NamedTuple):
    driver: str
    plan: dict[str, Any]  # the fields of the driver's struct, as `flat_plan` takes them
    operands: Operands
    threads: int = 1
    element: str = "float32"
    epilogue: EpilogueFields = EpilogueFields()
    algorithm: str = ""  # if the driver's name doesn't say it
    links: tuple[Any, ...] = ()  # the steps of a chain
    backwards: bool = False

    def views(self) -> Iterator[View]:
        for step in (self, *self.links):
            yield from (operand for operand in step.operands.values() if type(operand) is View)


class NumpyStep(NamedTuple):
    """What has no kernel. The function takes the inputs, and returns the output's values."""

    function: Callable[..., Any]
    inputs: tuple[View, ...]
    output: View
    arguments: tuple[Any, ...] = ()  # follow the inputs, with each call's own numbers for free sizes

    def views(self) -> Iterator[View]:
        yield from (*self.inputs, self.output)


AnyStep: TypeAlias = Step | NumpyStep


class Loop(NamedTuple):
    size: int
    strides: Shape  # one for each array


def loops_over(shape: Shape, strides: Sequence[Shape]) -> list[Loop]:
    """The fewest loops that visit arrays of one shape, in the memory order of the last."""
    axes = [
        Loop(size, steps) for size, steps in zip(shape, zip(*strides, strict=True), strict=True) if size > 1
    ]
    loops: list[Loop] = []
    for size, steps in sorted(axes, key=lambda axis: -axis.strides[-1]):
        merges = loops and loops[-1].strides == tuple([size * step for step in steps])
        loops.append(Loop(size * loops.pop().size if merges else size, steps))
    return loops


def loop_fields(loops: Sequence[Loop], least: int = 0) -> dict[str, Any]:
    """`struct loops` in C, with at least `least` of them."""
    loops = [*[Loop(1, ())] * (least - len(loops)), *loops]
    return {"rank": len(loops), "at": loops}
