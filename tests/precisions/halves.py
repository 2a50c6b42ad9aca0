"""Runs one operation in float16, and says how far that may be from float64."""

import numpy as np
import pytest
from guards import guarded_call
from support import add_note

import armkernels as ak

UNIT = 2.0**-11  # one rounding's largest relative error
PASS_DEPTH = 288  # products that are summed in halves; passes are added in float32
HAS_HALVES = ak.compile(abs, precision="float16").precision == "float16"
needs_halves = pytest.mark.skipif(not HAS_HALVES, reason="needs ARMv8.2")

_POINTS = {4: [0, 1, -1], 6: [0, 0.75, -0.75, 1.5, -1.5]}  # Winograd's, by the tile's side; and infinity


def representable(x):
    return x.astype(np.float16).astype(np.float32)


def copied(x, layout):
    """Through a layer that changes no half. Whatever lies between two layers runs in float16."""
    count = x.shape[layout.index("C")]
    return ak.Conv2d(np.ones((count, 1, 1, 1)), groups=count, layout=layout)(x)


def between_layers(function, layout):
    return lambda *inputs: copied(function(*(copied(x, layout) for x in inputs)), layout)


def sum_bound(terms, norm, result):
    """For terms of random sign, whose Euclidean norm is `norm`.

    Each rounding is off by about 0.43 UNIT of a partial sum, and those are about as large as the norm or the
    result. The errors are independent, so this is 7 standard deviations. 8 more roundings cover the operands,
    the bias and the residual.
    """
    return 3 * UNIT * np.sqrt(min(terms, PASS_DEPTH) + 8) * np.maximum(norm, np.abs(result))


def winograd_gain(tile, kernel):
    """How much larger the terms of an output are, in norm, than the direct sum's."""
    side = tile + kernel - 1

    def powers(count):
        return np.vstack([np.vander(_POINTS[side], count, increasing=True), np.eye(count)[-1]])

    sizes = np.square(powers(kernel)).sum(1) * np.square(np.linalg.inv(powers(side))).sum(0)
    return (sizes @ np.square(powers(tile))).max() / kernel  # the square of one axis's gain


def check(function, inputs, expected, bound=0, dtypes=("float16",)):
    """Assert that each result is within its `bound`, and the steps' dtypes. Return the steps."""
    network = ak.compile(function, precision="float16")
    plan = network.plan(*inputs)
    try:
        assert {step.dtype.name for step in plan.steps if step.algorithm not in ("transpose", "copy")} == set(
            dtypes
        )
        for at_end in False, True:
            y = guarded_call(network, inputs, at_end)
            assert (y.shape, y.dtype) == (expected.shape, np.float32)
            excess = np.abs(y - expected) - bound
            assert excess.max() <= 0, f"{(~(excess <= 0)).sum()} of {y.size} are beyond the bound"
    except AssertionError as error:
        add_note(error, f"on inputs of {[x.shape for x in inputs]}:\n{plan}")
        raise
    return plan.steps
