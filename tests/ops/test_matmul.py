"""`matmul` and `Linear`."""

import numpy as np
import pytest
from calls import Call, linear
from support import WIDTHS, activations, assert_same_bits, noise

import armkernels as ak


def check_both(m, depth, n):
    Call("matmul", a=noise(m, depth), b=noise(depth, n)).check()
    linear((m, depth), n).check()


@pytest.mark.parametrize("m", [1, 2, 9])
def test_depths_and_columns(m):
    for depth, n in zip(WIDTHS, reversed(WIDTHS), strict=True):
        check_both(m, depth, n)


def test_every_count_of_rows():
    for m in range(1, 18):
        check_both(m, 6, 19)


@pytest.mark.parametrize(
    "sizes",
    [
        (1, 512, 1000),
        (1, 4100, 9),
        (5, 2100, 21),
        (700, 5, 9),
        (9, 5, 2100),
        (300, 300, 1),
        pytest.param((257, 515, 263), marks=pytest.mark.native),
    ],
    ids=str,
)
def test_products_of_many_blocks(sizes):
    check_both(*sizes)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3,), (3,)),
        ((3,), ()),
        ((), (3,)),
        ((2, 1), (3,)),
        ((1, 3), (2, 1)),
        ((2, 1, 2), (1, 3, 1)),
        ((0,), (1,)),
    ],
    ids=str,
)
def test_batches_broadcast(left, right):
    for m in (1, 5):
        Call("matmul", a=noise(*left, m, 6), b=noise(*right, 6, 7)).check()


def test_a_product_of_no_terms_is_zero():
    out = np.full((2, 3), np.nan, np.float32)
    assert_same_bits(ak.matmul(noise(2, 0), noise(0, 3), out=out), np.zeros_like(out))


def test_no_rows_or_no_columns():
    assert ak.matmul(noise(0, 2), noise(2, 3)).shape == (0, 3)
    assert ak.matmul(noise(3, 2), noise(2, 0)).shape == (3, 0)


def test_an_operand_may_be_given_twice():
    a = noise(9, 9)
    Call("matmul", a=a, b=a).check()
    Call("matmul", a=a, b=a.T).check()


def test_an_outlier_stays_in_its_row_or_column():
    a, b = noise(7, 5), noise(5, 19)
    a[2, 0], b[0, 18] = np.nan, np.inf
    assert np.isfinite(Call("matmul", a=a, b=b).check()).sum() == 6 * 18


@pytest.mark.parametrize("shape", [(6,), (1, 6), (5, 6), (2, 3, 1, 6)], ids=str)
def test_linear_of_any_rank_with_every_activation(shape):
    call = linear(shape, 19)
    call.but(bias=None).check()
    for activation in activations(19):
        call.but(activation=activation).check()
