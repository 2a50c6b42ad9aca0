"""Where the planner chose Winograd, an outlier spoils only the outputs that cover it."""

import numpy as np
import pytest
import reference
from numpy.lib.stride_tricks import sliding_window_view
from support import EMULATED, assert_same_bits, noise

import armkernels as ak
from armkernels import _planner
from armkernels._ops import filtering

MARKERS = [np.nan, np.inf, -3.4e38, 65535, -9999, 255]
HAS_HALVES = ak.compile(abs, precision="float16").precision == "float16"


def covering(spots, kernel, padding):
    return sliding_window_view(np.pad(spots, padding), (kernel, kernel)).any((-2, -1))


def check(convolve, x, weight, spots, marker, padding, tolerance, channels=np.s_[:], **options):
    """`x` is NCHW. Outputs that cover no spot are those of the clean image."""
    marked, covered = x.copy(), covering(spots, weight.shape[-1], padding)
    marked[:, channels, spots] = marker
    y, clean = convolve(marked), reference.conv2d(x, weight, padding=padding, **options)
    np.testing.assert_allclose(y[..., ~covered], clean[..., ~covered], rtol=0, atol=tolerance)
    if not np.isfinite(marker):
        assert not np.isfinite(y[..., covered]).any()
    return y[..., covered], marked, covered


@pytest.fixture
def choose(monkeypatch):
    """Overrule the planner's choice under "auto": of the tile, and of other fields of its plan."""

    def overrule(tile, **fields):
        def plan(problem, algorithm, machine):
            return _planner.plan_winograd(problem, tile, machine)._replace(stays_local=True, **fields)

        monkeypatch.setattr(filtering, "plan_convolution", plan)

    return overrule


@pytest.mark.quick
@pytest.mark.parametrize("marker", MARKERS)
@pytest.mark.parametrize("compiled", [False, True])
def test_one_pixel_of_an_ordinary_layer(marker, compiled):
    x, weight, spots = 1 + noise(1, 64, 14, 14) / 8, noise(64, 64, 3, 3), np.zeros((14, 14), bool)
    spots[6, 5] = True
    layer = ak.Conv2d(weight, padding=1)
    assert layer.plan(x.shape).algorithm.startswith("winograd")
    check(ak.compile(layer) if compiled else layer, x, weight, spots, marker, 1, 1e-3)


@pytest.mark.parametrize(
    "variant", [(2, 3), pytest.param((4, 3), marks=pytest.mark.quick), (6, 3), (2, 5), (4, 5)]
)
@pytest.mark.parametrize("padding", [0, 1, 3])
def test_every_place_in_a_tile_and_holes(variant, padding, layout, choose):
    (tile, kernel), shape = variant, (10, 13)
    choose(tile)
    x, weight, bias = noise(2, 5, *shape), noise(19, 5, kernel, kernel), noise(19)
    layer = ak.Conv2d(weight, bias, padding=padding, layout=layout)

    def convolve(x):
        return reference.to_nchw(layer(reference.from_nchw(x, layout)), layout)

    pixels = np.eye(np.prod(shape), dtype=bool).reshape(-1, *shape)[:: 11 if EMULATED else 1]
    hole = np.ones(shape, bool)
    hole[2:8, 3:9] = False
    for i, spots in enumerate([*pixels, hole, ~hole]):
        marker, channels = [np.nan, -9999, np.inf][i % 3], np.s_[i % 5 :: 5 if i % 2 else 1]
        y, marked, covered = check(convolve, x, weight, spots, marker, padding, 1e-3, channels, bias=bias)
        if marker == -9999:
            expected = reference.conv2d(marked, weight, bias, padding=padding)[..., covered]
            np.testing.assert_allclose(y, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


def test_the_epilogue_and_a_residual_in_place(choose):
    choose(4)
    x, weight, residual = noise(1, 8, 9, 9), noise(8, 8, 3, 3), noise(1, 8, 9, 9)
    x[0, :, 4, 4] = -9999
    for activation in "relu6", "tanh":
        out, options = residual.copy(), {"padding": 1, "activation": activation}
        ak.conv2d(x, weight, residual=out, out=out, **options)
        np.testing.assert_allclose(out, reference.conv2d(x, weight, residual=residual, **options), atol=2e-2)


def test_threads_and_blocks_decide_nothing(choose, set_threads):
    set_threads(3)
    x, weight = noise(1, 70, 13, 18), noise(20, 70, 3, 3)
    x[0, :, ::5, ::4] *= np.geomspace(10, 300, 15, dtype=np.float32).reshape(
        3, 5
    )  # on both sides of the limit
    results = []
    for threads, tiles, shared in (1, 20, False), (3, 7, False), (3, 20, True), (2, 3, True):
        choose(4, threads=threads, block_tiles=tiles, share_blocks=shared)
        results.append(ak.conv2d(x, weight, padding=1))
        assert_same_bits(results[-1], results[0])


@pytest.mark.skipif(not HAS_HALVES, reason="needs ARMv8.2")
class TestHalves:
    def network(self, weight, x):
        network = ak.compile(ak.Conv2d(weight, padding=1), precision="float16")
        assert [(s.algorithm, s.dtype) for s in network.plan(x).steps] == [("winograd4", np.float16)]
        return network

    @pytest.mark.quick
    @pytest.mark.parametrize("marker", MARKERS)
    def test_one_pixel(self, marker, choose):
        choose(4)
        x, weight, spots = 1 + noise(1, 64, 14, 14) / 8, noise(64, 64, 3, 3) / 24, np.zeros((14, 14), bool)
        spots[6, 5] = True
        check(self.network(weight, x), x, weight, spots, marker, 1, 0.05)

    @pytest.mark.parametrize(("size", "gain"), [(20000, 0.01), (10, 100)])
    def test_points_overflow_where_the_results_do_not(self, size, gain, choose):
        choose(4)
        x, weight = noise(1, 16, 12, 12) * size, noise(16, 16, 3, 3) * gain * 0.8
        expected = reference.conv2d(x, weight, padding=1)
        assert np.abs(expected).max() < 65504
        np.testing.assert_allclose(self.network(weight, x)(x), expected, atol=0.03 * np.abs(expected).max())
