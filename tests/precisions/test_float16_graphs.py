"""Whole networks in float16: what must keep float32's range and steps, and what users are told."""

import itertools

import numpy as np
import pytest
import reference
from halves import HAS_HALVES, UNIT, between_layers, check, copied, needs_halves, representable
from random_cuts import cut_at_random
from random_graphs import RandomGraph
from support import add_note, assert_same_bits, image, noise

import armkernels as ak

quick = pytest.mark.quick
COUNT = 10  # of each test
BATCHES = [pytest.param(0, marks=quick), 1, 2]
BOTH = "float16", "float32"


@quick
@pytest.mark.skipif(HAS_HALVES, reason="this CPU has halves")
def test_other_cpus_use_float32():
    layer, x = ak.Conv2d(noise(8, 8, 3, 3)), noise(1, 8, 5, 5)
    network = ak.compile(layer, precision="float16")
    assert network.precision == "float32"
    assert {step.dtype.name for step in network.plan(x).steps} == {"float32"}
    assert_same_bits(network(x), ak.compile(layer)(x))


def check_random(number, **options):
    """One deep layer may be off by 50 roundings of a typical value, which is about 12 of the largest. A graph
    has a few such layers, and their errors are independent.
    """
    graph = RandomGraph(number, **options)
    network = ak.compile(graph, precision="float16")
    plan = network.plan(graph.x)
    try:
        graph.check(network, 32 * UNIT)
    except Exception as error:
        add_note(error, f"in RandomGraph({number}, {options}):\n{plan}")
        raise
    return [step for step in plan.steps if step.dtype == np.float16]


@needs_halves
@pytest.mark.parametrize("batch", BATCHES)
def test_random_graphs(batch, eager_threads):
    eager_threads(1 + batch)
    assert sum(bool(check_random(batch * COUNT + i)) for i in range(COUNT)) >= COUNT // 2


@needs_halves
@pytest.mark.parametrize("batch", BATCHES)
def test_random_chains_in_random_pieces(batch, monkeypatch, set_threads):
    set_threads(1 + batch)
    chained = 0
    for number in range(batch * COUNT, (batch + 1) * COUNT):
        cut_at_random(monkeypatch, number)
        chained += any("+" in step.algorithm for step in check_random(number, size=9, steps=16, chains=True))
    assert chained


@needs_halves
@pytest.mark.parametrize("value", [pytest.param(100, marks=quick), 1, 60_000])
def test_long_means(value, layout):
    x = np.full_like(image(layout, 1, 4, 64, 64), value)
    for kernel, dtypes in (None, ["float16"]), (64, BOTH), (8, ["float16"]):

        def mean(x, kernel=kernel):
            return (
                ak.avg_pool2d(x, kernel, layout=layout) if kernel else ak.global_avg_pool2d(x, layout=layout)
            )

        bound = 32 * UNIT * value if kernel == 8 else 0  # 64 roundings, of half the result on average
        check(between_layers(mean, layout), [x], np.full_like(mean(x), value), bound, dtypes)


@needs_halves
@quick
@pytest.mark.parametrize("channels", [4, 64])
@pytest.mark.parametrize("algorithm", ["auto", "direct", "winograd2", "winograd4", "winograd6"])
def test_a_plane_of_4000(algorithm, channels):
    weight, x = np.zeros((channels, channels, 3, 3)), np.full((1, channels, 8, 8), 4000, np.float32)
    weight[:, :, 1, 1] = np.eye(channels)
    bound = 0 if algorithm == "direct" else 8 * UNIT * 4000
    check(ak.Conv2d(weight, padding=1, algorithm=algorithm), [x], x, bound)


@needs_halves
def test_a_long_sum_of_one_sign():
    """In halves alone it would stop growing at 2048."""
    x = np.ones((1, 4, 1, 16_384), np.float32)
    check(between_layers(ak.Linear(np.ones((5, 16_384))), "NCHW"), [x], np.full((1, 4, 1, 5), 16_384))


@needs_halves
@quick
@pytest.mark.parametrize(("factor", "size"), [(1e5, 1e-4), (1e-7, 1e4), (np.inf, 1)])
def test_weights_that_do_not_fit_stay_float32(factor, size):
    x, layer = noise(1, 8, 3, 3) * np.float32(size), ak.Conv2d(noise(8, 8, 1, 1) * factor)
    network = ak.compile(layer, precision="float16")
    assert {step.dtype.name for step in network.plan(x).steps} == {"float32"}
    np.testing.assert_array_equal(network(x), ak.compile(layer)(x))


@needs_halves
def test_one_small_filter_among_large_ones():
    """Batch norm can scale a single channel far down, and the next layer may scale it up again."""
    x, weight = representable(noise(1, 8, 3, 3)), noise(8, 8, 1, 1)
    weight[3] *= 1e-3
    expected = reference.conv2d(x, weight)
    check(ak.Conv2d(weight), [x], expected, 16 * UNIT * np.abs(expected).max((2, 3), keepdims=True))


@needs_halves
@pytest.mark.parametrize("name", ["softmax", "layer norm"])
def test_softmax_and_norms_keep_float32(name):
    def function(x):
        if name == "softmax":
            return np.exp(x - x.max(3, keepdims=True)) / np.exp(x - x.max(3, keepdims=True)).sum(
                3, keepdims=True
            )
        centred = x - x.mean(3, keepdims=True)
        return centred / np.sqrt((centred * centred).mean(3, keepdims=True) + 1e-5)

    x = representable(noise(1, 4, 2, 3000) * 400 + 1000)  # the squares are beyond 65504
    expected = function(reference.f64(x))
    check(between_layers(function, "NCHW"), [x], expected, 2 * UNIT * np.abs(expected).max(), BOTH)


@needs_halves
@quick
def test_box_arithmetic_keeps_float32():
    """YOLOv8's head: an expectation over 16 bins, then anchors and strides. Halves step by 1 at 1024."""
    bins = ak.Conv2d(np.arange(16).reshape(1, 16, 1, 1))
    anchors = np.arange(50, dtype=np.float32) * 1.37 + 0.5

    def boxes(x):
        distances = bins(ak.softmax(copied(x, "NCHW").reshape(1, 4, 16, 50).transpose(0, 2, 1, 3), 1))[:, 0]
        return np.concatenate([anchors - distances[:, :2], anchors + distances[:, 2:]], 1) * 32

    x = representable(noise(1, 64, 5, 10) * 3)
    check(boxes, [x], boxes(x), 0.002, BOTH)


@needs_halves
def test_halves_hold_at_most_60_percent_of_the_bytes():
    widths = [3, 32, 64, 64, 128]
    layers = [
        ak.Conv2d(noise(b, a, 3, 3) / a, stride=1 + (a != b), padding=1, activation="relu")
        for a, b in itertools.pairwise(widths)
    ]

    def function(x):
        for layer in layers:
            x = layer(x)
        return x.mean((2, 3))

    x = np.zeros((1, 3, 224, 224), np.float32)
    half, single = (ak.compile(function, precision=precision).plan(x) for precision in BOTH)
    assert half.weight_bytes <= 0.6 * single.weight_bytes
    assert half.activation_bytes <= 0.6 * single.activation_bytes


@needs_halves
@quick
def test_the_first_overflow_is_found():
    def function(x):
        x = ak.max_pool2d(copied(x, "NCHW"), 2).swapaxes(2, 3)
        return copied(ak.Linear(np.full((4, 4), 100))(x), "NCHW")

    network, x = ak.compile(function, precision="float16"), np.ones((1, 4, 8, 8), np.float32)
    assert network._first_overflow(x) is None
    assert network._first_overflow(x * 1000).operation == "linear"
    assert network._first_overflow(x * 1e5).operation.startswith("conv2d")


@needs_halves
@pytest.mark.parametrize("activation", ["relu6", "sigmoid"])
def test_an_overflow_is_found_in_the_last_layer_and_in_a_chain(activation, monkeypatch):
    cut_at_random(monkeypatch, 0)
    large, x = ak.Conv2d(np.full((4, 4, 1, 1), 100)), np.full((1, 4, 8, 8), 1000, np.float32)
    assert ak.compile(large, precision="float16")._first_overflow(x).operation == "conv2d"
    mixed = ak.Conv2d(np.resize([1, -1], (4, 4, 1, 1)), activation=activation)
    network = ak.compile(lambda x: copied(mixed(large(x)), "NCHW"), precision="float16")
    assert "conv2d" in network._first_overflow(x).operation
