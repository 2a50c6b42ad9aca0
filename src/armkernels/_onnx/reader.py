"""From a ModelProto to a Model, which holds only what the wanted outputs need."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .._model.model import FLOAT16, NEWEST_OPSET, OLDEST_OPSET, Model, Node, TensorInfo, check_size, quoted
from .._model.operators import node_problems
from .._model.ordering import needed_in_order
from .._model.problems import Problems
from .casts import with_plain_casts
from .protobuf import Message, text
from .tensors import read_dtype, read_tensor

_OWN_DOMAINS = "", "ai.onnx"
_FLOAT, _INT, _STRING, _TENSOR, _FLOATS, _INTS = 1, 2, 3, 4, 6, 7  # AttributeProto.AttributeType


def read(proto: Message, path: Path | None, outputs: Sequence[str] | None) -> Model:
    """`path` is where the model came from, if from a file. Raises ValueError for one that can't run."""
    graph, opset = proto.graph, _opset(proto)
    if graph.sparse_initializer:
        raise ValueError("the model has sparse weights, which are not supported")
    weights = _by_name(graph.initializer, "weight")
    # Older files list their weights among the inputs.
    inputs = {name: value for name, value in _by_name(graph.input, "input").items() if name not in weights}
    if outputs is None:
        outputs = [text(value.name) for value in graph.output]
    if not outputs:
        raise ValueError("the model has no outputs")

    messages = []
    for message in graph.node:
        # Half of an exported graph may be constants, which are quicker to take as weights than to run.
        if (
            _holds_a_tensor(message)
            and (name := text(message.output[0])) not in weights
            and name not in inputs
        ):
            weights[name] = message.attribute[0].t
        else:
            messages.append(message)
    every_node = [_node(message) for message in messages]
    order = needed_in_order(every_node, weights.keys() | inputs.keys(), outputs)
    nodes = tuple(every_node[index] for index in order)

    problems = Problems()
    for index, node in zip(order, nodes, strict=True):
        with problems.of("node", node.name):
            node.attributes.update({text(a.name): _attribute(a, path) for a in messages[index].attribute})
            problems.add_all(node_problems(node, opset), "node", node.name)
    constants = {}
    for name in dict.fromkeys([*(name for node in nodes for name in node.inputs), *outputs]):
        if name in weights:
            with problems.of("weight", name):
                constants[name] = read_tensor(weights[name], path)
    described_inputs = []
    for name, value in inputs.items():
        with problems.of("input", name):
            described_inputs.append(_input(value))
    problems.refuse()
    nodes = tuple(with_plain_casts(nodes, _stored_halves(inputs, weights, messages)))
    return Model(opset, tuple(described_inputs), describe(proto, outputs), nodes, constants)


def _stored_halves(
    inputs: dict[str, Message], weights: dict[str, Message], messages: Sequence[Message]
) -> Iterator[str]:
    yield from (name for name, value in inputs.items() if value.type.tensor_type.elem_type == FLOAT16)
    yield from (name for name, tensor in weights.items() if tensor.data_type == FLOAT16)
    for message in messages:
        if message.op_type == "ConstantOfShape" and any(a.t.data_type == FLOAT16 for a in message.attribute):
            yield from map(text, message.output)


def describe(proto: Message, names: Sequence[str]) -> tuple[TensorInfo, ...]:
    """What the file says about each of these tensors."""
    graph, wanted = proto.graph, set(names)
    described, problems = {name: TensorInfo(name, None, None) for name in names}, Problems()
    for value in (*graph.value_info, *graph.input, *graph.output):
        if (name := text(value.name)) in wanted and value.type.WhichOneof("value"):
            with problems.of("output", name):
                described[name] = _tensor_info(value)
    problems.refuse()
    for weight in graph.initializer:
        if (name := text(weight.name)) in wanted:
            described[name] = TensorInfo(name, tuple(weight.dims), read_dtype(weight.data_type))
    return tuple(described[name] for name in names)


def _opset(proto: Message) -> int:
    versions = [entry.version for entry in proto.opset_import if entry.domain in _OWN_DOMAINS]
    if not versions:
        raise ValueError("the model names no ONNX opset, so it may be truncated")
    version = int(max(versions))  # ONNX's rule for a domain that is imported twice
    if not OLDEST_OPSET <= version <= NEWEST_OPSET:
        raise ValueError(
            f"the model has opset {version}, and opsets {OLDEST_OPSET} to {NEWEST_OPSET} are supported; "
            "export it again, or convert it with onnx.version_converter"
        )
    return version


def _by_name(messages: Sequence[Message], kind: str) -> dict[str, Message]:
    found = {}
    for message in messages:
        name = text(message.name)
        if not name or name in found:
            raise ValueError(f"{kind} {quoted(name)} {'is defined twice' if name else 'has no name'}")
        found[name] = message
    return found


def _holds_a_tensor(message: Message) -> bool:
    return (
        message.op_type == "Constant"
        and message.domain in _OWN_DOMAINS
        and len(message.output) == 1
        and message.output[0] != ""
        and [(a.name, a.type) for a in message.attribute] == [("value", _TENSOR)]
    )


def _node(message: Message) -> Node:
    """A node without its attributes, which are read only if it is needed."""
    operator, outputs = text(message.op_type), tuple(map(text, message.output))
    if message.domain not in _OWN_DOMAINS:
        operator = f"{text(message.domain)}.{operator}"
    name = text(message.name) or next(filter(None, outputs), operator)
    return Node(name, operator, tuple(map(text, message.input)), outputs, {})


def _attribute(attribute: Message, path: Path | None) -> Any:
    """The value, or None for a kind that no operator here takes, such as a graph."""
    kind = attribute.type
    if kind == _TENSOR:
        return read_tensor(attribute.t, path)
    if kind in (_INTS, _FLOATS):
        return tuple(attribute.ints if kind == _INTS else attribute.floats)
    if kind == _STRING:
        return text(attribute.s)
    return attribute.i if kind == _INT else attribute.f if kind == _FLOAT else None


def _tensor_info(value: Message) -> TensorInfo:
    if not value.type.HasField("tensor_type"):
        raise ValueError("it is not a tensor")
    tensor = value.type.tensor_type
    # Exporters spell a free size as a name, -1, 0 or nothing.
    shape = tuple(size.dim_value if size.dim_value > 0 else None for size in tensor.shape.dim)
    dtype = read_dtype(tensor.elem_type) if tensor.elem_type else None
    return TensorInfo(text(value.name), shape if tensor.HasField("shape") else None, dtype)


def _input(value: Message) -> TensorInfo:
    info = _tensor_info(value)
    if info.dtype is None:
        raise ValueError("it has no element type")
    check_size(size or 1 for size in info.shape or ())
    return info
