"""The epilogue's functions, through `scale_add`."""

import numpy as np
import pytest
import reference
from calls import KERNELS, Call
from support import EMULATED, activations, image

import armkernels as ak

SAMPLES = 4_001 if EMULATED else 200_001


def activate(values, activation):
    return ak.scale_add(np.float32([values]), activation=activation)[0]


def ulps(x, name):
    """Return the worst error, in units of the exact result's last place."""
    x = x.astype(np.float32)
    exact = reference.ACTIVATIONS[name](x.astype(np.float64))
    return (np.abs(activate(x, name) - exact) / np.spacing(np.abs(exact).astype(np.float32))).max()


@pytest.mark.quick
@pytest.mark.parametrize("name", ["sigmoid", "tanh", "silu"])
def test_within_4_ulp(name):
    magnitudes = np.geomspace(1e-37, 87, SAMPLES)  # no result is subnormal, which armv7 would flush to zero
    for x in [magnitudes, -magnitudes, np.linspace(-87, 87, SAMPLES), np.linspace(-3, 3, SAMPLES)]:
        assert ulps(x, name) <= 4


@pytest.mark.quick
def test_log_within_4_ulp():
    for x in [
        np.geomspace(1.2e-38, 3.4e38, SAMPLES),
        np.linspace(0.25, 4, SAMPLES),
        1 + np.arange(-99, 99) / 2**23,
    ]:
        assert ulps(x, "log") <= 4


def test_log_at_the_ends_of_its_domain():
    y = activate([0, -0.0, 1, np.inf, -1, -np.inf], "log")
    np.testing.assert_array_equal(y, [-np.inf, -np.inf, 0, np.inf, np.nan, np.nan])


@pytest.mark.quick
def test_limits(layout):
    huge = np.float32([89, 110, 1e30, np.inf] * 5).reshape(1, 1, 4, 5)

    def limit(x, name):
        return ak.scale_add(x, activation=name, layout=layout)

    for name, low, high in [("sigmoid", 0, 1), ("tanh", -1, 1), ("hardsigmoid", 0, 1), ("relu6", 0, 6)]:
        np.testing.assert_allclose(limit(-huge, name), low, rtol=0, atol=1e-36)
        np.testing.assert_array_equal(limit(huge, name), high)
    np.testing.assert_array_equal(limit(huge, "silu"), huge)
    # silu(-inf) is -inf * 0, for which PyTorch gives NaN: either answer will do.
    np.testing.assert_allclose(limit(-huge, "silu")[np.isfinite(huge)], 0, rtol=0, atol=1e-36)


def test_piecewise_functions_around_their_corners():
    x = np.float32([np.arange(-8, 8.1, 0.125)])
    others = [("leaky_relu", 0), ("leaky_relu", -2), ("leaky_relu", 3), ("clip", 1, 1), ("clip", -np.inf, 2)]
    for activation in activations(x.size) + others:
        Call("scale_add", x=x, activation=activation).check()


@pytest.mark.quick
def test_nan_passes_through_the_vector_body_and_the_tail(layout):
    x = np.abs(image(layout, 1, 19, 1, 19))
    x.ravel()[::5] = np.nan
    for activation in [*activations(19), "log"]:
        np.testing.assert_array_equal(
            np.isnan(ak.scale_add(x, activation=activation, layout=layout)), np.isnan(x)
        )


@pytest.mark.parametrize(
    "kernel", ["winograd-4-3", "direct", "pointwise", "depthwise-3", "transposed", "linear"]
)
def test_nan_passes_through_a_fused_relu(layout, kernel):
    call = KERNELS[kernel](layout, (1, 19, 2, 5))
    call["bias"][::6] = np.nan
    for activation in ("relu", "relu6"):
        assert np.isnan(call.but(activation=activation).check()).any()
