import itertools

import numpy as np
import pytest
from calls import conv_transpose
from reference import to_nchw
from support import WIDTHS, activations

import armkernels as ak


def test_each_pixel_stamps_the_kernel():
    y = ak.ConvTranspose2d([[[[1, 2, 3]]]], stride=2)(np.float32([[[1, 10]]]))
    assert y.tolist() == [[[1, 2, 13, 20, 30]]]


@pytest.mark.parametrize(("kernel", "padding"), [(2, 0), (4, 1)])
def test_channel_counts_and_widths(layout, kernel, padding):
    for c, k in zip(WIDTHS, reversed(WIDTHS), strict=True):
        conv_transpose(layout, (1, c, 2, 3), k, kernel, stride=2, padding=padding).check()
        conv_transpose(layout, (1, 3, 2, c), 5, kernel, stride=2, padding=padding).check()


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_geometry(layout, groups):
    for kernel, stride, padding, output_padding, dilation in [
        (1, 1, 0, 0, 1),
        (3, 1, 1, 0, 1),
        (3, 2, 1, 1, 1),
        (1, 3, 0, 2, 1),  # most outputs get only the bias
        (2, (3, 5), 0, (0, 4), 1),
        ((5, 2), (2, 3), (3, 1), (1, 0), 1),
        (3, 2, 0, 0, 2),  # stride and dilation share a factor
        (3, (4, 3), 2, 1, (6, 2)),
        (3, 1, 1, 2, 3),  # the dilation, not the stride, allows this output padding
        (2, 2, 3, 0, 1),  # more is cropped than the kernel spans
        (3, 2, ((0, 1), (2, 0)), 0, 1),
        (16, 8, 4, 0, 1),
    ]:
        options = {"padding": padding, "output_padding": output_padding, "dilation": dilation}
        call = conv_transpose(layout, (2, 4, 4, 5), 4, kernel, stride=stride, groups=groups, **options)
        call.with_residual().check_in_place("residual")


def test_epilogue(layout):
    call = conv_transpose(layout, (1, 6, 2, 3), 18, 3, stride=2).with_residual()
    call.but(bias=None).check()
    for activation in activations(18):
        call.but(activation=activation).check()


def test_a_nan_reaches_only_its_own_stamp(layout):
    for kernel, stride in itertools.product((2, 3), (2, 3)):
        call = conv_transpose(layout, (1, 2, 4, 4), 3, kernel, stride=stride)
        to_nchw(call["x"], layout)[0, 1, 1, 2] = np.nan
        assert np.isnan(call.check()).sum() == 3 * kernel**2


@pytest.mark.native
@pytest.mark.parametrize(
    ("shape", "k", "kernel", "groups"),
    [((1, 128, 28, 28), 64, 2, 1), ((1, 512, 8, 8), 64, 4, 1), ((2, 32, 40, 50), 32, 4, 32)],
    ids=str,
)
def test_layers_of_real_networks(layout, shape, k, kernel, groups):
    conv_transpose(layout, shape, k, kernel, stride=2, padding=kernel // 2 - 1, groups=groups).check()
