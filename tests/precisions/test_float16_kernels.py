"""Each float16 kernel against float64.

Sums are checked twice: on noise, within a bound from their roundings, and on small integers, which halves
add exactly, so that no misplaced term can hide under the bound.
"""

import numpy as np
import pytest
import reference
from choices import pick, sweep
from halves import UNIT, between_layers, check, copied, needs_halves, representable, sum_bound, winograd_gain
from support import activations, image, noise

import armkernels as ak
from armkernels._graph import passes

pytestmark = needs_halves

SIZES = [4, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33]  # around a vector (8), and a panel and a cache line (32)
ROWS = [1, 2, 4, 5, 6, 9, 10, 11]  # around a patch's 5


@pytest.fixture(autouse=True)
def no_chains(monkeypatch):
    monkeypatch.setitem(passes.PASSES, "chain", lambda graph, _: graph)


def check_convolution(x, shape, layout, ends=False, transposed=False, **options):
    """With `ends`, the layer itself reads and writes float32."""
    layer = ak.ConvTranspose2d if transposed else ak.Conv2d
    exact = reference.conv_transpose2d if transposed else reference.conv2d
    options |= {"layout": layout} if transposed else {"layout": layout, "algorithm": "direct"}
    weight, bias = noise(*shape), noise(shape[1] * options.get("groups", 1) if transposed else shape[0])
    for whole in False, True:
        if whole:
            x, weight, bias = np.rint(x), np.sign(weight), np.rint(bias)
        expected = exact(x, weight, bias, **options)
        norm = np.sqrt(exact(x**2, weight**2, bias**2, **options))
        bound = 0 if whole else sum_bound(weight.size // len(bias), norm, expected)
        function = layer(weight, bias, **options)
        steps = check(function if ends else between_layers(function, layout), [x], expected, bound)
    return steps


@sweep("filters", [1, 3, *SIZES])
def test_pointwise_convolution(filters, layout):
    inputs = pick(*SIZES)
    check_convolution(image(layout, 1, inputs, pick(1, 7), pick(*ROWS)), (filters, inputs, 1, 1), layout)


@sweep("inputs", SIZES)
def test_direct_convolution(inputs, layout):
    x = image(layout, 2, inputs, 3, pick(*ROWS))
    check_convolution(x, (pick(*SIZES), inputs, 3, 3), layout, padding=1, stride=pick(1, 2))


@sweep("width", ROWS)
def test_every_number_of_rows(width):
    check_convolution(image("NHWC", 1, 9, 1, width), (35, 9, 1, 1), "NHWC")
    check_convolution(image("NHWC", 1, 9, 1, width), (9, 1, 3, 3), "NHWC", padding=1, groups=9)


@sweep("channels", SIZES)
def test_depthwise_convolution(channels, layout):
    x, kernel = image(layout, 1, channels, 5, pick(*ROWS, 23, 41)), pick((3, 3), (3, 3), (5, 5), (2, 4))
    options = {"padding": "same", "stride": pick(1, 2), "padding_mode": pick("constant", "edge", "reflect")}
    check_convolution(x, (channels, 1, *kernel), layout, groups=channels, **options)


UNUSUAL = {
    "multiplier": ((10, 1, 3, 3), {"groups": 5, "padding": 1}),
    "groups": ((15, 3, 3, 2), {"groups": 3, "padding": 1}),
    "depthwise": ((9, 1, 3, 3), {"groups": 9, "padding": 1}),
    "wide depthwise": ((9, 1, 1, 35), {"groups": 9, "padding": (0, 17)}),
    "dilated": ((9, 5, 3, 3), {"dilation": 2, "padding": 2}),
    "very dilated": ((33, 33, 3, 3), {"dilation": 30, "padding": 30}),
    "mostly padding": ((33, 33, 3, 3), {"padding": 20}),
    "mostly padding, depthwise": ((33, 1, 5, 5), {"padding": 40, "groups": 33}),
    "pointwise": ((9, 17, 1, 1), {}),
    "strided pointwise": ((9, 17, 1, 1), {"stride": 2}),
    "several passes": ((9, 70, 3, 3), {"padding": 1}),
    "first layer": ((17, 3, 3, 3), {"stride": 2, "padding": 1}),
}


@pytest.mark.parametrize("ends", [False, True])
@sweep("name", list(UNUSUAL))
def test_other_convolutions_and_the_float32_ends(name, ends, layout):
    shape, options = UNUSUAL[name]
    inputs = max(shape[1] * options.get("groups", 1), 0 if ends else 4)
    shape = shape if "groups" in options else (shape[0], inputs, *shape[2:])
    steps = check_convolution(image(layout, 2, inputs, 4, 27), shape, layout, ends, **options)
    assert not ends or "dilation" in options or {step.operation for step in steps} == {"conv2d"}


@sweep("width", [1, 3, 4, 5, 7, 8, 9, 33])
def test_the_ends_at_every_width(width, layout):
    inputs = pick(1, 2, 3, 4, 9)
    check_convolution(
        image(layout, 1, inputs, 3, width), (pick(*SIZES), inputs, 3, 3), layout, True, padding=1
    )


@pytest.mark.parametrize("ends", [False, True])
@pytest.mark.parametrize(("tile", "kernel"), [(2, 3), (4, 3), (2, 5)])
@sweep("case", [(7, 8, 3), (8, 31, 4), (32, 7, 8), (300, 9, 4), (9, 33, 9)])
def test_winograd(case, tile, kernel, ends):
    (inputs, filters, width), layout = case, pick("NCHW", "NHWC")
    x, weight = image(layout, 1, inputs, 5, width), noise(filters, inputs, kernel, kernel) / 4
    options = {"bias": noise(filters), "padding": kernel // 2, "layout": layout}
    layer = ak.Conv2d(weight, algorithm=f"winograd{tile}", **options)
    expected = reference.conv2d(x, weight, **options)
    norm = winograd_gain(tile, kernel) * np.sqrt(np.mean(x**2) * np.mean(weight**2) * weight[0].size)
    bound = sum_bound(inputs + 4 * kernel, norm, expected)  # the transforms round too
    steps = check(layer if ends else between_layers(layer, layout), [x], expected, bound)
    assert f"winograd{tile}" in [step.algorithm for step in steps]


@sweep("case", [(2, 2, 0, 5), (3, 2, 1, 5), (4, 2, 1, 1), (1, 2, 0, 5), (8, 1, 0, 1), (4, 2, 1, 9)])
def test_transposed_convolution(case, layout):
    (kernel, stride, padding, side), inputs = case, pick(*SIZES)
    x, shape = image(layout, 1, inputs, side, side), (inputs, pick(1, *SIZES), kernel, kernel)
    check_convolution(x, shape, layout, transposed=True, stride=stride, padding=padding)


@sweep("depth", [7, 8, 9, 287, 288, 289, 20_001, 601])
def test_products(depth):
    a, b = noise(1, 4, pick(*ROWS), depth), noise(1, 4, depth, pick(1, 7, 9) if depth > 999 else pick(*SIZES))
    for whole in False, True:
        if whole:
            a, b = np.sign(a), np.sign(b)
        for right in b, b[0, 0]:
            expected = reference.matmul(a, right)
            bound = 0 if whole else sum_bound(depth, np.sqrt(a**2 @ right**2), expected)
            if right is b:
                check(between_layers(ak.matmul, "NCHW"), [a, b], expected, bound)
            else:
                check(between_layers(ak.Linear(right.T), "NCHW"), [a], expected, bound)


@pytest.mark.parametrize("index", range(len(activations(1))))
def test_activations_of_every_half(index):
    """A curve is an exponential, a sum, a reciprocal and a product: 8 roundings at most."""
    every = np.arange(0, 0x7C00, 7, np.uint16).view(np.float16).astype(np.float32)
    x = np.resize(np.concatenate([every, -every]), (1, 1, 1009, 9))
    options = {"groups": 9, "activation": activations(9)[index], "layout": "NHWC"}
    expected = reference.conv2d(x, np.ones((9, 1, 1, 1)), **options)
    bound = 8 * UNIT * np.maximum(np.abs(expected), 0.25)
    check(between_layers(ak.Conv2d(np.ones((9, 1, 1, 1)), **options), "NHWC"), [x], expected, bound)


@pytest.mark.parametrize("kernel", [1, 3])
@sweep("channels", [8, 40, 9])
def test_residuals_before_and_after_the_activation(channels, kernel, layout):
    x, weight = np.rint(image(layout, 1, channels, 3, 11)), np.sign(noise(channels, channels, kernel, kernel))
    options = {"padding": "same", "activation": "relu", "algorithm": "direct", "layout": layout}
    layer = ak.Conv2d(weight, **options)
    early, late = reference.conv2d(x, weight, residual=x, **options), reference.conv2d(x, weight, **options)
    check(between_layers(lambda x: layer(x, residual=x), layout), [x], early)
    check(between_layers(lambda x: layer(x) * 2 + 1 + x, layout), [x], late * 2 + 1 + x)


@sweep("channels", [4, 8, 9, 33])
@pytest.mark.parametrize(
    ("name", "arguments", "options", "roundings"),
    [
        ("max_pool2d", [3], {"stride": 2, "padding": 1, "ceil_mode": True}, 0),
        ("avg_pool2d", [3], {"stride": 1, "padding": 1, "count_include_pad": False}, 11),
        ("avg_pool2d", [2], {}, 4),
        ("global_avg_pool2d", [], {}, 1),
        ("resize2d", [(10, 22)], {}, 0),
        ("resize2d", [(7, 25)], {"mode": "bilinear"}, 10),
        ("pad2d", [((1, 2), (3, 0))], {}, 0),
    ],
)
def test_windows(name, arguments, options, roundings, channels, layout):
    x = representable(image(layout, 2, channels, 5, 11))
    function = between_layers(lambda x: getattr(ak, name)(x, *arguments, layout=layout, **options), layout)
    expected = getattr(reference, name)(x, *arguments, layout=layout, **options)
    check(function, [x], expected, roundings * UNIT * np.abs(x).max())


@sweep("shape", [(1, 9, 1, 1), (1, 9, 1, 13), (2, 9, 3, 13)])
def test_arithmetic_rounds_once(shape, layout):
    a, b = representable(image(layout, 2, 9, 3, 13)), representable(image(layout, *shape))
    for ufunc in np.add, np.subtract, np.multiply, np.maximum:
        check(between_layers(ufunc, layout), [a, b], representable(ufunc(reference.f64(a), b)))


@pytest.mark.quick
def test_a_gated_residual_stays_in_halves(layout):
    x, gate = np.rint(image(layout, 1, 9, 3, 5)), np.rint(image(layout, 1, 9, 1, 1))
    check(between_layers(lambda x, gate: x * gate + x, layout), [x, gate], x * gate + x)


@sweep("axis", [0, 2, 3, 1])
def test_concatenation(axis, layout):
    a, b = (representable(image(layout, 1, 5, 3, 7)) for _ in range(2))

    def function(a, b):
        return copied(np.concatenate([a := copied(a, layout), copied(b, layout), a], axis), layout)

    check(function, [a, b], np.concatenate([a, b, a], axis))
