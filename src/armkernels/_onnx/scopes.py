"""Does away with scopes: gives each tensor a name of its own, gathers all weights, and inlines functions."""

import itertools
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._model.model import FLOAT16, OLDEST_OPSET, ModelNode, Subgraph, printable, quoted, reads
from .._model.operators import TABLE
from .._model.ordering import needed_in_order
from .functions import GRAPH, OWN_DOMAINS, Functions, check_nesting, operator_name
from .protobuf import Message, text
from .tensors import element_type, is_sparse

_TENSOR, _SPARSE_TENSOR = 4, 11  # AttributeProto.AttributeType


class _Scope(NamedTuple):
    names: ChainMap[str, str]  # from the file's to the model's
    arguments: Mapping[str, Message]  # the attributes of the function that this is in
    opset: int
    prefix: str  # of the nodes' names
    depth: int


class Flattener:
    """Its nodes' attributes are still messages, except for subgraphs: only needed nodes are read."""

    def __init__(self, proto: Message, opset: int) -> None:
        self.weights: dict[str, Message] = {}
        self.halves: set[str] = set()  # the inputs, weights and filled tensors that are stored in float16
        self._functions, self._opset = Functions(proto), opset
        self._taken, self._numbers = {""}, itertools.count(1)

    def main_graph(self, graph: Message, outputs: Sequence[str]) -> list[ModelNode]:
        """All its nodes, in the file's order. Its tensors keep their names."""
        names = {name: name for name in (*_defined_in(graph), *outputs)}
        self._taken.update(names)
        return self._graph_nodes(graph, _Scope(ChainMap(names), {}, self._opset, "", 0))

    def _new_name(self, name: str) -> str:
        unique = name = printable(name)
        while unique in self._taken:
            unique = f"{name}#{next(self._numbers)}"
        self._taken.add(unique)
        return unique

    def _renamed(self, names: Sequence[Any], scope: _Scope) -> tuple[str, ...]:
        """A tensor that is missing gets a name that nothing makes."""
        innermost = scope.names.maps[0]  # which is much quicker to search than the chain
        return tuple([(name and innermost.get(name)) or self._sought(text(name), scope) for name in names[:]])

    def _sought(self, name: str, scope: _Scope) -> str:
        if name and name not in scope.names:
            scope.names[name] = self._new_name(name)
        return name and scope.names[name]

    def _add_weight(self, name: str, tensor: Message) -> None:
        self.weights[name] = tensor
        if element_type(tensor) == FLOAT16:
            self.halves.add(name)

    def _graph_nodes(self, graph: Message, scope: _Scope) -> list[ModelNode]:
        for name, tensor in weights_of(graph).items():
            self._add_weight(scope.names[name], tensor)
        inputs = by_name(graph.input, "input")
        self.halves.update(scope.names[name] for name, value in inputs.items() if _type(value)[0] == FLOAT16)
        return list(self._nodes(graph.node, scope, set(inputs)))

    def _subgraph(self, graph: Message, outer: _Scope) -> Subgraph:
        own = {name: self._new_name(name) for name in dict.fromkeys(_defined_in(graph))}
        scope = outer._replace(names=outer.names.new_child(own), depth=outer.depth + 1)
        nodes = self._graph_nodes(graph, scope)
        inputs, outputs = (
            self._renamed([v.name for v in values], scope) for values in (graph.input, graph.output)
        )
        # Whether the outer tensors exist is found when the outer graph is ordered.
        used = {*outputs, *(name for node in nodes for name in reads(node))}
        given = used.difference([""], *(node.outputs for node in nodes))
        given.update(name for name in own.values() if name in self.weights)
        order = needed_in_order(nodes, given.union(inputs), outputs)
        # Older files list their weights among the inputs.
        inputs = tuple(name for name in inputs if name not in self.weights)
        return Subgraph(inputs, outputs, tuple(nodes[index] for index in order))

    def _nodes(
        self, messages: Iterable[Message], scope: _Scope, graph_inputs: set[str]
    ) -> Iterator[ModelNode]:
        check_nesting(scope.depth)
        for message in messages:
            operator, made = operator_name(message.domain, message.op_type), message.output[:]
            name = scope.prefix + printable(text(message.name or next(filter(None, made), operator)))
            inputs, outputs = self._renamed(message.input, scope), self._renamed(made, scope)
            if twice := graph_inputs.intersection(map(text, made)):
                raise ValueError(f"tensor {quoted(min(twice))} is defined twice, once by node {quoted(name)}")
            node = ModelNode(name, operator, inputs, outputs, _attributes(message, scope.arguments))
            if (function := self._functions.called_by(message)) is not None:
                yield from self._inlined(function, node, scope)
            # Half of an exported graph may be constants, which are quicker to take as weights than to run.
            elif (tensor := _held_tensor(node)) is not None and outputs[0] not in self.weights:
                self._add_weight(outputs[0], tensor)
            else:
                yield self._completed(node, scope)

    def _completed(self, node: ModelNode, scope: _Scope) -> ModelNode:
        versions = () if scope.opset == self._opset else TABLE.get(node.operator, ())
        if any((v.since <= scope.opset) != (v.since <= self._opset) for v in versions):
            raise ValueError(
                f"node {quoted(node.name)} is in a function of opset {scope.opset}, "
                f"where {node.operator} differs from that of the model's opset {self._opset}"
            )
        for name, attribute in list(node.attributes.items()):
            if attribute.type == GRAPH:
                graph = attribute.g
                node.attributes[name] = self._subgraph(graph, scope)
                if node.operator in ("Loop", "Scan"):
                    node.attributes["output_types"] = tuple(map(_type, graph.output))
                if node.operator == "Loop":
                    node.attributes["input_types"] = tuple(map(_type, graph.input[:2]))
            elif node.operator == "ConstantOfShape" and attribute.t.data_type == FLOAT16:
                self.halves.update(filter(None, node.outputs))
        return node

    def _inlined(self, function: Message, call: ModelNode, outer: _Scope) -> Iterator[ModelNode]:
        where = f"node {quoted(call.name)} calls function {quoted(call.operator)}"
        if len(call.inputs) > len(function.input) or len(call.outputs) > len(function.output):
            raise ValueError(f"{where} with too many inputs or outputs")
        arguments = {text(a.name): a for a in getattr(function, "attribute_proto", ())} | call.attributes
        if any(argument.type == GRAPH for argument in arguments.values()):
            raise ValueError(f"{where} with a graph as an attribute, which is not supported")
        names = dict(itertools.zip_longest(map(text, function.input), call.inputs, fillvalue=""))
        inputs, made = set(names) - {""}, dict.fromkeys(_made_by(function.node))
        for inner, result in zip(map(text, function.output), call.outputs, strict=False):
            if result and inner in names:  # an input, or an output for the second time
                yield ModelNode(call.name, "Identity", (names[inner],), (result,), {})
            elif result and inner not in made:
                raise ValueError(f"{where}, which never makes its output {quoted(inner)}")
            elif result:
                names[inner] = result
        names.update({name: self._new_name(name) for name in made if name not in names})
        versions = [entry.version for entry in function.opset_import if entry.domain in OWN_DOMAINS]
        opset = max(*versions, OLDEST_OPSET) if versions else self._opset
        scope = _Scope(ChainMap(names), arguments, opset, f"{printable(call.name)}/", outer.depth + 1)
        yield from self._nodes(function.node, scope, inputs)


def by_name(messages: Iterable[Message], kind: str) -> dict[str, Message]:
    found = {}
    for message in messages:
        name = text(message.values.name if is_sparse(message) else message.name)
        if not name or name in found:
            raise ValueError(f"{kind} {quoted(name)} {'is defined twice' if name else 'has no name'}")
        found[name] = message
    return found


def weights_of(graph: Message) -> dict[str, Message]:
    return by_name([*graph.initializer, *graph.sparse_initializer], "weight")


def _made_by(nodes: Iterable[Message]) -> Iterator[str]:
    return (text(name) for node in nodes for name in node.output[:] if name)


def _defined_in(graph: Message) -> tuple[str, ...]:
    return (*by_name(graph.input, "input"), *weights_of(graph), *_made_by(graph.node))


def _attributes(node: Message, arguments: Mapping[str, Message]) -> dict[str, Any]:
    """One that refers to an argument which the call leaves out is left out too."""
    found = {
        text(a.name): arguments.get(text(a.ref_attr_name)) if a.ref_attr_name else a
        for a in node.attribute[:]
    }
    return {name: attribute for name, attribute in found.items() if attribute is not None}


def _held_tensor(node: ModelNode) -> Message | None:
    if node.operator == "Constant" and len(node.attributes) == len(node.outputs) == 1 and node.outputs[0]:
        ((name, attribute),) = node.attributes.items()
        if (name, attribute.type) == ("value", _TENSOR):
            return attribute.t
        if (name, attribute.type) == ("sparse_value", _SPARSE_TENSOR):
            return attribute.sparse_tensor
    return None


def _type(value: Message) -> tuple[int, ...]:
    """The element type and then the sizes, with 0 for whatever the file leaves open."""
    tensor = value.type.tensor_type
    return tensor.elem_type, *(max(size.dim_value, 0) for size in tensor.shape.dim)
