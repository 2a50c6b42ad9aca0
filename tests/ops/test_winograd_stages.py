"""The stand-alone matrices and transforms of `armkernels.winograd`."""

import numpy as np
import pytest
import reference_winograd
from calls import Call, transform_input, transform_output, winograd
from reference import to_nchw
from support import EMULATED, WIDTHS, activations, noise

import armkernels as ak

pytestmark = pytest.mark.parametrize(
    "variant", reference_winograd.VARIANTS, ids=lambda v: "F({},{})".format(*v)
)

CHANNELS = [1, 3, 4, 5, 17] if EMULATED else WIDTHS
FIRST_ROWS_OF_BT = {4: [1, 0, -1, 0], 6: [4, 0, -5, 0, 1, 0], 8: [1, 0, -21 / 4, 0, 21 / 4, 0, -1, 0]}


def test_matrices(variant):
    matrices = ak.winograd.matrices(*variant)
    for actual, expected in zip(matrices, reference_winograd.matrices(*variant), strict=True):
        assert (actual.dtype, actual.shape) == (np.float64, expected.shape)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-11)
    assert matrices[2][0].tolist() == FIRST_ROWS_OF_BT[sum(variant) - 1]


def test_callers_cannot_spoil_the_matrices(variant):
    for matrix in ak.winograd.matrices(*variant):
        if matrix.flags.writeable:
            matrix[...] = np.nan
    assert all(np.isfinite(matrix).all() for matrix in ak.winograd.matrices(*variant))


def test_transform_input(layout, variant):
    for c in CHANNELS:
        transform_input(layout, (1, c, 7, 10), variant).check()
    for padding in [1, (0, 2), ((3, 0), (1, 7)), "same", "valid"]:
        transform_input(layout, (2, 3, 10, 7), variant, padding=padding).check()
    transform_input(layout, (1, 2, 5, 150), variant).check()


def test_transform_filter(variant):
    for c, k in zip(CHANNELS, reversed(CHANNELS), strict=True):
        Call("transform_filter", weight=noise(k, c, variant[1], variant[1]), tile=variant[0]).check()


def test_transform_output(layout, variant):
    for k in CHANNELS:
        transform_output(layout, (1, k, 7, 10), variant).check()
    for size in [(1, 1), (12, 12), (10, 7), (2, 150)]:
        transform_output(layout, (2, 3, *size), variant, bias=None).check()


def test_the_stages_compose_to_a_convolution(layout, variant):
    for activation in activations(7)[-3:] if EMULATED else activations(7):
        call = winograd(layout, (2, 6, 10, 7), 7, variant, padding=1, activation=activation)
        expected = call.expected()
        tiles = ak.winograd.transform_input(call["x"], *variant, padding=1, layout=layout)
        product = tiles @ ak.winograd.transform_filter(call["weight"], variant[0])
        size = to_nchw(expected, layout).shape[2:]
        options = {"bias": call["bias"], "activation": activation, "layout": layout}
        call.check(ak.winograd.transform_output(product, *variant, size, **options), expected)
