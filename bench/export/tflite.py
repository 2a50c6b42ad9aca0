"""A LiteRT model, for XNNPACK. Value i is tensor i, in NHWC."""

from pathlib import Path

import numpy as np

from bench.export.flatbuffer import Flatbuffer, Grid
from bench.workloads.graphs import Add, Concat, Conv, Gate, Graph, MaxPool, Mean, Node, Slice, Upsample
from bench.workloads.reference import Ranges

_FUSED = {"relu": 1, "relu6": 3}
_CURVES = ("sigmoid", "silu")  # these are operators of their own
_CURVE_REACH = 8.0  # a sigmoid is flat beyond this, to less than a step of int8
_SIGMOID_GRID = Grid([1 / 256], -128)  # the only one that LiteRT allows


def write(graph: Graph, path: Path, ranges: Ranges | None, *, half: bool) -> None:
    """With the `ranges` of the values, everything between a float32 input and output is int8."""
    model, source, result = Flatbuffer(), 0, len(graph.nodes)
    ranges = ranges and _shared_ranges(graph, ranges)
    sigmoids = {i for i, node in enumerate(graph.nodes, 1) if node.activation == "sigmoid"}
    for i, (c, h, w) in enumerate(graph.shapes):
        model.tensor(
            (1, h, w, c), (_SIGMOID_GRID if i in sigmoids else _grid(*ranges[i])) if ranges else None
        )
    if ranges:
        source, result = (model.tensor(model.tensors[i].shape) for i in (source, result))
        model.operator("QUANTIZE", [source], 0)
    for i, node in enumerate(graph.nodes, 1):
        if node.activation in _CURVES:
            _operate_with_curve(model, node, i, ranges[i][1] if ranges else None)
        else:
            _operate(model, node, i)
    if ranges:
        model.operator("DEQUANTIZE", [len(graph.nodes)], result)
    path.write_bytes(
        model.pack(source, result, {"reduced_precision_support": b"fp16accfp16"} if half else {})
    )


def _grid(low: float, high: float) -> Grid:
    step = (high - low) / 255
    return Grid([step], round(-low / step) - 128)


def _shared_ranges(graph: Graph, ranges: Ranges) -> Ranges:
    """An operator that only moves values needs one grid for its inputs and its output."""
    moves = MaxPool | Concat | Slice | Upsample
    groups = [(i, *node.inputs) for i, node in enumerate(graph.nodes, 1) if isinstance(node, moves)]
    shared, before = list(ranges), None
    while shared != before:
        before = list(shared)
        for group in groups:
            widest = min(shared[i][0] for i in group), max(shared[i][1] for i in group)
            for i in group:
                shared[i] = widest
    return shared


def _operate_with_curve(model: Flatbuffer, node: Node, output: int, highest: float | None) -> None:
    """`highest` is the curve's largest result, in an int8 model."""
    shape, grid = model.tensors[output].shape, None
    if highest is not None:
        grid = _grid(-_CURVE_REACH, highest + 1 if node.activation == "silu" else _CURVE_REACH)
    x = model.tensor(shape, grid)
    _operate(model, node, x)
    if node.activation == "sigmoid":
        model.operator("LOGISTIC", [x], output)
    else:
        gate = model.operator("LOGISTIC", [x], model.tensor(shape, grid and _SIGMOID_GRID))
        model.operator("MUL", [x, gate], output, "Mul")


def _operate(model: Flatbuffer, node: Node, output: int) -> None:
    x, shape = node.inputs[0], model.tensors[output].shape
    fused = _FUSED.get(str(node.activation), 0)
    match node:
        case Conv():
            x, options = _window(model, node)
            options["fusedActivationFunction"] = fused
            if node.groups > 1 and node.weight.shape[1] == 1:
                options["depthMultiplier"] = len(node.bias) // node.groups
                inputs = [x, *_filters(model, node, (1, 2, 3, 0))]
                model.operator("DEPTHWISE_CONV_2D", inputs, output, "DepthwiseConv2D", **options)
            else:
                model.operator(
                    "CONV_2D", [x, *_filters(model, node, (0, 2, 3, 1))], output, "Conv2D", **options
                )
        case Add():
            model.operator("ADD", node.inputs, output, "Add", fusedActivationFunction=fused)
        case Gate():
            model.operator("MUL", node.inputs, output, "Mul")
        case MaxPool():
            x, options = _window(model, node)
            options |= {"filterWidth": node.kernel, "filterHeight": node.kernel}
            model.operator("MAX_POOL_2D", [x], output, "Pool2D", **options)
        case Mean():
            model.operator("MEAN", [x, model.integers([1, 2])], output, "Reducer", keepDims=True)
        case Concat():
            model.operator("CONCATENATION", node.inputs, output, "Concatenation", axis=3)
        case Slice():
            corner = model.integers([0, 0, 0, node.start])
            model.operator("SLICE", [x, corner, model.integers(shape)], output, "Slice")
        case Upsample():  # XNNPACK has no nearest resize, so LiteRT's own kernel runs
            size = model.integers(shape[1:3])
            model.operator("RESIZE_NEAREST_NEIGHBOR", [x, size], output, "ResizeNearestNeighbor")


def _filters(model: Flatbuffer, node: Conv, axes: tuple[int, ...]) -> tuple[int, int]:
    """The weights, with their axes in this order, and the bias."""
    grid = model.grids[node.inputs[0]]
    if not grid:
        return model.constant(node.weight.transpose(axes)), model.constant(node.bias)
    steps = np.abs(node.weight).max((1, 2, 3)) / 127
    sum_steps = steps * np.float32(grid.scales[0])
    weight = np.round(node.weight / steps[:, None, None, None]).astype(np.int8).transpose(axes)
    bias = np.round(node.bias / sum_steps).astype(np.int32)
    return (
        model.constant(weight, Grid(steps.tolist(), axis=axes.index(0))),
        model.constant(bias, Grid(sum_steps.tolist())),
    )


def _window(model: Flatbuffer, node: Conv | MaxPool) -> tuple[int, dict[str, int]]:
    """The tensor that a window slides over, and its options."""
    (x,), strides = node.inputs, {"strideW": node.stride, "strideH": node.stride}
    if node.stride == 1 or node.pad == 0:
        return x, strides | {"padding": model.schema.Padding.SAME}
    # SAME would pad unevenly. XNNPACK folds this PAD into what follows.
    _, h, w, c = model.tensors[x].shape
    padded = model.tensor((1, h + 2 * node.pad, w + 2 * node.pad, c), model.grids[x])
    pads = model.integers([[0, 0], [node.pad] * 2, [node.pad] * 2, [0, 0]])
    model.operator("PAD", [x, pads], padded, "Pad")
    return padded, strides | {"padding": model.schema.Padding.VALID}
