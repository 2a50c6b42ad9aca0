"""Joins a dynamically quantised layer's integer sums to the scaling after them.

First they become the floating-point layer that they stand for, so that its bias, activation and residual
fuse as any layer's do. Then that goes back to integers.
"""

import numpy as np

from ..._checks.arrays import FLOAT32, Floats
from ..._checks.records import replace
from ..._ops.convolution import Convolution
from ..._ops.dynamic import DynamicLayer, grid_of_steps, scale_of, zero_point_of
from ..._ops.moves import Reshape
from ..._ops.products import Dense
from ..._ops.quantised import ByGrid
from ..graph import Graph, Node
from .integers import unflipped
from .patterns import formula_of, origin_of, per_channel

_DEQUANTISE = ByGrid(FLOAT32)


def _scale_times(factor: Node, grid: Node) -> Floats | None:
    """The constant by which `factor` is the grid's scale."""
    pairs = [(factor, Node.constant(np.ones((), FLOAT32)))]
    if formula_of(factor) == "multiply":
        pairs = [(factor.inputs[i], factor.inputs[1 - i]) for i in range(2)]
    return next((k.values for x, k in pairs if origin_of(x) is scale_of and x.inputs[0] is grid), None)


def _scaled_sums(node: Node, cast: Node, factor: Node) -> Node | None:
    if origin_of(cast) is not np.ndarray.astype or cast.shape != node.shape:
        return None
    (given,) = cast.inputs
    sums = given.inputs[0] if isinstance(given.operation, Reshape) else given
    if not isinstance(sums.operation, DynamicLayer):
        return None
    layer, (x, steps) = sums.operation.layer, sums.inputs
    if origin_of(steps) is not grid_of_steps or origin_of(steps.inputs[0]) is not zero_point_of:
        return None
    (grid,), axis = steps.inputs[0].inputs, layer.channel_axis(len(sums.shape))
    if given.shape[: axis + 1] != sums.shape[: axis + 1]:  # a 1-D convolution's reshape keeps the channels
        return None
    constant = _scale_times(factor, grid)
    if constant is None or (scales := per_channel(constant, given.shape, axis)) is None:
        return None
    layer = replace(layer, filters=layer.filters._replace(output_factors=scales))
    y = Node(
        layer, [Node(_DEQUANTISE, [x, grid], x.shape, FLOAT32, sums.name)], sums.shape, FLOAT32, sums.name
    )
    return y if given is sums else node.but(Reshape(node.shape), y)


def _as_floats(node: Node) -> Node | None:
    if formula_of(node) != "multiply":
        return unflipped(node)
    return _scaled_sums(node, *node.inputs) or _scaled_sums(node, *node.inputs[::-1])


def _as_integers(node: Node) -> Node | None:
    layer = node.operation
    if not isinstance(layer, Convolution | Dense) or node.inputs[0].operation != _DEQUANTISE:
        return None
    filters = layer.filters
    if not filters.is_quantised or (
        filters.groups > 1 and filters.weight.shape[1] == 1
    ):  # a stencil is faster
        return None
    return node.but(DynamicLayer(layer, FLOAT32), *node.inputs[0].inputs, *node.inputs[1:])


def scale_sums(graph: Graph) -> Graph:
    return graph.rewritten(_as_floats) if graph.has(DynamicLayer) else graph


def use_dynamic_integers(graph: Graph) -> Graph:
    return graph.rewritten(_as_integers) if graph.has(ByGrid) else graph
