"""Takes what was fused out of a layer again, so that it can run in another precision."""

import numpy as np

from ..._checks.arrays import Array
from ..._checks.records import replace
from ..._ops.arithmetic import Arithmetic
from ..._ops.filtering import Filtering
from ..._weights.epilogue import NOTHING, OPEN
from ..graph import Node


def _arithmetic(layer: Node, operation: Arithmetic, x: Node, *terms: Node | Array | None) -> Node:
    """The arrays among the terms have a value for each channel."""
    assert isinstance(layer.operation, Filtering)
    later_axes = len(x.shape) - 1 - layer.operation.channel_axis(len(x.shape)) % len(x.shape)
    operands = [
        term if isinstance(term, Node) else Node.constant(np.reshape(term, (-1, *[1] * later_axes)))
        for term in terms
        if term is not None
    ]
    return Node(operation, [x, *operands], x.shape, x.dtype, layer.name)


def with_scaling_apart(node: Node) -> Node:
    """The layer, after a step that scales its input."""
    operation = node.operation
    assert isinstance(operation, Filtering)
    scaled = _arithmetic(node, Arithmetic("multiply"), node.inputs[0], operation.filters.input_factors)
    filters = operation.filters._replace(input_factors=None)
    return node.but(replace(operation, filters=filters), scaled, *node.inputs[1:])


def with_epilogue_apart(node: Node) -> Node:
    """The layer's bare sums, and then a step for each thing that was done to them."""
    operation, (x, *residual) = node.operation, node.inputs
    assert isinstance(operation, Filtering)
    filters, epilogue = operation.filters, operation.epilogue
    factors, bias = filters.output_factors, filters.bias
    if factors is not None:
        filters = filters._replace(output_factors=None, bias=np.zeros_like(bias))
    y = node.but(replace(operation, filters=filters, epilogue=NOTHING), x)
    leaks = epilogue.curve == "prelu"
    activation = Arithmetic("copy", epilogue.clamp, "none" if leaks else epilogue.curve)
    steps: list[tuple[object, Arithmetic, list[Node] | list[Array | None]]] = [
        (factors is not None, Arithmetic("multiply_add"), [factors, bias]),
        (residual and not epilogue.residual_is_late, Arithmetic("add"), residual),
        (not activation.is_bare, activation, []),
        (leaks, Arithmetic("leak"), [epilogue.slopes]),
        (epilogue.scales is not None, Arithmetic("multiply_add"), [epilogue.scales, epilogue.shifts]),
        (epilogue.residual_is_late, Arithmetic("add"), residual),
        (epilogue.last_clamp != OPEN, Arithmetic("copy", epilogue.last_clamp), []),
    ]
    for applies, step, terms in steps:
        if applies:
            y = _arithmetic(node, step, y, *terms)
    return y
