"""Quantised networks, built beside their results in integer NumPy.

Each function works out its integers at once, and remembers its "dequantise, operate, quantise" for `check`.
Sums of products go through float64, where they are exact. Images are NCHW until they are compiled.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import reference
from choices import below
from guards import guarded_call
from support import add_note, assert_same_bits, bits

import armkernels as ak
from armkernels._model.operators.matrices import matmul
from armkernels._model.operators.quantised import dequantise, dequantise_weight, quantise

F = np.float32


@dataclass(eq=False)
class Tensor:
    """`values` stand for `(values - zero) * scale`."""

    values: np.ndarray
    scale: np.float32
    zero: int
    function: Callable | None = None  # of the layout and the dequantised inputs
    inputs: tuple = ()

    @property
    def centred(self):
        return self.values.astype(np.int64) - self.zero

    @property
    def real(self):
        return self.centred.astype(F) * self.scale

    @property
    def grid(self):
        return self.scale, self.zero


def tensor(*shape, dtype=np.int8):
    return Tensor(bits(*shape, dtype=dtype), F((20 + below(80)) / 2003), np.iinfo(dtype).min + below(256))


def grid_for(real, dtype):
    """A grid that the largest values overshoot a little, so that both rounding and saturation show."""
    scale = F(max(np.abs(real).max(), 0.01) / (110 + below(40)))
    return scale, np.iinfo(dtype).min + 108 + below(40)


def rounded(steps, zero, dtype):
    return np.clip(np.rint(steps).astype(np.float64) + zero, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(
        dtype
    )


def _result(steps, grid, function, *inputs):
    return Tensor(rounded(steps, grid[1], inputs[0].values.dtype), *grid, function, inputs)


def _requantised(sums, units, activation, grid, function, x):
    """`units` are what a step of each sum stands for."""
    scale, zero = grid or grid_for(sums * units, x.values.dtype)
    steps = sums.astype(F) * (units / float(scale)).astype(F)
    ends = {None: (-np.inf, np.inf), "relu": (0, np.inf), "relu6": (0, 6)}[activation]
    return _result(np.clip(steps, *(np.array(ends, F) / scale)), (scale, zero), function, x)


def _parameters(x, weight, per_channel, bias, zeros):
    """The quantised weight, the dequantised bias, the bias in integers, and the sums' units."""
    count = len(weight)
    scales = ((128 + bits(count if per_channel else 1).astype(F)) / F(2e4 * weight[0].size ** 0.5)).astype(F)
    units = float(x.scale) * scales.astype(float) * np.ones(count)
    bias = bits(count, dtype=np.int16).astype(np.int32) // 4 if bias is None else np.int32(bias)
    return dequantise_weight(weight, scales, zeros, 0), (bias * units).astype(F), bias, units


def quantised_layer(kind, weight, bias=None, **options):
    """No public layer takes a quantised weight, so it goes in afterwards."""
    layer = kind(weight.values(), bias, **options)
    filters = layer._operation.filters
    filters = filters._replace(weight=weight.reshape(filters.weight.shape))
    layer._operation = replace(layer._operation, filters=filters)
    return layer


def conv(
    x,
    filters,
    kernel=(1, 1),
    *,
    per_channel=True,
    activation=None,
    bias=None,
    grid=None,
    zeros=None,
    **options,
):
    """`filters` is their count, or the weights themselves, which may have `zeros`: their zero points."""
    inputs = x.values.shape[1] // options.get("groups", 1)
    weight = filters if np.ndim(filters) else bits(filters, inputs, *kernel, dtype=np.int8)
    if not np.ndim(filters) and below(4):  # as quantisers do; without sdot, -128 takes another loop
        weight = np.maximum(weight, -127)
    real_weight, real_bias, bias, units = _parameters(x, weight, per_channel, bias, zeros)
    weight = weight if zeros is None else weight.astype(int) - zeros.reshape(-1, 1, 1, 1)

    def function(layout, x):
        return quantised_layer(
            ak.Conv2d, real_weight, real_bias, activation=activation, layout=layout, **options
        )(x)

    sums = reference.conv2d(x.centred, weight, bias, **options)
    return _requantised(sums, units[:, None, None], activation, grid, function, x)


def linear(x, outputs, *, form="Linear", per_channel=True, bias=None, grid=None, zeros=None):
    weight = outputs if np.ndim(outputs) else bits(outputs, x.values.shape[-1], dtype=np.int8)
    real_weight, real_bias, bias, units = _parameters(x, weight, per_channel, bias, zeros)
    weight = weight if zeros is None else weight.astype(int) - zeros.reshape(-1, 1)

    def function(_, x):
        if form == "Linear":
            return quantised_layer(ak.Linear, real_weight, real_bias)(x)
        return matmul(x, real_weight.transpose((1, 0))) + real_bias

    return _requantised(x.centred @ weight.T.astype(np.int64) + bias, units, None, grid, function, x)


def average(x, kernel=None, **options):
    """Without a kernel, of the whole image."""

    def function(layout, x):
        if kernel:
            return ak.avg_pool2d(x, kernel, layout=layout, **options)
        return ak.global_avg_pool2d(x, layout=layout)

    taps = np.prod(kernel or x.values.shape[2:])
    sums = np.rint(reference.avg_pool2d(x.centred, kernel or x.values.shape[2:], **options) * taps)
    return _requantised(sums, np.array([float(x.scale) / taps]), None, None, function, x)


def picked(name, x, *arguments, **options):
    """An operation that only moves values, or picks among them."""

    def function(layout, x):
        return getattr(ak, name)(x, *arguments, layout=layout, **options)

    return _result(getattr(reference, name)(x.centred, *arguments, **options), x.grid, function, x)


def channels(x, part):
    def function(layout, x):
        return x[:, part] if layout == "NCHW" else x[..., part]

    return _result(x.centred[:, part], x.grid, function, x)


def arithmetic(ufunc, a, b):
    grid = grid_for(ufunc(a.real, b.real), a.values.dtype)
    first, second = (float(x.scale) / float(grid[0]) for x in (a, b))
    if ufunc is np.multiply:
        steps = (a.centred * b.centred).astype(F) * F(first * float(b.scale))
    else:
        steps = ufunc(a.centred.astype(F) * F(first), b.centred.astype(F) * F(second))
    return _result(steps, grid, lambda _, a, b: ufunc(a, b), a, b)


def concatenate(parts, axis=1, grid=None):
    real = np.concatenate([x.real for x in parts], axis)
    grid = grid or grid_for(real, parts[0].values.dtype)

    def function(layout, *parts):
        return np.concatenate(parts, layout.index("NCHW"[axis]))

    return _result(real / grid[0], grid, function, *parts)


def pointwise(x, function):
    """On a grid where no value is near a tie, so that float32's errors in `function` change nothing."""
    every = function(np.arange(-255, 256) * float(x.scale))
    real = function(x.centred * float(x.scale))
    scale, zero = grid_for(real, x.values.dtype)
    while (np.abs(np.clip(every / float(scale), -300, 300) % 1 - 0.5) < 2e-4).any():
        scale = F(scale * 1.001)
    return _result(real / float(scale), (scale, zero), lambda _, x: function(x), x)


def _in_order(tensors, found):
    for x in tensors:
        if x not in found:
            _in_order(x.inputs, found)
            found.append(x)
    return found


def check(*outputs, layout="NCHW", in_integers=True):
    """Assert that the compiled network gives the same bytes, and return its plan."""
    tensors = _in_order(outputs, [])
    inputs = [x for x in tensors if not x.function]

    def function(*arrays):
        values = dict(zip(inputs, arrays, strict=True))
        for y in tensors:
            if y.function:
                real = [dequantise(values[x], x.scale, x.values.dtype.type(x.zero)) for x in y.inputs]
                values[y] = quantise(y.function(layout, *real), y.scale, y.values.dtype.type(y.zero))
        return tuple(values[y] for y in outputs)

    def arranged(x):
        return x.values if layout == "NCHW" else np.moveaxis(x.values, 1, -1)

    network = ak.compile(function)
    plan = network.plan(*map(arranged, inputs))
    try:
        for at_end in False, True:
            results = guarded_call(network, [arranged(x) for x in inputs], at_end)
            for result, y in zip(results, outputs, strict=True):
                assert_same_bits(result, arranged(y))
        assert in_integers == all(
            step.dtype.itemsize == 1 and step.algorithm != "numpy" and "quantise" not in step.operation
            for step in plan.steps
        )
    except AssertionError as error:
        add_note(error, f"on inputs of {[x.values.shape for x in inputs]} in {layout}:\n{plan}")
        raise
    return plan
