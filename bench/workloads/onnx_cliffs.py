"""Small ONNX models of unusual shapes, on which an engine is easily many times slower than it should be."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from onnx import helper, numpy_helper

from .graphs import Array


class Cliff(NamedTuple):
    name: str
    model: bytes
    inputs: dict[str, Array]


def _data(*shape: int) -> Array:
    return np.random.default_rng(len(shape)).uniform(-0.5, 0.5, shape).astype(np.float32)


def _cliff(name: str, nodes: list[Any], inputs: dict[str, Array], **constants: Any) -> Cliff:
    given = [helper.make_tensor_value_info(key, 1, x.shape) for key, x in inputs.items()]
    results = list(map(helper.make_empty_tensor_value_info, nodes[-1].output))
    weights = [numpy_helper.from_array(np.asarray(x), key) for key, x in constants.items()]
    graph = helper.make_graph(nodes, name, given, results, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    return Cliff(name, model.SerializeToString(), inputs)


def _alone(name: str, operator: str, x: Array, constant: Any, **attributes: Any) -> Cliff:
    results = ["y", "indices"] if operator == "TopK" else ["y"]
    return _cliff(name, [helper.make_node(operator, ["x", "c"], results, **attributes)], {"x": x}, c=constant)


def _between(name: str, operator: str, constants: list[Any], channels: int = 32, **attributes: Any) -> Cliff:
    """Two 1x1 convolutions of 56x56 images, with the operator between them. It gives `channels`."""
    named = {"" if x is None else f"c{i}": x for i, x in enumerate(constants)}
    nodes = [
        helper.make_node("Conv", ["x", "first"], ["a"]),
        helper.make_node(operator, ["a", *named], ["b"], **attributes),
        helper.make_node("Conv", ["b", "second"], ["y"]),
    ]
    named.pop("", None)
    weights = {"first": _data(32, 32, 1, 1), "second": _data(32, channels, 1, 1)}
    return _cliff(f"{name}, between 1x1 convolutions", nodes, {"x": _data(1, 32, 56, 56)}, **weights, **named)


def _suppression(classes: int, count: int, most: int) -> Cliff:
    centres, sides = np.split(_data(1, count, 4) + np.float32(0.5), 2, axis=2)
    boxes = np.concatenate([centres * 640, centres * 640 + sides * 200], axis=2)
    inputs = {"boxes": boxes, "scores": _data(1, classes, count) + np.float32(0.5)}
    node = helper.make_node("NonMaxSuppression", [*inputs, "most", "overlap", "least"], ["y"])
    name = f"NonMaxSuppression of {classes} classes by {count} boxes, keeping {most}"
    return _cliff(
        name, [node], inputs, most=[most], overlap=np.full(1, 0.5, "f4"), least=np.full(1, 0.25, "f4")
    )


def cliffs() -> Iterator[Cliff]:
    for case in (1, 8400, 300), (1, 8400, 8400), (80, 2100, 100), (80, 2100, 5):
        yield _suppression(*case)
    for count in 1, 5:
        yield _alone(f"TopK {count} of (8400, 80)", "TopK", _data(8400, 80), [count])
    yield _alone("TopK 1 along axis 1 of (1, 80, 8400)", "TopK", _data(1, 80, 8400), [1], axis=1)
    yield _alone("TopK 300 of (1, 8400)", "TopK", _data(1, 8400), [300])
    for axis in 1, 2:
        yield _alone(f"CumSum along axis {axis} of (1, 256, 1000)", "CumSum", _data(1, 256, 1000), axis)
    for length in 2, 4, 17:
        yield _alone(f"ReduceSum over a last axis of {length}", "ReduceSum", _data(50000, length), [1])

    halving = {"strides": [2, 2], "pads": [1] * 4}
    for inputs, outputs in (128, 1), (64, 3), (32, 8):
        x, w = _data(1, inputs, 112, 112), _data(inputs, outputs, 4, 4)
        yield _alone(f"ConvTranspose from {inputs} channels to {outputs}", "ConvTranspose", x, w, **halving)
    for inputs, taps, stride in (258, 256, 128), (1026, 1024, 256), (22, 20, 5):
        x, w = _data(1, inputs, 200 * 128 // stride), _data(inputs, 1, taps)
        name = f"ConvTranspose from {inputs} channels to 1, {taps} taps at stride {stride}"
        yield _alone(name, "ConvTranspose", x, w, strides=[stride])

    for channels, side, taps, dilation in (256, 33, 3, 6), (256, 65, 3, 12), (64, 64, 3, 2), (16, 128, 5, 8):
        x, w = _data(1, channels, side, side), _data(channels, 1, taps, taps)
        name = f"Depthwise {taps}x{taps} at dilation {dilation}, {channels} channels of {side}x{side}"
        pads = [taps // 2 * dilation] * 4
        yield _alone(name, "Conv", x, w, group=channels, dilations=[dilation] * 2, pads=pads)

    asymmetric = {"mode": "linear", "coordinate_transformation_mode": "asymmetric"}
    yield _between(
        "Linear asymmetric Resize", "Resize", [None, np.array([1, 1, 2, 2], "f4")], 32, **asymmetric
    )
    yield _between("Gather of channels", "Gather", [np.random.default_rng(0).permutation(32)], axis=1)
    yield _between("Pad of channels", "Pad", [[0, 8, 0, 0, 0, 8, 0, 0]], 48)
    yield _between("LogSoftmax of channels", "LogSoftmax", [], axis=1)
    yield _between("LogSoftmax of rows", "LogSoftmax", [], axis=3)
