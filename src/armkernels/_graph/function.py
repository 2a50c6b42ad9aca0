"""A user's function, as something to compile."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from .._checks.arrays import Shape
from .._program import Recent
from .compiled import Axes, Call, Compiled, Prepared, Traced
from .graph import Node
from .nesting import Form
from .purity import Purity
from .traced import trace, trace_inside

_KEPT_FORMS = 32


class CompiledFunction(Compiled):
    """It sees plain integers at first. An axis becomes free once it has been seen to change."""

    def __init__(self, function: Callable[..., Any], precision: str) -> None:
        super().__init__(precision)
        self._function, self._purity = function, Purity(function)
        self._steady: Recent[list[list[int | None]]] = Recent(_KEPT_FORMS)  # sizes that have never changed

    def free_axes(self, call: Call) -> Axes:
        shapes: list[Shape] = [array.shape for array in call.arrays]
        key: Hashable = call.form, *map(len, shapes)
        steady = [
            [size if size == old else None for size, old in zip(shape, before, strict=True)]
            for shape, before in zip(shapes, self._steady.get(key) or shapes, strict=True)
        ]
        return [[size is None for size in shape] for shape in self._steady.put(key, steady)]

    def prepare(self, call: Call, axes: Axes | None) -> Prepared:
        """The function was written for integers. Whatever goes wrong with free sizes, those will tell."""
        if axes and any(map(any, axes)) and not self._purity.has_drawn:
            with contextlib.suppress(Exception):
                return super().prepare(call, axes)
        return super().prepare(call, None)

    def trace(self, inputs: list[Node], known: list[Any], form: Form | None, has_free_sizes: bool) -> Traced:
        tracing = functools.partial(trace, self._function, form, inputs)
        return Traced(*self._purity.traced(tracing, may_change=not has_free_sizes))

    def inside_another(self, form: Form | None, inputs: Sequence[Any]) -> Any:
        with self._purity.inside_another():
            return trace_inside(self._function, form, inputs)
