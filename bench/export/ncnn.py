"""ncnn's .param and .bin, fused as ncnnoptimize and ncnn2int8 would leave them.

Value i is the blob vi. A layer's parameters go by number.
"""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from bench.workloads.graphs import Add, Concat, Conv, Gate, Graph, MaxPool, Mean, Slice, Upsample
from bench.workloads.reference import Ranges

_MAGIC = 7767517
_FLOAT32_TAG = 0
_FUSED = {"relu": "9=1", "relu6": "9=3 -23310=2,0.0,6.0", "sigmoid": "9=4"}
_APART = {"relu": "ReLU", "silu": "Swish"}
_REQUANTISE = 100  # added to parameter 8, it keeps a convolution's output in int8


def write(graph: Graph, path: Path, ranges: Ranges | None) -> None:
    """With the `ranges` of the values, convolutions are int8."""
    net = _Net(graph, ranges)
    path.write_text("\n".join([str(_MAGIC), f"{len(net.lines)} {net.blobs}", *net.lines, ""]))
    path.with_suffix(".bin").write_bytes(b"".join(np.asarray(w, np.float32).tobytes() for w in net.weights))


class _Net:
    def __init__(self, graph: Graph, ranges: Ranges | None) -> None:
        self.graph, self.ranges, self.blobs = graph, ranges, 0
        self.lines: list[str] = []
        self.weights: list[ArrayLike] = []
        self.unread: dict[int, list[str]] = {}
        self.flat: set[int] = set()  # the values that are 1-D blobs

        channels, height, width = graph.shapes[0]
        self._layer("Input", [], ["v0"], f"0={width} 1={height} 2={channels}")
        self._publish(0)
        for i, node in enumerate(graph.nodes, 1):
            fused = not node.activation or (isinstance(node, Conv) and node.activation in _FUSED)
            result = f"v{i}" if fused else f"pre{i}"
            kind, parameters = self._operation(i)
            self._layer(kind, [self.unread[j].pop() for j in node.inputs], [result], parameters)
            if not fused:
                self._layer(_APART[str(node.activation)], [result], [f"v{i}"])
            self._publish(i)

    def _layer(self, kind: str, inputs: list[str], outputs: list[str], parameters: str = "") -> None:
        blobs = f"{len(inputs)} {len(outputs)} {' '.join(inputs + outputs)}"
        self.lines.append(f"{kind} l{len(self.lines)} {blobs} {parameters}")
        self.blobs += len(outputs)

    def _publish(self, value: int) -> None:
        """A blob has one reader, so a value with several is split."""
        readers = len(self.graph.readers(value))
        self.unread[value] = [f"v{value}_{k}" for k in range(readers)] if readers > 1 else [f"v{value}"]
        if readers > 1:
            self._layer("Split", [f"v{value}"], self.unread[value])

    def _operation(self, i: int) -> tuple[str, str]:
        match node := self.graph.nodes[i - 1]:
            case Conv():
                return self._convolution(i, node)
            case Add():
                return "BinaryOp", "0=0"
            case Gate():
                return "BinaryOp", "0=2"
            case MaxPool():
                return "Pooling", f"0=0 1={node.kernel} 2={node.stride} 3={node.pad} 5=1"
            case Mean():
                self.flat.add(i)
                return "Pooling", "0=1 4=1"
            case Concat():
                return "Concat", "0=0"
            case Slice():
                return "Crop", f"-23309=1,{node.start} -23310=1,{node.stop} -23311=1,0"
            case Upsample():
                return "Interp", "0=1 1=2.0 2=2.0"

    def _convolution(self, i: int, node: Conv) -> tuple[str, str]:
        self.weights += [_FLOAT32_TAG, node.weight, node.bias]
        common = f"0={len(node.bias)} {_FUSED.get(str(node.activation), '')}"
        if node.inputs[0] in self.flat:
            # ncnn has deprecated a Convolution of a 1-D blob, and prints a warning on every call.
            self.flat.add(i)
            return "InnerProduct", f"{common} 1=1 2={node.weight.size}{self._int8(i, node)}"
        common += (
            f" 1={node.kernel} 3={node.stride} 4={node.pad} 5=1 6={node.weight.size}{self._int8(i, node)}"
        )
        return (
            ("Convolution", common)
            if node.groups == 1
            else ("ConvolutionDepthWise", f"{common} 7={node.groups}")
        )

    def _int8(self, i: int, node: Conv) -> str:
        """Adds a convolution's scales to the weights, and returns the parameter that announces them."""
        if not self.ranges:
            return ""
        x_scale, y_scale = (127 / max(map(abs, self.ranges[value])) for value in (node.inputs[0], i))
        self.weights += [127 / np.abs(node.weight).max((1, 2, 3)), x_scale]
        mode, readers = 1 if node.groups > 1 else 2, self.graph.readers(i)
        feeds_only_convolutions = readers and all(isinstance(reader, Conv) for reader in readers)
        if feeds_only_convolutions and node.activation != "silu" and i not in self.flat:
            self.weights.append(y_scale)
            mode += _REQUANTISE
        return f" 8={mode}"
