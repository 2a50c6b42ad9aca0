"""A model's own functions: which one a node calls, and whether inlining them stays within the limits."""

from typing import TypeAlias

from .._model.model import MAX_NESTING, quoted
from .._model.operators import TABLE
from .protobuf import Message, text

OWN_DOMAINS = "", "ai.onnx"
GRAPH = 5  # AttributeProto.AttributeType
MAX_INLINED = 2**20  # nodes, and their inputs, outputs and attributes

_Key: TypeAlias = tuple[str, str]  # the operator and the overload


def operator_name(domain: str | bytes, name: str | bytes) -> str:
    return text(name) if domain in OWN_DOMAINS else f"{text(domain)}.{text(name)}"


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise ValueError(f"subgraphs and functions may be nested {MAX_NESTING} deep at most")


def _key(message: Message, name: str | bytes) -> _Key:
    return operator_name(message.domain, name), text(getattr(message, "overload", ""))  # new in onnx 1.16


class Functions:
    def __init__(self, proto: Message) -> None:
        self._by_key: dict[_Key, Message] = {}
        for function in proto.functions:
            if (key := _key(function, function.name)) in self._by_key:
                raise ValueError(f"function {quoted(key[0])} is defined twice")
            if key[0] not in TABLE:
                self._by_key[key] = function
        self._sizes: dict[_Key, int | None] = {}  # None while it is being measured
        if self._by_key and self._size(proto.graph, 0, is_inlined=False) > MAX_INLINED:
            raise ValueError("the model's functions expand to more than 2**20 nodes, operands and attributes")

    def called_by(self, node: Message) -> Message | None:
        return self._by_key.get(_key(node, node.op_type)) if self._by_key else None

    def _size(self, graph: Message, depth: int, is_inlined: bool) -> int:
        """What inlining adds to a graph or a function, worked out without doing it."""
        check_nesting(depth)
        size = 0
        if is_inlined:
            fields = "input", "output", "initializer", "sparse_initializer", "attribute_proto"
            size += sum(len(getattr(graph, field, ())) for field in fields)
            size += sum(1 + len(node.input) + len(node.output) + len(node.attribute) for node in graph.node)
        for node in graph.node:
            size += sum(self._size(a.g, depth + 1, is_inlined) for a in node.attribute if a.type == GRAPH)
            if (key := _key(node, node.op_type)) in self._by_key:
                if key not in self._sizes:
                    self._sizes[key] = None
                    self._sizes[key] = self._size(self._by_key[key], depth + 1, is_inlined=True)
                if (called := self._sizes[key]) is None:
                    raise ValueError(f"function {quoted(key[0])} calls itself")
                size += called
        return size
