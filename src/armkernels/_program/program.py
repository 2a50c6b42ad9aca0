"""The one runner. A run's arrays are the arena, the inputs and the outputs, in that order."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _core
from .._checks.arrays import Array, aligned_empty
from .._checks.quiet import quiet
from .._sizes import Values, filler, present
from .arena import place
from .parts import InNumpy, Kernels, with_links
from .steps import AnyStep, NumpyStep, Packed, Step

_BYTE = np.dtype(np.uint8)


class Program:
    """Steps, their packed weights, and the size of their arena. Consecutive kernels run in one C call."""

    def __init__(
        self,
        steps: Sequence[AnyStep],
        arrays: int,
        team_size: int,
        *,
        pack: bool = True,
        values: Values | None = None,
    ) -> None:
        """Without `pack` it can't run yet, but it knows its sizes. Free sizes need their tape's `values`."""
        self.steps, self._arrays = steps, arrays
        self._arena_bytes = filler(place(steps))
        self._parts: list[Kernels | InNumpy] = []
        for kind, group in itertools.groupby(steps, type):
            run: list[Any] = list(group)
            self._parts += map(InNumpy, run) if kind is NumpyStep else [Kernels(run, team_size)]
        values = values or []
        self._size(
            values,
            [part.first if isinstance(part, Kernels) else part.resized(values) for part in self._parts],
        )
        self.run: Callable[..., None]
        if pack:
            self.pack()

    def _size(self, values: Values, sized: list[Any]) -> None:
        self._values, self._sized, self.arena_bytes, self.is_packed = (
            values,
            sized,
            self._arena_bytes(values),
            False,
        )

    def resized(self, values: Values) -> "Program":
        """The same steps and weights, for a replay of their tape."""
        other = object.__new__(Program)
        other.steps, other._arrays, other._arena_bytes, other._parts = (
            self.steps,
            self._arrays,
            self._arena_bytes,
            self._parts,
        )
        other._size(values, [part.resized(values) for part in self._parts])
        return other

    @quiet
    def pack(self) -> None:
        calls = []
        for part, sized in zip(self._parts, self._sized, strict=True):
            if isinstance(part, Kernels):
                sized.bind(part.packed_operands, self._arrays, self.arena_bytes, self._values)
            calls.append(sized.run if isinstance(part, Kernels) else sized)
        run = calls[0] if len(calls) == 1 else _in_turn(calls)
        self.run = quiet(run) if any(isinstance(part, InNumpy) for part in self._parts) else run
        self.is_packed = True

    @property
    def scratch_bytes(self) -> int:
        return max(
            (sized.scratch_bytes for sized in self._sized if isinstance(sized, _core.Program)), default=0
        )

    def new_arena(self) -> Array:
        return aligned_empty((self.arena_bytes,), _BYTE)

    @quiet
    def time(self, *arrays: Array | None) -> list[float]:
        """Runs, and returns each step's seconds."""
        return [
            t
            for part, sized in zip(self._parts, self._sized, strict=True)
            for t in part.seconds(sized, *arrays)
        ]


def weight_bytes(steps: Sequence[AnyStep]) -> int:
    """Of the packed weights and the other constant arrays, each counted once."""
    kernels = with_links([step for step in steps if isinstance(step, Step)])
    packed = {x for step in kernels for x in step.operands.values() if isinstance(x, Packed)}
    constants = [view.buffer.constant for step in steps for view in step.views()]
    sizes = {(_core.address(x), x.nbytes) for x in constants if x is not None}
    return sum(present(x.nbytes) for x in packed) + sum(size for _, size in sizes)


def _in_turn(calls: list[Callable[..., None]]) -> Callable[..., None]:
    def run(*arrays: Array | None) -> None:
        for call in calls:
            call(*arrays)

    return run
