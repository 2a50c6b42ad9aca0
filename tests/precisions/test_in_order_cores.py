"""Each core's micro-kernel gives the same bits, and reads nothing beyond its operands."""

import platform

import numpy as np
import pytest
from guards import guarded, guarded_call
from support import assert_same_bits, noise

import armkernels as ak
from armkernels import _core
from armkernels._model.operators.quantised import qlinear_conv
from armkernels._system import core_kinds

pytestmark = pytest.mark.skipif(platform.machine() != "aarch64", reason="only aarch64 has these loops")

# All of one kind, and then a big.LITTLE chip, where each thread asks where it is.
CHIPS = b"\1", b"\2", b"\1\2\0\2" * 64
ROWS = 3, 4, 5, 9, 13


@pytest.fixture
def on_each_chip():
    def check(call, expected=None):
        _core.set_core_kinds(b"\0")
        plain = call()
        if expected is not None:
            np.testing.assert_allclose(plain, expected, atol=1e-4)
        for kinds in CHIPS:
            _core.set_core_kinds(kinds)
            assert_same_bits(call(), plain)

    yield check
    _core.set_core_kinds(core_kinds())


@pytest.mark.parametrize("depth", [3, pytest.param(4, marks=pytest.mark.quick), 8, 9, 23, 64])
def test_products_of_guarded_matrices(depth, on_each_chip):
    for rows in ROWS:
        for columns in 7, 8, 12, 15, 16, 40:
            a, b = guarded(noise(rows, depth), True), guarded(noise(depth, columns), True)
            on_each_chip(lambda: ak.matmul(a, b), a.astype(float) @ b)  # noqa: B023


@pytest.mark.quick
@pytest.mark.parametrize("precision", ["float32", "float16", "int8"])
@pytest.mark.parametrize(("channels", "kernel"), [(16, 1), (52, 1), (16, 3)])
def test_convolutions(precision, channels, kernel, on_each_chip):
    for rows, filters in zip(ROWS, (64, 32, 88, 48, 24), strict=True):
        weight, x = noise(filters, channels, kernel, kernel), noise(1, channels, kernel, rows + kernel - 1)
        if precision == "int8":
            weight, x = ((30 * v).clip(-127, 127).astype(np.int8) for v in (weight, x))
            grid = np.float32(1), np.int8(0)
            network = ak.compile(lambda x: qlinear_conv(x, *grid, weight, np.float32(1 / 256), None, *grid))  # noqa: B023
        else:
            network = ak.compile(ak.Conv2d(weight), precision=precision)
        on_each_chip(lambda: guarded_call(network, [x], True))  # noqa: B023
