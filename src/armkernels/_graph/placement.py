"""Lowers a graph: gives each value a view, and collects the steps that fill them.

A value's layout follows its operation's liking and its inputs', so convolutions keep channels last whatever
the function's own layout. Slices, transposes and most reshapes are views. A value that is returned or
concatenated is written straight to where it is wanted.
"""

from .._ops.arithmetic import Arithmetic, Convert
from .._ops.moves import Concatenate, Rearrangement
from .._ops.operation import Lowering
from .._program import AnyStep, Label, Order, View
from .graph import Graph, Node


def _innermost(view: View, order: Order) -> list[int]:
    return [axis for axis in order if view.shape[axis] > 1][-1:]


def _joins_copies(node: Node) -> bool:
    """Whether it is a concatenation in which no part is written in place, as of a detector's reshaped heads."""
    is_joined = isinstance(node.operation, Concatenate)
    return is_joined and all(isinstance(x.operation, Rearrangement) for x in node.inputs)


class _Placement:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.views = {
            node: View.new(node.shape, node.dtype, array=i) for i, node in enumerate(graph.inputs, 1)
        }
        first = len(graph.inputs) + 1
        self.results = [
            View.new(node.shape, node.dtype, array=i) for i, node in enumerate(graph.outputs, first)
        ]
        self.returned = dict(zip(graph.outputs, self.results, strict=True))
        self.joined: dict[Node, tuple[Node, int]] = {}  # the value whose memory one shares, and where
        for node in graph.nodes:
            if isinstance(node.operation, Concatenate):
                start = 0
                for part in node.inputs:
                    self.joined.setdefault(part, (node, start))
                    start += part.shape[node.operation.axis]

        # The values that become part of a result, through steps that keep their order.
        self.nearly_returned = set(graph.outputs)
        for node in reversed(graph.nodes):
            if node in self.nearly_returned and isinstance(
                node.operation, Concatenate | Arithmetic | Convert
            ):
                own = [x for x in node.inputs if graph.uses[x] == 1]
                self.nearly_returned.update(own)
                is_activation = isinstance(node.operation, Arithmetic) and len(node.inputs) == len(own) == 1
                if is_activation and (_joins_copies(own[0]) or isinstance(own[0].operation, Convert)):
                    self.joined[own[0]] = node, 0  # so it works in place

    def order(self, node: Node, inputs: list[View]) -> Order | None:
        """What must be copied anyway goes straight into the results' order."""
        assert node.operation
        is_free = _joins_copies(node) and node in self.nearly_returned
        return None if is_free else node.operation.order(inputs, node.shape)

    def view(self, node: Node) -> View:
        if node not in self.views:
            assert node.values is not None
            self.views[node] = View.of_constant(node.values)
        return self.views[node]

    def home(self, node: Node, order: Order | None) -> View:
        """Where to write a value that would like `order`.

        A concatenation is laid out as its first part likes.
        """
        path = [node]
        while path[-1] not in self.views and path[-1] not in self.returned and path[-1] in self.joined:
            path.append(self.joined[path[-1]][0])
        for value in reversed(path):
            if value not in self.views:
                self.views[value] = self._choose(value, order or tuple(range(len(node.shape))))
        return self.views[node]

    def _choose(self, node: Node, order: Order) -> View:
        wanted = self.returned.get(node)
        if wanted is None and node in self.joined:
            whole, start = self.joined[node]
            wanted = self.views[whole]
            if isinstance(whole.operation, Concatenate):
                wanted = wanted.slice(whole.operation.axis, start, node.shape[whole.operation.axis])
        # A value with other readers is not put in a layout that would slow them.
        if wanted and (
            self.graph.uses[node] == 1 or _innermost(wanted, wanted.order) == _innermost(wanted, order)
        ):
            return wanted
        return View.new(node.shape, node.dtype, order)


def lower(graph: Graph, threads: int) -> tuple[list[AnyStep], list[Label]]:
    """The steps, and for each the node that it serves."""
    places, into = _Placement(graph), Lowering(threads)
    labels: list[Label] = []

    def label(node: Node, operation: str) -> None:
        labels.extend([Label(node.name, operation, node.shape)] * (len(into.steps) - len(labels)))

    for node in graph.nodes:
        operation, inputs = node.operation, [places.view(x) for x in node.inputs]
        assert operation
        if isinstance(operation, Rearrangement):
            places.views[node] = operation.view(into, inputs[0])
        else:
            into.lower(operation, inputs, places.home(node, places.order(node, inputs)))
        label(node, operation.name)
    for node, result in zip(graph.outputs, places.results, strict=True):
        if places.view(node) != result:
            into.copy(places.view(node), result)
            label(node, "output")
    return into.steps, labels
