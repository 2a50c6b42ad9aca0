"""`from_image(dtype=)`: its floats, rounded and saturated."""

import numpy as np
import pytest

import armkernels as ak

WAYS = [
    ((2, 5, 1100, 3), {}),
    ((7, 37, 4), {"swap_rb": True}),
    ((7, 401), {}),
    ((9, 70, 3), {"size": (13, 301)}),
    ((9, 70), {"size": (5, 131)}),
    ((12, 22), {"format": "nv12"}),
    ((12, 22), {"format": "i420", "size": (9, 300), "fit": "letterbox", "fill": 114}),
]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(("shape", "options"), WAYS)
def test_bytes(shape, options, dtype, layout):
    frame = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    options = options | {"scale": 2.5, "mean": 200, "layout": layout}  # with ties, and beyond both ends
    wanted = np.rint(ak.from_image(frame, **options)).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    padded = np.full(wanted.size + 64, 77, dtype)
    ak.from_image(frame, dtype=dtype, out=padded[:-64].reshape(wanted.shape), **options)
    assert padded.tolist() == wanted.ravel().tolist() + [77] * 64
    compiled = ak.compile(lambda frame: ak.from_image(frame, dtype=dtype, **options))(frame)
    assert compiled.dtype == dtype
    assert np.array_equal(compiled, wanted)


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, ValueError), (None, ValueError), (3, TypeError)])
def test_other_types_are_refused(dtype, error):
    with pytest.raises(error, match="dtype must be float32, uint8 or int8"):
        ak.from_image(np.zeros((2, 2), np.uint8), dtype=dtype)
