"""Bounds on a graph's values, given that each layer's own input and result lie within float16's range."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._checks.arrays import Array
from ..._ops.arithmetic import Arithmetic
from ..._ops.attention import Attention
from ..._ops.filtering import Filtering
from ..._ops.moves import Slice
from ..._ops.pad import Pad
from ..._ops.pooling import Pool
from ..._ops.quantised import Dequantise
from ..._ops.reductions import Maximum, Mean, Normalise
from ..._ops.resize import Resize
from ..._weights.epilogue import Clamp
from ..._weights.filters import Filters
from ..graph import Graph, Node
from ..rounding import round_to_halves
from .patterns import is_exact, is_square, origin_of

LARGEST_HALF = 65504.0


class Range(NamedTuple):
    low: float
    high: float

    @classmethod
    def of(cls, values: Array | None) -> "Range":
        if values is None or not values.size:
            return cls(0, 0)
        low, high = float(values.min()), float(values.max())
        return cls(low, high) if low <= high else ANY  # NaN

    @property
    def peak(self) -> float:
        return max(-self.low, self.high)

    @property
    def least(self) -> float:
        """How near to zero it comes."""
        return max(self.low, -self.high, 0)

    def plus(self, other: "Range") -> "Range":
        low, high = self.low + other.low, self.high + other.high
        return Range(low, high) if low <= high else ANY

    def times(self, other: "Range") -> "Range":
        corners = [a * b if a and b else 0 for a in self for b in other]
        return Range(min(corners), max(corners))

    def clamped(self, ends: Clamp) -> "Range":
        return Range(*(min(max(end, ends[0]), ends[1]) for end in self))


ANY, HALVES = Range(-math.inf, math.inf), Range(-LARGEST_HALF, LARGEST_HALF)
_UNIT, _SIGNED_UNIT, _ZERO = Range(0, 1), Range(-1, 1), Range(0, 0)


def _hull(*ranges: Range) -> Range:
    return Range(min(r.low for r in ranges), max(r.high for r in ranges))


def _leaked(x: Range, slopes: Range) -> Range:
    return _hull(x.clamped((0, math.inf)), x.clamped((-math.inf, 0)).times(slopes))


_FORMULAS: dict[str, Callable[..., Range]] = {
    "copy": lambda a: a,
    "add": Range.plus,
    "subtract": lambda a, b: a.plus(Range(-b.high, -b.low)),
    "multiply": Range.times,
    "multiply_add": lambda a, b, c: a.times(b).plus(c),
    "divide": lambda a, b: a.times(Range(1 / b.high, 1 / b.low)) if b.least else ANY,
    "maximum": lambda a, b: Range(*map(max, a, b)),
    "minimum": lambda a, b: Range(*map(min, a, b)),
    "leak": _leaked,
}
# By the names of curves, and of operations on one value.
_FUNCTIONS: dict[str, Callable[[Range], Range]] = {
    **dict.fromkeys(("none", "astype"), lambda x: x),
    **dict.fromkeys(("sigmoid", "hardsigmoid", "softmax"), lambda _: _UNIT),
    **dict.fromkeys(("tanh", "erf", "sin", "cos", "sign"), lambda _: _SIGNED_UNIT),
    **dict.fromkeys(("silu", "hardswish", "gelu", "gelu_tanh"), lambda x: Range(-0.375, max(x.high, 0))),
    "absolute": lambda x: Range(x.least, x.peak),
    "exp": lambda x: Range(*np.exp(x).tolist()),
    "expm1": lambda x: Range(*np.expm1(x).tolist()),
    "log1p": lambda x: Range(*np.log1p(x).tolist()) if x.low > -1 else ANY,
    "normalise": lambda _: Range(-(2.0**15), 2.0**15),  # the root of the most elements that a tensor has
    "sqrt": lambda x: Range(*map(math.sqrt, x.clamped((0, math.inf)))),
    "sum": lambda x: x.times(Range(1, math.inf)),
}


def _through(function: str, x: Range) -> Range:
    return _FUNCTIONS[function](x) if function in _FUNCTIONS else ANY


def _of_type(dtype: np.dtype[Any]) -> Range:
    if dtype.kind in "iu":
        return Range(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return _UNIT if dtype.kind == "b" else HALVES if dtype == np.float16 else ANY


def gain(filters: Filters) -> float:
    """The most that the factors which were folded in can enlarge a layer's results."""
    if filters.output_factors is None:
        return 1
    factors = np.abs(filters.output_factors)
    if factors.max() <= 1:
        return float(factors.max())
    # Batch norm gives a dead filter a huge factor, but its weights are tiny.
    return float(np.minimum(factors, filters.measured(_magnitudes)).max())


def _magnitudes(weight: Array) -> Array:
    sums: Array = np.abs(weight).sum((1, 2, 3))
    return sums


def before_curve(node: Node, known: "Ranges") -> Range:
    """Of arithmetic or a layer."""
    operation, terms = node.operation, [known[x] for x in node.inputs]
    if isinstance(operation, Filtering):
        sums = HALVES.times(Range(0, gain(operation.filters)))
        if operation.filters.output_factors is not None:
            sums = sums.plus(Range.of(operation.filters.bias))
        early = terms[1] if len(terms) > 1 and not operation.epilogue.residual_is_late else _ZERO
        return sums.plus(early).clamped(operation.epilogue.clamp)
    assert isinstance(operation, Arithmetic)
    if is_square(node):
        size = _through("absolute", terms[0])
        terms[:2] = size, size
    return _FORMULAS[operation.formula](*terms).clamped(operation.clamp)


def _of_step(node: Node, known: "Ranges") -> Range:
    operation, terms = node.operation, [known[x] for x in node.inputs]
    if isinstance(operation, Filtering):
        epilogue, y = operation.epilogue, before_curve(node, known)
        y = (
            _leaked(y, Range.of(epilogue.slopes))
            if epilogue.curve == "prelu"
            else _through(epilogue.curve, y)
        )
        if epilogue.scales is not None:
            y = y.times(Range.of(epilogue.scales)).plus(Range.of(epilogue.shifts))
        return y.plus(terms[-1] if epilogue.residual_is_late else _ZERO).clamped(epilogue.last_clamp)
    if isinstance(operation, Arithmetic):
        return _through(operation.curve, before_curve(node, known))
    if isinstance(operation, Pool) or (isinstance(operation, Pad) and is_exact(node)):
        return _hull(terms[0], _ZERO)
    if is_exact(node) or isinstance(operation, Maximum | Mean | Resize):
        return _hull(*terms)
    if isinstance(operation, Normalise) and len(terms) > 1:
        return _through(operation.name, terms[0]).times(terms[1]).plus(terms[2])
    if isinstance(operation, Attention):
        return _hull(terms[2], _ZERO)
    if isinstance(operation, Dequantise):
        return Range(-255, 255).times(Range(0, abs(operation.grid.scale)))
    if origin_of(node) is round_to_halves:
        return HALVES
    return _through(operation.name, terms[0]) if operation and len(terms) == 1 else ANY


def _layers_inputs(graph: Graph) -> set[Node]:
    """The values that reach a layer whole and no smaller."""
    found: set[Node] = set()
    for node in reversed(graph.nodes):
        operation = node.operation
        if isinstance(operation, Filtering):
            factors = operation.filters.input_factors
            if factors is None or np.abs(factors).min() >= 1:
                found.add(node.inputs[0])
        elif node in found and is_exact(node) and not isinstance(operation, Slice | Pool):
            found.update(node.inputs)
    return found


class Ranges(dict[Node, Range]):
    def __init__(self, graph: Graph) -> None:
        self._layers_inputs = _layers_inputs(graph)
        for node in graph.nodes:
            self._enter(node, _of_step(node, self) if node.dtype.kind == "f" else _of_type(node.dtype))

    def __missing__(self, leaf: Node) -> Range:
        self._enter(leaf, _of_type(leaf.dtype) if leaf.values is None else Range.of(leaf.values.real))
        return self[leaf]

    def _enter(self, node: Node, found: Range) -> None:
        self[node] = found.clamped(HALVES) if node in self._layers_inputs else found
