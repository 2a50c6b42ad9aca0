import numpy as np
import pytest
from calls import Call, on_image
from reference import from_nchw
from support import NUMERIC_DTYPES, WIDTHS, bits, image, image_shape

import armkernels as ak

MODES = ["constant", "edge", "reflect"]


@pytest.mark.parametrize("mode", MODES)
class TestEveryMode:
    def test_agrees_with_numpy(self, mode):
        x, padding = bits(2, 5, 6), ((4, 1), (0, 5))
        np.testing.assert_array_equal(ak.pad2d(x, padding, mode=mode), np.pad(x, ((0, 0), *padding), mode))

    def test_forms_of_padding(self, layout, mode):
        for padding in [0, 1, (0, 2), (3, 0), ((0, 1), (2, 3)), ((2, 0), (1, 0)), ((11, 14), (37, 21))]:
            on_image("pad2d", layout, (2, 3, 3, 4), padding=padding, mode=mode).check()

    @pytest.mark.parametrize("dtype", [np.uint8, np.float32])
    def test_row_and_pixel_sizes(self, layout, mode, dtype):
        for c, w in zip(WIDTHS, reversed(WIDTHS), strict=True):
            x = bits(*image_shape(layout, 1, c, 2, w), dtype=dtype)
            Call("pad2d", x=x, padding=(1, 2), mode=mode, layout=layout).check()

    def test_every_dtype_keeps_its_bits(self, layout, mode):
        for dtype in NUMERIC_DTYPES:
            Call("pad2d", x=bits(1, 3, 4, 5, dtype=dtype), padding=2, mode=mode, layout=layout).check()

    def test_subnormals_survive(self, layout, mode):
        x = np.full((1, 5, 5, 19), 1e-40, np.float32)
        Call("pad2d", x=x, padding=1, mode=mode, layout=layout).check()

    def test_any_rank_in_nchw(self, mode):
        for shape in [(3, 4), (2, 1, 2, 3, 4), (0, 3, 4)]:
            Call("pad2d", x=bits(*shape), padding=(1, 2), mode=mode).check()


@pytest.mark.parametrize("dtype", ["longdouble", "clongdouble"])
def test_the_widest_dtypes(dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype) / 3  # compared by value: some of their bytes are unused
    np.testing.assert_array_equal(ak.pad2d(x, 2, value=7), np.pad(x, 2, constant_values=7))


def test_reflection_wider_than_the_image(layout):
    row = from_nchw(np.int32([[[1, 2]]]), layout)
    assert ak.pad2d(row, (0, 3), mode="reflect", layout=layout).ravel().tolist() == [2, 1, 2, 1, 2, 1, 2, 1]
    assert ak.pad2d(row, (2, 0), mode="reflect", layout=layout).ravel().tolist() == [1, 2] * 5


@pytest.mark.parametrize("size", [(0, 3), (3, 0)], ids=str)
def test_an_empty_axis_takes_only_a_constant(layout, size):
    x = image(layout, 1, 2, *size)
    Call("pad2d", x=x, padding=1, value=7, layout=layout).check()
    for mode in MODES[1:]:
        with pytest.raises(ValueError, match=mode):
            ak.pad2d(x, 1, mode=mode, layout=layout)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("i8", 2**53 + 1),
        ("u8", 2**64 - 1),
        ("i1", -128),
        ("u1", 255.0),
        (">i4", 258),
        (">f4", 1.5),
        ("f4", 0.1),
        ("f4", -0.0),
        ("f4", 1e-40),
        ("f4", -np.inf),
        ("f2", np.nan),
        ("c16", 1 - 2j),
        ("?", True),
    ],
)
def test_the_border_is_exactly_the_value(layout, dtype, value):
    Call("pad2d", x=bits(1, 3, 2, 3, dtype=dtype), padding=(1, 9), value=value, layout=layout).check()


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("u1", 256),
        ("u1", -1),
        ("i4", 0.5),
        ("i4", np.nan),
        ("i8", 2**63),
        ("f4", 1e39),
        ("f4", 1j),
        ("f4", "1"),
        ("?", 2),
    ],
)
def test_a_value_that_the_dtype_cannot_hold_is_refused(dtype, value):
    with pytest.raises((TypeError, ValueError), match="value"):
        ak.pad2d(np.zeros((2, 2), dtype), 1, value=value)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
@pytest.mark.parametrize("step", [1, 2])
def test_a_single_column(mode, step):
    x = np.arange(30, dtype=np.float32).reshape(3, 10, 1)[:, ::step]
    wanted = np.pad(x, ((0, 0), (2, 7), (0, 0)), mode)
    np.testing.assert_array_equal(ak.pad2d(x, ((2, 7), (0, 0)), mode=mode), wanted)
