"""`Conv2d` under each Winograd variant."""

import numpy as np
import pytest
from calls import winograd
from reference_winograd import VARIANTS
from support import EMULATED, WIDTHS, activations

import armkernels as ak


@pytest.fixture(params=list(VARIANTS), ids=lambda variant: "F({},{})".format(*variant))
def variant(request):
    return request.param


def test_every_count_of_tiles(layout, variant):
    for count in range(1, 18):
        size = (variant[0], variant[0] * count)
        winograd(layout, (1, 3, *(size if count % 2 else size[::-1])), 5, variant, padding="same").check()


def test_ragged_maps(layout, variant):
    for size in [(10, 7), (7, 10), (1, 1), *((n, variant[0] + n) for n in range(1, variant[0]))]:
        winograd(layout, (2, 5, *size), 6, variant, padding="same").check()


def test_channel_counts(layout, variant):
    for c, k in zip(WIDTHS, reversed(WIDTHS), strict=True):
        winograd(layout, (1, c, 5, 6), k, variant, padding=1).check()


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_padding(layout, variant, mode):
    for padding in ["valid", (2, 1), ((0, 3), (2, 0)), 9]:
        winograd(layout, (1, 5, 6, 7), 3, variant, padding=padding, padding_mode=mode).check()


def test_epilogue(layout, variant):
    call = winograd(layout, (2, 3, 5, 7), 19, variant, padding="same").with_residual()
    call.but(bias=None).check()
    for activation in activations(19)[-2:] if EMULATED else activations(19):
        call.but(activation=activation).check()


@pytest.mark.parametrize(
    ("shape", "k"),
    [
        pytest.param((1, 4, 61, 83), 5, id="many tiles"),
        pytest.param((1, 130, 7, 7), 35, id="deep"),
        pytest.param((3, 16, 9, 11), 70, id="batch"),
        pytest.param((1, 64, 56, 56), 64, id="64x56x56", marks=pytest.mark.native),
        pytest.param((1, 128, 28, 28), 128, id="128x28x28", marks=pytest.mark.native),
        pytest.param((1, 512, 7, 7), 136, id="512x7x7", marks=pytest.mark.native),
        pytest.param((1, 17, 5, 1500), 9, id="wide", marks=pytest.mark.native),
    ],
)
def test_layers_of_many_blocks(layout, variant, shape, k):
    winograd(layout, shape, k, variant, padding="same").check()


def test_an_outlier_spoils_only_the_tiles_that_read_it(variant):
    tile, size = variant
    call = winograd("NCHW", (2, 3, 24, 24), 4, variant)
    clean = call.run()
    call["x"][0, 1, 12, 12] = np.nan
    spoiled = call.run()
    assert np.isnan(spoiled[0, :, 13 - size : 13, 13 - size : 13]).all()
    near = np.s_[0, :, 14 - size - tile : 12 + tile, 14 - size - tile : 12 + tile]
    spoiled[near] = clean[near]
    np.testing.assert_array_equal(spoiled, clean)


@pytest.mark.parametrize(
    ("algorithm", "kernel", "options"),
    [
        ("winograd2", (1, 1), {}),
        ("winograd2", (7, 7), {}),
        ("winograd4", (3, 5), {}),
        ("winograd6", (5, 5), {}),
        ("winograd4", (3, 3), {"stride": (1, 2)}),
        ("winograd4", (3, 3), {"dilation": (2, 1)}),
    ],
)
def test_a_variant_that_does_not_apply_is_refused(algorithm, kernel, options):
    with pytest.raises(ValueError, match="algorithm"):
        ak.Conv2d(np.ones((2, 2, *kernel)), algorithm=algorithm, **options)
