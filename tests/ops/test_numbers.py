"""Long sums don't drift, flat data has no variance, and tiny values don't vanish."""

import numpy as np
import pytest
from support import EMULATED, noise

import armkernels as ak
from armkernels._ops import normalise

TERMS = 200_000
TENTH = np.float32(0.1)


def tenths(*shape):
    return np.full(shape, TENTH)


def ones(*shape):
    return np.ones(shape, np.float32)


LONG_SUMS = {
    "matmul": lambda: ak.matmul(tenths(1, TERMS), ones(TERMS, 32)),
    "matmul of rows": lambda: ak.matmul(tenths(9, TERMS), ones(TERMS, 9)),
    "linear": lambda: ak.Linear(ones(32, TERMS))(tenths(TERMS)),
    "pointwise": lambda: ak.conv2d(tenths(1, TERMS, 1, 2), ones(32, TERMS, 1, 1)),
    "planes": lambda: ak.conv2d(tenths(1, TERMS, 4, 8), ones(2, TERMS, 1, 1)),
    "5x5": lambda: ak.conv2d(tenths(1, TERMS // 25, 8, 8), ones(8, TERMS // 25, 5, 5)),
    "groups": lambda: ak.conv2d(tenths(1, 4, 250, 400), ones(6, 2, 250, 400), groups=2),
    "long filter": lambda: ak.conv2d(tenths(1, 1, 1, TERMS + 3), ones(1, 1, 1, TERMS)),
    "depthwise": lambda: ak.conv2d(tenths(1, 1, TERMS, 5), ones(5, 1, 1, TERMS), groups=5, layout="NHWC"),
    "pool": lambda: ak.avg_pool2d(tenths(1, 2, 1, TERMS), (1, TERMS)) * TERMS,
}


@pytest.mark.parametrize("name", LONG_SUMS)
def test_long_sums(name):
    np.testing.assert_allclose(LONG_SUMS[name](), TERMS * float(TENTH), rtol=5e-5)


@pytest.mark.quick
@pytest.mark.parametrize("depth", [2049, 2400, 5000])
def test_deep_sums_keep_their_bias_and_residual(depth, layout):
    x, weight, bias, residual = noise(1, depth, 2, 9), noise(7, depth, 1, 1), noise(7), noise(1, 7, 2, 9)
    expected = (
        np.einsum("nchw,kc->nkhw", x.astype(float), weight[:, :, 0, 0]) + bias[:, None, None] + residual
    )
    axes = (0, 1, 2, 3) if layout == "NCHW" else (0, 2, 3, 1)
    y = ak.conv2d(
        x.transpose(axes), weight, bias, residual=residual.transpose(axes), activation="relu", layout=layout
    )
    np.testing.assert_allclose(y, np.maximum(expected, 0).transpose(axes), atol=5e-4)


@pytest.mark.quick
@pytest.mark.parametrize("value", [0.7, 114.1, -3e7 / 7])
@pytest.mark.parametrize("shape", [(2, 768, 1), (1, 224 * 224, 1), (1, 223 * 3, 21), (3, 7, 1)])
def test_flat_data(shape, value):
    x = np.full(shape, value, np.float32)
    assert not normalise(x, [1], 1e-12).any()
    assert (ak.compile(lambda x: x.mean(1))(x) == x[:, 0]).all()


@pytest.mark.parametrize("shape", [(3, 1000, 1), (1, 1000, 19)])
def test_a_large_mean_costs_no_accuracy(shape):
    x = noise(*shape) / 100 + np.float32(1e4)
    centred = x - x.mean(1, np.float64, keepdims=True)
    np.testing.assert_allclose(normalise(x, [1], 0), centred / centred.std(1, keepdims=True), atol=2e-6)


@pytest.mark.quick
def test_the_logarithm_of_a_tiny_probability():
    x = np.float32([[0, -90], [-87.5, 0], [0, -95]])
    for logarithm in np.log, lambda p: ak.scale_add(p, activation="log"):
        np.testing.assert_allclose(logarithm(ak.softmax(x)), x, atol=1e-3)
    np.testing.assert_allclose(ak.compile(lambda x: np.log(ak.softmax(x)))(x), x, atol=1e-3)
    assert ak.softmax([0, -105, -1e9, -np.inf]).tolist() == [1, 0, 0, 0]


TINY = np.float32(1e-40)


@pytest.mark.quick
@pytest.mark.parametrize(
    "function",
    [
        np.log,
        lambda x: x / (x + TINY),
        lambda x: x / np.maximum(x, TINY),
        lambda x: np.log(x * np.float32(1e-3) + TINY),
        lambda x: (x - TINY) * np.float32(1e30),
        lambda x: np.log(np.exp(x * 0 - 90)),
        lambda x: np.log(ak.Linear(-np.ones((20, 40)), activation="relu")(x) + TINY),
        lambda x: np.log(np.maximum(ak.Linear(-np.ones((20, 40)))(x), TINY)),
    ],
)
def test_subnormals(function):
    x = np.float32([0, 1e-38, 3e-41, 1.5e-45, 1.2e-38, 1, -1e-39, -0.0] * 5)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(ak.compile(function)(x), function(x), rtol=1e-6, atol=1e-44)


@pytest.mark.quick
@pytest.mark.parametrize("function", [np.expm1, np.log1p])
def test_curves_near_zero_and_at_their_ends(function):
    sizes = np.geomspace(1e-44, 3e38, 4001 if EMULATED else 100_001)
    x = np.float32([*sizes, *-sizes, *np.linspace(-1, 89, 999), 0, np.inf, -np.inf, np.nan])
    network = ak.compile(function)
    assert [step.algorithm for step in network.plan(x).steps] == ["arithmetic"]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(network(x), function(x.astype(float)).astype(np.float32), rtol=6e-7)


@pytest.mark.quick
def test_scale_add_keeps_subnormals(layout):
    x = np.full((1, 3, 4, 5), 1e-38, np.float32)
    np.testing.assert_allclose(ak.scale_add(x, activation="log", layout=layout), -87.498, rtol=1e-5)
    assert (ak.scale_add(x, 0.25, TINY, residual=x, layout=layout) == x * np.float32(0.25) + TINY + x).all()
