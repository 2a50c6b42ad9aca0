"""LiteRT's flatbuffer, for XNNPACK. Value i is tensor i, in NHWC."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from bench.graphs import Add, Array, Conv, Graph, MaxPool, Mean

_FUSED = {None: 0, "relu": 1, "relu6": 3}


def write(graph: Graph, path: Path) -> None:
    model = _Model()
    for c, h, w in graph.shapes:
        model.tensor((1, h, w, c))
    for i, node in enumerate(graph.nodes, 1):
        fused = {"fusedActivationFunction": _FUSED[node.activation]}
        match node:
            case Conv():
                x, window = _window(model, graph, node)
                depthwise = node.groups > 1 and node.weight.shape[1] == 1
                weight = node.weight.transpose((1, 2, 3, 0) if depthwise else (0, 2, 3, 1))
                inputs = [x, model.constant(weight), model.constant(node.bias)]
                if depthwise:
                    options = window | fused | {"depthMultiplier": len(node.bias) // node.groups}
                    model.operator("DEPTHWISE_CONV_2D", inputs, i, "DepthwiseConv2DOptions", options)
                else:
                    model.operator("CONV_2D", inputs, i, "Conv2DOptions", window | fused)
            case Add():
                model.operator("ADD", node.inputs, i, "AddOptions", fused)
            case MaxPool():
                x, window = _window(model, graph, node)
                size = {"filterWidth": node.kernel, "filterHeight": node.kernel}
                model.operator("MAX_POOL_2D", [x], i, "Pool2DOptions", window | size)
            case Mean():
                axes = model.constant(np.array([1, 2], np.int32))
                model.operator("MEAN", [*node.inputs, axes], i, "ReducerOptions", {"keepDims": True})
    path.write_bytes(model.pack(output=len(graph.nodes)))


class _Model:
    def __init__(self) -> None:
        self.schema = import_module("ai_edge_litert.schema_py_generated")
        self.buffers = [self._table("Buffer")]
        self.tensors: list[Any] = []
        self.codes: list[Any] = []
        self.operators: list[Any] = []

    def tensor(self, shape: Sequence[int], dtype: str = "float32", buffer: int = 0) -> int:
        index, kind = len(self.tensors), getattr(self.schema.TensorType, dtype.upper())
        self.tensors.append(self._table("Tensor", shape=[*shape], type=kind, buffer=buffer, name=f"t{index}"))
        return index

    def constant(self, data: Array) -> int:
        self.buffers.append(self._table("Buffer", data=np.frombuffer(data.tobytes(), np.uint8)))
        return self.tensor(data.shape, data.dtype.name, len(self.buffers) - 1)

    def operator(
        self, op: str, inputs: Sequence[int], output: int, kind: str, options: dict[str, int]
    ) -> None:
        code = getattr(self.schema.BuiltinOperator, op)
        self.codes.append(self._table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code))
        operator = self._table(
            "Operator", opcodeIndex=len(self.codes) - 1, inputs=[*inputs], outputs=[output]
        )
        operator.builtinOptionsType = getattr(self.schema.BuiltinOptions, kind)
        operator.builtinOptions = self._table(kind, **options)
        self.operators.append(operator)

    def pack(self, output: int) -> bytes:
        body = self._table(
            "SubGraph", tensors=self.tensors, operators=self.operators, inputs=[0], outputs=[output]
        )
        model = self._table(
            "Model", version=3, operatorCodes=self.codes, subgraphs=[body], buffers=self.buffers
        )
        builder = import_module("flatbuffers").Builder(1024)
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def _table(self, kind: str, /, **fields: object) -> Any:
        table = getattr(self.schema, f"{kind}T")()
        vars(table).update(fields)
        return table


def _window(model: _Model, graph: Graph, node: Conv | MaxPool) -> tuple[int, dict[str, int]]:
    """The tensor that a window slides over, and its options."""
    (x,), strides = node.inputs, {"strideW": node.stride, "strideH": node.stride}
    if node.stride == 1 or node.pad == 0:
        return x, strides | {"padding": model.schema.Padding.SAME}
    # SAME would pad unevenly. XNNPACK folds this PAD into what follows.
    c, h, w = graph.shapes[x]
    padded = model.tensor((1, h + 2 * node.pad, w + 2 * node.pad, c))
    pads = model.constant(np.array([[0, 0], [node.pad] * 2, [node.pad] * 2, [0, 0]], np.int32))
    model.operator("PAD", [x, pads], padded, "PadOptions", {})
    return padded, strides | {"padding": model.schema.Padding.VALID}
