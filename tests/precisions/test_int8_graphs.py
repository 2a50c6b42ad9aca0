"""Whole quantised networks, the inputs that have broken other engines, and what stays in floating point."""

import numpy as np
import pytest
import reference
from choices import below, pick
from integer_graphs import (
    F,
    arithmetic,
    average,
    channels,
    check,
    concatenate,
    conv,
    picked,
    pointwise,
    quantised_layer,
    rounded,
    tensor,
)
from random_cuts import cut_at_random
from support import EMULATED, LAYOUTS, add_note, bits, seed

import armkernels as ak
from armkernels._model.operators.quantised import dequantise, dequantise_weight, quantise

COUNT = 6 if EMULATED else 25  # of each test
BATCHES = [pytest.param(0, marks=pytest.mark.quick), 1, 2]
ONE, ZERO = F(1), np.int8(0)


def random_layer(values, chains):
    x = values[-1] if below(5) else pick(*values)
    _, count, height, width = x.values.shape
    alike = [y for y in values if y.values.shape == x.values.shape and y is not x]
    filters = pick(count, 1, 3, 8, 16, 17, 40, 72)
    options = {"padding": "same", "stride": pick(1, 1, 1, 2), "activation": pick(None, "relu", "relu6")}
    kinds = [
        lambda: conv(x, filters),
        lambda: conv(x, filters, pick((1, 1), (3, 3), (2, 3)), dilation=pick(1, 1, 2), **options),
        lambda: conv(x, count, pick((3, 3), (5, 5)), groups=count, **options),
        lambda: conv(x, count, (3, 3), groups=count, padding=1, padding_mode=pick("constant", "edge")),
        lambda: picked("max_pool2d", x, 3, stride=pick(1, 2), padding=1),
        lambda: average(x, (3, 3), stride=1, padding=1),
        lambda: pointwise(x, pick(np.tanh, np.abs, lambda x: x / (1 + np.exp(-x)))),
        lambda: arithmetic(pick(np.add, np.subtract, np.multiply), x, pick(*alike or [conv(x, count)])),
    ]
    others = [
        lambda: concatenate([x, pick(x, *alike), conv(x, filters)], grid=pick(None, x.grid)),
        lambda: channels(x, pick(slice(below(count), None), slice(None, None, 2))),
        lambda: picked("resize2d", x, (min(2 * height, 20), min(2 * width, 20))),
        lambda: picked("pad2d", x, 1, mode=pick("constant", "edge")),
        lambda: arithmetic(np.multiply, x, conv(average(x), count)),
    ]
    return pick(*kinds, *([] if chains else others))()


def check_random(number, chains):
    seed(number)
    shape = pick(1, 1, 2), pick(1, 3, 8, 17, 24), 1 + below(15), 1 + below(15)
    values = [tensor(*shape, dtype=pick(np.int8, np.uint8))]
    for _ in range(8):
        values.append(random_layer(values, chains))
    try:
        return check(values[-1], *[pick(*values[1:]) for _ in range(below(2))], layout=pick(*LAYOUTS))
    except Exception as error:
        add_note(error, f"with seed {number}")
        raise


@pytest.mark.parametrize("batch", BATCHES)
def test_random_graphs(batch, eager_threads):
    eager_threads(1 + batch)
    for number in range(batch * COUNT, (batch + 1) * COUNT):
        check_random(number, chains=False)


@pytest.mark.parametrize("batch", BATCHES)
def test_random_chains_in_random_pieces(batch, monkeypatch, set_threads):
    set_threads(1 + batch)
    chained = 0
    for number in range(batch * COUNT, (batch + 1) * COUNT):
        cut_at_random(monkeypatch, number)
        chained += any("+" in step.algorithm for step in check_random(number, chains=True).steps)
    assert chained >= COUNT // 4


@pytest.mark.quick
def test_padding_holds_the_zero_point():
    layer = quantised_layer(ak.Conv2d, dequantise_weight(np.ones((1, 1, 3, 3), np.int8), ONE), padding=1)
    network = ak.compile(lambda x: quantise(layer(dequantise(x, ONE, np.uint8(128))), ONE, np.uint8(0)))
    assert network(np.full((1, 1, 1, 1), 130, np.uint8)).item() == 2


@pytest.mark.quick
@pytest.mark.parametrize("zero", [0, -128, 5])
def test_quantising_rounds_to_even_and_saturates(zero):
    large = F([4e4, 5e6, 1.3e7, 2e7, 3e9, 3e38, np.inf])
    x = F([0.5, 1.5, 2.5, -2.5, -200, 200, *large, *-large])
    steps = [0, 2, 2, -2, -200, 200, *(999 * np.sign(x[6:]))]
    y = ak.compile(lambda x: quantise(x, ONE, np.int8(zero)))(x)
    assert y.tolist() == np.clip(np.add(steps, zero), -128, 127).tolist()


@pytest.mark.quick
def test_nan_is_quantised_to_the_zero_point():
    assert ak.compile(lambda x: quantise(x, ONE, np.int8(5)))(F([np.nan, -np.nan, 1])).tolist() == [5, 5, 6]


@pytest.mark.quick
def test_a_bias_beyond_int32():
    layer = quantised_layer(ak.Conv2d, dequantise_weight(np.ones((1, 1, 1, 1), np.int8), F(1e-9)), [5])
    network = ak.compile(lambda x: quantise(layer(dequantise(x, F(0.5), ZERO)), F(0.5), ZERO))
    assert network(np.ones((1, 1, 1, 1), np.int8)).item() == 10


def test_a_sum_beyond_int32():
    x = np.full((1, 140_000), -128, np.int8)
    layer = quantised_layer(ak.Linear, dequantise_weight(x, ONE))
    network = ak.compile(lambda x: quantise(layer(dequantise(x, ONE, ZERO)), F(128 * 128 * 1400), ZERO))
    assert network(x).item() == 100


def weights(*shape, axis=0, zero=None, dtype=np.int8):
    return dequantise_weight(
        bits(*shape, dtype=dtype), (1 + bits(shape[axis]).astype(F)) / F(1e5), zero, axis
    )


def conv2d(module, x, weight, **options):
    if module is reference:
        return reference.conv2d(x, weight.values(), **options)
    return quantised_layer(ak.Conv2d, weight, **options)(x)


# Each takes the module that computes it, a dequantised image, and a maker of quantised weights.
WITHOUT_A_RULE = {
    "scales by input": lambda m, x, w: conv2d(m, x, w(6, 6, 3, 3, axis=1)),
    "zero points by input": lambda m, x, w: conv2d(m, x, w(6, 6, 3, 3, axis=1, zero=bits(6), dtype=np.uint8)),
    "a stencil's weight of 255": lambda m, x, w: conv2d(m, x, w(6, 1, 7, 31, dtype=np.uint8), groups=6),
    "reversed weights": lambda m, x, w: conv2d(m, x, w(6, 6, 3, 3)[::-1, :]),
    "some of the weights": lambda m, x, w: conv2d(m, x, w(9, 6, 3, 3)[:6, :]),
    "transposed weights": lambda m, x, w: conv2d(m, x, w(6, 6, 3, 3).transpose((1, 0, 3, 2))),
    "reshaped weights": lambda m, x, w: conv2d(m, x, w(4, 81).reshape((6, 6, 3, 3))),
    "a curve before rounding": lambda m, x, w: conv2d(m, x, w(6, 6, 3, 3), activation="silu"),
    "a residual before rounding": lambda m, x, w: conv2d(m, x, w(6, 6, 1, 1)) + x,
    "a scale after": lambda m, x, w: (
        conv2d(m, x, w(6, 6, 1, 1)) * F([[[-2]], [[0]], [[1]], [[3]], [[1]], [[1]]]) + 0.3
    ),
    "a scale before": lambda m, x, w: conv2d(m, x * 2, w(6, 6, 1, 1)),
    "wide depthwise": lambda m, x, w: conv2d(m, x, w(6, 1, 3, 3), dilation=6, padding=6, groups=6),
    "bilinear": lambda m, x, w: m.resize2d(x, (9, 50), mode="bilinear"),
    "uneven averages": lambda m, x, w: m.avg_pool2d(x, 3, padding=1, count_include_pad=False),
    "ceil_mode": lambda m, x, w: m.avg_pool2d(x, 3, ceil_mode=True),
    "a long mean": lambda m, x, w: m.global_avg_pool2d(x),
    "a long maximum": lambda m, x, w: m.max_pool2d(x, (1, 35)),
    "another fill": lambda m, x, w: m.pad2d(x, 1, value=0.5),
    "two activations": lambda m, x, w: m.matmul(x, x.swapaxes(2, 3)),
    "softmax": lambda m, x, w: m.softmax(x),
}


@pytest.mark.parametrize("name", WITHOUT_A_RULE)
def test_the_rest_keeps_its_definition(name):
    x = tensor(1, 6, 7, 37)

    def layer(module, real):
        seed(0)
        return WITHOUT_A_RULE[name](module, real, weights)

    wanted = layer(reference, x.real)
    scale = F(np.abs(wanted).max() / 120)
    network = ak.compile(lambda q: quantise(layer(ak, dequantise(q, x.scale, np.int8(x.zero))), scale, ZERO))
    y = network(x.values)
    assert np.abs(y - wanted / scale).max() < 0.75  # rounding, and a quarter of a step for a bias
    assert (y == rounded(wanted / scale, 0, np.int8)).mean() > 0.9
