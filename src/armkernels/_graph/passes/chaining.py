"""Finds runs of convolutions and pools, and makes chains of those parts that the cost model favours."""

from typing import Any

import numpy as np

from ..._ops.chain import Chain
from ..._ops.filtering import Filtering
from ..._ops.windows import Sliding
from ..._planner import Machine, this_machine
from ..._planner.chains import ChainBlocking, Link, can_follow, split_into_chains
from ..._planner.geometry import Images
from ..graph import Graph, Node


def _element(node: Node) -> np.dtype[Any]:
    filters = node.operation.filters if isinstance(node.operation, Filtering) else None
    return node.dtype if filters is None or filters.dtype is None else filters.dtype


def _link(node: Node, machine: Machine) -> Link | None:
    operation = node.operation
    if (
        not isinstance(operation, Sliding)
        or _element(node) != node.dtype
        or 0 in node.shape
        or 0 in node.inputs[0].shape
    ):
        return None
    source, result = (
        Images.dense(*Images.of(n.shape, operation.channels_last)[:4], True) for n in (node.inputs[0], node)
    )
    problem = operation.problem(source, result)
    return Link(problem, operation.method(problem)) if operation.can_link(problem, machine) else None


def _runs(graph: Graph, threads: int) -> list[list[tuple[Node, Link]]]:
    """In a run, each value is read by the next layer alone."""
    runs: dict[Node, list[tuple[Node, Link]]] = {}  # by their last nodes
    for node in graph.nodes:
        if isinstance(node.operation, Sliding) and (
            link := _link(node, this_machine(threads, _element(node)))
        ):
            x = node.inputs[0]
            alike = (
                x.dtype == node.dtype
                and getattr(x.operation, "channels_last", None) == node.operation.channels_last
            )
            runs[node] = (
                runs.pop(x) if x in runs and graph.uses[x] == 1 and alike and can_follow(link.problem) else []
            )
            runs[node].append((node, link))
    return [run for run in runs.values() if len(run) > 1]


def chain(graph: Graph, threads: int) -> Graph:
    found: dict[Node, tuple[int, ChainBlocking]] = {}  # by their last nodes
    for run in _runs(graph, threads):
        nodes, links = zip(*run, strict=True)
        for start, end, plan in split_into_chains(links, this_machine(threads, nodes[0].dtype)):
            found[nodes[end - 1]] = end - start, plan
    if not found:
        return graph
    originals = iter(graph.nodes)

    def join(node: Node) -> Node | None:
        if not (choice := found.get(next(originals))):
            return None
        nodes = [node]
        while len(nodes) < choice[0]:
            nodes.insert(0, nodes[0].inputs[0])
        links = tuple(n.operation for n in nodes if isinstance(n.operation, Sliding))
        operation = Chain(
            links, tuple(n.shape for n in nodes), tuple(len(n.inputs) > 1 for n in nodes), choice[1]
        )
        residuals = [residual for n in nodes for residual in n.inputs[1:]]
        return node.but(
            operation, nodes[0].inputs[0], *residuals, name=" + ".join(dict.fromkeys(n.name for n in nodes))
        )

    return graph.rewritten(join)
