"""A quantised segmenter's tail runs as one operation."""

import numpy as np
import pytest

import armkernels as ak
from armkernels._ops.quantised import Grid, dequantise, quantise


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(
    ("size", "axis"), [((9, 17), 3), ((3, 1031), 1), ((1, 2), 3), ((7, 7), 3), ((6, 9), 2)]
)
def test_labels(size, axis, align_corners, dtype):
    x = np.random.default_rng(0).integers(0, 256, (2, 7, 4, 5), np.uint8).view(dtype)
    # The coarse grid makes many ties, and its ends are reached. No score is halfway between its steps.
    fine, coarse = Grid(1.0, 3), Grid(9.7123457, 120)

    def scores(x):
        y = ak.resize2d(dequantise(x, fine), size, mode="bilinear", align_corners=align_corners)
        y = quantise(y, coarse, np.dtype(dtype))
        return y.transpose(0, 2, 3, 1) if axis == 3 else y

    network = ak.compile(lambda x: np.argmax(scores(x), axis))
    assert np.array_equal(network(x), scores(x).argmax(axis))
    is_fused = any(step.algorithm == "labels" for step in network.plan(x).steps)
    assert is_fused == (axis != 2 and size != (7, 7))
