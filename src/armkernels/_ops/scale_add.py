"""Channel-wise scale and bias."""

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from .._checks.arguments import integer, integers, is_channels_last
from .._checks.arrays import (
    FLOAT32,
    Floats,
    Shape,
    Symbol,
    floats,
    parameters,
    per_channel,
    reals,
    refuse_overlap,
)
from .._core import LINE_BYTES
from .._planner.geometry import Images
from .._program import Operands, Step, View
from .._runtime import threads_for
from .._weights.epilogue import NOTHING, ActivationSpec, Clamp, Epilogue, parse_activation
from .arithmetic import Arithmetic
from .operation import Lowering, Operation, apply

_LINE = LINE_BYTES // FLOAT32.itemsize
_ONE, _MINUS_ZERO = np.array(1, np.float32), np.array(-0.0, np.float32)  # these change no value's bits
_SHORT_RUN = 64  # floats; the kernel spends as long starting a shorter run as writing it


class ScaleAdd(Operation):
    """One sweep over dense memory, for plain calls. A traced call becomes arithmetic, which can fuse."""

    name = "scale_add"
    may_overwrite = "x", "residual"

    result: Shape
    runs: Shape  # the samples, sample_size, period and plane of `struct scale_add_plan`
    clamp: Clamp
    curve: str
    roles: tuple[str, ...]  # each input's name as an operand

    def shape(self, *shapes: Shape) -> Shape:
        return self.result

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        operands = Operands(zip(self.roles, inputs, strict=True), output=into.dense_output(output))
        samples, size, period, plane = self.runs
        plan = {
            "samples": samples,
            "sample_size": size,
            "period": period,
            "plane": plane,
            "has_input": "input" in self.roles,
        }
        epilogue = Epilogue(self.clamp, self.curve).fields
        into.add(Step("scale_add", plan, operands, threads_for(2 * output.nbytes), epilogue=epilogue))


class _OfRows(Arithmetic):
    """For a crop, which is read in place."""

    reads_any_strides = True
    may_overwrite = ()

    def order(self, inputs: Sequence[View], shape: Shape) -> None:
        return None


_ROLES = {"x": "input", "scale": "multipliers", "bias": "bias", "residual": "residual", "slopes": "slopes"}


def scale_add(
    x: ArrayLike,
    scale: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    residual: ArrayLike | None = None,
    activation: ActivationSpec = None,
    layout: str = "NCHW",
    out: Floats | None = None,
) -> Floats:
    """Compute `activation(x * scale + bias + residual)` in one pass. `out` may be `x` or `residual`.

    Parameters
    ----------
    x : images, or (N, C)
    scale, bias : scalar, (C,), (N, C), or shaped as `global_avg_pool2d` returns them

    Examples
    --------
    >>> import armkernels as ak
    >>> ak.scale_add([[1, 2], [3, 4]], [10, -1], 3, activation="relu")
    array([[13.,  1.],
           [33.,  0.]], dtype=float32)
    """
    x, channels_last = floats(x, "x"), is_channels_last(layout)
    scales = _ONE if scale is None else _parameter(scale, "scale")
    biases = _MINUS_ZERO if bias is None else _parameter(bias, "bias")
    channels, plane, scale_shape, bias_shape = _check_shapes(
        x.shape, scales.shape, biases.shape, channels_last
    )
    epilogue, data = parse_activation(activation, channels), {"x": x}
    if residual is not None:
        data["residual"] = floats(residual, "residual")
        if data["residual"].shape != x.shape:
            raise ValueError(
                f"residual must have the result's shape, {x.shape}, got {data['residual'].shape}"
            )
    scales, biases = scales.reshape(scale_shape), biases.reshape(bias_shape)
    axis = 1 if x.ndim == 2 else x.ndim - (1 if channels_last else 3)
    if any(isinstance(array, Symbol) for array in (*data.values(), scales, biases, out)):
        return _spell(
            data, None if scale is None else scales, None if bias is None else biases, epilogue, axis, out
        )
    if out is not None:
        refuse_overlap(out, "scale", scale)
        refuse_overlap(out, "bias", bias)
    if not x.flags.c_contiguous and _has_long_rows(x) and residual is None and epilogue.slopes is None:
        terms = {"x": x, "scale": _along(scales, axis, x.ndim), "bias": _along(biases, axis, x.ndim)}
        result: Floats = apply(_OfRows("multiply_add", epilogue.clamp, epilogue.curve), terms, out)
        return result
    return _run(x.shape, data, {"scale": scales, "bias": biases}, epilogue, plane, out)


def _has_long_rows(x: Floats) -> bool:
    return x.strides[-1] == x.itemsize and x.shape[-1] >= _LINE and min(x.strides) > 0


def _along(values: Floats, axis: int, rank: int) -> Floats:
    """A parameter of (1 or N, 1 or C), shaped to meet `x`."""
    shape = [1] * rank
    shape[0], shape[axis] = values.shape  # without a batch axis, there is one sample
    return values.reshape(shape)


def _parameter(value: Any, name: str) -> Floats:
    if isinstance(value, Symbol):
        traced: Floats = reals(value, name, traceable=True).astype(FLOAT32, copy=False)
        return traced
    return parameters(value, name)


def _spell(
    data: dict[str, Floats],
    scales: Floats | None,
    biases: Floats | None,
    epilogue: Epilogue,
    axis: int,
    out: Any,
) -> Floats:
    y = data["x"]
    y = y if scales is None else y * _along(scales, axis, y.ndim)
    y = y if biases is None else y + _along(biases, axis, y.ndim)
    y = y + data["residual"] if "residual" in data else y
    if epilogue.slopes is not None:
        operation, inputs = (
            Arithmetic("leak"),
            {"x": y, "slopes": _along(epilogue.slopes[None], axis, y.ndim)},
        )
    else:
        operation, inputs = Arithmetic("copy", epilogue.clamp, epilogue.curve), {"x": y}
    result: Floats = apply(operation, inputs, out)
    return result


def expand_bias(
    bias: ArrayLike, shape: Sequence[SupportsIndex], *, axis: int = 1, out: Floats | None = None
) -> Floats:
    """Fill an array of `shape` with `bias`, which runs along `axis`.

    >>> import armkernels as ak
    >>> ak.expand_bias([10, 20], (1, 2, 3))
    array([[[10., 10., 10.],
            [20., 20., 20.]]], dtype=float32)
    """
    sizes = integers(shape, "shape", 0, sys.maxsize)
    if not sizes:
        raise ValueError("shape must have an axis for the bias, got ()")
    axis = integer(axis, "axis", -len(sizes), len(sizes) - 1) % len(sizes)
    biases = per_channel(_parameter(bias, "bias"), "bias", sizes[axis], traceable=True)
    if isinstance(biases, Symbol):
        spread = np.broadcast_to(biases.reshape(-1, *[1] * (len(sizes) - axis - 1)), sizes)
        result: Floats = apply(Arithmetic("copy"), {"bias": spread}, out)
        return result
    biases = biases.reshape(1, sizes[axis])
    refuse_overlap(out, "bias", bias)
    return _run(sizes, {}, {"bias": biases}, NOTHING, math.prod(sizes[axis + 1 :]), out)


@functools.lru_cache(maxsize=256)
def _check_shapes(x: Shape, scale: Shape, bias: Shape, channels_last: bool) -> tuple[int, int, Shape, Shape]:
    """The channels, the values in a row that share a channel, and each parameter as (1 or N, 1 or C)."""
    if not 2 <= len(x) <= 4:
        raise ValueError(f"x must be (N, C), or images of 3 or 4 axes, got shape {x}")
    images = Images.of((*x, 1, 1), False) if len(x) == 2 else Images.of(x, channels_last)
    samples, channels = images.samples, images.channels
    pooled = images._replace(height=1, width=1).shape(3 if len(x) == 3 else 4, channels_last)

    def as_matrix(name: str, shape: Shape) -> Shape:
        if shape in ((), (channels,), (1, channels), pooled[-3:], (1, *pooled[-3:])):
            return 1, channels if shape else 1
        if shape in ((samples, channels), pooled):
            return samples, channels
        shapes = f"{(channels,)}, {(samples, channels)} or {pooled}"
        raise ValueError(f"{name} must be a scalar or have shape {shapes}, got {shape}")

    plane = 1 if channels_last else images.height * images.width
    return channels, plane, as_matrix("scale", scale), as_matrix("bias", bias)


@functools.lru_cache(maxsize=256)
def _cut_runs(count: int, samples: int, period: int, plane: int) -> tuple[Shape, Shape]:
    """Makes the kernel's runs long. Also gives the parameters' layout: (samples, repeats, period, spread)."""
    if count == 0:
        return (), (samples, 1, period, 1)
    size = count // samples
    if period == 1:
        plane = size
    # Planes shorter than a line become channels, and few channels repeat until they fill lines.
    spread = plane if plane < _LINE and size > plane * period else 1
    short = plane == spread and period * plane < _SHORT_RUN and size > _LINE * _SHORT_RUN
    repeats = _LINE * max(1, _LINE // (period * plane)) if short else 1
    runs = samples, size, repeats * period * spread, plane // spread
    if size == period * plane:  # the samples' parameters run on as their values do
        runs = 1, count, samples * period, plane // spread
    return runs, (samples, repeats, period, spread)


def _laid_out(values: Floats, layout: Shape) -> Floats:
    if values.size == math.prod(layout):
        return values
    full = np.empty(layout, np.float32)
    full[...] = values[:, None, :, None]
    return full


def _run(
    shape: Shape,
    data: dict[str, Floats],
    matrices: dict[str, Floats],
    epilogue: Epilogue,
    plane: int,
    out: Floats | None,
) -> Floats:
    """`matrices` are the parameters, each as (1 or N, 1 or C)."""
    if epilogue.slopes is not None:
        matrices["slopes"] = epilogue.slopes[None]
    samples, period = map(max, zip((1, 1), *(values.shape for values in matrices.values()), strict=True))
    runs, layout = _cut_runs(math.prod(shape), samples, period, plane)
    inputs = data | {name: _laid_out(values, layout) if runs else values for name, values in matrices.items()}
    operation = ScaleAdd(
        shape, runs, epilogue.clamp, epilogue.curve, tuple([_ROLES[name] for name in inputs])
    )
    result: Floats = apply(operation, inputs, out)
    return result
