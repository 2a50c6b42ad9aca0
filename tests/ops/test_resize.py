import numpy as np
import pytest
from calls import on_image
from support import WIDTHS

import armkernels as ak


@pytest.mark.parametrize(
    "options",
    [{}, {"mode": "bilinear"}, {"mode": "bilinear", "align_corners": True}],
    ids=["nearest", "bilinear", "corners"],
)
class TestEveryMode:
    def test_doubling(self, layout, options):
        for c, w in zip(WIDTHS, reversed(WIDTHS), strict=True):
            on_image("resize2d", layout, (1, c, 2, w), size=(4, 2 * w), **options).check()

    def test_ratios(self, layout, options):
        for old, new in [
            ((5, 7), (5, 7)),
            ((5, 7), (13, 9)),
            ((13, 40), (4, 19)),
            ((8, 8), (2, 32)),
            ((1, 1), (3, 19)),
            ((6, 9), 1),
            ((14, 26), (46, 22)),  # float32 coordinates round the other way than exact ones
            ((2, 700), (3, 1501)),
        ]:
            on_image("resize2d", layout, (2, 3, *old), size=new, **options).check()


def test_known_rows():
    row = np.float32([[[0, 12]]])
    assert ak.resize2d(row, (1, 4)).ravel().tolist() == [0, 0, 12, 12]
    assert ak.resize2d(row, (1, 4), mode="bilinear").ravel().tolist() == [0, 3, 9, 12]
    assert ak.resize2d(row, (1, 5), mode="bilinear", align_corners=True).ravel().tolist() == [0, 3, 6, 9, 12]


def test_nearest_keeps_an_outlier_to_itself(layout):
    call = on_image("resize2d", layout, (1, 3, 4, 9), size=(8, 18))
    call["x"].flat[[0, 50]] = np.nan, np.inf
    assert np.count_nonzero(~np.isfinite(call.check())) == 8
