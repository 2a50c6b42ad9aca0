"""Tells the casts that narrow a tensor to float16, and so must round, from those that don't.

Inside a network, float32 stands for the file's float16. So the file's own types are followed here, once.
"""

from collections.abc import Iterable, Iterator

from .._model.model import FLOAT, FLOAT16, ModelNode, Subgraph, passed_out, subgraphs, with_subgraphs

# A result has the type of the node's first input, but for these.
_TYPED_BY = {"CastLike": 1, "DequantizeLinear": 1, "OneHot": 2, "RMSNormalization": 1, "Where": 1}
_NEVER_HALVES = """
    ArgMax ArgMin Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Multinomial NonZero
    QuantizeLinear SequenceLength Shape Size
""".split()  # noqa: SIM905
_TYPE_ATTRIBUTES = "to", "dtype", "output_dtype", "output_datatype"


def _gives_halves(node: ModelNode, halves: set[str]) -> bool:
    for name in _TYPE_ATTRIBUTES:
        if named := node.attributes.get(name):
            return bool(named == FLOAT16)
    like = node.inputs[_TYPED_BY.get(node.operator, 0)] if node.inputs else ""
    return like in halves and node.operator not in _NEVER_HALVES


def with_plain_casts(nodes: Iterable[ModelNode], halves: set[str]) -> Iterator[ModelNode]:
    """The nodes, among which only those that must round are a `Cast` to float16.

    `halves` are the inputs, weights and results of constant nodes that the file has in float16. The
    results of these nodes join them.
    """
    return _plain(nodes, halves, set())


def _plain(nodes: Iterable[ModelNode], halves: set[str], widened: set[str]) -> Iterator[ModelNode]:
    """`widened` are the halves that were cast to float32: converters leave pairs that undo each other."""

    def plain_graph(graph: Subgraph) -> Subgraph:
        return Subgraph(graph.inputs, graph.outputs, tuple(_plain(graph.nodes, halves, widened)))

    for node in nodes:
        if graphs := subgraphs(node):
            for graph in graphs:
                halves.update(
                    inner for inner, outer in zip(graph.inputs, node.inputs, strict=False) if outer in halves
                )
            yield with_subgraphs(node, plain_graph)
            halves.update(outer for inner, outer in passed_out(node, graphs[0]) if outer and inner in halves)
            continue
        is_cast = node.operator in ("Cast", "CastLike")
        was_half = is_cast and (node.inputs[0] in halves or node.inputs[0] in widened)
        if _gives_halves(node, halves):
            halves.update(
                filter(
                    None,
                    node.outputs if node.operator in ("Split", "RNN", "GRU", "LSTM") else node.outputs[:1],
                )
            )
            if is_cast:
                to = FLOAT if was_half else FLOAT16
                yield ModelNode(node.name, "Cast", node.inputs[:1], node.outputs, {"to": to})
                continue
        elif was_half and node.attributes.get("to") == FLOAT:
            widened.update(node.outputs)
        yield node
