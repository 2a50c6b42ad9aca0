import itertools

import numpy as np
import pytest
from calls import on_image
from reference import from_nchw, to_nchw
from support import WIDTHS, image_shape

import armkernels as ak


@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
class TestWindows:
    @pytest.mark.parametrize(("kernel", "stride", "padding"), [(2, None, 0), (3, 2, 1), (3, 1, 1)])
    def test_channel_counts_and_widths(self, layout, name, kernel, stride, padding):
        for c, w in zip(WIDTHS, reversed(WIDTHS), strict=True):
            shape = (1, c, 3, 2 * w + c % 2)
            on_image(name, layout, shape, kernel_size=kernel, stride=stride, padding=padding).check()

    @pytest.mark.parametrize("width", [10, 53])
    def test_geometry(self, layout, name, width):
        variations = [{}, {"ceil_mode": True}]
        if name == "avg_pool2d":
            variations += [{"count_include_pad": False, **others} for others in variations]
        for (kernel, stride, padding), options in itertools.product(
            [
                (1, 1, 0),
                (2, 3, 1),
                (3, 2, "valid"),
                (3, 2, "same"),
                ((1, 4), (2, 3), (0, 2)),
                ((4, 3), None, ((0, 2), (1, 0))),
                (13, 1, 6),
                ((6, width), None, 0),
            ],
            variations,
        ):
            shape = (2, 3, 6, width)
            on_image(
                name, layout, shape, kernel_size=kernel, stride=stride, padding=padding, **options
            ).check()

    def test_ceil_mode_lets_the_only_window_overhang(self, layout, name):
        assert on_image(name, layout, (1, 1, 2, 2), kernel_size=3, stride=2, ceil_mode=True).check().size == 1

    @pytest.mark.parametrize("width", [7, 53])
    @pytest.mark.parametrize("outlier", [np.nan, np.inf])
    def test_an_outlier_reaches_just_its_windows(self, layout, name, width, outlier):
        call = on_image(name, layout, (1, 9, 3, width), kernel_size=3, stride=2, padding=1)
        for c, (i, j) in enumerate(np.ndindex(3, 3)):  # in each place of a window
            to_nchw(call["x"], layout)[0, c, i, [j, -1]] = outlier
        assert not np.isfinite(call.check()).all()

    @pytest.mark.native
    @pytest.mark.parametrize(
        ("shape", "kernel"), [((1, 64, 112, 112), 3), ((1, 3, 5, 5000), 3), ((1, 3, 99, 99), 40)]
    )
    def test_images_of_many_blocks(self, layout, name, shape, kernel):
        on_image(name, layout, shape, kernel_size=kernel, stride=kernel - 1, padding=1).check()


def test_no_window_starts_beyond_the_image(layout):
    row = from_nchw(np.float32([[[1, 2, 3, 4]]]), layout)
    assert ak.max_pool2d(row, 1, stride=2, ceil_mode=True, layout=layout).ravel().tolist() == [1, 3]


@pytest.mark.parametrize("value", [-3, -np.inf])
def test_padding_never_wins_the_maximum(layout, value):
    for width in (3, 53):
        x = np.full(image_shape(layout, 1, 5, 3, width), value, np.float32)
        np.testing.assert_array_equal(ak.max_pool2d(x, 3, stride=1, padding=1, layout=layout), x)


def test_global_average(layout):
    for c, w in zip(WIDTHS, reversed(WIDTHS), strict=True):
        on_image("global_avg_pool2d", layout, (2, c, 1, w)).check()
    for shape in [(1, 1280, 7, 7), (2, 5, 70, 71)]:
        on_image("global_avg_pool2d", layout, shape).check()


@pytest.mark.parametrize("channels", [1, pytest.param(3, marks=pytest.mark.native)])
def test_the_average_of_a_large_plane_does_not_drift(layout, channels):
    x = np.full(image_shape(layout, 1, channels, 1080, 1920), 0.1, np.float32)
    np.testing.assert_allclose(ak.global_avg_pool2d(x, layout=layout), 0.1, rtol=1e-6)
