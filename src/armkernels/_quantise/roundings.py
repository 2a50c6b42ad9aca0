"""Which nodes of a model can run in integers, and what must be rounded if they do.

A rounding is the name of a tensor or a weight. A node runs in integers only if all of its own are made.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

_LAYERS = {"Conv", "Gemm", "MatMul"}
_BETWEEN_LAYERS = {"Add", "Sub", "Mul", "Concat", "AveragePool", "GlobalAveragePool", "ReduceMean"}
_CLAMPS = {"Relu", "Clip"}
# Their results keep their operand's grid.
_MOVES = {"Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze", "Slice", "Split", "MaxPool", "Resize"}
# Any chain of these from one tensor becomes a table, so nothing inside it is rounded.
_POINTWISE = _CLAMPS | {"Add", "Sub", "Mul", "Div", "Neg", "Abs", "Erf", "Exp", "Tanh", "Sigmoid", "Softplus"}
_POINTWISE |= {"HardSigmoid", "HardSwish", "LeakyRelu", "Elu", "Selu", "Gelu", "Mish", "Swish"}
# After these, the least change can swap whole rows of a result.
_CHOICES = {"TopK", "ArgMax", "ArgMin", "NonMaxSuppression", "NonZero"}
_PRODUCTS_A_VALUE = 16  # a Pi 4 does about so many while a value comes from DRAM, or goes there


def _reads(node: Any) -> list[str]:
    """With all that its subgraphs read."""
    graphs = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    return [*filter(None, node.input), *(name for g in graphs for inner in g.node for name in _reads(inner))]


class Roundings:
    """`graph` is sorted and its nodes have names. `floats` are the float32 tensors that vary."""

    def __init__(self, graph: Any, floats: Collection[str]) -> None:
        self.nodes, self._floats = list(graph.node), floats
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        outputs = [output.name for output in graph.output]
        self._readers = Counter([*outputs, *(name for node in self.nodes for name in _reads(node))])
        self.judged, chosen = self._before_choices(outputs)
        self.layers: dict[str, Any] = {}
        self.of_node: dict[str, list[str]] = {}  # for the nodes that compute in integers
        self.origin: dict[str, str] = {}  # what a pointwise function's result is a function of
        self.grid: dict[str, str] = {}  # the rounding that a tensor shares, where it has none of its own
        self._followers: dict[str, str] = {}  # moves and fused clamps, with the rounding that they go by
        self._clamps = {
            node.input[0]: node
            for node in self.nodes
            if node.op_type in _CLAMPS and self._readers[node.input[0]] == 1 and self._has_fixed_terms(node)
        }
        for node in self.nodes:
            if (
                node.name not in chosen
                and node.name not in self._followers
                and node.domain in ("", "ai.onnx")
            ):
                self._classify(node)

    def _before_choices(self, outputs: list[str]) -> tuple[list[str], set[str]]:
        """The tensors to judge a model by, and the nodes that come of a choice."""
        chosen, results, judged = set(), set[str](), []
        for node in self.nodes:
            reads = _reads(node)
            if results.intersection(reads) or (node.op_type in _CHOICES and self._varying(node)):
                chosen.add(node.name)
                results.update(node.output)
                judged += [name for name in reads if name in self._floats]
        return [name for name in dict.fromkeys([*outputs, *judged]) if name not in results], chosen

    def _varying(self, node: Any) -> list[str]:
        return [name for name in node.input if name in self._floats]

    def _has_fixed_terms(self, node: Any) -> bool:
        return all(name in self.constants for name in node.input[1:] if name)

    def _classify(self, node: Any) -> None:
        kind, varying, result = node.op_type, self._varying(node), node.output[0]
        if not varying or result not in self._floats:
            return
        origins = {self.origin.get(name, name) for name in varying}
        others = [self.constants.get(name) for name in node.input if name and name not in varying]
        if kind in _POINTWISE and len(origins) == 1 and all(c and set(c.dims) <= {1} for c in others):
            self.origin[result] = origins.pop()
        elif kind in _MOVES and varying == node.input[:1]:
            if all(each.s in (b"", b"nearest") for each in node.attribute if each.name == "mode"):
                self._followers[node.name] = shared = self.grid.get(varying[0], varying[0])
                self.grid |= dict.fromkeys(node.output, shared)
        elif (kind in _LAYERS and self._has_fixed_terms(node)) or (
            kind in _BETWEEN_LAYERS and (not others or kind == "ReduceMean")
        ):
            if clamp := self._clamps.get(result):
                self._followers[clamp.name] = self.grid[result] = clamp.output[0]
            self.of_node[node.name] = [self.grid.get(name, name) for name in (*varying, result)]
            if kind in _LAYERS:
                self.layers[node.name] = node
                self.of_node[node.name].insert(1, node.input[1])

    def sole_functions(self) -> dict[str, str]:
        """Tensors that matter only through one pointwise function, with its result, which is rounded too."""
        inside = Counter(name for node in self.nodes if node.output[0] in self.origin for name in node.input)
        ends = [name for name in self.origin if self._readers[name] > inside[name]]
        counts, rounded = Counter(self.origin[end] for end in ends), self.made_by(self.in_integers(()))
        return {
            x: end
            for end in ends
            if counts[x := self.origin[end]] == 1 and self._readers[x] == inside[x] and end in rounded
        }

    def in_integers(self, spared: Collection[str]) -> list[str]:
        """The nodes that compute in integers, if the roundings in `spared` are not made.

        Those that aren't layers do so only on a path of integers from one layer to another.
        """
        able = {name for name, own in self.of_node.items() if not any(each in spared for each in own)}

        def reached(edges: Iterable[tuple[Any, Iterable[str], Iterable[str]]]) -> set[str]:
            nodes, tensors = set(), set[str]()
            for node, sources, targets in edges:
                passes = node.name in able or node.name in self._followers or node.output[0] in self.origin
                if passes and (node.name in self.layers or tensors.intersection(sources)):
                    nodes.add(node.name)
                    tensors.update(targets)
            return nodes

        after = reached((node, node.input, node.output) for node in self.nodes)
        before = reached((node, node.output, node.input) for node in reversed(self.nodes))
        return [name for name in self.of_node if name in able and name in after and name in before]

    def made_by(self, nodes: Iterable[str]) -> list[str]:
        """In the graph's order."""
        return list(dict.fromkeys(each for name in nodes for each in self.of_node[name]))

    def with_followers(self, nodes: list[str]) -> list[str]:
        made = set(self.made_by(nodes))
        return [*nodes, *(name for name, rounding in self._followers.items() if rounding in made)]

    def channel_axis(self, layer: Any) -> int:
        """That of its weight along which the scales lie."""
        transposed = any(each.name == "transB" and each.i for each in layer.attribute)
        return 0 if layer.op_type == "Conv" or transposed else len(self.constants[layer.input[1]].dims) - 1

    def work(self, sizes: Mapping[str, int]) -> dict[str, float]:
        """Each layer's time, roughly, counted in products."""
        times = {}
        for name, layer in self.layers.items():
            dims, results = self.constants[layer.input[1]].dims, sizes[layer.output[0]]
            weights = math.prod(dims)
            products = results * weights / dims[self.channel_axis(layer)]
            times[name] = products + _PRODUCTS_A_VALUE * (weights + results)
        return times
