"""`scale_add` and `expand_bias`."""

import itertools

import numpy as np
import pytest
from calls import Call, on_image
from reference import to_nchw
from support import WIDTHS, activations, image, image_shape, noise

import armkernels as ak


def everything(layout, shape, **options):
    arrays = {"scale": noise(shape[1]), "bias": noise(shape[1]), "residual": image(layout, *shape)}
    return on_image("scale_add", layout, shape, **{**arrays, **options})


def test_planes_of_1_to_19_values(layout):
    for values in range(1, 20):
        everything(layout, (2, 5, 1, values), activation=("prelu", noise(5))).check()


def test_channel_counts(layout):
    for c in WIDTHS:
        everything(layout, (2, c, 7, 7), scale=noise(2, c), activation=("prelu", noise(c))).check()


@pytest.mark.parametrize(
    "shape", [(1, 2100, 1, 1), (2, 2100, 1, 3), (1, 3, 90, 101), (700, 3, 1, 1)], ids=str
)
def test_long_axes(layout, shape):
    everything(layout, shape, bias=noise(*shape[:2])).check()


def test_a_result_does_not_depend_on_its_position(layout):
    for activation in [None, "sigmoid", "tanh", "silu", "log", "hardswish"]:
        results = set()
        for n in range(1, 20):
            x = np.full(image_shape(layout, 1, 20 - n, 1, n), 0.7, np.float32)
            y = ak.scale_add(x, 1.3, -0.9, residual=x, activation=activation, layout=layout)
            results.update(y.ravel().tolist())
        assert len(results) == 1, activation


def test_forms_of_scale_and_bias(layout):
    forms = [None, 1.5, noise(3), noise(2, 3), image(layout, 2, 3, 1, 1)]
    for scale, bias in itertools.product(forms, repeat=2):
        on_image("scale_add", layout, (2, 3, 3, 3), scale=scale, bias=bias).check()


def test_a_single_image_takes_its_own_global_average(layout):
    x = image(layout, 1, 3, 3, 3)[0]
    Call("scale_add", x=x, scale=ak.global_avg_pool2d(x, layout=layout), layout=layout).check()


def test_a_matrix_is_samples_by_channels(layout):
    for scale in [2, noise(5), noise(3, 5)]:
        arrays = {"x": noise(3, 5), "scale": scale, "bias": noise(5), "residual": noise(3, 5)}
        Call("scale_add", **arrays, activation=("prelu", noise(5)), layout=layout).check()


def test_every_activation_in_place(layout):
    for activation in activations(5):
        everything(layout, (2, 5, 3, 7), activation=activation).check_in_place("x")


def test_x_residual_and_out_may_all_be_one_array(layout):
    x = image(layout, 2, 5, 3, 7)
    expected = 3 * x
    np.testing.assert_array_equal(ak.scale_add(x, 2, residual=x, layout=layout, out=x), expected)


def test_a_nan_scale_stays_in_its_channel(layout):
    y = everything(layout, (2, 3, 1, 5), scale=[1, np.nan, 1]).check()
    assert np.isnan(to_nchw(y, layout)).any(axis=(0, 2, 3)).tolist() == [False, True, False]


def test_expand_bias_repeats_for_each_sample():
    assert ak.expand_bias([10, 20], (2, 2, 1, 1)).ravel().tolist() == [10, 20, 10, 20]


@pytest.mark.parametrize(
    "shape", [(5,), (3, 19), (2, 3, 7, 5), (2, 17, 1, 2, 3), (2, 0, 3), (3, 2100)], ids=str
)
def test_expand_bias_along_any_axis(shape):
    for axis in range(-len(shape), len(shape)):
        if shape[axis]:
            Call("expand_bias", bias=noise(shape[axis]), shape=shape, axis=axis).check()
