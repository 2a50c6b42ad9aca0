"""How far each function may be from its float64 reference."""

import numpy as np
import reference
import reference_winograd

# For up to 64 and up to 512 input channels: about three times the worst error of a float32 NumPy model.
DIRECT_BOUNDS = (8e-6, 2e-5)
WINOGRAD_BOUNDS = {
    (2, 3): (1.5e-6, 4e-6),
    (4, 3): (2.5e-5, 6e-5),
    (6, 3): (6e-5, 1.5e-4),
    (2, 5): (1.5e-5, 4e-5),
    (4, 5): (3e-5, 6e-5),
}
FEW_ROUNDINGS = 1e-6


def peak(values):
    """Return the largest finite magnitude."""
    magnitudes = np.abs(reference.f64(0 if values is None else values))
    return float(magnitudes.max(initial=0, where=np.isfinite(magnitudes)))


def largest_norm(values, axis):
    return peak(np.sqrt(np.square(reference.f64(values)).sum(axis)))


def assert_close(actual, expected, bound, floor=0.0):
    """Assert that `max|actual - expected| / max(max|expected|, floor) <= bound`.

    `floor` is the size of the terms, so that a result in which they cancel does not fail correct code.
    NaN and the infinities must be just where they are expected.
    """
    assert actual.shape == expected.shape
    assert actual.dtype == np.float32
    finite = np.isfinite(expected)
    if not finite.all():
        np.testing.assert_array_equal(actual[~finite], expected[~finite])
        actual, expected = actual[finite], expected[finite]
    error, scale = np.abs(actual - expected).max(initial=0), max(np.abs(expected).max(initial=0), floor)
    assert error <= bound * scale, f"off by {error:.3g} in {scale:.3g}, where the bound is {bound:.3g}"


# Each function below takes its namesake's arguments, and returns `assert_close`'s bound and floor.


def conv2d(x, weight, algorithm="direct", **_):
    _, channels, kernel_size, _ = np.shape(weight)
    bounds = DIRECT_BOUNDS if algorithm == "direct" else WINOGRAD_BOUNDS[int(algorithm[-1]), kernel_size]
    return bounds[channels > 64], peak(x) * largest_norm(weight, (1, 2, 3))


def conv_transpose2d(x, weight, groups=1, **_):
    grouped = np.reshape(weight, (groups, -1, *np.shape(weight)[1:]))
    return DIRECT_BOUNDS[grouped.shape[1] > 64], peak(x) * largest_norm(grouped, (1, 3, 4))


def matmul(a, b):
    return DIRECT_BOUNDS[np.shape(a)[-1] > 64], peak(a) * largest_norm(b, -min(2, np.ndim(b)))


def linear(x, weight, **_):
    return matmul(x, np.transpose(weight))


def transform_input(x, tile, kernel_size, **_):
    return FEW_ROUNDINGS, peak(x) * largest_norm(reference_winograd.matrices(tile, kernel_size)[2], 1) ** 2


def transform_filter(weight, tile):
    return FEW_ROUNDINGS, peak(weight)


def transform_output(product, tile, kernel_size, **_):
    return FEW_ROUNDINGS, peak(product) * largest_norm(
        reference_winograd.matrices(tile, kernel_size)[0], 1
    ) ** 2


def scale_add(x, scale=None, bias=None, **_):
    return FEW_ROUNDINGS, max(peak(x) * peak(1 if scale is None else scale), peak(bias))


def from_image(scale=1 / 255, mean=0, std=1, **_):
    return FEW_ROUNDINGS, max(255 * peak(scale), peak(mean)) * peak(1 / reference.f64(std))


def avg_pool2d(x, **_):
    return FEW_ROUNDINGS, peak(x)


global_avg_pool2d = avg_pool2d


def resize2d(x, mode="nearest", layout="NCHW", **_):
    # PyTorch works out coordinates in float32, so they lose precision as the image grows.
    extent = max(reference.to_nchw(np.asarray(x), layout).shape[-2:])
    return (0 if mode == "nearest" else FEW_ROUNDINGS + extent * 2**-22), peak(x)


def softmax(**_):
    return FEW_ROUNDINGS, 0


def max_pool2d(**_):
    return 0, 0
