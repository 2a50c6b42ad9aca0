"""Matrix products."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .._checks.arrays import Floats, Shape, floats
from .._planner import Problem, plan_matmul
from .._planner.geometry import Images, Slide
from .._program import Loop, NumpyStep, Operands, Step, View, loop_numbers
from .._weights.epilogue import NOTHING, ActivationSpec, Epilogue, parse_activation, plain_activation
from .._weights.filters import Filters
from .filtering import Filtering, lower_filters
from .layer import Layer
from .operation import Lowering, Operation, apply
from .windows import images_of


@dataclass(frozen=True, eq=False)
class Dense(Filtering):
    """A product with constant weights: a 1x1 convolution whose pixels are the rows of `x`."""

    name = "linear"

    @classmethod
    def of(cls, weight: Floats, bias: Floats, epilogue: Epilogue = NOTHING) -> "Dense":
        return cls(True, Filters(weight[:, :, None, None], bias), epilogue)

    def shape(self, *shapes: Shape) -> Shape:
        x, (outputs, inputs) = shapes[0], self.filters.weight.shape[:2]
        if x[-1:] != (inputs,):
            raise ValueError(f"x must have shape (..., {inputs}), got {x}")
        return self.check_residual((*x[:-1], outputs), *shapes[1:])

    def canonical(self, view: View) -> View:
        row = _as_row(view)
        assert row
        return row.transpose((0, 3, 1, 2))

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        inputs = [view if _as_row(view) else into.dense_input(view) for view in inputs]
        sites = self.sites(into, inputs, output if _as_row(output) else into.dense_output(output))
        assert sites.input and sites.output
        problem = Problem(images_of(sites.input), images_of(sites.output), Slide(1), Slide(1))
        lower_filters(into, self.filters, self.epilogue, problem, sites, "direct")


def _as_row(view: View) -> View | None:
    return view.reshape((1, 1, math.prod(view.shape[:-1]), view.shape[-1]))


@dataclass(frozen=True)
class Product(Operation):
    name = "matmul"

    def shape(self, *shapes: Shape) -> Shape:
        a, b = shapes
        if not a or not b or a[-1] != b[-2:][0]:
            raise ValueError(f"a and b must have shapes (..., M, K) and (..., K, N), got {a} and {b}")
        pairs = list(itertools.zip_longest(a[-3::-1], b[-3::-1], fillvalue=1))[::-1]
        if any(m != n and 1 not in (m, n) for m, n in pairs):
            raise ValueError(f"the batch axes of a and b must broadcast, got shapes {a} and {b}")
        return *(n if m == 1 else m for m, n in pairs), *a[-2:-1], *b[1:][-1:]  # a vector gives no axis

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        a, b = inputs
        if a.shape[-1] == 0:
            into.add(NumpyStep(partial(np.zeros, output.shape, output.dtype), (), output))
            return
        a = a._replace(shape=(1, *a.shape), strides=(0, *a.strides)) if len(a.shape) == 1 else a
        b = b._replace(shape=(*b.shape, 1), strides=(*b.strides, 1)) if len(b.shape) == 1 else b
        a, b = (view if view.strides[-1] == 1 else into.dense_input(view) for view in (a, b))
        (rows, depth), columns = a.shape[-2:], b.shape[-1]
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = a.broadcast((*batch, rows, depth)), b.broadcast((*batch, depth, columns))
        loops = [Loop(size, (a.strides[i], b.strides[i])) for i, size in enumerate(batch) if size > 1]
        a_stride = a.strides[-2]
        while loops and loops[-1].strides[1] == 0 and (rows == 1 or loops[-1].strides[0] == rows * a_stride):
            size, (stride, _) = loops.pop()  # matrices that meet the same b are one tall matrix
            rows, a_stride = rows * size, stride if rows == 1 else a_stride
        right, machine = Images(1, depth, 1, columns, 0, b.strides[-2], 0, 1), into.machine(output)
        blocks, threads = plan_matmul(math.prod(loop.size for loop in loops), rows, right, machine)
        plan = rows, a_stride, right, 0, blocks, False, loop_numbers(loops)
        into.add(
            Step("matmul", plan, Operands(b, a, output=into.dense_output(output)), threads, machine.element)
        )


class Linear(Layer):
    """A prepared fully connected layer: `activation(x @ weight.T + bias)`.

    Parameters
    ----------
    weight : (out, in)
    bias : (out,), optional

    Examples
    --------
    >>> import armkernels as ak
    >>> ak.Linear([[1, 2], [3, 4]], [0, -100], activation="relu")([1, 10])
    array([21.,  0.], dtype=float32)
    """

    __module__ = "armkernels"  # the name that pickles keep

    def __init__(
        self, weight: ArrayLike, bias: ArrayLike | None = None, *, activation: ActivationSpec = None
    ) -> None:
        super().__init__(weight, bias, ("out", "in"))
        outputs = len(self._weight)
        self._operation = Dense.of(
            self._weight, self._bias_for(outputs), parse_activation(activation, outputs)
        )
        self._arguments = {"activation": plain_activation(activation)}

    def __call__(self, x: ArrayLike, *, out: Floats | None = None) -> Floats:
        """Apply the layer to `x` of shape (..., in)."""
        return self._run(x, None, out)


def matmul(a: ArrayLike, b: ArrayLike, *, out: Floats | None = None) -> Floats:
    """Multiply (..., M, K) by (..., K, N), broadcasting as NumPy does. For a fixed `b`, `Linear` is faster.

    >>> import armkernels as ak
    >>> ak.matmul([[1, 2]], [[3], [4]])
    array([[11.]], dtype=float32)
    """
    result: Floats = apply(Product(), {"a": floats(a, "a"), "b": floats(b, "b")}, out)
    return result
