"""ONNX, for ONNX Runtime, OpenCV and MNN's converter. Value i is named vi."""

from importlib import import_module
from pathlib import Path

import numpy as np

from bench.graphs import Add, Array, Conv, Graph, MaxPool, Mean


def write(graph: Graph, path: Path) -> None:
    onnx = import_module("onnx")
    helper, nodes = onnx.helper, []
    constants: dict[str, Array] = {"zero": np.array(0, np.float32), "six": np.array(6, np.float32)}
    for i, node in enumerate(graph.nodes, 1):
        inputs, output = [f"v{j}" for j in node.inputs], f"pre{i}" if node.activation else f"v{i}"
        match node:
            case Conv():
                constants |= {f"w{i}": node.weight, f"b{i}": node.bias}
                inputs += [f"w{i}", f"b{i}"]
                nodes.append(helper.make_node("Conv", inputs, [output], group=node.groups, **_window(node)))
            case Add():
                nodes.append(helper.make_node("Add", inputs, [output]))
            case MaxPool():
                nodes.append(helper.make_node("MaxPool", inputs, [output], **_window(node)))
            case Mean():
                nodes.append(helper.make_node("GlobalAveragePool", inputs, [output]))
        if node.activation == "relu":
            nodes.append(helper.make_node("Relu", [output], [f"v{i}"]))
        elif node.activation == "relu6":
            nodes.append(helper.make_node("Clip", [output, "zero", "six"], [f"v{i}"]))
    ends = [
        [helper.make_tensor_value_info(f"v{i}", onnx.TensorProto.FLOAT, [1, *graph.shapes[i]])]
        for i in (0, len(graph.nodes))
    ]
    tensors = [onnx.numpy_helper.from_array(array, name) for name, array in constants.items()]
    body = helper.make_graph(nodes, "graph", *ends, tensors)
    onnx.save(helper.make_model(body, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)


def _window(node: Conv | MaxPool) -> dict[str, list[int]]:
    return {"kernel_shape": [node.kernel] * 2, "strides": [node.stride] * 2, "pads": [node.pad] * 4}
