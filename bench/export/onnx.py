"""ONNX, spelled as PyTorch exports it. Value i is named vi."""

from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from bench.workloads.graphs import Add, Concat, Conv, Gate, Graph, MaxPool, Mean, Node, Slice, Upsample
from bench.workloads.models import Tensors


def write(graph: Graph, path: Path, *, any_size: bool = False) -> None:
    body = _Body()
    for i, node in enumerate(graph.nodes, 1):
        result = f"pre{i}" if node.activation else f"v{i}"
        _operate(body, node, result)
        _activate(body, node.activation, result, f"v{i}")

    onnx, helper = body.onnx, body.onnx.helper
    ends = []
    for i in (0, len(graph.nodes)):
        channels, *size = graph.shapes[i]
        shape = [1, channels, *((f"height{i}", f"width{i}") if any_size else size)]
        ends.append([helper.make_tensor_value_info(f"v{i}", onnx.TensorProto.FLOAT, shape)])
    whole = helper.make_graph(body.nodes, "graph", *ends, body.constants)
    onnx.save(helper.make_model(whole, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)


def quantise(path: Path, inputs: Tensors) -> None:
    """In place, with ONNX Runtime's tool."""
    feeds = iter([inputs])
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    import_module("onnxruntime.quantization").quantize_static(path, path, reader, per_channel=True)


class _Body:
    def __init__(self) -> None:
        self.onnx = import_module("onnx")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def node(self, op: str, inputs: list[str], output: str, **attributes: object) -> str:
        self.nodes.append(self.onnx.helper.make_node(op, inputs, [output], f"{output}_op", **attributes))
        return output


def _operate(body: _Body, node: Node, output: str) -> None:
    inputs = [f"v{j}" for j in node.inputs]
    match node:
        case Conv():
            inputs += [body.constant(node.weight), body.constant(node.bias)]
            body.node("Conv", inputs, output, group=node.groups, **_window(node))
        case Add():
            body.node("Add", inputs, output)
        case Gate():
            body.node("Mul", inputs, output)
        case MaxPool():
            body.node("MaxPool", inputs, output, **_window(node))
        case Mean():
            body.node("GlobalAveragePool", inputs, output)
        case Concat():
            body.node("Concat", inputs, output, axis=1)
        case Slice():
            inputs += [body.constant([n], np.int64) for n in (node.start, node.stop, 1)]
            body.node("Slice", inputs, output)
        case Upsample():
            inputs += [body.constant([]), body.constant([1, 1, 2, 2])]
            rounding = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            body.node("Resize", inputs, output, mode="nearest", **rounding)


def _activate(body: _Body, activation: str | None, x: str, output: str) -> None:
    match activation:
        case "relu":
            body.node("Relu", [x], output)
        case "relu6":
            body.node("Clip", [x, body.constant(0), body.constant(6)], output)
        case "sigmoid":
            body.node("Sigmoid", [x], output)
        case "silu":
            body.node("Mul", [x, body.node("Sigmoid", [x], f"{output}_gate")], output)


def _window(node: Conv | MaxPool) -> dict[str, list[int]]:
    return {"kernel_shape": [node.kernel] * 2, "strides": [node.stride] * 2, "pads": [node.pad] * 4}
