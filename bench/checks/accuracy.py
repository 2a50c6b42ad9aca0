"""Measure each algorithm's error against float64, and each curve's in units in the last place."""

import argparse
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

import armkernels as ak

Doubles = NDArray[np.float64]

ALGORITHMS = [
    ("direct", 3),
    ("winograd2", 3),
    ("winograd4", 3),
    ("winograd6", 3),
    ("winograd2", 5),
    ("winograd4", 5),
]
CURVES: dict[str, Callable[[Doubles], Doubles]] = {
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "silu": lambda x: x / (1 + np.exp(-x)),
    "log": np.log,
}
SEEDS = 3
FLOAT_STEP = 1009  # between the bit patterns tried; a prime, so that every low bit varies


def convolution_error(algorithm: str, kernel: int, channels: int, seed: int) -> float:
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((channels, 20, 20), np.float32)
    weight = rng.standard_normal((16, channels, kernel, kernel), np.float32)
    windows = sliding_window_view(x.astype(float), (kernel, kernel), (1, 2))
    exact = np.tensordot(weight.astype(float), windows, ((1, 2, 3), (0, 3, 4)))
    scale = max(np.abs(exact).max(), np.abs(x).max() * np.linalg.norm(weight.reshape(16, -1), axis=1).max())
    return float(np.abs(ak.conv2d(x, weight, algorithm=algorithm) - exact).max() / scale)


def curve_error(name: str) -> float:
    ends = np.array([2**-124, 3e38 if name == "log" else 87], np.float32).view(np.uint32)
    x = np.arange(ends[0], ends[1], FLOAT_STEP, dtype=np.uint32).view(np.float32)
    x = x if name == "log" else np.concatenate([x, -x])
    exact = CURVES[name](x.astype(float))
    error = np.abs(ak.scale_add(x[None], activation=name)[0] - exact)
    return float(np.max(error / np.spacing(np.abs(exact).astype(np.float32))))


def main(parser: argparse.ArgumentParser, arguments: list[str]) -> None:
    parser.parse_args(arguments)
    print(f"back end: {ak.info().backend}")
    for algorithm, kernel in ALGORITHMS:
        errors = [
            max(convolution_error(algorithm, kernel, c, seed) for seed in range(SEEDS)) for c in (64, 512)
        ]
        print(f"{algorithm} {kernel}x{kernel}: {errors[0]:.1e} at 64 channels, {errors[1]:.1e} at 512")
    for name in CURVES:
        print(f"{name}: {curve_error(name):.1f} ulp")
