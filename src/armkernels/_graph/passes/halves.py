"""Makes the safe steps float16, and converts between them and the rest."""

import numpy as np

from ..._checks.records import replace
from ..._ops.arithmetic import Convert
from ..._ops.convolution import Convolution
from ..._ops.pad import Pad
from ..graph import Graph, Node
from ..rounding import round_to_halves
from .patterns import origin_of
from .safety import Choice

HALF = np.dtype(np.float16)


def _repaired(graph: Graph, choice: Choice) -> Graph:
    repairs = map(choice.repairs.get, graph.nodes)
    return graph.rewritten(lambda node: repair(node) if (repair := next(repairs)) else None)


def use_halves(graph: Graph) -> Graph:
    while (choice := Choice(graph)).repairs:  # each takes something out of a layer, so they come to an end
        graph = _repaired(graph, choice)
    halves = choice.halves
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
        if narrow and origin_of(node) is round_to_halves:
            versions[node, True] = version(node.inputs[0], True)
            continue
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
