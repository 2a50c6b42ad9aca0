"""A Model as Python's own types, which load on any architecture and with any NumPy."""

import zlib
from typing import Any

import numpy as np

from .._checks.pickles import restoring
from .model import Array, Model, Node, TensorInfo, check_size
from .operators import node_problems
from .problems import Problems

_FORMAT_VERSION = 1


def to_state(model: Model, precision: str) -> dict[str, Any]:
    data: list[bytes] = []  # not arrays, because NumPy 1 can't load those that NumPy 2 pickles

    def store(array: Array) -> dict[str, Any]:
        data.append(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
        return {"dtype": array.dtype.name, "shape": array.shape, "data": len(data) - 1}

    def plain_info(info: TensorInfo) -> tuple[Any, ...]:
        return info.name, info.shape, None if info.dtype is None else info.dtype.name

    def plain_node(node: Node) -> tuple[Any, ...]:
        attributes = {k: store(v) if isinstance(v, np.ndarray) else v for k, v in node.attributes.items()}
        return node.name, node.operator, node.inputs, node.outputs, attributes

    graph = {
        "precision": precision,
        "opset": model.opset,
        "inputs": [plain_info(info) for info in model.inputs],
        "outputs": [plain_info(info) for info in model.outputs],
        "nodes": [plain_node(node) for node in model.nodes],
        "constants": {name: store(value) for name, value in model.constants.items()},
    }
    return {"version": _FORMAT_VERSION, "graph": graph, "data": data, "checksum": _checksum(graph, data)}


def from_state(state: dict[str, Any]) -> tuple[Model, str]:
    """The model, and the precision that was asked for."""
    with restoring("Network", state, _FORMAT_VERSION, lambda s: _checksum(s["graph"], s["data"])):
        model = _model(state["graph"], state["data"])

    problems = Problems()  # a later release may have written it, with operators that this one lacks
    for node in model.nodes:
        problems.add_all(node_problems(node, model.opset), "node", node.name)
    problems.refuse()
    return model, state["graph"]["precision"]


def _model(graph: dict[str, Any], data: list[bytes]) -> Model:
    def array(stored: dict[str, Any]) -> Array:
        dtype: np.dtype[Any] = np.dtype(stored["dtype"])
        values = np.frombuffer(data[stored["data"]], dtype.newbyteorder("<")).astype(dtype, copy=False)
        return np.reshape(values.view(dtype), check_size(stored["shape"]))

    def infos(plain: list[Any]) -> tuple[TensorInfo, ...]:
        return tuple(TensorInfo(name, shape, dtype and np.dtype(dtype)) for name, shape, dtype in plain)

    nodes = tuple(
        Node(
            name, operator, inputs, outputs, {k: array(v) if type(v) is dict else v for k, v in plain.items()}
        )
        for name, operator, inputs, outputs, plain in graph["nodes"]
    )
    constants = {name: array(stored) for name, stored in graph["constants"].items()}
    return Model(graph["opset"], infos(graph["inputs"]), infos(graph["outputs"]), nodes, constants)


def _checksum(graph: dict[str, Any], data: list[bytes]) -> int:
    checksum = zlib.crc32(ascii(graph).encode())
    for block in data:
        checksum = zlib.crc32(block, checksum)
    return checksum
