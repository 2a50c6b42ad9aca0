"""Bilinear resizing, quantisation and an argmax over the channels, as one operation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._checks.arrays import FLOAT32, Shape
from .._program import Operands, Step, View
from .._runtime import threads_for
from .operation import Lowering, Operation
from .quantised import Grid

MOST_CLASSES = 1024  # drivers/labels.c's limit


class Labels(Operation):
    """From (N, C, H, W) finite scores that have their new width already, to (N, height, W) indices."""

    name = "resize2d+argmax"

    height: int
    align_corners: bool
    grid: Grid

    def shape(self, *shapes: Shape) -> Shape:
        return shapes[0][0], self.height, shapes[0][3]

    def dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        return np.dtype(np.intp)

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        (samples, classes, height, width), (scale, zero) = inputs[0].shape, self.grid
        plan = {
            "samples": samples,
            "classes": classes,
            "height": height,
            "new_height": self.height,
            "width": width,
            "align_corners": self.align_corners,
        }
        grid = np.array([1 / scale, -128 - zero, 127 - zero], FLOAT32)
        operands = Operands(input=into.dense_input(inputs[0]), grid=grid, output=into.dense_output(output))
        into.add(Step("labels", plan, operands, threads_for(4 * classes * output.size)))
