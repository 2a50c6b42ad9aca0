"""Matrix products."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .._checks.arrays import FLOAT32, Floats, Shape, floats, refuse_overlap
from .._planner import Machine, Problem, plan_matmul
from .._planner.blocked import READ_WEIGHT
from .._planner.geometry import Images, Slide
from .._planner.problem import even_block
from .._program import Loop, NumpyStep, Operands, Step, View, loop_numbers
from .._weights import packing
from .._weights.epilogue import NOTHING, ActivationSpec, Epilogue, parse_activation, plain_activation
from .._weights.filters import Filters
from .._weights.weight import Weight
from .filtering import Filtering, lower_filters
from .layer import Layer
from .operation import Lowering, Operation, apply
from .windows import images_of

# A transposed matrix is read in place, unless the rows are so many, or so short, that one transpose costs
# less than the dot driver loses.
_FEW_ROWS, _LEAST_DEPTH, _DEPTH_PER_ROW = 32, 16, 8
_DOT_TILE = 4  # `SIDE` in drivers/dot.c
_DOT_BLOCK = 64  # columns in an item: whole cache lines of results


def _is_narrow(depth: int, columns: int, output: View, machine: Machine) -> bool:
    """Whether columns would leave most lanes empty, while the depth pays for adding up a vector's lanes."""
    return output.dtype == FLOAT32 and columns <= max(3, machine.lanes // 2) and depth >= 16 * machine.lanes


def _dot_step(
    sizes: Shape, strides: Shape, loops: Sequence[Loop], operands: Operands, machine: Machine
) -> Step:
    """`sizes` are the rows, the columns and the depth. `strides` are those of A's rows and of B's."""
    rows, columns, depth = sizes
    work = math.prod(loop.size for loop in loops) * machine.vectors(depth)
    threads = machine.for_work(work * max(rows * columns, READ_WEIGHT * (rows + columns))).threads
    blocks = (
        even_block(rows, max(_FEW_ROWS, machine.l1 // 2 // depth), _DOT_TILE),
        even_block(columns, _DOT_BLOCK, _DOT_TILE),
    )
    return Step(
        "dot", (sizes, strides, blocks, operands.bias is not None, loop_numbers(loops)), operands, threads
    )


@dataclass(frozen=True, eq=False)
class Dense(Filtering):
    """A product with constant weights: a 1x1 convolution whose pixels are the rows of `x`."""

    name = "linear"

    @classmethod
    def of(cls, weight: Floats | Weight, bias: Floats, epilogue: Epilogue = NOTHING) -> "Dense":
        return cls(True, Filters(Weight.of(weight).reshape((*weight.shape, 1, 1)), bias), epilogue)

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
        if _is_narrow(inputs[0].shape[-1], output.shape[-1], output, into.machine(output)):
            self._lower_dots(into, inputs, output)
            return
        inputs = [view if _as_row(view) else into.dense_input(view) for view in inputs]
        sites = self.sites(into, inputs, output if _as_row(output) else into.dense_output(output))
        assert sites.input and sites.output
        problem = Problem(images_of(sites.input), images_of(sites.output), Slide(1), Slide(1))
        lower_filters(into, self.filters, self.epilogue, problem, sites, "direct")

    def _lower_dots(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        """The weights are read as they are, unless something was folded into them."""
        x, *residual = map(into.dense_input, inputs)
        columns, depth = self.filters.weight.shape[:2]
        weights = self.filters.packed(self.filters.weight.nbytes, packing.pack_rows, FLOAT32.name, depth)
        operands = Operands(
            x,
            weights,
            self.filters.padded_bias(0, FLOAT32),
            residual[0] if residual else None,
            *self.epilogue.parameters(FLOAT32),
            into.dense_output(output),
        )
        step = _dot_step(
            (x.size // depth, columns, depth), (depth, depth), [], operands, into.machine(output)
        )
        into.add(step._replace(epilogue=self.epilogue.numbers))


def _as_row(view: View) -> View | None:
    return view.reshape((1, 1, math.prod(view.shape[:-1]), view.shape[-1]))


def _flipped(matrices: View) -> View:
    rank = len(matrices.shape)
    return matrices.transpose((*range(rank - 2), rank - 1, rank - 2))


def _has_dense_rows(matrices: View) -> bool:
    return matrices.strides[-1] == 1 or matrices.shape[-1] == 1


@dataclass(frozen=True)
class Product(Operation):
    name = "matmul"
    reads_any_strides = True  # but for negative ones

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
        (rows, depth), columns, machine = a.shape[-2:], b.shape[-1], into.machine(output)
        if depth >= _LEAST_DEPTH and columns == 1 and not _has_dense_rows(a) and a.strides[-2] == 1:
            a, b, rows, columns = _flipped(b), _flipped(a), 1, rows  # W.T @ x is x @ W
        transposed = depth >= _LEAST_DEPTH and not _has_dense_rows(b) and b.strides[-2] == 1
        rows_per_b = a.size // depth // math.prod(b.shape[:-2])
        few_rows = output.dtype == FLOAT32 and rows_per_b <= min(_FEW_ROWS, depth // _DEPTH_PER_ROW)
        by_dots = (transposed and few_rows) or _is_narrow(depth, columns, output, machine)
        a, b = (v if _has_dense_rows(v) else into.dense_input(v) for v in (a, _flipped(b) if by_dots else b))
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = a.broadcast((*batch, rows, depth)), b.broadcast((*batch, *b.shape[-2:]))
        loops = [Loop(size, (a.strides[i], b.strides[i])) for i, size in enumerate(batch) if size > 1]
        a_stride = a.strides[-2]
        while loops and loops[-1].strides[1] == 0 and (rows == 1 or loops[-1].strides[0] == rows * a_stride):
            size, (stride, _) = loops.pop()  # matrices that meet the same b are one tall matrix
            rows, a_stride = rows * size, stride if rows == 1 else a_stride
        if by_dots:
            operands = Operands(a, b, output=into.dense_output(output))
            into.add(_dot_step((rows, columns, depth), (a_stride, b.strides[-2]), loops, operands, machine))
            return
        right = Images(1, depth, 1, columns, 0, b.strides[-2], 0, 1)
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
    inputs = {"a": floats(a, "a"), "b": floats(b, "b")}
    for name, array in inputs.items():
        if isinstance(array, np.ndarray) and min(array.strides, default=0) < 0:
            refuse_overlap(out, name, array)
            inputs[name] = array.copy()
    result: Floats = apply(Product(), inputs, out)
    return result
