"""Finds where a network first leaves float16's range."""

from collections.abc import Sequence

import numpy as np

from .._checks.arrays import Array
from .._program import AnyStep, Label, NumpyStep, Step, View


def watched(steps: Sequence[AnyStep], labels: Sequence[Label], spoilt: list[Label]) -> list[AnyStep]:
    """The steps, each followed by one that adds its label to `spoilt` if its results are not all finite."""
    result: list[AnyStep] = []
    for step, label in zip(steps, labels, strict=True):
        result.append(step)
        last = (step, *step.links)[-1] if isinstance(step, Step) else None
        if last and last.element == "float16" and isinstance(written := last.operands.output, View):

            def look(values: Array, label: Label = label) -> bool:
                if not np.isfinite(values).all():
                    spoilt.append(label)
                return False

            result.append(NumpyStep(look, (written,), View.new((), np.dtype(bool))))
    return result
