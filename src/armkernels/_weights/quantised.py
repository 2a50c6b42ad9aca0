"""Quantised weights. They stay integers, and are floats only while they are packed for a float layer."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._checks.arrays import FLOAT32, Array, Floats, Shape
from .._checks.quiet import quiet
from .weight import Weight

INT8 = np.dtype(np.int8)


class QuantisedWeight(Weight):
    """Stands for `(stored - zero_points) * scales`, where `stored` is int8 or uint8.

    Both parameters are float32 and have all its axes, with size 1 along those that they don't vary on.
    """

    def __init__(
        self, stored: Array, scales: Floats, zero_points: Floats, source: Weight | None = None
    ) -> None:
        super().__init__(stored, source)
        self.scales, self.zero_points = (
            values.reshape((1,) * (stored.ndim - values.ndim) + values.shape)
            for values in (scales, zero_points)
        )

    @property
    def dtype(self) -> np.dtype[Any]:
        return FLOAT32

    @quiet
    def values(self) -> Floats:
        values: Floats = self.stored.astype(FLOAT32)
        values -= self.zero_points
        values *= self.scales
        return values

    @property
    def is_by_filter(self) -> bool:
        """Whether the parameters vary along the first axis alone."""
        return all(values.size == len(values) for values in (self.scales, self.zero_points))

    def as_integers(self) -> tuple[Weight, Floats]:
        """Filters that are quantised by filter, in steps; and each one's scale."""
        integers = self.form("steps", lambda: _Steps(self.stored, self.scales, self.zero_points, self))
        return integers, np.broadcast_to(self.scales.ravel(), self.shape[:1])

    def _with(self, stored: Array, move: Callable[[Array], Array]) -> Weight:
        return type(self)(stored, move(self.scales), move(self.zero_points), self)

    def _moved(self, move: Callable[[Array], Array]) -> Weight:
        return self._with(move(self.stored), move)

    def _reshaped(self, stored: Array) -> Weight:
        return self._with(stored, lambda values: _reshaped_parameter(values, self.shape, stored.shape))

    def _sliced(self, index: tuple[slice, ...]) -> Weight:
        def sliced(values: Array) -> Array:
            parts = (part if n > 1 else slice(None) for n, part in zip(values.shape, index, strict=False))
            return values[tuple(parts)]

        return self._with(self.stored[index], sliced)


class _Steps(QuantisedWeight):
    """`stored - zero_points`, for an integer layer. Its values are int16 only if they need a ninth bit."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return INT8

    def values(self) -> Array:
        steps = self.stored - self.zero_points.astype(np.int16) if self.zero_points.any() else self.stored
        fits = steps.dtype == INT8 or -128 <= int(steps.min()) <= int(steps.max()) <= 127
        return steps.astype(INT8 if fits else np.int16, copy=False)


def _reshaped_parameter(values: Array, old: Shape, new: Shape) -> Array:
    """It is repeated only along the new axes that mix with those it varies on."""
    varying = [axis for axis, size in enumerate(values.shape) if size > 1]
    if not varying:
        return values.reshape(())
    first, end = varying[0], varying[-1] + 1
    outer, inner = math.prod(old[:first]), math.prod(old[end:])
    start = max(i for i in range(len(new)) if outer % math.prod(new[:i]) == 0)
    stop = min(i for i in range(start, len(new) + 1) if inner % math.prod(new[i:]) == 0)
    mixed = outer // math.prod(new[:start]), *old[first:end], inner // math.prod(new[stop:])
    repeated = np.broadcast_to(values.reshape(1, *values.shape[first:end], 1), mixed)
    return repeated.reshape(new[start:stop] + (1,) * (len(new) - stop))
