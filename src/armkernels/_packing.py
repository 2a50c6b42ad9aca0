"""The orders in which the drivers read weights. Each driver's source states its own."""

import math

import numpy as np

from . import _core
from ._arrays import Floats
from ._geometry import LINE, round_up
from ._transpose import transpose
from ._variants import VARIANTS


def _aligned(*shape: int) -> Floats:
    """An array that starts a cache line."""
    count = math.prod(shape)
    room = np.empty(count + LINE, np.float32)
    start = -room.ctypes.data // room.itemsize % LINE
    return room[start : start + count].reshape(shape)


def _in_panels(weight: Floats, groups: int, width: int) -> Floats:
    """(K, C, kh, kw) as (panels, C * kh * kw, width), with each group's last panel filled with zeros."""
    filters = weight.reshape(groups, len(weight) // groups, -1)
    if spare := -filters.shape[1] % width:
        filters = np.pad(filters, ((0, 0), (0, spare), (0, 0)))
    filters = filters.reshape(-1, width, filters.shape[2])
    return transpose(filters, (0, 2, 1), out=_aligned(len(filters), filters.shape[2], width))


def pack_direct(weight: Floats, groups: int, pass_channels: int) -> Floats:
    width = min(_core.PANEL, round_up(len(weight) // groups, _core.LANES))
    panels = _in_panels(weight, groups, width)
    taps = weight.shape[2] * weight.shape[3]
    for start in range(0, panels.shape[1] if taps > 1 else 0, pass_channels * taps):
        part = panels[:, start : start + pass_channels * taps]
        part[:] = transpose(part.reshape(len(part), -1, taps, width), (0, 2, 1, 3)).reshape(part.shape)
    return panels


def pack_winograd(weight: Floats, tile: int, transform: _core.ConvPlan | None) -> Floats:
    """Plain panels, or with the plan that will read them, transformed ones."""
    plain = _in_panels(weight, 1, _core.PANEL)
    with np.errstate(under="ignore"):
        plain /= np.float32(VARIANTS[tile, weight.shape[2]].gain() ** 2)
    if transform is None:
        return plain
    transformed = _aligned(transform.weight_floats)
    transform.transform_weights(plain, transformed)
    return transformed


def pack_depthwise(weight: Floats, planar: bool) -> Floats:
    return _in_panels(weight.repeat(_core.LANES, axis=0) if planar else weight, 1, _core.LANES)


def row_stride(depth: int) -> int:
    """Rows a multiple of eight cache lines apart would crowd into the same sets, so they get one more."""
    return depth if depth % (8 * LINE) else depth + LINE


def pack_rows(weight: Floats) -> Floats:
    """1x1 weights as a matrix product's left side."""
    rows = weight.reshape(len(weight), -1)
    spare = row_stride(rows.shape[1]) - rows.shape[1]
    return np.pad(rows, ((0, 0), (0, spare))) if spare else np.ascontiguousarray(rows)
