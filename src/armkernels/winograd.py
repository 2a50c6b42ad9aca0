"""Winograd's stages on their own, for study and for checking a port.

`transform_output(transform_input(x) @ transform_filter(w))` is the convolution. (tile, kernel_size)
is (2, 3), (4, 3), (6, 3), (2, 5) or (4, 5), and `a = tile + kernel_size - 1`. `T` counts tiles row
by row, and a tile's points go row by row. Tiles that overhang read zeros.
"""

import sys

import numpy as np
from numpy.typing import ArrayLike

from ._checks.arguments import Padding, Size, integer, is_channels_last, pair, sides_or_same
from ._checks.arrays import Floats, floats, parameters, per_channel, refuse_overlap
from ._ops.operation import apply
from ._ops.stages import FilterStage, InputStage, OutputStage
from ._planner.variants import VARIANTS, Matrix, Variant
from ._weights.epilogue import ActivationSpec, parse_activation

__all__ = ["matrices", "transform_filter", "transform_input", "transform_output"]

_SPARE_LANES = 16  # the kernel reads the bias in whole vectors, and the widest has this many


def matrices(tile: int, kernel_size: int) -> tuple[Matrix, Matrix, Matrix]:
    """Return AT, G and BT as float64: in one dimension, `AT @ ((G @ g) * (BT @ d))` correlates d with g.

    >>> import armkernels as ak
    >>> ak.winograd.matrices(2, 3)[0]
    array([[ 1.,  1.,  1.,  0.],
           [ 0.,  1., -1., -1.]])
    """
    return _variant(tile, kernel_size).matrices()


def transform_input(
    x: ArrayLike,
    tile: int,
    kernel_size: int,
    *,
    padding: Padding = 0,
    layout: str = "NCHW",
    out: Floats | None = None,
) -> Floats:
    """Return `BT @ d @ BT.T` of each tile d, as (N, a * a, T, C); without N if `x` has none.

    >>> import numpy as np, armkernels as ak
    >>> ak.winograd.transform_input(np.ones((1, 5, 8, 8), np.float32), 4, 3, padding=1).shape
    (1, 36, 4, 5)
    """
    x, variant = floats(x, "x"), _variant(tile, kernel_size)
    result: Floats = apply(
        InputStage(is_channels_last(layout), variant, sides_or_same(padding)), {"x": x}, out
    )
    return result


def transform_filter(weight: ArrayLike, tile: int, *, out: Floats | None = None) -> Floats:
    """Return `G @ g @ G.T` of each filter g in a (K, C, k, k) weight, as (a * a, C, K).

    >>> import numpy as np, armkernels as ak
    >>> ak.winograd.transform_filter(np.ones((8, 5, 3, 3)), 4).shape
    (36, 5, 8)
    """
    weight = parameters(weight, "weight")
    if weight.ndim != 4 or weight.shape[2] != weight.shape[3]:
        raise ValueError(f"weight must have shape (K, C, k, k), got {weight.shape}")
    variant = _variant(tile, weight.shape[2], "weight's kernel size")
    result: Floats = apply(FilterStage(variant), {"weight": weight}, out)
    return result


def transform_output(
    product: ArrayLike,
    tile: int,
    kernel_size: int,
    output_size: Size,
    *,
    bias: ArrayLike | None = None,
    activation: ActivationSpec = None,
    layout: str = "NCHW",
    out: Floats | None = None,
) -> Floats:
    """Return images of `activation(AT @ m @ AT.T + bias)` for each tile m of an (N, a * a, T, K) product.

    >>> import numpy as np, armkernels as ak
    >>> ak.winograd.transform_output(np.ones((1, 36, 4, 8), np.float32), 4, 3, (8, 7)).shape
    (1, 8, 8, 7)
    """
    product, variant = floats(product, "product"), _variant(tile, kernel_size)
    size, channels_last = pair(output_size, "output_size", 1, sys.maxsize), is_channels_last(layout)
    if product.ndim not in (3, 4):
        raise ValueError(f"product must have shape (N, a * a, T, K), got {product.shape}")
    channels = product.shape[-1]
    biases = np.zeros(channels + _SPARE_LANES, np.float32)
    if bias is not None:
        biases[:channels] = per_channel(parameters(bias, "bias"), "bias", channels)
    epilogue, inputs = parse_activation(activation, channels), {"product": product, "bias": biases}
    if epilogue.slopes is not None:
        inputs["slopes"] = epilogue.slopes
    refuse_overlap(out, "bias", bias)
    result: Floats = apply(
        OutputStage(channels_last, variant, size, epilogue.clamp, epilogue.curve), inputs, out
    )
    return result


def _variant(tile: int, kernel: int, name: str = "kernel_size") -> Variant:
    key = integer(tile, "tile", 1), integer(kernel, name, 1)
    if key not in VARIANTS:
        raise ValueError(f"(tile, {name}) must be one of {list(VARIANTS)}, got {key}")
    return VARIANTS[key]
