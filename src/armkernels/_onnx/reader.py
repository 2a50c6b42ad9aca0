"""From a ModelProto to a Model, which holds only what the wanted outputs need."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._model.model import (
    FLOAT16,
    NEWEST_OPSET,
    OLDEST_OPSET,
    Model,
    ModelNode,
    Subgraph,
    TensorInfo,
    check_size,
    every_node,
    reads,
)
from .._model.operators import node_problems
from .._model.operators.sequences import check_sequences
from .._model.ordering import needed_in_order
from .._model.problems import Problems
from .casts import with_plain_casts
from .functions import OWN_DOMAINS
from .protobuf import Message, text
from .scopes import Flattener, by_name, weights_of
from .tensors import element_type, read_dtype, read_tensor

# AttributeProto.AttributeType
_FLOAT, _INT, _STRING, _TENSOR, _FLOATS, _INTS, _STRINGS = 1, 2, 3, 4, 6, 7, 8


def read(proto: Message, path: Path | None, outputs: Sequence[str] | None) -> Model:
    """`path` is where the model came from, if from a file. Raises ValueError for one that can't run."""
    graph, opset = proto.graph, _opset(proto)
    if outputs is None:
        outputs = [text(value.name) for value in graph.output]
    if not outputs:
        raise ValueError("the model has no outputs")
    inputs, flat = by_name(graph.input, "input"), Flattener(proto, opset)
    listed = flat.main_graph(graph, outputs)
    order = needed_in_order(listed, flat.weights.keys() | inputs.keys(), outputs)
    nodes = tuple(listed[index] for index in order)

    problems = Problems()
    _read_attributes(nodes, opset, path, problems)
    check_sequences(nodes, outputs, problems)
    constants, arrays = {}, {}
    for name in dict.fromkeys([*(name for node in nodes for name in reads(node)), *outputs]):
        if (weight := flat.weights.get(name)) is not None:
            with problems.of("weight", name):
                if id(weight) not in arrays:  # every call of a function has the same ones
                    arrays[id(weight)] = read_tensor(weight, path)
                constants[name] = arrays[id(weight)]
    required, defaults = [], {}
    for name, value in inputs.items():
        if name not in flat.weights:
            with problems.of("input", name):
                required.append(_input(value))
        else:
            # One that nothing reads may be of any type.
            with (problems if name in constants else Problems()).of("input", name):
                shape = _tensor_info(value).shape if value.type.WhichOneof("value") else None
                defaults[name] = TensorInfo(name, shape, read_dtype(element_type(flat.weights[name])))
    problems.refuse()
    nodes, half = tuple(with_plain_casts(nodes, flat.halves)), read_dtype(FLOAT16)
    # Halves are computed as float32, so nothing else would tell the type of one that the file leaves open.
    described = [
        TensorInfo(info.name, info.shape, half) if info.dtype is None and info.name in flat.halves else info
        for info in describe(proto, outputs)
    ]
    return Model(
        opset,
        tuple(required),
        tuple(described),
        nodes,
        constants,
        defaults,
        metadata={text(entry.key): text(entry.value) for entry in proto.metadata_props},
        provenance=_provenance(proto),
        size_names=_size_names(graph, {*inputs, *outputs}),
    )


def _read_attributes(nodes: Sequence[ModelNode], opset: int, path: Path | None, problems: Problems) -> None:
    """Put values in the place of the nodes' messages, and check each node."""
    values: dict[int, tuple[Message, Any]] = {}  # for all calls of a function; a kept message keeps its id
    for node in every_node(nodes):
        with problems.of("node", node.name):
            for name, message in node.attributes.items():
                if not isinstance(message, Subgraph | tuple):
                    if id(message) not in values:
                        values[id(message)] = message, _attribute(message, path)
                    node.attributes[name] = values[id(message)][1]
            problems.add_all(node_problems(node, opset), "node", node.name)


def _provenance(proto: Message) -> dict[str, str | int]:
    return {
        "producer_name": text(proto.producer_name),
        "graph_name": text(proto.graph.name),
        "domain": text(proto.domain),
        "description": text(proto.doc_string),
        "graph_description": text(proto.graph.doc_string),
        "version": proto.model_version if proto.HasField("model_version") else 2**63 - 1,  # as ONNX Runtime
    }


def _size_names(graph: Message, wanted: set[str]) -> dict[str, tuple[str | None, ...]]:
    found = {}
    for value in *graph.value_info, *graph.input, *graph.output:
        if text(value.name) in wanted:
            names = tuple(text(size.dim_param) or None for size in value.type.tensor_type.shape.dim)
            if any(names):
                found[text(value.name)] = names
    return found


def describe(proto: Message, names: Sequence[str]) -> tuple[TensorInfo, ...]:
    """What the file says about each of these tensors."""
    graph, wanted = proto.graph, set(names)
    described, problems = {name: TensorInfo(name, None, None) for name in names}, Problems()
    for value in (*graph.value_info, *graph.input, *graph.output):
        if (name := text(value.name)) in wanted and value.type.WhichOneof("value"):
            with problems.of("output", name):
                described[name] = _tensor_info(value)
    problems.refuse()
    for name, weight in weights_of(graph).items():
        if name in wanted:
            described[name] = TensorInfo(name, tuple(weight.dims), read_dtype(element_type(weight)))
    return tuple(described[name] for name in names)


def _opset(proto: Message) -> int:
    versions = [entry.version for entry in proto.opset_import if entry.domain in OWN_DOMAINS] or [
        entry.version for f in proto.functions for entry in f.opset_import if entry.domain in OWN_DOMAINS
    ]
    if not versions:
        raise ValueError("the model names no ONNX opset, so it may be truncated")
    version = int(max(versions))  # ONNX's rule for a domain that is imported twice
    if not OLDEST_OPSET <= version <= NEWEST_OPSET:
        raise ValueError(
            f"the model has opset {version}, and opsets {OLDEST_OPSET} to {NEWEST_OPSET} are supported; "
            "export it again, or convert it with onnx.version_converter"
        )
    return version


def _attribute(attribute: Message, path: Path | None) -> Any:
    """The value, or None for a kind that no operator here takes, such as a type."""
    kind = attribute.type
    if kind == _TENSOR:
        return read_tensor(attribute.t, path)
    if kind in (_INTS, _FLOATS):
        return tuple(attribute.ints if kind == _INTS else attribute.floats)
    if kind == _STRINGS:
        return tuple(map(text, attribute.strings))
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
