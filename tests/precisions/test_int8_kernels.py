"""Each int8 kernel equals integer NumPy, byte for byte, with its inputs beside unreadable pages."""

import numpy as np
import pytest
from choices import pick, sweep
from guards import guarded
from integer_graphs import (
    F,
    Tensor,
    arithmetic,
    average,
    check,
    concatenate,
    conv,
    linear,
    picked,
    pointwise,
    rounded,
    tensor,
)
from random_cuts import cut_at_random
from support import assert_same_bits, bits, noise

import armkernels as ak
from armkernels._model.operators.quantised import dequantise, quantise

quick = pytest.mark.quick

# Around a unit of depth (4), an octet, a quad, a run of arithmetic (16 or 32) and a cache line.
SIZES = [1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65]
ROWS = [1, 2, 3, 4, 5, 6, 9, 10, 11]  # around a patch's 2 or 5, and a stencil's 1, 2 or 4


def image(*shape):
    return tensor(*shape, dtype=pick(np.int8, np.int8, np.uint8))


def variety():
    return {"per_channel": pick(True, True, False), "activation": pick(None, None, "relu", "relu6")}


@sweep("filters", SIZES)
def test_pointwise_convolution(filters, layout):
    check(conv(image(1, pick(*SIZES), 1, pick(*ROWS)), filters, **variety()), layout=layout)


@sweep("inputs", SIZES)
def test_direct_convolution(inputs, layout):
    x = image(2, inputs, 3, pick(*ROWS))
    check(conv(x, pick(*SIZES), (3, 3), padding=1, algorithm="direct", **variety()), layout=layout)


def asymmetric(*shape):
    """uint8 weights, and zero points for all or for each filter. Only 0 would leave a stencil in floats."""
    return bits(*shape), np.maximum(bits(pick(1, shape[0])), 1)


@sweep("inputs", [1, 3, 16, 33, 150])
@pytest.mark.parametrize("groups", [1, 3])
def test_weights_with_zero_points(inputs, groups, layout):
    x = image(2, inputs * groups, 4, pick(*ROWS))
    weight, zeros = asymmetric(groups * pick(1, 2, 9, 20), inputs, *pick((1, 1), (3, 3)))
    check(
        conv(x, weight, zeros=zeros, padding=1, stride=pick(1, 2), groups=groups, **variety()), layout=layout
    )


@sweep("cut", [0, 1, 2, 3, 4, 5])
def test_zero_points_in_chains(cut, monkeypatch):
    cut_at_random(monkeypatch, cut)
    x = image(1, 8, 12, 12)
    for shape, groups in [((144, 8, 1, 1), 1), ((144, 1, 3, 3), 144), ((8, 144, 3, 3), 1)][: 2 + cut % 2]:
        weight, zeros = asymmetric(*shape)
        x = conv(x, weight, zeros=zeros, padding=shape[2] // 2, groups=groups)
    check(x)


@quick
def test_zero_points_in_products_and_regions():
    weight, zeros = asymmetric(19, 40)
    check(linear(image(3, 40), weight, zeros=zeros, form="MatMul"))
    weight, zeros = asymmetric(16, 64, 3, 3)  # mostly padding, so it is cut into regions
    check(conv(image(1, 64, 20, 20), weight, zeros=zeros, dilation=18, padding=18))


@sweep("width", ROWS)
def test_every_number_of_rows(width):
    x = image(1, 20, 1, width)
    check(conv(x, 19), conv(x, 20, (1, 3), padding=(0, 1), groups=20), layout="NHWC")


@sweep("channels", SIZES)
def test_depthwise_convolution(channels, layout):
    x, kernel = image(1, channels, 5, pick(*ROWS, 23)), pick((3, 3), (3, 3), (5, 5), (2, 4))
    y = conv(x, channels, kernel, groups=channels, padding="same", stride=pick(1, 2), **variety())
    check(y, layout=layout)


@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (2, 2), (3, 1)])
@sweep("outputs", [3, 4, 5, 7, 8, 10, 23])
def test_three_by_three_stencils_of_whole_octets(outputs, stride, dilation):
    channels = pick(8, 24, 80)
    x = image(1, channels, 5, outputs * stride)
    options = {"padding": dilation, "stride": stride, "dilation": dilation}
    check(conv(x, channels, (3, 3), groups=channels, **options, **variety()), layout="NHWC")


@sweep("multiplier", [2, 4, 5, 3])
def test_depthwise_multipliers_and_a_table(multiplier, layout):
    y = conv(image(1, 17, 4, 7), 17 * multiplier, (3, 3), groups=17, padding=1)
    check(pointwise(y, np.tanh), layout=layout)


@sweep("sizes", [(2, 1), (2, 2), (4, 4), (8, 16), (17, 9), (3, 5)])
def test_groups(sizes, layout):
    check(conv(image(2, 3 * sizes[0], 4, 6), 3 * sizes[1], (3, 2), groups=3, padding=1), layout=layout)


@sweep("case", [(1, 3, 1), (1, 5, 2), (2, 3, 2), (3, 7, 2), (3, 4, 4), (4, 3, 2), (3, 3, 2)])
def test_first_layers(case, layout):
    inputs, side, stride = case
    x = image(1, inputs, 11, 37)
    check(conv(x, 17, (side, side), stride=stride, padding=side // 2, **variety()), layout=layout)


@pytest.mark.parametrize("groups", [1, 6])
@sweep("mode", ["edge", "reflect", "constant"])
def test_borders(mode, groups, layout):
    y = conv(image(1, 6, 5, 7), 6, (3, 3), padding=((2, 0), (1, 3)), padding_mode=mode, groups=groups)
    check(y, layout=layout)


@sweep("case", [(2, 2, 1), (4, 4, 1), (5, 5, 2), (12, 12, 1), (1, 20, 1), (1, 9, 3), (9, 30, 1)])
def test_dilation_and_large_padding(case, layout):
    dilation, padding, stride = case
    y = conv(image(1, 33, 7, 9), 35, (3, 3), dilation=dilation, padding=padding, stride=stride)
    check(y, layout=layout)


@sweep("case", [(2, 2), (4, 4), (1, 40)])
def test_depthwise_dilation_and_large_padding(case, layout):
    check(conv(image(1, 33, 7, 9), 33, (3, 3), dilation=case[0], padding=case[1], groups=33), layout=layout)


@sweep("kernel", [(1, 32), (1, 33), (35, 2), (13, 13)])
def test_kernels_of_several_passes(kernel):
    check(conv(image(1, 37, kernel[0] + 1, kernel[1] + 2), 9, kernel))


@pytest.mark.parametrize("form", ["Linear", "Gemm"])
@sweep("outputs", [1, 2, 7, 8, 9, 15, 16, 17, 33])
def test_products(outputs, form):
    x = image(*pick((), (2,)), pick(*ROWS), pick(*SIZES, 300))
    check(linear(x, outputs, form=form, per_channel=pick(True, False)))


@sweep("depth", [1151, 1152, 1153, 4096, 4097, 20_483])
def test_deep_sums(depth):
    check(linear(image(6, depth), 9))
    check(conv(image(1, depth // 9 + 1, 3, 4), 9, (3, 3), padding=(0, 1), activation="relu"))


@quick
@pytest.mark.parametrize("weight", [-128, -127, 127])
@pytest.mark.parametrize("zero", [0, 127])
def test_the_largest_products_do_not_overflow(weight, zero):
    def lowest(*shape):
        return Tensor(np.full(shape, -128, np.int8), F(0.01), zero)

    check(linear(lowest(2, 25_088), np.full((5, 25_088), weight, np.int8)))
    check(conv(lowest(1, 32, 3, 6), np.full((9, 32, 3, 3), weight, np.int8), padding=1))
    check(conv(lowest(1, 17, 7, 7), np.full((17, 1, 7, 7), weight, np.int8), padding=1, groups=17))


@pytest.mark.parametrize("ufunc", [np.add, np.subtract, np.multiply])
@sweep("size", [1, 15, 16, 17, 31, 32, 33, 1031])
def test_arithmetic(size, ufunc):
    check(arithmetic(ufunc, image(size), image(size)))


@pytest.mark.parametrize("ufunc", [np.subtract, np.multiply])
@sweep("shape", [(1, 1, 1, 1), (2, 1, 3, 35), (1, 1, 1, 35), (1, 17, 3, 1), (2, 17, 1, 1)])
def test_broadcasts(shape, ufunc, layout):
    a, b = image(2, 17, 3, 35), image(*shape)
    check(arithmetic(ufunc, a, b), arithmetic(ufunc, b, a), layout=layout)


@sweep("channels", [1, 15, 16, 17, 33])
def test_pools(channels, layout):
    x = image(2, channels, 7, pick(7, 8, 9, 25))
    check(
        picked("max_pool2d", x, 2, ceil_mode=True),
        picked("max_pool2d", x, 3, stride=2, padding=1),
        picked("max_pool2d", x, 5, stride=1, padding=2),
        average(x, (2, 2)),
        average(x, (3, 3), stride=pick(1, 2), padding=1),
        average(x),
        layout=layout,
    )


@sweep("channels", [1, 3, 16, 17])
def test_resizing_and_padding(channels, layout):
    x = image(2, channels, 5, 9)
    resized = [picked("resize2d", x, size) for size in ((10, 18), (3, 4), (7, 33))]
    padded = [picked("pad2d", x, ((1, 2), (3, 0)), mode=mode) for mode in ("constant", "edge", "reflect")]
    check(*resized, *padded, layout=layout)


@sweep("axis", [0, 2, 3, 1])
def test_concatenation_of_different_grids(axis, layout):
    x = image(1, 7, 3, 5)
    parts = [x, conv(x, 7), image(1, 7, 3, 5), x]
    check(concatenate(parts, axis), concatenate(parts[:3], axis, x.grid), layout=layout)


@sweep("size", [1, 3, 4, 5, 15, 16, 17, 2051])
def test_tables(size):
    x = image(size)
    functions = np.tanh, lambda x: x / (1 + np.exp(-x)), lambda x: np.where(x > 0, x, 0.1 * x), np.sin
    check(*(pointwise(x, function) for function in functions))


@quick
def test_a_table_joins_the_step_before_it():
    y = pointwise(conv(tensor(1, 5, 4, 4), 19), lambda x: x / (1 + np.exp(-x)))
    assert len(check(pointwise(y, np.abs), layout="NHWC").steps) == 1


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@sweep("size", [1, 15, 16, 17, 31, 32, 33, 1031])
def test_quantising_and_dequantising(size, dtype):
    q = tensor(size, dtype=dtype)
    x = np.rint(noise(size) * 300) / 2 * q.scale  # half of them at or beside a tie
    network = ak.compile(
        lambda x, y: (quantise(x, q.scale, dtype(q.zero)), dequantise(y, q.scale, dtype(q.zero)))
    )
    for at_end in False, True:
        integers, real = network(guarded(x, at_end), guarded(q.values, at_end))
        assert_same_bits(integers, rounded(x / q.scale, q.zero, dtype))
        assert_same_bits(real, q.real)


@quick
def test_a_dead_filter_with_the_largest_bias():
    weight = np.ones((3, 16, 3, 3), np.int8) * np.int8([1, 0, -1]).reshape(3, 1, 1, 1)
    x = tensor(1, 16, 4, 4)
    check(conv(x, weight, bias=[5, -2_147_269_000, 7], grid=(F(0.01), 0), padding=1))
