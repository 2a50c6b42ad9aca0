"""What every operation is, and the plain call, which is a program of one operation."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar

import numpy as np

from .._checks.arrays import Array, Shape, Symbol, deliver, destination, refuse_overlap
from .._checks.quiet import quiet
from .._checks.records import Record
from .._planner import Machine, this_machine
from .._program import AnyStep, Order, Program, Recent, View, copy_into, copy_steps, has_whole_strides
from .._runtime import get_num_threads


class Operation(Record):
    """Checked arguments and weights. It never changes, and it holds no sizes of images."""

    name: ClassVar[str]
    may_overwrite: ClassVar[tuple[str, ...]] = ("residual",)  # the inputs that `out` may be
    reads_any_strides: ClassVar[bool] = False  # a plain call then copies no input

    def shape(self, *shapes: Shape) -> Shape:
        """Checks the inputs' shapes, and gives the result's."""
        raise NotImplementedError

    def dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        return dtypes[0]

    def order(self, inputs: Sequence[View], shape: Shape) -> Order | None:
        """How the result is best laid out in memory; None for C's order."""
        return None

    def lower(self, into: "Lowering", inputs: Sequence[View], output: View) -> None:
        """Adds the steps that fill `output`, which is not empty. All views may have any strides."""
        raise NotImplementedError


class Lowering:
    """Collects a program's steps. An operation asks it for copies of views that its driver can't take."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.steps: list[AnyStep] = []
        self._afterwards: list[AnyStep] = []

    def machine(self, view: View) -> Machine:
        return this_machine(self.threads, view.dtype)

    def add(self, *steps: AnyStep) -> None:
        self.steps += steps

    def copy(self, source: View, target: View) -> View:
        self.add(*copy_steps(source, target))
        return target

    def dense_input(self, view: View, order: Order | None = None) -> View:
        return view if view.is_dense(order) else self.copy(view, View.new(view.shape, view.dtype, order))

    def laid_out(self, view: View, order: Order) -> View:
        """The same, but a constant is copied now, and not at each run."""
        if view.buffer.constant is None or view.is_dense(order):
            return self.dense_input(view, order)
        return View.of_constant(view.transpose(order).values()).transpose(np.argsort(order).tolist())

    def dense_output(self, view: View, order: Order | None = None) -> View:
        """What the operation writes there reaches `view` when it is done."""
        if view.is_dense(order):
            return view
        temporary = View.new(view.shape, view.dtype, order)
        self._afterwards += copy_steps(temporary, view)
        return temporary

    def lower(self, operation: Operation, inputs: Sequence[View], output: View) -> None:
        if 0 not in output.shape:
            outer, self._afterwards = self._afterwards, []
            operation.lower(self, inputs, output)
            self.add(*self._afterwards)
            self._afterwards = outer


Prepared = tuple[Shape, np.dtype[Any], Program]
_functions_programs: Recent[Prepared] = Recent(256)


@quiet
def program_for(operation: Operation, inputs: Sequence[View], shape: Shape, dtype: np.dtype[Any]) -> Program:
    """Not packed yet. The inputs are a run's arrays from 1 on."""
    into = Lowering(get_num_threads())
    into.lower(operation, inputs, View.new(shape, dtype, array=len(inputs) + 1))
    return Program(into.steps, len(inputs) + 2, into.threads, pack=False)


def _prepare(operation: Operation, arrays: Sequence[Array]) -> Prepared:
    shape, dtype = operation.shape(*[a.shape for a in arrays]), operation.dtype(*[a.dtype for a in arrays])
    if math.prod(shape) * dtype.itemsize >= 1 << 32:
        destination(None, shape, dtype)  # refuses what is too large to plan, before the planner meets it
    views = [
        View.like(a, i) if operation.reads_any_strides else View.new(a.shape, a.dtype, array=i)
        for i, a in enumerate(arrays, 1)
    ]
    program = program_for(operation, views, shape, dtype)
    program.pack()
    return shape, dtype, program


def apply(
    operation: Operation,
    inputs: dict[str, Array],
    out: Array | None = None,
    programs: Recent[Prepared] = _functions_programs,
) -> Any:
    """Runs the operation on its named inputs, or records it if some are being traced.

    A layer keeps its own `programs`, so that its packed weights go when it does.
    """
    key: tuple[Hashable, ...] = operation, get_num_threads()
    arrays = []
    for array in inputs.values():
        if isinstance(array, Symbol):
            return array.record(operation, list(inputs.values()), out)
        flags = array.flags
        if operation.reads_any_strides and has_whole_strides(array):
            key += (array.strides,)
        elif not (flags.c_contiguous and flags.aligned):
            array = copy_into(np.empty(array.shape, array.dtype), array)
        arrays.append(array)
        key += array.shape, array.dtype
    if isinstance(out, Symbol):
        return out.record(operation, arrays, out)
    shape, dtype, program = programs.get(key) or programs.put(key, _prepare(operation, arrays))
    result = destination(out, shape, dtype)
    if out is not None:
        for name, array in inputs.items():
            refuse_overlap(out, name, array, may_be_out=name in operation.may_overwrite)
    program.run(program.new_arena() if program.arena_bytes else None, *arrays, result)
    return deliver(result, out)
