"""The orders in which the drivers read weights. Each driver's source states its own."""

import numpy as np

from .._checks.arrays import Array, aligned_empty
from .._checks.quiet import quiet
from .._planner import Machine
from .._planner.geometry import ceil_div, round_up
from .._planner.variants import VARIANTS
from .._program import Operands, Program, Step, View, copy_into
from .._runtime import get_num_threads

_LARGE_BYTES = 2**18


def with_zeros(values: Array, axis: int, count: int) -> Array:
    """`np.pad` at the end of one axis, in a tenth of its time for a small array."""
    if not count:
        return values
    shape = list(values.shape)
    shape[axis] += count
    padded = np.zeros(shape, values.dtype)
    padded[tuple(map(slice, values.shape))] = values
    return padded


def _in_panels(weight: Array, groups: int, width: int) -> Array:
    """(K, C, kh, kw) as (panels, width, C, kh * kw), with each group's last panel filled with zeros."""
    filters = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
    filters = with_zeros(filters, 1, -filters.shape[1] % width)
    return filters.reshape(-1, width, *filters.shape[2:])


def _dense(values: Array) -> Array:
    return copy_into(aligned_empty(values.shape, values.dtype), values)


def panel_width(filters: int, machine: Machine) -> int:
    return min(machine.panel, round_up(filters, machine.lanes))


def as_bytes(steps: Array) -> tuple[Array, Array | None]:
    """Integer filters as int8, and the zero point that each needs for that, if any does.

    They are as high as can be, since -128 takes a slower loop.
    """
    if steps.dtype == np.int8:
        return steps, None
    zeros = 127 - steps.max((1, 2, 3))
    return (steps + zeros[:, None, None, None]).astype(np.int8), zeros


def pack_direct(weight: Array, element: str, groups: int, width: int, pass_channels: int, unit: int) -> Array:
    """A filter's `unit` channels lie together, and zeros fill the last unit."""
    weight = as_bytes(weight)[0] if element == "int8" else weight
    weight = with_zeros(weight, 1, -weight.shape[1] % unit).astype(element, copy=False)
    count = groups * ceil_div(len(weight) // groups, width)
    packed = aligned_empty((count, weight[0].size, width), weight.dtype)
    # Filling the last panel takes a copy, which the others of a large layer are spared.
    full = len(weight) // width if groups == 1 and weight.nbytes > _LARGE_BYTES else 0
    pass_channels = round_up(pass_channels, unit)
    for filters, target in (weight[: full * width], packed[:full]), (weight[full * width :], packed[full:]):
        if len(filters):
            _copy_passes(target, _in_panels(filters, groups, width), pass_channels, unit)
    return packed


def _copy_passes(packed: Array, panels: Array, pass_channels: int, unit: int) -> None:
    count, width, channels, taps = panels.shape
    whole = channels - channels % pass_channels
    for start, end, step in (0, whole, pass_channels), (whole, channels, channels - whole):
        if end > start:
            passes = panels[:, :, start:end].reshape(count, width, -1, step // unit, unit, taps)
            target = packed[:, start * taps : end * taps].reshape(count, -1, taps, step // unit, width, unit)
            copy_into(target, passes.transpose(0, 2, 5, 3, 1, 4))


@quiet
def pack_winograd(weight: Array, element: str, panel: int, tile: int, plain: bool) -> Array:
    variant = VARIANTS[tile, weight.shape[2]]
    panels = _dense(_in_panels(weight, 1, panel).transpose(0, 2, 3, 1))
    if element != "int8":  # whose kernel divides the sums
        panels /= np.float32(variant.gain(element) ** 2)
        panels = panels if element == "float32" else _dense(panels.astype(element))
    if plain:
        return panels
    transformed = aligned_empty(
        (len(panels), variant.side**2 + variant.kernel**2, weight.shape[1], panel), panels.dtype
    )
    plan = {"tile": tile, "kernel": variant.kernel, "panels": len(panels), "inputs": weight.shape[1]}
    operands = Operands(input=View.like(panels, 1), output=View.like(transformed, 2))
    threads = get_num_threads()
    Program([Step("winograd_weights", plan, operands, threads)], 3, threads).run(None, panels, transformed)
    return transformed


def pack_depthwise(weight: Array, element: str, width: int, planar: bool) -> Array:
    if weight.dtype == np.int16:  # each tap twice, by two bytes that add up to its weight
        first = weight.clip(-128, 127)
        weight = np.stack([first, weight - first], -1)
    weight = weight.astype(element, copy=False)
    return _dense(
        _in_panels(weight.repeat(width, axis=0) if planar else weight, 1, width).transpose(0, 2, 3, 1)
    )


def row_stride(depth: int, machine: Machine) -> int:
    """Rows a multiple of eight cache lines apart would crowd into the same sets, so they get one more."""
    return depth if depth % (8 * machine.line) else depth + machine.line


def pack_rows(weight: Array, element: str, stride: int) -> Array:
    """1x1 weights as a matrix product's left side."""
    rows = weight.reshape(len(weight), -1).astype(element, copy=False)
    return np.ascontiguousarray(with_zeros(rows, 1, stride - rows.shape[1]))
