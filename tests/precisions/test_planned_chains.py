"""With a board's caches the planner forms chains by itself. test_chains.py has float32's."""

import numpy as np
import pytest
import reference
from halves import UNIT, needs_halves
from integer_graphs import check, conv, tensor
from support import EMULATED, noise

import armkernels as ak

pytestmark = pytest.mark.skipif(not EMULATED, reason="only emulated runs have a board's caches")


@needs_halves
def test_float16(set_threads):
    set_threads(2)
    x, weights = (
        noise(1, 16, 61, 67),
        [noise(96, 16, 1, 1) / 4, noise(96, 1, 3, 3) / 3, noise(16, 96, 1, 1) / 9],
    )
    options = [{"activation": "relu6"}, {"activation": "relu6", "padding": 1, "groups": 96}, {}]

    def block(x, convolve=ak.conv2d):
        for weight, its_options in zip(weights, options, strict=True):
            x = convolve(x, weight, **its_options)
        return x

    network, expected = ak.compile(block, precision="float16"), block(x, reference.conv2d)
    assert any("+" in step.algorithm and step.dtype == np.float16 for step in network.plan(x).steps)
    np.testing.assert_allclose(network(x), expected, atol=16 * UNIT * np.abs(expected).max())


def test_int8(set_threads):
    set_threads(2)
    wide = conv(tensor(1, 16, 61, 67), 96, activation="relu")
    steps = check(conv(conv(wide, 96, (3, 3), padding=1, groups=96, activation="relu"), 16)).steps
    assert any("+" in step.algorithm and step.dtype == np.int8 for step in steps)
