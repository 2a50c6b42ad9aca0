"""The one runner. A run's arrays are the arena, the inputs and the outputs, in that order."""

import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _core
from .._checks.arrays import Array, aligned_empty
from .._checks.quiet import quiet
from .arena import place
from .fields import flat_plan, in_slots
from .steps import AnyStep, NumpyStep, Operand, Packed, Step
from .views import View

_BYTE = np.dtype(np.uint8)


class Program:
    """Steps, their packed weights, and the size of their arena. Consecutive kernels run in one C call."""

    def __init__(self, steps: Sequence[AnyStep], arrays: int, team_size: int, *, pack: bool = True) -> None:
        """Without `pack` it can't run yet, but it knows its sizes."""
        self.steps, self._arrays = steps, arrays
        self.arena_bytes = place(steps)
        self._parts: list[tuple[_core.Program, list[Step]] | NumpyStep] = []
        for kind, group in itertools.groupby(steps, type):
            run: list[Any] = list(group)
            self._parts += (
                run
                if kind is NumpyStep
                else [(_core.Program(_zigzag(run), _flat_plans(run), team_size), run)]
            )
        self.run: Callable[..., None]
        if pack:
            self.pack()

    @quiet
    def pack(self) -> None:
        for part in self._parts:
            if not isinstance(part, NumpyStep):
                operands = [list(map(_located, in_slots(s.driver, s.operands))) for s in _with_links(part[1])]
                part[0].bind(operands, self._arrays, self.arena_bytes)
        calls = [_numpy_call(part) if isinstance(part, NumpyStep) else part[0].run for part in self._parts]
        run = calls[0] if len(calls) == 1 else _in_turn(calls)
        self.run = quiet(run) if any(isinstance(part, NumpyStep) for part in self._parts) else run

    @property
    def scratch_bytes(self) -> int:
        return max(
            (part[0].scratch_bytes for part in self._parts if not isinstance(part, NumpyStep)), default=0
        )

    @property
    def weight_bytes(self) -> int:
        """Of the packed weights and the other constant arrays, each counted once."""
        kernels = _with_links([step for step in self.steps if isinstance(step, Step)])
        packed = {x for step in kernels for x in step.operands.values() if isinstance(x, Packed)}
        constants = {view.buffer for step in self.steps for view in step.views()}
        return sum(x.nbytes for x in (*packed, *(b.constant for b in constants)) if x is not None)

    def new_arena(self) -> Array:
        return aligned_empty((self.arena_bytes,), _BYTE)

    @quiet
    def time(self, *arrays: Array | None) -> list[float]:
        """Runs, and returns each step's seconds."""
        seconds = []
        for part in self._parts:
            if isinstance(part, NumpyStep):
                start = time.perf_counter()
                _numpy_call(part)(*arrays)
                seconds.append(time.perf_counter() - start)
            else:
                times = part[0].time(*arrays)
                firsts = itertools.accumulate((1 + len(step.links) for step in part[1][:-1]), initial=0)
                seconds += [times[first] for first in firsts]
        return seconds


def _with_links(steps: list[Step]) -> list[Step]:
    return [part for step in steps for part in (step, *step.links)]


def _flat_plans(steps: list[Step]) -> list[list[int]]:
    return [flat_plan(step.driver, step.plan) for step in _with_links(steps)]


def _zigzag(steps: list[Step]) -> list[Step]:
    """Every other step starts at the end, where the one before it left the cache warm."""
    return [step._replace(backwards=True) if i % 2 else step for i, step in enumerate(steps)]


def _located(operand: Operand) -> object:
    if isinstance(operand, View):
        buffer = operand.buffer
        if buffer.constant is not None:
            return buffer.constant[operand.offset :]
        return buffer.array, buffer.start + operand.offset * buffer.dtype.itemsize
    return operand.array() if isinstance(operand, Packed) else operand


def _numpy_call(step: NumpyStep) -> Callable[..., None]:
    def call(*arrays: Array | None) -> None:
        result = np.asarray(step.function(*[view.within(arrays) for view in step.inputs]))
        if result.shape != step.output.shape:
            raise ValueError(
                f"a shape depends on values: a step gave {result.shape}, not {step.output.shape}"
            )
        np.copyto(step.output.within(arrays), result)

    return call


def _in_turn(calls: list[Callable[..., None]]) -> Callable[..., None]:
    def run(*arrays: Array | None) -> None:
        for call in calls:
            call(*arrays)

    return run
