"""Softmax, normalisation, maxima, GELU and broadcast arithmetic, against float64."""

import itertools
import math

import numpy as np
import pytest
from accuracy import FEW_ROUNDINGS, assert_close
from calls import Call
from compiled import check
from reference import f64, softmax
from support import WIDTHS, noise

import armkernels as ak
from armkernels._ops import activate, normalise

quick = pytest.mark.quick
erf = np.vectorize(math.erf)


@quick
def test_softmax_along_each_axis():
    for length, other in zip(WIDTHS, reversed(WIDTHS), strict=True):
        Call("softmax", x=5 * noise(2, length)).check()
        Call("softmax", x=5 * noise(2, length, other), axis=1).check()
    Call("softmax", x=noise(3, 1, 5), axis=0).check()


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_of_extreme_values(axis):
    inf, nan = np.inf, np.nan
    rows = [[3e38, -3e38, 0], [-1e9, -1e9, -2e9], [-inf, 1, 1], [-inf] * 3, [inf, 0, 1], [0, nan, 1]]
    expected = np.array([[1, 0, 0], [0.5, 0.5, 0], [0, 0.5, 0.5], *[[nan] * 3] * 3])
    result = ak.softmax(np.moveaxis(np.float32(rows), 1, axis), axis)
    assert_close(np.moveaxis(result, axis, 1), expected, FEW_ROUNDINGS)


def test_softmax_keeps_small_probabilities():
    x = np.linspace(-80, 0, 41, dtype=np.float32)
    np.testing.assert_allclose(ak.softmax(x), np.exp(f64(x)) / np.exp(f64(x)).sum(), rtol=1e-6)


@pytest.mark.parametrize(("shape", "axis"), [((100_003,), 0), ((30_001, 3), 0)], ids=str)
def test_long_sums_do_not_drift(shape, axis):
    """Equal terms all round the same way. The kernel adds 64 at a time, so that many roundings add up."""
    x, bound = np.full(shape, 0.1, np.float32), 64 * 2**-24
    x[0] = 1
    assert_close(ak.softmax(x, axis), softmax(x, axis), bound)
    assert_close(normalise(x, [axis], 0), normalised(x, axis, 0), bound)


def test_bad_arguments_of_softmax():
    for x, axis, error in (noise(2), 1, ValueError), (noise(), 0, ValueError), (noise(2), 0.0, TypeError):
        with pytest.raises(error, match="axis"):
            ak.softmax(x, axis)
    assert ak.softmax(noise(3, 0)).shape == (3, 0)


def normalised(x, axes, epsilon):
    return (f64(x) - f64(x).mean(axes, keepdims=True)) / np.sqrt(f64(x).var(axes, keepdims=True) + epsilon)


@quick
@pytest.mark.parametrize("axes", [(2,), (1,), (1, 2), (0, 2)], ids=str)
def test_normalise(axes):
    for length, other in zip(WIDTHS, reversed(WIDTHS), strict=True):
        x = noise(2, other, length)
        assert_close(normalise(x, axes, 0.1), normalised(x, axes, 0.1), FEW_ROUNDINGS, 1)


@pytest.mark.parametrize("axis", [0, 1])
def test_normalise_loses_only_the_rounding_of_a_large_mean(axis):
    x = noise(37, 37) + np.float32(1000)
    assert_close(normalise(x, [axis], 1e-5), normalised(x, axis, 1e-5), 1000 * 2**-23)


@quick
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_maxima_over_any_axes(order):
    x = noise(2, 35, 3, 17)
    x[0, 34, 1, 16], x[1, 0, 0, 0], x[1, 7] = np.nan, np.inf, -np.inf
    for axes in (axes for count in (1, 2, 3) for axes in itertools.combinations(range(4), count)):
        check(lambda x, axes=axes: x.transpose(order)[:, 1:].max(axes), x, bound=0)
        check(lambda x, axes=axes: x.transpose(order).max(axes, keepdims=True), x, bound=0)


@pytest.mark.parametrize(
    ("shape", "axis", "algorithm"),
    [((1, 4096, 17), 1, "max"), ((300, 20), 1, "max"), ((1, 9), 1, "max"), ((17, 4096), 1, "numpy")],
)
def test_a_maximum_of_short_runs_has_a_kernel(shape, axis, algorithm):
    (step,) = check(lambda x: x.max(axis, keepdims=True), noise(*shape), bound=0)
    assert step.algorithm == algorithm


CURVES = {
    "erf": erf,
    "gelu": lambda x: x / 2 * (1 + erf(x / math.sqrt(2))),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
}


@quick
@pytest.mark.parametrize("curve", CURVES)
def test_gelu_and_erf(curve):
    far = np.geomspace(1e-30, 1e38, 69)
    for x in [np.linspace(-9, 9, 2001), far, -far, *(3 * noise(width) for width in WIDTHS)]:
        x = np.float32(x)
        np.testing.assert_allclose(activate(x, curve), CURVES[curve](f64(x)), FEW_ROUNDINGS, FEW_ROUNDINGS)
    limits = [np.nan, 1, -1] if curve == "erf" else [np.nan, np.inf, 0]
    np.testing.assert_allclose(activate(np.float32([np.nan, np.inf, -np.inf]), curve), limits, 0, 1e-30)


def formulas(a, b):
    return a + b, a - b, a * b, a / b, np.maximum(a, b), np.minimum(a, b), b * a + b


def check_formulas(a, b, view=lambda x: x):
    network = ak.compile(lambda a, b: formulas(view(a), b))
    assert "numpy" not in [step.algorithm for step in network.plan(a, b).steps]
    with np.errstate(all="ignore"):
        for actual, expected in zip(network(a, b), formulas(view(f64(a)), f64(b)), strict=True):
            assert_close(actual, expected, 2**-22, 1)


@quick
def test_arithmetic_at_every_width():
    for width in WIDTHS:
        check_formulas(noise(3, width), noise(*[(3, width), (width,), (3, 1)][width % 3]))


@pytest.mark.native
def test_arithmetic_broadcasts_every_way():
    shapes = list(itertools.product((1, 2), (1, 3), (1, 17)))
    for a, b in itertools.product(shapes, [(), *shapes]):
        check_formulas(noise(*a), noise(*b))
    check_formulas(noise(3, 5000), noise(3, 1))
    check_formulas(noise(17, 3, 2), noise(2, 3, 17), np.transpose)
    check_formulas(noise(3, 40), noise(13), lambda x: x[:, 1::3])


@quick
def test_arithmetic_on_nan_and_the_infinities():
    odd = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1, -2])
    check_formulas(odd[:, None], odd)
    check_formulas(odd, odd[:, None])


@quick
def test_exp_over_its_whole_range():
    x = np.float32([*np.linspace(-87, 88.72, 1001), 0, 88.73, 1e30, np.inf, -104, -1e30, -np.inf, np.nan])
    network = ak.compile(np.exp)
    assert network.plan(x).steps[0].algorithm != "numpy"
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(network(x), np.exp(f64(x)).astype(np.float32), rtol=8 * 2**-24)
    assert network(x)[1001] == 1
