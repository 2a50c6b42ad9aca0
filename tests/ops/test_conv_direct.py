"""`Conv2d` without Winograd: general, 1x1, first-layer and depthwise convolution."""

import itertools

import numpy as np
import pytest
from accuracy import DIRECT_BOUNDS, assert_close
from calls import conv, depthwise
from reference import to_nchw
from support import WIDTHS, activations


def check(call):
    return call.but(algorithm="direct").check()


@pytest.mark.parametrize(("kernel", "stride"), [(1, 1), (1, 2), (3, 1), (3, 2)])
def test_channel_counts(layout, kernel, stride):
    for c, k in zip(WIDTHS, reversed(WIDTHS), strict=True):
        check(conv(layout, (1, c, 4, 5), k, kernel, stride=stride, padding=kernel // 2))


@pytest.mark.parametrize(("kernel", "stride"), [(1, 1), (1, 2), (3, 1), (3, 2)])
def test_pixel_counts(layout, kernel, stride):
    for size in [(10, 7), (7, 10), (6, 1), *((1, w) for w in sorted({6, 10, 14, *WIDTHS}))]:
        check(conv(layout, (2, 5, *size), 9, kernel, stride=stride, padding=kernel // 2))


@pytest.mark.parametrize("kernel", [3, 7])
def test_first_layers(layout, kernel):
    for c, width in itertools.product((1, 2, 3, 4), (9, 38)):
        check(conv(layout, (1, c, 8, width), 8 * c + 1, kernel, stride=2, padding=kernel // 2))


@pytest.mark.parametrize(
    "build", [depthwise, lambda lo, s, size, **kw: conv(lo, s, 6, size, **kw)], ids=["dw", "full"]
)
class TestGeometry:
    def test_kernels_strides_and_dilations(self, layout, build):
        for kernel, stride, dilation in [
            ((1, 7), 1, 1),
            ((7, 1), 1, 1),
            (2, 2, 1),
            (4, (1, 3), 1),
            (2, (5, 4), 1),
            (3, 1, 2),
            (3, 2, (4, 3)),
            (3, 1, 5),
            ((2, 3), (3, 2), (1, 12)),
            (1, 1, 3),
            (9, 1, 1),
            (11, 4, 1),
            ((2, 33), 2, 1),
            ((33, 2), 2, 1),
        ]:
            check(build(layout, (1, 5, 7, 27), kernel, stride=stride, dilation=dilation, padding="same"))

    @pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
    def test_padding(self, layout, build, mode):
        for kernel, padding, width in [
            (3, 1, 29),
            (3, ((0, 3), (2, 0)), 4),
            (3, 9, 2),
            (1, (2, 1), 5),
            (5, 2, 1),
        ]:
            check(build(layout, (2, 5, 3, width), kernel, padding=padding, padding_mode=mode))

    def test_epilogue_runs_once_when_the_kernel_is_cut_into_passes(self, layout, build):
        for kernel, dilation in [(17, 1), (3, 9)]:
            call = build(layout, (1, 5, 6, 9), kernel, dilation=dilation, padding="same", activation="tanh")
            call.but(algorithm="direct").with_residual().check_in_place("residual")

    @pytest.mark.parametrize("outlier", [np.nan, np.inf, 1e30])
    def test_an_outlier_reaches_only_the_windows_that_hold_it(self, layout, build, outlier):
        for kernel, stride, dilation in [(3, 1, 1), (3, 2, 1), (1, 1, 1), (2, 1, 2)]:
            call = build(layout, (1, 3, 6, 29), kernel, stride=stride, dilation=dilation, padding="same")
            clean = call.expected()
            to_nchw(call["x"], layout)[0, 1, [0, 2, 5], [0, 14, 28]] = outlier
            with np.errstate(invalid="ignore"):
                untouched = np.abs(call.expected() - clean) < 1
            y = check(call)
            assert_close(y[untouched], clean[untouched], DIRECT_BOUNDS[0])


def test_groups(layout):
    for (groups, c, k), kernel in itertools.product(
        [(2, 1, 3), (2, 3, 1), (3, 4, 4), (4, 5, 9), (2, 17, 18)], (1, 3)
    ):
        check(
            conv(
                layout, (2, groups * c, 4, 5), groups * k, kernel, groups=groups, padding="same"
            ).with_residual()
        )


def test_a_nan_stays_in_its_group_and_its_image(layout):
    call = conv(layout, (2, 6, 4, 5), 6, 3, groups=2, padding=1)
    to_nchw(call["x"], layout)[0, 3:] = np.nan
    assert np.isnan(check(call)).mean() == 1 / 4


@pytest.mark.parametrize("kernel", [1, 3])
def test_epilogue_runs_once_when_the_channels_are_cut_into_passes(layout, kernel):
    call = conv(layout, (1, 1100 if kernel == 1 else 300, 3, 4), 9, kernel, padding="same", activation="tanh")
    call.but(algorithm="direct").with_residual().check_in_place("residual")


@pytest.mark.parametrize(("kernel", "groups"), [(1, 1), (3, 1), (3, 19)])
def test_activations(layout, kernel, groups):
    call = conv(layout, (2, 19, 2, 5), 19, kernel, groups=groups, padding="same").with_residual()
    check(call.but(bias=None))
    check(call.but(bias=call["bias"] + 20, activation="log"))
    for activation in activations(19):
        check(call.but(activation=activation))


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2)])
class TestDepthwise:
    def test_channel_counts(self, layout, kernel, stride):
        for c in WIDTHS:
            check(depthwise(layout, (1, c, 4, 5), kernel, stride=stride, padding=kernel // 2))

    def test_narrow_and_wide_planes(self, layout, kernel, stride):
        for i, width in enumerate(sorted({*WIDTHS, 22, 23, 25, 26, 47, 48, 50})):
            check(depthwise(layout, (1, 3, 1 + i % 6, width), kernel, stride=stride, padding=kernel // 2))

    def test_multipliers_and_epilogue(self, layout, kernel, stride):
        for multiplier, width in [(1, 7), (1, 53), (2, 7), (3, 53), (17, 7)]:
            call = depthwise(layout, (2, 5, 5, width), kernel, multiplier, stride=stride, padding="valid")
            check(call.but(activation=activations(5 * multiplier)[-2]).with_residual())


@pytest.mark.parametrize("rows", [3, 5])
def test_columns_of_a_kernel_that_share_loads_at_stride_2(rows):
    for columns in range(1, 7):
        for dilation in 1, 2:
            options = {"stride": 2, "dilation": (1, dilation), "padding": "same"}
            check(depthwise("NCHW", (1, 2, 27, 45), (rows, columns), **options))


@pytest.mark.native
@pytest.mark.parametrize(
    ("shape", "k", "kernel", "options"),
    [
        ((1, 3, 224, 224), 64, 7, {"stride": 2}),
        ((1, 3, 224, 224), 32, 3, {"stride": 2}),
        ((1, 64, 56, 56), 128, 3, {"stride": 2}),
        ((1, 512, 7, 7), 512, 3, {}),
        ((1, 128, 28, 28), 256, 1, {"stride": 2}),
        ((2, 16, 112, 112), 96, 1, {}),
        ((1, 320, 7, 7), 1280, 1, {}),
        ((1, 960, 7, 7), 160, 1, {}),
        ((1, 480, 1, 1), 20, 1, {}),
        ((1, 128, 28, 28), 128, 3, {"groups": 32}),
        ((1, 96, 33, 33), 64, 3, {"dilation": 12}),
        ((1, 32, 112, 112), 32, 3, {"groups": 32}),
        ((1, 96, 112, 112), 96, 3, {"groups": 96, "stride": 2}),
        ((2, 672, 14, 14), 672, 5, {"groups": 672}),
        ((1, 96, 28, 28), 96, 7, {"groups": 96}),
        ((1, 8, 20, 30), 8, 31, {"groups": 8}),
        ((1, 3, 64, 64), 48, 16, {"stride": 16}),
        ((1, 5, 3, 5000), 5, 3, {"groups": 5}),
        ((1, 5, 3, 5000), 7, 3, {}),
        ((1, 5, 5000, 3), 7, 3, {}),
    ],
    ids=str,
)
def test_layers_of_real_networks(layout, shape, k, kernel, options):
    check(conv(layout, shape, k, kernel, padding="same", activation="relu6", **options).with_residual())
