"""Finds the tail of a quantised segmenter, whose enlarged scores would be its largest array by far."""

import numpy as np

from ..._checks.records import replace
from ..._ops.fallback import Numpy
from ..._ops.labels import MOST_CLASSES, Labels
from ..._ops.moves import Transpose
from ..._ops.quantised import FLIP, Dequantise, Lookup, Quantise
from ..._ops.resize import Resize
from ..graph import Node

_TO_UINT8 = Lookup(FLIP, np.dtype(np.uint8))  # which keeps the order of values


def label(node: Node) -> Node | None:
    if not (isinstance(node.operation, Numpy) and node.operation.origin is np.argmax):
        return None
    x, axes = node.inputs[0], [0, 1, 2, 3]
    if len(shape := x.shape) != 4 or len(node.shape) != 3:
        return None
    while isinstance(x.operation, Transpose) or x.operation == _TO_UINT8:
        if isinstance(x.operation, Transpose):
            axes = [x.operation.axes[axis] for axis in axes]
        x = x.inputs[0]
    if not isinstance(x.operation, Quantise) or not isinstance(resize := x.inputs[0].operation, Resize):
        return None
    (scores,), plain = x.inputs[0].inputs, Resize(False, resize.size, True, resize.align_corners)
    if resize != plain or not isinstance(scores.operation, Dequantise) or scores.shape[1] > MOST_CLASSES:
        return None
    # A NumPy step doesn't say what its axis is, but the shapes usually do.
    searched = [axes[i] for i in range(4) if shape[:i] + shape[i + 1 :] == node.shape]
    if searched != [1] or [axis for axis in axes if axis != 1] != [0, 2, 3]:
        return None
    size = scores.shape[2], resize.size[1]
    rows = Node(replace(resize, size=size), [scores], (*scores.shape[:2], *size), scores.dtype, node.name)
    return node.but(Labels(resize.size[0], resize.align_corners, x.operation.grid), rows)
