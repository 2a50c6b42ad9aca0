"""ncnn's .param and .bin. Value i is the blob vi; a layer's parameters go by number."""

from collections.abc import Iterator
from pathlib import Path

from bench.graphs import Add, Conv, Graph, MaxPool, Mean

Layer = tuple[str, list[str], list[str], str]  # kind, inputs, outputs, parameters

_MAGIC = 7767517
_FLOAT32_TAG = bytes(4)
_FUSED = {None: "", "relu": "9=1", "relu6": "9=3 -23310=2,0.0,6.0"}


def write(graph: Graph, path: Path) -> None:
    layers = list(_layers(graph))
    lines = [str(_MAGIC), f"{len(layers)} {sum(len(outputs) for _, _, outputs, _ in layers)}"]
    for i, (kind, inputs, outputs, parameters) in enumerate(layers):
        lines.append(f"{kind} l{i} {len(inputs)} {len(outputs)} {' '.join(inputs + outputs)} {parameters}")
    path.write_text("\n".join([*lines, ""]))
    convs = [node for node in graph.nodes if isinstance(node, Conv)]
    weights = b"".join(_FLOAT32_TAG + conv.weight.tobytes() + conv.bias.tobytes() for conv in convs)
    path.with_suffix(".bin").write_bytes(weights)


def _layers(graph: Graph) -> Iterator[Layer]:
    unread: dict[int, list[str]] = {}
    pooled = [i for i, node in enumerate(graph.nodes, 1) if isinstance(node, Mean)]

    def publish(value: int) -> Iterator[Layer]:
        """A blob has one reader, so a value with several is split."""
        readers = sum(node.inputs.count(value) for node in graph.nodes)
        unread[value] = [f"v{value}_{k}" for k in range(readers)] if readers > 1 else [f"v{value}"]
        if readers > 1:
            yield "Split", [f"v{value}"], [*unread[value]], ""

    channels, height, width = graph.shapes[0]
    yield "Input", [], ["v0"], f"0={width} 1={height} 2={channels}"
    yield from publish(0)
    for i, node in enumerate(graph.nodes, 1):
        inputs, outputs = [unread[j].pop() for j in node.inputs], [f"v{i}"]
        match node:
            case Conv(groups=1, kernel=1) if node.inputs[0] in pooled:
                # ncnn has deprecated a Convolution of a 1-D blob, and prints a warning on every call.
                sizes = f"0={len(node.bias)} 1=1 2={node.weight.size}"
                yield "InnerProduct", inputs, outputs, f"{sizes} {_FUSED[node.activation]}"
            case Conv(groups=1):
                yield "Convolution", inputs, outputs, _conv(node)
            case Conv():
                yield "ConvolutionDepthWise", inputs, outputs, f"{_conv(node)} 7={node.groups}"
            case Add(activation="relu"):
                yield "BinaryOp", inputs, [f"pre{i}"], "0=0"
                yield "ReLU", [f"pre{i}"], outputs, ""
            case Add():
                yield "BinaryOp", inputs, outputs, "0=0"
            case MaxPool():
                yield "Pooling", inputs, outputs, f"0=0 1={node.kernel} 2={node.stride} 3={node.pad} 5=1"
            case Mean():
                yield "Pooling", inputs, outputs, "0=1 4=1"
        yield from publish(i)


def _conv(node: Conv) -> str:
    window = f"1={node.kernel} 3={node.stride} 4={node.pad}"
    return f"0={len(node.bias)} {window} 5=1 6={node.weight.size} {_FUSED[node.activation]}"
