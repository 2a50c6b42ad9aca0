"""Shapes that need a route of their own to be fast, and calls that once went wrong quietly."""

import itertools
import math

import numpy as np
import pytest
from accuracy import FEW_ROUNDINGS, assert_close
from calls import Call, conv, conv_transpose, filters, linear
from support import EMULATED, activations, assert_same_bits, image, noise

import armkernels as ak
from armkernels._ops import regions, stamps

quick, native = pytest.mark.quick, pytest.mark.native


def ones(*shape):
    return np.ones(shape, np.float32)


def algorithms(function, *inputs):
    return [step.algorithm for step in ak.compile(function).plan(*inputs).steps]


def check_fused(layer, x, axis):
    """With all that the compiler can add to a layer, on each side of the activation."""
    shape = layer(x).shape
    k, r = noise(*(n if i == axis % len(shape) else 1 for i, n in enumerate(shape))), noise(*shape)
    for function in (
        lambda x, r: np.clip(np.tanh(layer(x) * k + 1) * k - k + r, -1, 2),
        lambda x, r: np.concatenate([r, np.maximum(layer(x) + r, 0)], axis) * 2,
    ):
        assert_close(ak.compile(function)(x, r), function(x, r), 2e-5)


@quick
def test_a_transposed_matrix_is_read_in_place():
    for rows, columns, depth in (1, 9, 16), (2, 4, 17), (3, 70, 47), (5, 7, 130), (8, 5, 1031):
        a, b = noise(rows, depth), noise(columns, depth)
        Call("matmul", a=a, b=b.T).check()
        assert algorithms(lambda a, b: a @ b.T, a, b) == ["dot"]
    assert algorithms(lambda a, b: a @ b.T, noise(40, 40), noise(40, 40)) == ["transpose", "matmul"]
    assert algorithms(lambda a, b: a.T @ b, noise(40, 40), noise(40)) == ["matmul"]


@pytest.mark.parametrize("depth", [43, pytest.param(261, marks=native)])
def test_products_of_any_strides(depth):
    views = [
        lambda x: x,
        lambda x: x.swapaxes(-1, -2).copy().swapaxes(-1, -2),
        lambda x: np.repeat(x, 2, -1)[..., ::2],
        lambda x: np.concatenate([x, x], -1)[..., : x.shape[-1]],
        lambda x: x[..., ::-1, :],
        lambda x: np.broadcast_to(x[..., :1, :], x.shape),
    ]
    shapes = [((3,), (), 5), ((2, 1, 2), (3,), 1), ((2, 9), (2,), 2), ((1,), (2,), 6)]
    for (left, batch, columns), a, b in itertools.product(shapes[: 1 if EMULATED else 4], views, views):
        Call("matmul", a=a(noise(*left, depth)), b=b(noise(*batch, depth, columns))).check()


def test_out_may_not_overlap_a_reversed_operand():
    a = noise(4, 4)
    with pytest.raises(ValueError, match="overlap"):
        ak.matmul(a[::-1], noise(4, 4), out=a)


@quick
def test_an_outlier_stays_in_its_dot_product():
    a, b = noise(3, 301), noise(7, 301)
    a[1, 300], b[5, 0] = np.nan, np.inf
    assert np.isfinite(Call("matmul", a=a, b=b.T).check()).sum() == 2 * 6


def test_a_long_dot_product_does_not_drift():
    a, b = np.full((2, 100_003 if EMULATED else 1_000_003), [[0.1], [0.7]], np.float32)
    assert algorithms(np.matmul, a, b) == ["dot"]
    assert_close(ak.matmul(a, b), np.array(a.size * float(a[0]) * float(b[0])), FEW_ROUNDINGS)


def test_a_narrow_linear_layer_reads_its_plain_weights():
    weight = ones(1, 100_000)
    assert ak.compile(ak.Linear(weight)).plan(weight).weight_bytes == weight.nbytes
    for rows, outputs in (1, 1), (9, 3), (70, 2):
        call = linear((rows, 261), outputs)
        for activation in activations(outputs):
            call.but(activation=activation).check()
        check_fused(call.layer(), call["x"], -1)


def test_a_convolution_of_a_transposed_view():
    call = conv("NCHW", (1, 16, 33, 40), 4, 1)
    view = call["x"].transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)
    assert_same_bits(call.but(x=view).run(), call.check())


@pytest.fixture
def avoid_padding(monkeypatch):
    """Take the routes that multiply no padding, however little they save."""
    monkeypatch.setattr(regions, "WORTHWHILE", math.inf)
    monkeypatch.setattr(regions, "_MOST_WEIGHTS", math.inf)


@quick
@pytest.mark.parametrize("groups", [1, pytest.param(2, marks=native), pytest.param(4, marks=native)])
def test_a_convolution_by_regions(layout, groups, avoid_padding):
    for kernel, options in [
        (3, {"dilation": 7, "padding": 7}),
        (3, {"dilation": (3, 4), "padding": (3, 4), "activation": "silu"}),
        ((2, 3), {"dilation": 5, "padding": ((9, 0), (4, 7)), "stride": (2, 3)}),
        (1, {"padding": 3}),
        (3, {"padding": 4, "padding_mode": "edge"}),
    ]:
        call = conv(layout, (2, 4, 5, 6), 4 * (1 + groups // 4), kernel, groups=groups, **options)
        call.but(algorithm="direct").with_residual().check_in_place("residual")
    call = conv(layout, (1, 4, 5, 6), 4, 3, groups=groups, dilation=4, padding=5)
    check_fused(call.layer(), call["x"], layout.index("C"))


@native
def test_a_huge_dilation_packs_only_the_taps_that_reach_the_image():
    weight, shape = ones(64, 64, 3, 3), (1, 64, 33, 33)
    assert ak.Conv2d(weight, dilation=36, padding=36).plan(shape).weight_bytes == weight.nbytes // 9


def test_a_convolution_still_multiplies_its_padding_by_an_infinite_weight(avoid_padding):
    weight = ones(1, 1, 3, 3)
    weight[0, 0, 0, 0] = np.inf
    assert np.isnan(ak.conv2d(ones(1, 1, 3, 3), weight, dilation=9, padding=9)).all()


TRANSPOSED = [
    (3, {}),
    (5, {"stride": 2, "padding": (1, 3), "output_padding": 1}),
    ((2, 4), {"stride": (3, 1), "dilation": (2, 3), "padding": ((0, 2), (5, 1)), "output_padding": 2}),
    (2, {"stride": 4, "dilation": 2}),
]


@quick
@pytest.mark.parametrize("channels", [pytest.param(1, marks=native), 5])
def test_overlapping_stamps_are_summed(layout, channels, avoid_padding):
    for kernel, options in TRANSPOSED:
        call = conv_transpose(layout, (2, 3, 3, 2), channels, kernel, activation="relu", **options)
        call.with_residual().check_in_place("residual")
    check_fused(call.layer(), call["x"], layout.index("C"))


@pytest.mark.parametrize("channels", [1, pytest.param(3, marks=native)])
def test_stamps_are_summed_in_planes(layout, channels, avoid_padding):
    for kernel, options in [*TRANSPOSED, (4, {"stride": 2, "padding": 1}), ((1, 11), {"stride": (1, 4)})]:
        call = conv_transpose(layout, (2, 3, 4, 19), channels, kernel, **options)
        call.check()
    call.but(activation="tanh").with_residual().check_in_place("residual")


@native
def test_one_filter_takes_one_product(layout):
    layer = ak.ConvTranspose2d(ones(128, 1, 4, 4), stride=2, padding=1, layout=layout)
    assert algorithms(layer, image(layout, 1, 128, 56, 56)).count("direct") == 1


@native
def test_stamps_never_dwarf_the_images():
    x = ones(1, 8, 256, 256)
    assert ak.compile(ak.ConvTranspose2d(ones(8, 1, 16, 16))).plan(x).activation_bytes <= 5 * x.nbytes


@pytest.mark.parametrize(
    ("side", "kernel", "dilation"), [(33, 3, 6), (13, 5, (1, 7)), pytest.param(100, 3, 9, marks=native)]
)
def test_a_widely_dilated_depthwise_convolution(layout, side, kernel, dilation):
    call = conv(layout, (1, 19, side, side + 2), 19, kernel, groups=19, dilation=dilation, padding="same")
    call.but(activation="relu").with_residual().check()


@native
def test_a_tiny_input_takes_one_product():
    layer = ak.ConvTranspose2d(ones(128, 64, 7, 7), layout="NHWC")
    assert algorithms(layer, ones(8, 1, 1, 128)) == ["direct"]
    assert algorithms(layer, ones(8, 2, 2, 128)) == ["direct", *["arithmetic"] * 5, "copy"]


@quick
def test_an_infinite_weight_reaches_only_its_own_outputs():
    weight = ones(1, 1, 3, 3)
    weight[0, 0, 1, 1] = np.inf
    y = ak.ConvTranspose2d(weight)(ones(1, 1, 2, 2))
    assert (np.isinf(y).sum(), np.isnan(y).sum()) == (4, 0)


@native
@pytest.mark.parametrize(("groups", "summed"), [(1, False), (1, True), (2, False), (4, False)])
def test_a_transposed_convolution_never_multiplies_padding_by_nan(layout, groups, summed, monkeypatch):
    monkeypatch.setattr(stamps, "summed_cost", lambda *_: 0 if summed else math.inf)
    for (kernel, options), value in zip(TRANSPOSED, itertools.cycle([np.nan, -np.inf]), strict=False):
        call = conv_transpose(layout, (1, 4, 3, 4), 4, kernel, groups=groups, **options)
        call["weight"][1, 0, 1, 1] = value
        assert not np.isfinite(call.check()).all()


@quick
@pytest.mark.parametrize("channels", [1, pytest.param(3, marks=native), pytest.param(17, marks=native)])
def test_stamps_that_tile_the_output(layout, channels):
    for size, kernel, stride in ((3, 5), 2, 2), ((2, 3), (1, 3), (1, 3)), ((1, 1), 3, 1), ((4, 1), (2, 5), 2):
        activation = "prelu", noise(channels)
        call = conv_transpose(layout, (2, 5, *size), channels, kernel, stride=stride, activation=activation)
        call.with_residual().check_in_place("residual")
    call = conv_transpose(layout, (1, 5, 3, 4), channels, 2, stride=2)
    check_fused(call.layer(), call["x"], layout.index("C"))


def test_a_tiling_takes_one_convolution_for_each_row_of_the_kernel():
    layer = ak.ConvTranspose2d(ones(24, 24, 2, 2), stride=2, layout="NHWC")
    assert algorithms(layer, ones(1, 16, 16, 24)) == ["direct"] * 2


@native
def test_a_huge_stride_takes_few_steps(layout):
    layer = ak.ConvTranspose2d(ones(2, 2, 3, 3), stride=256, layout=layout)
    assert len(algorithms(layer, image(layout, 1, 2, 5, 5))) <= 10
    call = conv_transpose(layout, (1, 2, 2, 1), 2, 3, stride=256, output_padding=(0, 9), activation="tanh")
    call.with_residual().check_in_place("residual")


def test_a_transposed_convolution_has_a_plan():
    layer = ak.ConvTranspose2d(filters(8, 4, 4, 4), stride=2, padding=1)
    plan = layer.plan((2, 8, 15, 16))
    assert (plan.algorithm, plan.output_shape) == ("direct", layer(noise(2, 8, 15, 16)).shape)
    assert plan.weight_bytes >= 8 * 4 * 16 * 4 and plan.scratch_bytes > 0
    with pytest.raises(ValueError, match="8 channels"):
        layer.plan((2, 7, 15, 16))


def test_a_layers_arguments_cannot_be_assigned():
    shared = ["weight", "bias", "activation"]
    sliding = [*shared, "stride", "padding", "dilation", "groups", "layout"]
    for layer, names in [
        (ak.Conv2d(ones(1, 1, 1, 1)), [*sliding, "padding_mode", "algorithm"]),
        (ak.ConvTranspose2d(ones(1, 1, 1, 1)), [*sliding, "output_padding"]),
        (ak.Linear(ones(1, 1)), shared),
    ]:
        for name in names:
            with pytest.raises(AttributeError, match=name):
                setattr(layer, name, 2)
        layer.label = "a user's own attribute"


@quick
@pytest.mark.parametrize("align_corners", [False, True])
def test_a_flat_image_stays_flat(layout, align_corners):
    for value, (size, target) in itertools.product(
        (255, 0.1, -3e38), [((1, 1), (1, 3)), ((3, 5), (7, 23)), ((9, 19), (4, 7))]
    ):
        x = np.full_like(image(layout, 1, 3, *size), value)
        y = ak.resize2d(x, target, mode="bilinear", align_corners=align_corners, layout=layout)
        assert (y == np.float32(value)).all()


@pytest.mark.parametrize("huge", [range(1, 10**9), range(10**30)], ids=str)
def test_a_huge_range_is_refused_unread(huge):
    x = ones(1, 1, 2, 2)
    for attempt in [
        lambda: ak.expand_bias([1], huge),
        lambda: ak.transpose(x, huge),
        lambda: ak.Conv2d(x, stride=huge),
        lambda: ak.Conv2d(x, padding=(huge, huge)),
        lambda: ak.Conv2d(x).plan(huge),
        lambda: ak.ConvTranspose2d(x, output_padding=huge),
        lambda: ak.pad2d(x, huge),
        lambda: ak.max_pool2d(x, huge),
        lambda: ak.resize2d(x, huge),
        lambda: ak.conv_output_size(huge, 1),
    ]:
        with pytest.raises(ValueError, match=r"got range\("):
            attempt()
