"""Where the layers' own inputs and results fit in halves, float16 is finite wherever float32 is."""

import numpy as np
import pytest
from compiled import function_of
from float16_extremes import ExtremeGraph
from halves import UNIT, copied, needs_halves
from numpy.testing import assert_allclose, assert_array_equal
from support import add_note

import armkernels as ak
from armkernels._graph.rounding import round_to_halves

pytestmark = needs_halves
SHAPE = 1, 4, 1, 4
COUNT = 25  # graphs in a batch


def layer(x):
    return copied(x, "NCHW")


def full(value):
    return np.full(SHAPE, value, np.float32)


CASES = [
    ("layer(x / 1000)", 65535),
    ("layer(x * 1000)", 1e-8 * 2**10),
    ("layer((y := layer(x)) / np.maximum(y.mean(1, keepdims=True), 1e-12))", 0),
    ("layer((layer(x) ** 3).mean(3, keepdims=True) ** (1 / 3))", 41),
    ("layer(ak.softmax(layer(x) + x * -1e9))", 1),
    ("layer(ak.softmax(layer(x) * 1000))", 100),
    ("layer(ak.softmax(layer(x) * 2))", 60_000),
    ("layer(ak.softmax((y := layer(x)) @ y.swapaxes(2, 3) + y))", 300),
    ("layer((layer(x) + layer(x)) / 2)", 60_000),
    ("layer(((y := layer(x)) + y).mean(3, keepdims=True) / 4)", 60_000),
    ("layer((y := layer(x)) * layer(x) / (y + 1))", 300),
    ("layer(np.log(1 / (1 + np.exp(-layer(x)))))", -30),
    ("layer(np.log(np.maximum(layer(x), 1e-9)))", 0),
    ("layer(1e-3 / (layer(x) - 1))", 1.0001),
    ("layer((y := layer(x) * 1e-3) / np.sqrt((y * y).sum(1, keepdims=True)))", 2.0**-14),
    ("layer(np.maximum(layer(x), 1e5) / 100)", 1),
    ("layer(x) * 1000", 1000),
    ("layer(np.concatenate([layer(x), x * 1e6], 2)[:, :, :1])", 1),
]


@pytest.mark.quick
@pytest.mark.parametrize(("expression", "value"), CASES)
def test_between_layers(expression, value):
    function, x = function_of(expression, layer=layer), full(value)
    network = ak.compile(function, precision="float16")
    assert_allclose(network(x), function(x), rtol=4 * UNIT, equal_nan=False)
    assert np.float16 in [step.dtype for step in network.plan(x).steps]


@pytest.mark.parametrize("activation", ["relu6", "silu", ("prelu", [0.5, -1, 2, 0])])
@pytest.mark.parametrize("kind", ["NCHW", "NHWC", "linear"])
def test_a_layer_stays_in_halves_when_its_epilogue_leaves(kind, activation):
    random = np.random.default_rng(0)
    x, weight = (random.integers(-3, 4, shape).astype(np.float32) for shape in [(1, 4, 4, 4), (4, 4)])
    mix = ak.Linear(weight) if kind == "linear" else ak.Conv2d(weight[..., None, None], layout=kind)
    factors = np.float32([100, -300, 0.01, 7]).reshape((4, 1, 1) if kind == "NCHW" else 4)
    layout = "NCHW" if kind == "NCHW" else "NHWC"

    def function(x):
        y = mix(x * (factors * 0 + 0.25)) * factors + factors / 2
        y = ak.scale_add(y, residual=x, activation=activation, layout=layout)
        return copied(np.clip(y * factors + 1 + x, -900, 900), layout)

    network = ak.compile(function, precision="float16")
    assert_allclose(network(x), function(x), rtol=2 * UNIT, atol=1e-6)
    layers = [step for step in network.plan(x).steps if step.operation in ("conv2d", "linear")]
    assert [step.dtype for step in layers] == [np.float16] * 2


def test_batch_norms_gates_and_residuals_stay_in_halves():
    def block(x):
        y = ak.scale_add(layer(x), [3, 5, 0.1, 1], 1, activation="hardswish")
        y = y * ak.scale_add(layer(y.mean((2, 3), keepdims=True)), activation="sigmoid")
        return layer(layer(y) * 2 + x)

    steps = ak.compile(lambda x: block(layer(x)), precision="float16").plan(full(1)).steps
    assert {step.dtype.name for step in steps if step.algorithm not in ("transpose", "copy")} == {"float16"}


def test_a_cast_to_halves_needs_no_numpy():
    x = np.resize(np.float32([1.0001, 2049, 70000]), SHAPE)
    for function in round_to_halves, lambda x: round_to_halves(layer(round_to_halves(x))):
        network = ak.compile(function, precision="float16")
        assert_array_equal(network(x), np.resize([1, 2048, np.inf], SHAPE))
        assert "numpy" not in [step.algorithm for step in network.plan(x).steps]


def check_extreme(seed):
    """Returns whether some step was in halves."""
    graph = ExtremeGraph(seed)
    network = ak.compile(graph, precision="float16")
    plan = network.plan(graph.x, graph.mask)
    try:
        finite = np.isfinite(ak.compile(graph)(graph.x, graph.mask))
        assert np.isfinite(network(graph.x, graph.mask)[finite]).all()
    except AssertionError as error:
        add_note(error, f"in ExtremeGraph({seed}):\n{graph}\n{plan}")
        raise
    return finite.any() and any(step.dtype == np.float16 for step in plan.steps)


@pytest.mark.parametrize("batch", [pytest.param(0, marks=pytest.mark.quick), 1, 2, 3])
def test_random_extremes(batch):
    assert sum(check_extreme(batch * COUNT + i) for i in range(COUNT)) >= COUNT * 3 // 4
