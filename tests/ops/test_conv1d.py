import pickle

import numpy as np
import pytest
from support import TESTS

import armkernels as ak

RNG = np.random.default_rng(0)
X, WEIGHT, BIAS = (RNG.normal(size=shape).astype("f") for shape in [(2, 4, 30), (6, 2, 3), (6,)])


def reference(x, sides, stride, dilation, mode):
    """In two groups."""
    padded = np.pad(x.astype("d"), ((0, 0), (0, 0), sides), mode)
    taps = np.lib.stride_tricks.sliding_window_view(padded, 2 * dilation + 1, 2)[:, :, ::stride, ::dilation]
    y = np.einsum("ngclt,gkct->ngkl", taps.reshape(2, 2, 2, -1, 3), WEIGHT.reshape(2, 3, 2, 3))
    return y.reshape(2, 6, -1) + BIAS[:, None]


@pytest.mark.parametrize("layout", ["NCL", "NLC"])
@pytest.mark.parametrize(
    ("padding", "sides", "stride", "dilation", "mode"),
    [
        ("valid", (0, 0), 1, 1, "constant"),
        ((2,), (2, 2), 3, 2, "reflect"),
        ((12, 0), (12, 0), 1, 6, "edge"),
        ("same", (0, 1), 2, 1, "constant"),
    ],
)
def test_against_numpy(layout, padding, sides, stride, dilation, mode):
    def laid_out(x):
        return np.ascontiguousarray(x.swapaxes(1, 2) if layout == "NLC" else x, "f")

    def close(y, wanted):
        np.testing.assert_allclose(y, wanted, atol=1e-5)
        assert y.shape == wanted.shape

    conv = ak.Conv1d(
        WEIGHT,
        BIAS,
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=2,
        padding_mode=mode,
        layout=layout,
    )
    x, wanted = laid_out(X), laid_out(reference(X, sides, stride, dilation, mode))
    close(conv(x), wanted)
    close(pickle.loads(pickle.dumps(conv))(x[1]), wanted[1])
    out = np.ones_like(wanted)
    assert conv(x, residual=out, out=out) is out
    close(out, wanted + 1)

    def traced(x):
        y = np.maximum(conv(x), 0)
        return conv(x, residual=y, out=y)

    close(ak.compile(traced)(x), np.maximum(wanted, 0) + wanted)


@pytest.mark.parametrize(
    ("channels", "taps", "stride", "dilation"),
    [(1, 515, 160, 1), (3, 70, 1, 2), (40, 7, 1, 12), (5, 9, 2, 50)],
)
def test_long_kernels(channels, taps, stride, dilation):
    rng, span = np.random.default_rng(1), (taps - 1) * dilation + 1
    x, weight = (rng.normal(size=shape).astype("f") for shape in [(channels, 900), (13, channels, taps)])
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x.astype("d"), ((0, 0), (40, 40))), span, 1)
    wanted = np.einsum("clt,kct->kl", windows[:, ::stride, ::dilation], weight)
    for layout, axes in ("NCL", (0, 1)), ("NLC", (1, 0)):
        conv = ak.Conv1d(weight, stride=stride, dilation=dilation, padding=40, layout=layout)
        np.testing.assert_allclose(conv(x.transpose(axes)), wanted.transpose(axes), atol=1e-4)


def test_the_first_pickle_loads():
    conv = pickle.loads((TESTS / "pickles" / "conv1d-1.pkl").read_bytes())  # the layer in Conv1d's example
    assert conv([[1, 2, 3]]).tolist() == [[10, 21, 32]]


def test_bad_arguments():
    conv = ak.Conv1d(WEIGHT)
    with pytest.raises(ValueError, match=r"\(N, 2, L\) or \(2, L\), got \(2, 4, 30\)"):
        conv(X)
    with pytest.raises(ValueError, match=r"residual must have the result's shape, \(2, 6, 28\)"):
        conv(X[:, :2], residual=X)
    with pytest.raises(ValueError, match=r"out must have shape \(2, 6, 28\)"):
        conv(X[:, :2], out=X.copy())
    with pytest.raises(ValueError, match="stride"):
        ak.Conv1d(WEIGHT, stride=0)
