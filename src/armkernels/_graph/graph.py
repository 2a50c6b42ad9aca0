"""A graph is nodes, each an operation and the value that it gives. A pass makes a new graph."""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from .._checks.arrays import Array, Shape
from .._ops.operation import Operation

_serials = itertools.count()


class Node:
    """With no operation, it is a constant if it has values, and otherwise one of the graph's inputs."""

    __slots__ = "dtype", "inputs", "name", "operation", "serial", "shape", "users", "values"

    def __init__(
        self,
        operation: Operation | None,
        inputs: Sequence["Node"],
        shape: Shape,
        dtype: np.dtype[Any],
        name: str = "",
        values: Array | None = None,
    ) -> None:
        self.operation, self.inputs, self.shape, self.dtype = operation, tuple(inputs), shape, dtype
        self.name, self.values = name, values
        self.serial = next(_serials)  # nodes run in the order in which they were made
        self.users = 1  # during a pass: how often the value is read or returned

    @classmethod
    def constant(cls, values: Array) -> "Node":
        return cls(None, (), values.shape, values.dtype, values=values)

    def but(self, operation: Operation, *inputs: "Node", name: str | None = None) -> "Node":
        """Another way to a value of this shape and type."""
        return Node(operation, inputs, self.shape, self.dtype, name or self.name)

    @property
    def number(self) -> float | None:
        """Its value, if it is one finite constant."""
        if self.values is None or self.values.size != 1:
            return None
        number = float(self.values.item())
        return number if number - number == 0 else None


class Graph:
    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node]) -> None:
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)
        self.uses = Counter(outputs)
        pending = list(self.uses)
        while pending:
            for node in pending.pop().inputs:
                if node in self.uses:
                    self.uses[node] += 1
                else:
                    self.uses[node] = 1
                    pending.append(node)
        self.nodes = sorted((node for node in self.uses if node.operation), key=attrgetter("serial"))

    def has(self, kind: type[Operation]) -> bool:
        return any(isinstance(node.operation, kind) for node in self.nodes)

    def rewritten(self, rule: Callable[[Node], Node | None]) -> "Graph":
        """Offers each node to the rule, after its inputs. The rule returns an equal value, or None."""
        new: dict[Node, Node] = {}
        for old in self.nodes:
            node = old
            if new:  # from the first change on, all are made anew, so that they stay in order
                node = Node(
                    old.operation, tuple(map(new.get, old.inputs, old.inputs)), old.shape, old.dtype, old.name
                )
            node.users = self.uses[old]
            better = rule(node) or node
            # An earlier value that stands in for this one gains its users.
            better.users = node.users if better.serial >= node.serial else better.users + node.users - 1
            if better is not old:
                new[old] = better
        return Graph(self.inputs, [new.get(node, node) for node in self.outputs]) if new else self
