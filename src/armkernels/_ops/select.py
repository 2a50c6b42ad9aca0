"""The best few of each row of scores, with or without suppression of overlapping boxes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._checks.arrays import Shape
from .._program import Operands, Step, View
from .._runtime import threads_for
from .operation import Lowering, Operation

AS_GIVEN, LARGEST, SMALLEST = range(3)  # `enum order` in C
_SWEEPS = 8  # over its scores, that a selection takes as long as


class Select(Operation):
    """Indices along the last axis of float32 scores, best first. Of equal scores the earlier is better.

    Scores of (samples, classes, N) may be followed by boxes of (samples, N, 4), and by the thresholds: of
    overlap, and optionally of score. A row that runs out of boxes is filled up with -1.
    """

    name = "select"

    most: int  # no more than a row has
    ranking: int = LARGEST

    def shape(self, *shapes: Shape) -> Shape:
        return *shapes[0][:-1], self.most

    def dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        return np.dtype(np.int64)

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        scores, *suppression = inputs
        plan = {
            "rows": scores.size // scores.shape[-1],
            "length": scores.shape[-1],
            "most": self.most,
            "order": self.ranking,
            "rows_per_sample": scores.shape[1] if suppression else 0,
            "has_floor": bool(suppression) and suppression[1].size == 2,
        }
        given = zip(("scores", "boxes", "thresholds"), map(into.dense_input, inputs), strict=False)
        operands = Operands(given, output=into.dense_output(output))
        into.add(Step("select", plan, operands, threads_for(_SWEEPS * scores.nbytes)))
