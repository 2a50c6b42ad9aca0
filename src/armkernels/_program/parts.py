"""A program's parts: runs of kernels, and NumPy steps. Each is laid out once, and then given any sizes."""

import itertools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._checks.arrays import Array, Shape
from .._checks.lazy import lazy
from .._sizes import Size, Values, filler, slot_of
from .fields import flat_plan, in_slots
from .steps import NumpyStep, Operand, Packed, Step
from .views import View

_THREADS = -1  # in a patch, in place of a field's number


def with_links(steps: list[Step]) -> list[Step]:
    return [part for step in steps for part in (step, *step.links)]


def _byte_offset(view: View) -> Any:
    return view.buffer.start + view.offset * view.buffer.dtype.itemsize


def _located(operand: Operand) -> tuple[Any, int] | None:
    """Its constant or the number of its array, and its offset. A free offset is given as ~slot."""
    if not isinstance(operand, View):
        return None if operand is None else (operand, 0)
    buffer, offset = operand.buffer, _byte_offset(operand)
    if type(offset) is Size:
        offset = ~slot_of(offset.tape, offset)
    else:
        assert offset >= 0
    return buffer.array if buffer.constant is None else buffer.constant, offset


class Kernels:
    """Consecutive steps, which run in one C call."""

    def __init__(self, steps: list[Step], team_size: int) -> None:
        # Every other step starts at the end, where the one before it left the cache warm.
        self._steps = [step._replace(backwards=True) if i % 2 else step for i, step in enumerate(steps)]
        self._patches: list[tuple[int, int, int]] = []  # a step or link, a field of its plan, and a slot
        self._operands: list[list[Any]] = []
        plans = []
        for i, step in enumerate(with_links(steps)):
            numbers = [step.threads, *flat_plan(step.driver, step.plan)]
            for field, number in enumerate(numbers, _THREADS) if Size in set(map(type, numbers)) else ():
                if type(number) is Size:
                    self._patches.append((i, field, slot_of(number.tape, number)))
                    numbers[field - _THREADS] = number.value
            plans.append(numbers)
            self._operands.append(list(map(_located, in_slots(step.driver, step.operands))))
        self.first = _core.Program(self._steps, plans, team_size)

    def resized(self, values: Values) -> _core.Program:
        return _core.Program(self._steps, self.first, 0, self._patches, values)

    @lazy
    def packed_operands(self) -> list[list[Any]]:
        return [
            [x and ((x[0].array(), 0) if type(x[0]) is Packed else x) for x in each]
            for each in self._operands
        ]

    def seconds(self, sized: _core.Program, *arrays: Array | None) -> list[float]:
        times = sized.time(*arrays)
        firsts = itertools.accumulate((1 + len(step.links) for step in self._steps[:-1]), initial=0)
        return [times[first] for first in firsts]


class _Region(NamedTuple):
    """A view as `np.ndarray` takes it."""

    shape: Shape
    offset: int
    strides: Shape


class InNumpy:
    def __init__(self, step: NumpyStep) -> None:
        views = *step.inputs, step.output
        self._function, self._buffers = step.function, [view.buffer for view in views]
        regions = [
            _Region(view.shape, _byte_offset(view), tuple([n * view.dtype.itemsize for n in view.strides]))
            for view in views
        ]
        self._sizes = filler((regions, step.arguments))

    def resized(self, values: Values) -> Callable[..., None]:
        regions, arguments = self._sizes(values)
        function, views = self._function, []
        for buffer, (shape, offset, strides) in zip(self._buffers, regions, strict=True):
            memory = buffer.constant
            if 0 in shape:
                memory, offset, strides = np.empty(0), 0, (0,) * len(shape)
            views.append((shape, buffer.dtype, memory, buffer.array, offset, strides))
        ndarray = np.ndarray

        def call(*arrays: Any) -> None:
            inputs = []
            for shape, dtype, memory, array, offset, strides in views:
                inputs.append(
                    ndarray(shape, dtype, arrays[array] if memory is None else memory, offset, strides)
                )
            output = inputs.pop()
            result = np.asarray(function(*inputs, *arguments))
            if result.shape != shape:
                raise ValueError(f"a shape depends on values: a step gave {result.shape}, not {shape}")
            if result.dtype is dtype:
                output[...] = result
            else:
                np.copyto(output, result)  # which refuses to change their kind

        return call

    def seconds(self, sized: Callable[..., None], *arrays: Array | None) -> list[float]:
        start = time.perf_counter()
        sized(*arrays)
        return [time.perf_counter() - start]
