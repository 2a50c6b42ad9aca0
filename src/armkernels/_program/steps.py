"""The one kind of step: a driver, its plan, and where its operands lie."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from .._checks.arrays import Array, Shape
from .views import View

_LOOPED = 4  # arrays that `struct loop` has strides for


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


class Operands(NamedTuple):
    """`enum operand` in C."""

    input: Operand = None
    weights: Operand = None
    bias: Operand = None
    residual: Operand = None
    slopes: Operand = None
    scales: Operand = None
    shifts: Operand = None
    output: Operand = None


class Label(NamedTuple):
    """What a step is part of."""

    name: str
    operation: str
    output_shape: Shape


class Step(NamedTuple):
    driver: str
    plan: tuple[Any, ...]  # integers and tuples of them, in the order of the driver's struct
    operands: Operands
    threads: int = 1
    element: str = "float32"
    epilogue: tuple[Any, ...] = (
        0,
        -math.inf,
        math.inf,
        False,
        -math.inf,
        math.inf,
        False,
        False,
        0,
    )  # `Epilogue.numbers`
    algorithm: str = ""  # if the driver's name doesn't say it
    links: tuple[Any, ...] = ()  # the steps of a chain
    backwards: bool = False

    def views(self) -> Iterator[View]:
        for step in (self, *self.links):
            yield from (operand for operand in step.operands if type(operand) is View)


class NumpyStep(NamedTuple):
    """What has no kernel. The function takes the inputs, and returns the output's values."""

    function: Callable[..., Any]
    inputs: tuple[View, ...]
    output: View

    def views(self) -> Iterator[View]:
        yield from (*self.inputs, self.output)


AnyStep: TypeAlias = Step | NumpyStep


class Loop(NamedTuple):
    size: int
    strides: Shape  # one for each array


def loops_over(shape: Shape, strides: Sequence[Shape], leader: int = -1) -> list[Loop]:
    """The fewest loops that visit arrays of one shape, in the memory order of the `leader` among them."""
    axes = [
        Loop(size, steps) for size, steps in zip(shape, zip(*strides, strict=True), strict=True) if size > 1
    ]
    loops: list[Loop] = []
    for size, steps in sorted(axes, key=lambda axis: -axis.strides[leader]):
        merges = loops and loops[-1].strides == tuple([size * step for step in steps])
        loops.append(Loop(size * loops.pop().size if merges else size, steps))
    return loops


def loop_numbers(loops: Sequence[tuple[int, Shape]], least: int = 0) -> tuple[Any, ...]:
    """`struct loops` in C, with at least `least` of them."""
    loops = [*[(1, ())] * (least - len(loops)), *loops]
    return len(loops), *[(size, *strides, *(0,) * (_LOOPED - len(strides))) for size, strides in loops]
