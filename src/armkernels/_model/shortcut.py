"""Runs a program again for a call like the last. A tiny model's checks and look-ups outlast its kernels."""

from collections.abc import Sequence
from itertools import starmap
from typing import Any, TypeAlias

import numpy as np

from .._graph.compiled import Prepared
from .._runtime import get_num_threads
from .model import Array

Results: TypeAlias = tuple[Array, ...] | None


class Shortcut:
    """It never changes, so threads may share it."""

    def __init__(
        self, prepared: Prepared, inputs: Sequence[Array], operands: Sequence[int], known: Sequence[int]
    ) -> None:
        """`operands` and `known` are places among the inputs, which the variables follow."""
        self.prepared = prepared
        self._program, self._outputs = prepared.program, prepared.sizing.outputs
        self._threads, self._operands = get_num_threads(), operands
        self._inputs = [(x.shape, x.dtype, i in known and x.tobytes()) for i, x in enumerate(inputs)]

    def run(self, arenas: list[Array], inputs: tuple[Any, ...], variables: tuple[Array, ...] = ()) -> Results:
        """The results, or None if this call needs the long way."""
        if len(inputs) != len(self._inputs) or get_num_threads() != self._threads:
            return None
        for x, (shape, dtype, data) in zip(inputs, self._inputs):  # noqa: B905, as a keyword is slow
            if type(x) is not np.ndarray or x.shape != shape or x.dtype != dtype:
                return None
            flags = x.flags
            if not (flags.c_contiguous and flags.aligned) or (data and x.tobytes() != data):
                return None
        try:
            arena = arenas.pop()
        except IndexError:
            return None
        try:
            if len(arena) < self._program.arena_bytes:
                return None
            results = tuple(starmap(np.empty, self._outputs))
            self._program.run(arena, *map((inputs + variables).__getitem__, self._operands), *results)
            return results
        finally:
            arenas.append(arena)
