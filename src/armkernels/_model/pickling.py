"""A Model as Python's own types, which load on any architecture and with any NumPy."""

import zlib
from typing import Any

import numpy as np

from .._checks.pickles import restoring
from .model import Array, Model, ModelNode, Subgraph, TensorInfo, check_size, every_node, tensor_info
from .operators import node_problems
from .problems import Problems

_FORMAT_VERSION = 2
# What a graph of format 1 lacks.
_ADDED_IN_2: dict[str, Any] = {
    "threads": None,
    "defaults": [],
    "unfolded": [],
    "metadata": {},
    "provenance": {},
    "size_names": {},
}


def to_state(model: Model, precision: str, threads: int | None) -> dict[str, Any]:
    data: list[bytes] = []  # not arrays, because NumPy 1 can't load those that NumPy 2 pickles

    def store(array: Array) -> dict[str, Any]:
        data.append(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
        return {"dtype": array.dtype.name, "shape": array.shape, "data": len(data) - 1}

    def plain_info(info: TensorInfo) -> tuple[Any, ...]:
        return info.name, info.shape, None if info.dtype is None else info.dtype.name, info.quantization

    def plain_attribute(value: Any) -> Any:
        if isinstance(value, Subgraph):
            nodes = [plain_node(node) for node in value.nodes]
            return {"inputs": value.inputs, "outputs": value.outputs, "nodes": nodes}
        return store(value) if isinstance(value, np.ndarray) else value

    def plain_node(node: ModelNode) -> tuple[Any, ...]:
        attributes = {name: plain_attribute(value) for name, value in node.attributes.items()}
        return node.name, node.operator, node.inputs, node.outputs, attributes

    graph = {
        "precision": precision,
        "opset": model.opset,
        "inputs": [plain_info(info) for info in model.inputs],
        "outputs": [plain_info(info) for info in model.outputs],
        "nodes": [plain_node(node) for node in model.nodes],
        "constants": {name: store(value) for name, value in model.constants.items()},
        "threads": threads,
        "defaults": [plain_info(info) for info in model.defaults.values()],
        "unfolded": [plain_node(node) for node in model.unfolded],
        "metadata": dict(model.metadata),
        "provenance": dict(model.provenance),
        "size_names": dict(model.size_names),
        "variables": [store(value) for value in model.variables],
    }
    return {"version": _FORMAT_VERSION, "graph": graph, "data": data, "checksum": _checksum(graph, data)}


def from_state(state: dict[str, Any]) -> tuple[Model, str, int | None]:
    """The model, and the precision and threads that were asked for."""
    with restoring("Network", state, _FORMAT_VERSION, lambda s: _checksum(s["graph"], s["data"])):
        graph = _ADDED_IN_2 | state["graph"] if state["version"] == 1 else state["graph"]
        model, precision, threads = _model(graph, state["data"]), graph["precision"], graph["threads"]

    problems = Problems()  # a later release may have written it, with operators that this one lacks
    for node in every_node(model.nodes + model.unfolded):
        problems.add_all(node_problems(node, model.opset), "node", node.name)
    problems.refuse()
    return model, precision, threads


def _model(graph: dict[str, Any], data: list[bytes]) -> Model:
    def array(stored: dict[str, Any]) -> Array:
        dtype: np.dtype[Any] = np.dtype(stored["dtype"])
        values = np.frombuffer(data[stored["data"]], dtype.newbyteorder("<")).astype(dtype, copy=False)
        return np.reshape(values.view(dtype), check_size(stored["shape"]))

    def infos(plain: list[Any]) -> tuple[TensorInfo, ...]:
        return tuple(
            tensor_info(name, shape, kind and np.dtype(kind), *rest) for name, shape, kind, *rest in plain
        )

    def attribute(plain: Any) -> Any:
        if type(plain) is not dict:
            return plain
        if "nodes" in plain:
            return Subgraph(plain["inputs"], plain["outputs"], nodes(plain["nodes"]))
        return array(plain)

    def nodes(plain: list[Any]) -> tuple[ModelNode, ...]:
        return tuple(
            ModelNode(name, operator, inputs, outputs, {k: attribute(v) for k, v in attributes.items()})
            for name, operator, inputs, outputs, attributes in plain
        )

    return Model(
        graph["opset"],
        infos(graph["inputs"]),
        infos(graph["outputs"]),
        nodes(graph["nodes"]),
        {name: array(stored) for name, stored in graph["constants"].items()},
        {info.name: info for info in infos(graph["defaults"])},
        nodes(graph["unfolded"]),
        graph["metadata"],
        graph["provenance"],
        graph["size_names"],
        tuple(map(array, graph.get("variables", ()))),
    )


def _checksum(graph: dict[str, Any], data: list[bytes]) -> int:
    checksum = zlib.crc32(ascii(graph).encode())
    for block in data:
        checksum = zlib.crc32(block, checksum)
    return checksum
