"""What `Conv2d` promises under any algorithm: shapes, plans, and calls that leave no trace."""

import itertools

import numpy as np
import pytest
import reference
from calls import CONVOLUTIONS, Call, conv, conv_transpose, linear
from support import assert_same_bits, image, image_shape, noise

import armkernels as ak

ALGORITHMS = ["auto", "direct", "winograd2", "winograd4", "winograd6"]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
class TestEveryAlgorithm:
    def test_it_is_a_correlation(self, layout, algorithm):
        x = reference.from_nchw(np.float32([[[1, 2, 3]]]), layout)
        weight = np.arange(1, 10).reshape(1, 1, 3, 3)
        y = ak.conv2d(x, weight, padding=((1, 1), (0, 0)), algorithm=algorithm, layout=layout)
        assert y.tolist() == [[[pytest.approx(32, rel=6e-5)]]]

    def test_nothing_lingers_from_a_call_on_nan(self, layout, algorithm):
        call = conv(layout, (1, 5, 3, 3), 5, 3, padding=9, algorithm=algorithm)
        layer = call.layer()
        assert np.isnan(layer(image(layout, 1, 5, 30, 30) * np.nan)).any()
        y = reference.to_nchw(call.check(call.run(layer)), layout)
        np.testing.assert_array_equal(y[0, :, 0], np.repeat(call["bias"][:, None], 19, axis=1))

    def test_one_layer_takes_any_size(self, layout, algorithm):
        call = conv(layout, (1, 8, 6, 6), 8, 3, padding=1, algorithm=algorithm)
        layer = call.layer()
        for size in (6, 64, 6):
            x = image(layout, 1, 8, size, size)
            assert_same_bits(layer(x), call.layer()(x))

    def test_plan(self, layout, algorithm):
        call = conv(layout, (2, 8, 12, 9), 5, 3, algorithm=algorithm)
        plan = call.layer().plan(call["x"].shape)
        assert plan.algorithm in (ALGORITHMS[1:] if algorithm == "auto" else [algorithm])
        assert plan.output_shape == image_shape(layout, 2, 5, 10, 7)
        assert plan.weight_bytes >= call["weight"].nbytes
        assert_same_bits(call.but(algorithm=plan.algorithm).run(), call.run())
        assert call.layer().plan(list(call["x"].shape[1:])).output_shape == plan.output_shape[1:]
        with pytest.raises(AttributeError):
            plan.algorithm = "direct"


@pytest.mark.parametrize("kernel", CONVOLUTIONS)
def test_scratch_does_not_grow_with_the_image(layout, kernel, set_threads):
    set_threads(4)
    call = CONVOLUTIONS[kernel](layout, (1, 64, 1, 1))
    channels, layer = call["x"].size, call.layer()
    for size in [(1080, 1920), (1, 1_000_000), (1_000_000, 1)]:
        assert 0 <= layer.plan(image_shape(layout, 1, channels, *size)).scratch_bytes < 8 << 20


def test_auto_chooses_winograd_where_it_pays(layout):
    layer = conv(layout, (1, 64, 1, 1), 64, 3, padding=1).layer()
    assert layer.plan(image_shape(layout, 1, 64, 56, 56)).algorithm.startswith("winograd")


def test_the_function_takes_the_keywords_of_the_layer_and_its_call(layout):
    options = {"stride": 2, "padding": 2, "dilation": 2, "groups": 2, "padding_mode": "edge"}
    call = conv(layout, (2, 4, 7, 6), 6, 3, activation="relu", algorithm="direct", **options).with_residual()
    expected = call.check()
    out = np.empty_like(expected)
    assert ak.conv2d(**call.arguments, out=out) is out
    assert_same_bits(out, expected)


def test_layers_own_their_weights():
    prelu = {"activation": ("prelu", noise(4))}
    shape = (1, 3, 5, 5)
    for call in [conv("NCHW", shape, 4, 3, **prelu), conv_transpose("NCHW", shape, 4, 3), linear(shape, 4)]:
        layer, expected = call.layer(), call.run()
        for array in (call["weight"], call["bias"], prelu["activation"][1]):
            array[...] = np.nan
        assert_same_bits(call.run(layer), expected)


def test_same_padding(layout):
    dilated = conv(layout, (1, 2, 7, 6), 2, 3, padding="same", dilation=2)
    assert dilated.check().shape == dilated["x"].shape
    strided = conv(layout, (1, 2, 6, 6), 2, 3, padding="same", stride=2)
    assert_same_bits(strided.check(), strided.but(padding=((0, 1), (0, 1))).run())


def test_same_padding_follows_each_image(layout):
    call = conv(layout, (1, 2, 1, 1), 2, 3, padding="same", stride=2)
    layer = call.layer()
    for size in [(6, 7), (7, 6)]:
        resized = call.but(x=image(layout, 1, 2, *size))
        resized.check(resized.run(layer))


@pytest.mark.parametrize("stride", [1, 2])
def test_an_image_smaller_than_the_kernel_is_refused(layout, stride):
    call = conv(layout, (1, 1, 2, 2), 1, 3, stride=stride)
    for attempt in [
        call.run,
        lambda: call.layer().plan(call["x"].shape),
        lambda: ak.conv_output_size(2, 3, stride=stride),
    ]:
        with pytest.raises(ValueError, match="kernel"):
            attempt()


def test_conv_output_size():
    paddings = [0, 2, (1, 0), ((0, 1), (3, 2)), "valid", "same"]
    for kernel, stride, dilation, padding in itertools.product(
        [1, (2, 3)], [1, (2, 3)], [1, (3, 2)], paddings
    ):
        options = {"stride": stride, "padding": padding, "dilation": dilation}
        assert ak.conv_output_size((9, 8), kernel, **options) == reference.conv_output_size(
            (9, 8), kernel, **options
        )
    assert ak.conv_output_size(224, 7, stride=2, padding=3) == (112, 112)


def test_needs_im2col():
    for options in [{}, {"padding": "same"}, {"padding": "valid"}, {"stride": (1, 1), "padding": (0, 0)}]:
        assert ak.needs_im2col(1, **options) is False
    for kernel, options in [
        (3, {}),
        ((1, 2), {}),
        (1, {"stride": (1, 2)}),
        (1, {"padding": ((0, 0), (0, 1))}),
    ]:
        assert ak.needs_im2col(kernel, **options) is True


@pytest.mark.parametrize("groups", [1, 2, 4])
@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize(("build", "axis"), [(conv, 0), (conv_transpose, 1)])
def test_folding_equals_a_batch_norm_after_the_layer(build, axis, has_bias, groups):
    call = build("NHWC", (1, 4, 5, 5), 12, 2, groups=groups)
    call = call if has_bias else call.but(bias=None)
    mean, var, gamma, beta = noise(12), np.abs(noise(12)), noise(12), noise(12)
    kept = call["weight"].copy()
    weight, bias = ak.fold_batch_norm(
        call["weight"], call["bias"], mean=mean, var=var, gamma=gamma, beta=beta, eps=0.01, axis=axis
    )
    assert weight.dtype == bias.dtype == np.float32
    assert_same_bits(call["weight"], kept)
    expected = (call.expected() - mean) / np.sqrt(var + 0.01) * gamma + beta
    call.but(weight=weight, bias=bias).check(expected=expected)


def test_folding_into_a_linear_layer():
    call = linear((3, 5), 4)
    weight, bias = ak.fold_batch_norm(
        call["weight"], mean=[0] * 4, var=[0] * 4, gamma=[1] * 4, beta=call["bias"]
    )
    expected = (call.expected() - call["bias"]) / np.sqrt(1e-5) + call["bias"]
    Call("linear", x=call["x"], weight=weight, bias=bias).check(expected=expected)


def test_folding_on_axis_1_tells_groups_apart():
    weight, _ = ak.fold_batch_norm(
        np.ones((2, 1, 1, 1)), mean=[0, 0], var=[1, 1], gamma=[2, 3], beta=[0, 0], eps=0, axis=1
    )
    assert weight.tolist() == [[[[2]]], [[[3]]]]
