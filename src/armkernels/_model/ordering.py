"""Which nodes the outputs need, and an order in which they can run."""

import heapq
from collections.abc import Container, Sequence

from .model import ModelNode, quoted, reads


def needed_in_order(nodes: Sequence[ModelNode], given: Container[str], outputs: Sequence[str]) -> list[int]:
    """Indices into `nodes`. `given` holds the inputs and weights. A valid order is kept as it is."""
    makers = _makers(nodes, given)
    for name in outputs:
        if name not in makers and name not in given:
            raise ValueError(f"the output {quoted(name)} is no tensor of the model")

    sources: dict[int, set[int]] = {}  # for each needed node, those whose results it reads
    pending = [makers[name] for name in outputs if name in makers]
    while pending:
        index = pending.pop()
        if index not in sources:
            sources[index] = _sources(nodes[index], makers, given)
            pending += sources[index]

    readers: dict[int, list[int]] = {index: [] for index in sources}
    for index, waits_for in sources.items():
        for source in waits_for:
            readers[source].append(index)
    ready = sorted(index for index in sources if not sources[index])
    order = []
    while ready:
        order.append(index := heapq.heappop(ready))
        for reader in readers[index]:
            sources[reader].remove(index)
            if not sources[reader]:
                heapq.heappush(ready, reader)
    if len(order) < len(sources):
        raise ValueError(f"the graph has a cycle through node {quoted(nodes[_on_a_cycle(sources)].name)}")
    return order


def _makers(nodes: Sequence[ModelNode], given: Container[str]) -> dict[str, int]:
    makers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.outputs):
            if name in makers or name in given:
                raise ValueError(f"tensor {quoted(name)} is defined twice, once by node {quoted(node.name)}")
            makers[name] = index
    return makers


def _sources(node: ModelNode, makers: dict[str, int], given: Container[str]) -> set[int]:
    names = reads(node)
    for name in names:
        if name not in makers and name not in given:
            raise ValueError(f"node {quoted(node.name)} reads tensor {quoted(name)}, which is missing")
    return {makers[name] for name in names if name in makers}


def _on_a_cycle(waiting: dict[int, set[int]]) -> int:
    """Every node that still waits does so for another such node, so a walk must come round."""
    index, seen = next(index for index in waiting if waiting[index]), set()
    while index not in seen:
        seen.add(index)
        index = min(waiting[index])
    return index
