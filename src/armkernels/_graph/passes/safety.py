"""Which steps are known to be safe in float16. Any other stays in float32.

Halves serve the body of a network: from its first layer with weights to its last. What comes before and
after keeps float32's range and steps, since there values are pixels and coordinates.
"""

import math
from collections.abc import Callable

import numpy as np

from ..._checks.arrays import FLOAT32, Array
from ..._ops.arithmetic import Arithmetic
from ..._ops.filtering import Filtering
from ..._ops.pooling import Pool
from ..._ops.products import Product
from ..._ops.reductions import Mean
from ..._ops.resize import Resize
from ..._weights.filters import Filters
from ..graph import Graph, Node
from ..rounding import round_to_halves
from .needs import Need, needs
from .patterns import is_exact, origin_of
from .ranges import LARGEST_HALF, Range, Ranges, gain
from .unfusing import with_epilogue_apart, with_scaling_apart

# Of a weight or a constant: Winograd multiplies weights by up to 23, and halves end at 65504.
_LARGEST = 2048
_SMALLEST = 2.0**-11  # of a layer's largest weight: below this, most of the others would be subnormal
_LARGEST_LAST_BIAS = 16  # beyond this it is likely a coordinate
_LONGEST_AVERAGE = 64  # taps that are summed in halves
# How far batch norms and sums may enlarge a value on its way to the next layer. Winograd takes as much.
_ROOM = 32

_FORMULAS = "copy", "add", "subtract", "multiply", "multiply_add", "maximum", "minimum", "leak"
_SATURATING = "sigmoid", "hardsigmoid", "tanh", "erf"
_CURVES = "none", "prelu", "silu", "hardswish", "gelu", "gelu_tanh", *_SATURATING


def _fits(values: Array | None) -> bool:
    peak = Range.of(values).peak
    return peak == 0 or _SMALLEST <= peak <= _LARGEST


def _shrinks(factors: Array | None) -> bool:
    return factors is not None and bool(np.abs(factors).min() < 1)


def _has_half_kernel(node: Node) -> bool:
    operation = node.operation
    if isinstance(operation, Arithmetic):
        return operation.formula in _FORMULAS and operation.curve in _CURVES
    if isinstance(operation, Pool):
        return operation.kind == "max" or math.prod(operation.kernel) <= _LONGEST_AVERAGE
    return isinstance(operation, Mean | Product | Resize) or is_exact(node)


def _keeps_size(node: Node) -> bool:
    """Whether a step's result is, as a rule, about as large as its operands."""
    operation = node.operation
    if not isinstance(operation, Arithmetic):
        return _has_half_kernel(node) and not isinstance(operation, Product)
    scales_down = operation.formula.startswith("multiply") and any(
        _shrinks(x.values) for x in node.inputs[:2]
    )
    return _has_half_kernel(node) and not scales_down and operation.curve not in _SATURATING


def _in_body(graph: Graph) -> set[Node]:
    """The values that lead to a layer."""
    found: set[Node] = set()
    for node in reversed(graph.nodes):
        if isinstance(node.operation, Filtering) or node in found:
            found.update(node.inputs)
    return found


def _with_room(graph: Graph) -> set[Node]:
    """The values that lead to a layer at about their own size. That its input fits speaks for them too."""
    found: set[Node] = set()
    for node in reversed(graph.nodes):
        if isinstance(layer := node.operation, Filtering):
            if not _shrinks(layer.filters.input_factors):
                found.add(node.inputs[0])
            if node in found:
                found.update(node.inputs[1:])
        elif node in found and _keeps_size(node):
            found.update(node.inputs)
    return found


class Choice:
    """`halves` are the safe nodes. `repairs` are for layers that would be, but for what was fused in."""

    def __init__(self, graph: Graph) -> None:
        self.halves: set[Node] = set()
        self.repairs: dict[Node, Callable[[Node], Node]] = {}
        self._ranges = Ranges(graph)
        self._needs = needs(graph, self._ranges)
        self._in_body = _in_body(graph)
        self._has_room = _with_room(graph)
        for node in graph.nodes:
            if node.dtype != FLOAT32 or any(x.dtype != FLOAT32 or 0 in x.shape for x in node.inputs):
                continue
            if isinstance(node.operation, Filtering):
                self._judge_layer(node, node.operation)
            elif self._step_is_safe(node):
                self.halves.add(node)

    def _can_narrow(self, operand: Node) -> bool:
        if operand.values is not None:
            return _fits(operand.values)
        return operand in self.halves or self._ranges[operand].peak <= LARGEST_HALF

    def _result_fits(self, node: Node, may_use_room: bool) -> bool:
        room = _ROOM if may_use_room and node in self._has_room else 1
        return self._ranges[node].peak <= room * LARGEST_HALF

    def _step_is_safe(self, node: Node) -> bool:
        narrow = [x in self.halves for x in node.inputs]
        if origin_of(node) is round_to_halves or (is_exact(node) and all(narrow)):
            return True
        only_adds = self._ranges[node].peak <= sum(self._ranges[x].peak for x in node.inputs)
        return (
            node in self._in_body
            and any(narrow)
            and _has_half_kernel(node)
            and self._needs[node] == Need.NOTHING
            and all(map(self._can_narrow, node.inputs))
            and self._result_fits(node, only_adds)
        )

    def _judge_layer(self, node: Node, layer: Filtering) -> None:
        filters, x = layer.filters, node.inputs[0]
        if self._needs[node] == Need.DIGITS or not self._gains_by_halves(node, layer):
            return
        if x.values is not None and not _fits(x.values):
            return
        if not self._can_scale_by_weights(x, filters.input_factors):
            self.repairs[node] = with_scaling_apart
            return
        if not _weights_fit(filters):
            return
        is_bare = layer.epilogue.is_empty and filters.output_factors is None and len(node.inputs) == 1
        if is_bare or self._epilogue_is_safe(node, layer):
            self.halves.add(node)
        elif _weights_fit(filters._replace(output_factors=None)):
            self.repairs[node] = with_epilogue_apart

    def _can_scale_by_weights(self, x: Node, factors: Array | None) -> bool:
        """Then `x` is narrowed before it is scaled."""
        if factors is None or x in self.halves:
            return True
        return self._can_narrow(x) and Range.of(factors).peak <= _ROOM

    def _gains_by_halves(self, node: Node, layer: Filtering) -> bool:
        may_give_coordinates = node not in self._in_body and (
            len(node.inputs) > 1
            or layer.epilogue.has_late_terms
            or Range.of(layer.filters.bias).peak > _LARGEST_LAST_BIAS
        )
        # Few filters save less than narrowing costs: a detector's expectation over bins, say.
        return not may_give_coordinates and (layer.filters.count >= 4 or node.inputs[0] in self.halves)

    def _epilogue_is_safe(self, node: Node, layer: Filtering) -> bool:
        epilogue, residual = layer.epilogue, node.inputs[1:]
        scales_a_sum_down = residual and not epilogue.residual_is_late and _shrinks(epilogue.scales)
        return (
            epilogue.curve in _CURVES
            and self._needs[node] == Need.NOTHING
            and not scales_a_sum_down
            and all(Range.of(values).peak <= _LARGEST for values in (epilogue.slopes, epilogue.shifts))
            and _fits(epilogue.scales)
            and Range(*epilogue.clamp).least <= _LARGEST
            and all(map(self._can_narrow, residual))
            and gain(layer.filters) <= _ROOM
            and self._result_fits(node, True)
        )


def _weights_fit(filters: Filters) -> bool:
    return Range.of(filters.bias).peak <= _LARGEST and filters.measured(_fits)
