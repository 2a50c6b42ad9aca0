"""Gathers, flips, pads, sums and sines: what they give, and that they need no NumPy step."""

import numpy as np
import pytest
from compiled import check, function_of
from support import noise

import armkernels as ak

PICKS = np.array([[2, -1, 0], [-3, 1, 1]])
MOVES = [
    "x[PICKS]",
    "x[:, PICKS[0]]",
    "x[..., PICKS]",
    "x[..., PICKS, :]",
    "x[:, PICKS[:0]]",
    "x.transpose(2, 0, 1)[:, PICKS]",
    "x[:, ::2].take(PICKS, 2)",
    "x.take(PICKS)",
    "x.take(1, -1)",
    "x[::-1]",
    "x[1, ::-2, 5:1:-3]",
    "np.flip(x.T, (0, 2))",
    "np.pad(x, ((1, 2), (0, 3), (2, 0)), constant_values=1)",
    "np.pad(x.transpose(0, 2, 1), ((0, 0), (1, 2), (3, 0)))[..., 1:]",
]


def in_kernels(function, *inputs, **options):
    assert "numpy" not in [step.algorithm for step in check(function, *inputs, **options)]


@pytest.mark.parametrize("expression", MOVES)
def test_moves(expression):
    for dtype in np.float32, np.uint8, np.complex128:
        x = np.arange(3 * 5 * 7).reshape(3, 5, 7).astype(dtype)
        in_kernels(function_of(expression, PICKS=PICKS), x, bound=0)


def test_a_gather_of_many_items():
    picks = np.random.default_rng(0).integers(-37, 37, 41, np.int32)
    for axis in range(2):
        in_kernels(lambda x, axis=axis: x.take(picks, axis), noise(301, 37), bound=0)


@pytest.mark.parametrize("dtype", [np.int64, np.int8, np.uint64])
def test_rows_of_a_constant_table(dtype):
    table, indices = noise(9, 2, 3), np.array([[8, 0], [3, 3]], dtype)
    network = ak.compile(lambda indices: ak.embedding(indices, table))
    for look_up in network, lambda indices: ak.embedding(indices, table):
        np.testing.assert_array_equal(look_up(indices), table[indices.astype(int)])
        with pytest.raises(IndexError, match="index 9 is out of bounds for axis 0 with size 9"):
            look_up(indices + dtype(1))


def test_bad_look_ups():
    table = noise(4, 2)
    with pytest.raises(IndexError, match="index 4294967296"):
        ak.compile(lambda x, i: x[i])(table, np.int64([2**32]))
    with pytest.raises(TypeError, match="integers"):
        ak.embedding([0.5], table)
    with pytest.raises(TypeError, match=r"ak\.embedding"):
        ak.compile(lambda i: table[i])(np.int64([1, 2]))


@pytest.mark.parametrize("shape", [(300, 2), (3, 87, 4), (259, 15), (2, 3, 1030), (1, 17, 1)])
def test_sums(shape):
    x = np.rint(100 * noise(*shape))  # so that every order of adding is exact
    for axis in *range(len(shape)), None:
        in_kernels(lambda x, axis=axis: (x.sum(axis), x.cumsum(axis), x.T.cumsum(axis)), x, bound=0)
    in_kernels(lambda x: x.mean(-1), x)


def test_a_cumulative_sum_does_not_drift():
    x = np.full((20_000, 2), 0.1, np.float32)
    np.testing.assert_allclose(ak.compile(lambda x: x.cumsum(0))(x), x.cumsum(0, np.float64), rtol=1e-7)


@pytest.mark.parametrize("function", [np.sin, np.cos])
def test_sines(function):
    ends = [0, np.inf, np.nan, 8192, 8193, 3e38]
    x = np.concatenate([np.geomspace(1e-30, 1e7, 4001), np.arange(5300) * np.pi / 2, ends]).astype(np.float32)
    x = np.concatenate([x, -x])
    network = ak.compile(function)
    assert [step.algorithm for step in network.plan(x).steps] == ["arithmetic"]
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(network(x), function(x.astype(np.float64)), rtol=3e-7, atol=1e-14)
