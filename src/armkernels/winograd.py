"""Winograd's stages on their own, for study and for checking a port.

`transform_output(transform_input(x) @ transform_filter(w))` is the convolution. (tile, kernel_size)
is (2, 3), (4, 3), (6, 3), (2, 5) or (4, 5), and `a = tile + kernel_size - 1`. `T` counts tiles row
by row, and a tile's points go row by row. Tiles that overhang read zeros.
"""

import sys

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._activations import IDENTITY, Activation, ActivationSpec, padded_bias, parse_activation
from ._arguments import Padding, Pair, Size, integer, is_channels_last, pair, sides_or_same
from ._arrays import Floats, Shape, deliver, dense, destination, floats, parameters, refuse_overlap
from ._geometry import Images, ceil_div, output_size, slides
from ._runtime import threads_for
from ._variants import VARIANTS, Matrix, Variant

__all__ = ["matrices", "transform_filter", "transform_input", "transform_output"]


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
    images = Images.of(x.shape, is_channels_last(layout))
    kernel = variant.kernel, variant.kernel
    down, across = slides(images.size, kernel, (1, 1), (1, 1), sides_or_same(padding))
    shape, plan = _tiling(variant, images, output_size(images.size, down, across))
    result = destination(out, shape[-x.ndim :])
    refuse_overlap(out, "x", x)
    _run("input", variant, plan | {"top": down.before, "left": across.before}, x, variant.bt_scales(), result)
    return deliver(result, out)


def transform_filter(weight: ArrayLike, tile: int, *, out: Floats | None = None) -> Floats:
    """Return `G @ g @ G.T` of each filter g in a (K, C, k, k) weight, as (a * a, C, K).

    >>> import numpy as np, armkernels as ak
    >>> ak.winograd.transform_filter(np.ones((8, 5, 3, 3)), 4).shape
    (36, 5, 8)
    """
    weight = parameters(weight, "weight")
    if weight.ndim != 4 or weight.shape[2] != weight.shape[3]:
        raise ValueError(f"weight must have shape (K, C, k, k), got {weight.shape}")
    filters, channels, k, _ = weight.shape
    variant = _variant(tile, k, "weight's kernel size")
    result = destination(out, (variant.side**2, channels, filters))
    refuse_overlap(out, "weight", weight)
    # Each input channel is a sample, whose channels are the filters.
    images = Images(channels, filters, k, k, 0, k * k, channels * k * k, k, 1)
    points = Images(channels, filters, variant.side**2, 1, 0, filters, 1, channels * filters, 0)
    plan = {"images": images._asdict(), "points": points._asdict(), "tiles_across": 1}
    _run("filter", variant, plan, weight, np.array(variant.g_scales), result)
    return deliver(result, out)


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
    images = Images.dense(len(product) if product.ndim == 4 else 1, product.shape[-1], *size, channels_last)
    shape, plan = _tiling(variant, images, size)
    if product.shape != shape[-product.ndim :]:
        raise ValueError(
            f"product must have shape {shape[-product.ndim :]} for output_size {size}, got {product.shape}"
        )
    epilogue = padded_bias(bias, images.channels), parse_activation(activation, images.channels)
    result = destination(out, images.shape(product.ndim, channels_last))
    refuse_overlap(out, "product", product)
    refuse_overlap(out, "bias", bias)
    _run("output", variant, plan, product, variant.output_scales(), result, epilogue)
    return deliver(result, out)


def _variant(tile: int, kernel: int, name: str = "kernel_size") -> Variant:
    key = integer(tile, "tile", 1), integer(kernel, name, 1)
    if key not in VARIANTS:
        raise ValueError(f"(tile, {name}) must be one of {list(VARIANTS)}, got {key}")
    return VARIANTS[key]


def _tiling(variant: Variant, images: Images, outputs: Pair) -> tuple[Shape, dict[str, object]]:
    """The shape of the images' points, and the part of a plan that places both."""
    down, across = (ceil_div(size, variant.tile) for size in outputs)
    points = Images.dense(images.samples, images.channels, variant.side**2, down * across, True)
    return points.shape(4, True), {
        "images": images._asdict(),
        "points": points._asdict(),
        "tiles_across": across,
    }


def _run(
    kind: str,
    variant: Variant,
    plan: dict[str, object],
    source: Floats,
    scales: Matrix,
    result: Floats,
    epilogue: tuple[Floats | None, Activation] = (None, IDENTITY),
) -> None:
    if result.size:
        threads = threads_for(source.nbytes + result.nbytes)
        plan = {
            "kind": _core.STAGES[kind],
            "tile": variant.tile,
            "kernel": variant.kernel,
            "top": 0,
            "left": 0,
            "threads": threads,
        } | plan
        _core.stage(plan, dense(source), np.outer(scales, scales).astype(np.float32), *epilogue, result)
