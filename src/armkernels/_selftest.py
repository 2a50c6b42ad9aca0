"""Every kernel beside plain NumPy, for `python -m armkernels check` and `bench`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import armkernels as ak

from ._checks.arrays import Array
from ._planner.variants import VARIANTS


class Case(NamedTuple):
    name: str
    ours: Callable[[], Array]
    numpy: Callable[[], Array]
    tolerance: float = 1e-5  # as a share of the largest result


def _windows(x: Array, kernel: int, stride: int) -> Array:
    """(N, C, H, W, kh, kw) of NCHW images, padded by half a kernel."""
    padded = np.pad(x, [(0, 0), (0, 0), *[(kernel // 2, kernel // 2)] * 2])
    return sliding_window_view(padded, (kernel, kernel), (2, 3))[:, :, ::stride, ::stride]


def _convolve(x: Array, weight: Array, stride: int = 1) -> Array:
    windows = _windows(x, weight.shape[2], stride)
    subscripts = "nchwij,coij->nchw" if weight.shape[1] == 1 else "nchwij,kcij->nkhw"
    return np.asarray(np.einsum(subscripts, windows, weight, optimize=weight.shape[1] > 1))


def _convolutions(x: Array, random: Callable[..., Array]) -> Iterator[Case]:
    channels = x.shape[1]
    layers = [(f"winograd{tile}", kernel, 1, channels) for tile, kernel in VARIANTS]
    layers += [("direct", 3, 2, channels), ("direct", 1, 1, channels), ("direct", 3, 1, 1)]
    for algorithm, kernel, stride, inputs in layers:
        weight = random(channels, inputs, kernel, kernel)
        for layout, axes in ("NCHW", (0, 1, 2, 3)), ("NHWC", (0, 2, 3, 1)):
            groups = channels // inputs
            conv = ak.Conv2d(
                weight, stride=stride, padding=kernel // 2, groups=groups, algorithm=algorithm, layout=layout
            )

            def expected(weight: Array = weight, stride: int = stride, axes: tuple[int, ...] = axes) -> Array:
                return np.transpose(_convolve(x, weight, stride), axes)

            name = f"Conv2d {kernel}x{kernel}/{stride} {algorithm if inputs > 1 else 'depthwise'} {layout}"
            yield Case(name, partial(conv, x.transpose(axes).copy()), expected, 6e-5)


def cases(channels: int, size: int) -> Iterator[Case]:
    rng = np.random.default_rng(0)

    def random(*shape: int) -> Array:
        return rng.standard_normal(shape, np.float32)

    x, scale, bias = random(1, channels, size, size), random(channels), random(channels)
    rows, matrix = random(size * size, channels), random(channels, channels)
    weight, up_weight = random(channels, channels, 3, 3), random(channels, channels, 2, 2)
    frame = rng.integers(0, 256, (8 * size, 8 * size, 3), np.uint8)
    positive, doubled = np.abs(x), (1, channels, 2 * size, 2 * size)

    def by_stages() -> Array:
        product = ak.matmul(
            ak.winograd.transform_input(x, 4, 3, padding=1), ak.winograd.transform_filter(weight, 4)
        )
        return ak.winograd.transform_output(product, 4, 3, size)

    yield from _convolutions(x, random)
    yield Case("Winograd's stages", by_stages, partial(_convolve, x, weight), 6e-5)
    yield Case(
        "ConvTranspose2d",
        partial(ak.ConvTranspose2d(up_weight, stride=2), x),
        lambda: np.einsum("nchw,ckij->nkhiwj", x, up_weight, optimize=True).reshape(doubled),
    )
    yield Case("matmul", lambda: ak.matmul(rows, matrix), lambda: rows @ matrix)
    yield Case("Linear", partial(ak.Linear(matrix, bias), rows), lambda: rows @ matrix.T + bias)
    yield Case(
        "max_pool2d",
        lambda: ak.max_pool2d(positive, 3, stride=2, padding=1),
        lambda: _windows(positive, 3, 2).max((4, 5)),
        0,
    )
    yield Case(
        "avg_pool2d", lambda: ak.avg_pool2d(x, 3, stride=2, padding=1), lambda: _windows(x, 3, 2).mean((4, 5))
    )
    yield Case(
        "global_avg_pool2d",
        lambda: ak.global_avg_pool2d(positive),
        lambda: positive.mean((2, 3), keepdims=True),
    )
    yield Case("resize2d", lambda: ak.resize2d(x, 2 * size), lambda: x.repeat(2, 3).repeat(2, 2), 0)
    yield Case("transpose", lambda: ak.transpose(x, (0, 2, 3, 1)), lambda: x.transpose(0, 2, 3, 1).copy(), 0)
    yield Case(
        "pad2d",
        lambda: ak.pad2d(x, 2, mode="edge"),
        lambda: np.pad(x, [(0, 0), (0, 0), (2, 2), (2, 2)], "edge"),
        0,
    )
    yield Case(
        "scale_add",
        lambda: ak.scale_add(x, scale, bias, activation="relu"),
        lambda: np.maximum(x * scale[:, None, None] + bias[:, None, None], 0),
    )
    yield Case("silu", lambda: ak.scale_add(x, activation="silu"), lambda: x / (1 + np.exp(-x)))
    yield Case("tanh", lambda: ak.scale_add(x, activation="tanh"), lambda: np.tanh(x))
    yield Case("log", lambda: ak.scale_add(positive, activation="log"), lambda: np.log(positive))
    yield Case(
        "expand_bias",
        lambda: ak.expand_bias(bias, x.shape),
        lambda: np.broadcast_to(bias[:, None, None], x.shape).copy(),
        0,
    )
    yield Case(
        "from_image",
        lambda: ak.from_image(frame, mean=0.5),
        lambda: (frame * np.float32(1 / 255) - np.float32(0.5)).transpose(2, 0, 1)[None].copy(),
    )
