import itertools

import numpy as np
import pytest
from calls import Call
from support import NUMERIC_DTYPES, WIDTHS, bits, noise

import armkernels as ak


def check(shape, axes=None, dtype=np.float32):
    Call("transpose", x=bits(*shape, dtype=dtype), axes=axes).check()


@pytest.mark.parametrize(
    "shape", [(2, 1, 1, 1), (3, 2, 1, 1), (1, 1, 1, 0), (2, 3, 5, 7), (5, 4, 17, 2)], ids=str
)
def test_every_permutation(shape):
    for axes in itertools.permutations(range(4)):
        check(shape, axes)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64, np.complex128])
def test_ragged_edges(dtype):
    for rows, columns in zip(WIDTHS, WIDTHS[5:] + WIDTHS[:5], strict=True):
        check((2, rows, columns), (0, 2, 1), dtype)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_interleaving(channels, dtype):
    for pixels in [*WIDTHS, 1031]:
        check((2, channels, pixels), (0, 2, 1), dtype)
        check((2, pixels, channels), (0, 2, 1), dtype)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_runs_of_whole_rows(dtype):
    for run in [*WIDTHS, 6, 1031]:
        check((2, 5, 3, run), (0, 2, 1, 3), dtype)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_arrays_of_many_blocks(dtype):
    for shape in [(256, 512), (301, 259), (5, 20001), (20001, 5)]:
        check(shape, None, dtype)


@pytest.mark.parametrize("dtype", [*NUMERIC_DTYPES, "longdouble", "clongdouble"])
def test_every_dtype_keeps_its_bits(dtype):
    for axes in [(0, 2, 1), (1, 0, 2), (0, 1, 2)]:
        check((3, 18, 5), axes, dtype)


@pytest.mark.quick
def test_subnormals_survive():
    Call("transpose", x=np.full((9, 17), 1e-40, np.float32)).check()


def test_any_rank():
    check(())
    check((5,))
    check((2, 3, 2, 3, 2, 3), (4, 0, 5, 2, 1, 3))
    check((2,) * 12)
    check((1, 1, 1, 2) * 8)


def test_negative_axes():
    check((2, 3, 4), (-1, 0, -2))


def test_the_result_is_new_even_when_nothing_moves():
    x = noise(3, 4)
    assert not np.shares_memory(ak.transpose(x, (0, 1)), x)
    assert not np.shares_memory(ak.transpose(x.T), x)
