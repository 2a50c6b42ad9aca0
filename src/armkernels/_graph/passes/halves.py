"""Chooses the values that are float16, and converts between them and the rest.

Halves serve the body of a network: from its first layer with weights to its last. What comes before and
after keeps float32's range and steps, since there values are pixels and coordinates.
"""

import math
from dataclasses import replace

import numpy as np

from ..._checks.arrays import FLOAT32, Array
from ..._ops.arithmetic import Arithmetic, Convert
from ..._ops.conv import Convolution
from ..._ops.filtering import Filtering
from ..._ops.moves import Concatenate, Rearrangement
from ..._ops.pad import Pad
from ..._ops.pooling import Pool
from ..._ops.products import Product
from ..._ops.reductions import Mean
from ..._ops.resize import Resize
from ..graph import Graph, Node

HALF = np.dtype(np.float16)
# Of a weight or a constant: Winograd multiplies weights by up to 23, and halves end at 65504.
_LARGEST = 2048
_SMALLEST = 2.0**-11  # of a layer's largest weight: below this, most of the others would be subnormal
_LARGEST_LAST_BIAS = 16  # beyond this it is likely a coordinate
_WIDE_CURVES = "log", "exp"
_LONGEST_AVERAGE = 64  # taps that are summed in halves


def _peak(values: Array | None) -> float:
    """NaN if there is one."""
    return 0 if values is None or not values.size else float(np.maximum(values.max(), -values.min()))


def _fits(values: Array | None) -> bool:
    peak = _peak(values)
    return peak == 0 or _SMALLEST <= peak <= _LARGEST


def _layer_suits(node: Node, operation: Filtering, is_last: bool, input_is_half: bool) -> bool:
    filters, epilogue = operation.filters, operation.epilogue
    if is_last and (
        len(node.inputs) > 1 or epilogue.has_late_terms or _peak(filters.bias) > _LARGEST_LAST_BIAS
    ):
        return False
    if filters.count < 4 and not input_is_half:  # nothing to gain: a detector's expectation over bins, say
        return False
    small = all(_peak(values) <= _LARGEST for values in (filters.bias, epilogue.slopes, epilogue.shifts))
    constants = all(_fits(x.values) for x in node.inputs)
    return (
        small
        and constants
        and epilogue.curve not in _WIDE_CURVES
        and _fits(epilogue.scales)
        and _fits(filters.values())
    )


def _is_exact(node: Node) -> bool:
    """Whether it only moves values, or picks among them."""
    operation = node.operation
    return (
        isinstance(operation, Rearrangement | Concatenate)
        or (isinstance(operation, Pad) and (operation.border != "constant" or not any(operation.fill)))
        or (isinstance(operation, Pool) and operation.kind == "max")
        or (isinstance(operation, Resize) and not operation.bilinear)
    )


def _has_half_kernel(node: Node) -> bool:
    operation = node.operation
    if isinstance(operation, Arithmetic):  # a quotient or a square may be a variance on its way
        squares = operation.formula.startswith("multiply") and node.inputs[0] is node.inputs[1]
        return not (squares or operation.formula == "divide" or operation.curve in _WIDE_CURVES)
    if isinstance(operation, Pool):
        return operation.kind == "max" or math.prod(operation.kernel) <= _LONGEST_AVERAGE
    return isinstance(operation, Mean | Product | Resize) or _is_exact(node)


def _choose(graph: Graph) -> set[Node]:
    feeds_a_layer: set[Node] = set()
    for node in reversed(graph.nodes):
        if isinstance(node.operation, Filtering) or node in feeds_a_layer:
            feeds_a_layer.update(node.inputs)
    halves: set[Node] = set()
    for node in graph.nodes:
        if node.dtype != FLOAT32 or any(x.dtype != FLOAT32 or 0 in x.shape for x in node.inputs):
            continue
        narrow = [x in halves for x in node.inputs if x.values is None]
        if isinstance(node.operation, Filtering):
            suits = _layer_suits(node, node.operation, node not in feeds_a_layer, node.inputs[0] in halves)
        elif _is_exact(node) and all(x in halves for x in node.inputs):
            suits = True
        else:
            constants = all(_fits(x.values) for x in node.inputs)
            suits = node in feeds_a_layer and any(narrow) and constants and _has_half_kernel(node)
        if suits:
            halves.add(node)
    return halves


def use_halves(graph: Graph) -> Graph:
    halves = _choose(graph)
    if not halves:
        return graph
    wanted_narrow = {x for node in halves for x in node.inputs}
    versions: dict[tuple[Node, bool], Node] = {}  # of an old value, by whether they are halves

    def version(old: Node, narrow: bool) -> Node:
        if (old, narrow) not in versions:
            other = versions.get((old, not narrow), old)
            dtype = HALF if narrow else old.dtype
            if other.dtype == dtype:
                return other
            converted = None if other.values is None else Node.constant(other.values.astype(dtype))
            versions[old, narrow] = converted or Node(Convert(dtype), [other], old.shape, dtype, old.name)
        return versions[old, narrow]

    for node in graph.nodes:
        operation, narrow = node.operation, node in halves
        # A convolution converts as it reads and writes, so the two ends need no step of their own.
        joins = narrow and isinstance(operation, Convolution) and max(operation.dilation) == 1
        reads_wide = joins and node.inputs[0] not in halves and graph.uses[node.inputs[0]] == 1
        inputs = [version(x, narrow and not (reads_wide and i == 0)) for i, x in enumerate(node.inputs)]
        if narrow and isinstance(operation, Convolution):
            operation = replace(operation, filters=operation.filters._replace(dtype=HALF))
        elif narrow and isinstance(operation, Pad):
            operation = replace(operation, fill=bytes(HALF.itemsize))
        stored_narrow = narrow and (not joins or node in wanted_narrow)
        versions[node, stored_narrow] = Node(
            operation, inputs, node.shape, HALF if stored_narrow else node.dtype, node.name
        )
    return Graph(graph.inputs, [version(node, False) for node in graph.outputs])
