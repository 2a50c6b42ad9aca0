"""Sums, means, maxima, softmax and normalisation. They add in float32 or better, whatever the precision."""

import math
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from .._checks.arguments import Size, integer, integers, is_channels_last, is_sequence
from .._checks.arrays import Floats, Shape, Symbol, floats, parameters, real
from .._core import MAX_REACH
from .._planner.geometry import Images
from .._planner.problem import even_block
from .._program import Loop, NumpyStep, Operands, Order, Step, View, loop_fields, loops_over
from .._runtime import threads_for
from .._sizes import derive, larger, present, smaller
from .operation import Lowering, Operation, apply
from .pooling import Pool

_MOST_CHANNELS = 256  # in an item of drivers/average.c
_SHORT_RUN = 96  # floats: about where NumPy's maximum overtakes a pool, on a Zen 3
_FEW = 2048  # floats: a pool of so few is done before a NumPy step has begun
_SWEEPS = 8  # over memory, that softmax or normalisation takes as long as


def _gathered(view: View, axes: Shape) -> Order:
    """The view's order, with `axes` brought together where the last of them is."""
    order = view.order
    last = max(order.index(axis) for axis in axes)
    outer = [axis for axis in order[:last] if axis not in axes]
    return *outer, *(axis for axis in order if axis in axes), *order[last + 1 :]


def _in_three(view: View, axes: Shape, order: Order) -> View | None:
    """As (outer, `axes`, inner), if that needs no copy and the last long one is contiguous."""
    ordered, first = view.transpose(order), min(order.index(axis) for axis in axes)
    parts = (
        ordered.shape[:first],
        ordered.shape[first : first + len(axes)],
        ordered.shape[first + len(axes) :],
    )
    three = ordered.reshape(tuple(map(math.prod, parts)))
    long = [axis for axis in range(3) if three and three.shape[axis] > 1]
    return three if three and (not long or three.strides[long[-1]] == 1) else None


class _Reduction(Operation):
    """The axes stay, with size 1."""

    axes: Shape

    def shape(self, *shapes: Shape) -> Shape:
        return tuple([1 if axis in self.axes else size for axis, size in enumerate(shapes[0])])

    def order(self, inputs: Sequence[View], shape: Shape) -> Order:
        return _gathered(inputs[0], self.axes)


class _Total(_Reduction):
    divides: ClassVar[bool]

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        order = self.order(inputs, output.shape)
        three = _in_three(inputs[0], self.axes, order)
        if (
            not three
            or three.shape[1] == 1
            or (three.shape[0] > 1 and three.strides[0] != three.shape[1] * three.strides[1])
        ):
            three = _in_three(into.dense_input(inputs[0], order), self.axes, order)
        assert three
        (planes, pixels, channels), threads = three.shape, threads_for(2 * three.nbytes)
        line = into.machine(output).line
        most = smaller(_MOST_CHANNELS, larger(line, planes * channels // threads))
        block = derive(even_block, channels, most, line)
        plan = {
            "planes": planes,
            "pixels": pixels,
            "channels": channels,
            "stride": three.strides[1] if pixels > 1 else channels,
            "block_channels": block,
            "divides": self.divides,
        }
        into.add(
            Step(
                "average",
                plan,
                Operands(input=three, output=into.dense_output(output, order)),
                threads,
                output.dtype.name,
            )
        )


class Mean(_Total):
    name, divides = "mean", True


class Sum(_Total):
    name, divides = "sum", False


class CumulativeSum(Operation):
    """Of float32."""

    name = "cumsum"

    axis: int

    def shape(self, *shapes: Shape) -> Shape:
        return shapes[0]

    def order(self, inputs: Sequence[View], shape: Shape) -> Order:
        return inputs[0].order

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        order = inputs[0].order
        sizes, at = output.transpose(order).shape, order.index(self.axis)
        plan = {"planes": math.prod(sizes[:at]), "length": sizes[at], "columns": math.prod(sizes[at + 1 :])}
        operands = Operands(input=into.dense_input(inputs[0], order), output=into.dense_output(output, order))
        into.add(Step("cumulative", plan, operands, threads_for(4 * output.nbytes)))


class Maximum(_Reduction):
    """NumPy pays for each contiguous run, so where those are short it is a max pool of one row."""

    name = "max"

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        axes, order = self.axes, self.order(inputs, output.shape)
        source = _in_three(inputs[0], axes, order)
        _, length, inner = source.shape if source else (0, 0, 0)
        is_long = present(inner if inner > 1 else length) > _SHORT_RUN and present(inputs[0].size) > _FEW
        if not source or length > MAX_REACH or is_long:
            into.add(NumpyStep(partial(np.max, axis=axes, keepdims=True), tuple(inputs), output))
            return
        result = _in_three(output, axes, order) or _in_three(into.dense_output(output, order), axes, order)
        assert result
        if inner == 1:  # the rows become channels, to fill the lanes
            source, result = source.transpose((2, 1, 0)), result.transpose((2, 1, 0))
        into.lower(Pool(True, "max", (1, length), (1, 1), ((0, 0), (0, 0)), False, True), [source], result)


class Normalise(Operation):
    """Over `axes`, to mean 0 and variance 1; or with no `epsilon`, softmax.

    Scales and shifts may follow as two more inputs, which vary along `axes` alone.
    """

    axes: Shape
    epsilon: float | None = None
    centres: bool = True  # otherwise it only divides, by the root mean square

    @property
    def name(self) -> str:  # type: ignore[override]
        return "softmax" if self.epsilon is None else "normalise"

    def shape(self, *shapes: Shape) -> Shape:
        return shapes[0]

    def order(self, inputs: Sequence[View], shape: Shape) -> Order:
        return _gathered(inputs[0], self.axes)

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        axes, order = self.axes, self.order(inputs, output.shape)
        source = _in_three(inputs[0], axes, order) or _in_three(
            into.dense_input(inputs[0], order), axes, order
        )
        result = _in_three(output, axes, order) or _in_three(into.dense_output(output, order), axes, order)
        assert source and result
        outer, length, inner = source.shape
        loops = loops_over((outer, inner), [view.strides[::2] for view in (source, result)]) or [
            Loop(1, (1, 1))
        ]
        strides = (source.strides[1], result.strides[1]) if length > 1 else (1, 1)
        epsilon = None if self.epsilon is None else np.full(1, self.epsilon, np.float32)
        plan = {
            "softmax": epsilon is None,
            "centres": self.centres,
            "length": length,
            "input_stride": strides[0],
            "output_stride": strides[1],
            "loops": loop_fields(loops),
        }
        operands = Operands(input=source, epsilon=epsilon, output=result)
        places = tuple([size if axis in axes else 1 for axis, size in enumerate(output.shape)])
        for name, terms in zip(("scales", "shifts"), inputs[1:], strict=False):
            operands[name] = into.laid_out(terms.broadcast(places), order)
        into.add(Step("normalise", plan, operands, threads_for(_SWEEPS * result.nbytes)))


def global_avg_pool2d(x: ArrayLike, *, layout: str = "NCHW", out: Floats | None = None) -> Floats:
    """Take each channel's mean. The result keeps its height and width, as 1 and 1.

    >>> import armkernels as ak
    >>> ak.global_avg_pool2d([[[1, 2], [3, 4]]])
    array([[[2.5]]], dtype=float32)
    """
    x, channels_last = floats(x, "x"), is_channels_last(layout)
    Images.of(x.shape, channels_last).require_pixels("an average")
    height = x.ndim - (3 if channels_last else 2)
    result: Floats = apply(Mean((height, height + 1)), {"x": x}, out)
    return result


def softmax(x: ArrayLike, axis: SupportsIndex = -1, *, out: Floats | None = None) -> Floats:
    """Compute `exp(x) / sum(exp(x))` along an axis, without overflow.

    >>> import armkernels as ak
    >>> ak.softmax([[0, 0], [1000, 0]])
    array([[0.5, 0.5],
           [1. , 0. ]], dtype=float32)
    """
    x = floats(x, "x")
    if x.ndim == 0:
        raise ValueError("x must have an axis, got a scalar")
    result: Floats = apply(Normalise((integer(axis, "axis", -x.ndim, x.ndim - 1) % x.ndim,)), {"x": x}, out)
    return result


def layer_norm(
    input: ArrayLike,
    normalized_shape: Size,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
    *,
    out: Floats | None = None,
) -> Floats:
    """Compute `(input - mean) / sqrt(variance + eps) * weight + bias` over the last axes, as PyTorch does.

    `normalized_shape` is the shape of those axes, and of `weight` and `bias`.

    >>> import armkernels as ak
    >>> ak.layer_norm([[1, 3], [0, 8]], 2, bias=[0, 10], eps=0)
    array([[-1., 11.],
           [-1., 11.]], dtype=float32)
    """
    x, epsilon = floats(input, "input"), real(eps, "eps")
    sizes = normalized_shape if is_sequence(normalized_shape) else (normalized_shape,)
    shape = integers(sizes, "normalized_shape", 0, sys.maxsize)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"normalized_shape must be the last sizes of input's shape {x.shape}, got {shape}")
    if epsilon < 0:
        raise ValueError(f"eps must not be negative, got {epsilon}")
    inputs = {"input": x}
    if weight is not None or bias is not None:
        inputs |= {"weight": _terms(weight, "weight", shape, 1), "bias": _terms(bias, "bias", shape, 0)}
    result: Floats = apply(Normalise(tuple(range(x.ndim - len(shape), x.ndim)), epsilon), inputs, out)
    return result


def _terms(given: Any, name: str, shape: Shape, default: float) -> Floats:
    if given is None:
        return np.full(shape, default, np.float32)
    terms = (floats if isinstance(given, Symbol) else parameters)(given, name)
    if terms.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, as normalized_shape says, got {terms.shape}")
    return terms


def normalise(x: Any, axes: Sequence[int], epsilon: float, centres: bool = True) -> Floats:
    """`(x - mean) / sqrt(variance + epsilon)` over `axes`. Unless it `centres`, the mean is taken for 0."""
    x = floats(x, "x")
    operation = Normalise(
        tuple(sorted({integer(a, "axes", -x.ndim, x.ndim - 1) % x.ndim for a in axes})),
        float(epsilon),
        centres,
    )
    result: Floats = apply(operation, {"x": x})
    return result
