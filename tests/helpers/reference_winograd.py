"""Winograd's matrices, derived from their points, and the three stages in float64."""

import functools

import numpy as np
import reference

_SIX = (0, 1, -1, 2, -2), (1 / 4, -1 / 6, -1 / 6, 1 / 24, 1 / 24), (1,) * 5, 1
_EIGHT_POINTS = (0, 1, -1, 2, -2, 1 / 2, -1 / 2)

# (tile, kernel size): finite points, scales of G's rows, scales of AT's columns, AT's last entry
VARIANTS = {
    (2, 3): ((0, 1, -1), (1, 1 / 2, 1 / 2), (1,) * 3, -1),
    (4, 3): _SIX,
    (6, 3): (_EIGHT_POINTS, (1, -2 / 9, -2 / 9, 1 / 90, 1 / 90, 32 / 45, 32 / 45), (1,) * 7, 1),
    (2, 5): _SIX,
    (4, 5): (_EIGHT_POINTS, (1, -2 / 9, -2 / 9, 1 / 90, 1 / 90, 4 / 45, 4 / 45), (1, 1, 1, 1, 1, 8, 8), 1),
}


@functools.cache
def matrices(tile, kernel_size):
    points, g_scales, at_scales, last = VARIANTS[tile, kernel_size]

    def powers(count, scales, at_infinity):
        finite = np.vander(np.array(points, float), count, increasing=True) * np.array(scales)[:, None]
        return np.vstack([finite, np.eye(count)[-1] * at_infinity])

    at, g = powers(tile, at_scales, last).T, powers(kernel_size, g_scales, 1)
    # Output i takes tap j from input i + j, and from no other: one equation for each (i, j).
    pairs = list(np.ndindex(tile, kernel_size))
    wanted = np.eye(len(g))[[i + j for i, j in pairs]]
    return at, g, np.linalg.lstsq(np.array([at[i] * g[:, j] for i, j in pairs]), wanted, rcond=None)[0]


def transform_input(x, tile, kernel_size, *, padding=0, layout="NCHW"):
    if np.ndim(x) == 3:
        return transform_input(np.asarray(x)[None], tile, kernel_size, padding=padding, layout=layout)[0]
    bt, x = matrices(tile, kernel_size)[2], reference.to_nchw(reference.f64(x), layout)
    padding = reference.sides(padding, x.shape[2:], (kernel_size, kernel_size))
    rows, columns = (
        -(-n // tile) for n in reference.conv_output_size(x.shape[2:], kernel_size, padding=padding)
    )
    tiles = reference.windows(x, (rows, columns), bt.shape, (tile, tile), padding)
    points = bt @ tiles.transpose(0, 4, 5, 1, 2, 3) @ bt.T
    return points.reshape(len(x), rows * columns, x.shape[1], bt.size).transpose(0, 3, 1, 2)


def transform_filter(weight, tile):
    k, c, kernel_size, _ = np.shape(weight)
    g = matrices(tile, kernel_size)[1]
    return (g @ reference.f64(weight) @ g.T).reshape(k, c, len(g) ** 2).T


def transform_output(product, tile, kernel_size, output_size, *, bias=None, activation=None, layout="NCHW"):
    at, g, _ = matrices(tile, kernel_size)
    product, (height, width) = reference.f64(product), reference.pair(output_size)
    batch = product if product.ndim == 4 else product[None]
    n, k, rows, columns = len(batch), batch.shape[3], -(-height // tile), -(-width // tile)
    tiles = at @ batch.transpose(0, 3, 2, 1).reshape(n, k, rows, columns, len(g), len(g)) @ at.T
    z = tiles.swapaxes(3, 4).reshape(n, k, rows * tile, columns * tile)[:, :, :height, :width]
    y = reference.from_nchw(reference.epilogue(z, bias, None, activation), layout)
    return y if product.ndim == 4 else y[0]
