"""The operations that multiply matrices."""

import math
from collections.abc import Sequence

import numpy as np

from .._checks.arrays import FLOAT32, Floats, Shape
from .._checks.quiet import quiet
from .._checks.shapes import broadcast_shapes
from .._planner import Machine, Problem, plan_matmul
from .._planner.geometry import Images, Slide
from .._planner.problem import even_block
from .._planner.tuning import READ_WEIGHT
from .._program import Loop, NumpyStep, Operands, Packed, Step, View, loop_fields
from .._runtime import threads_for
from .._sizes import derived, present
from .._weights import packing
from .._weights.epilogue import NOTHING, Epilogue
from .._weights.filters import Filters
from .._weights.quantised import INT8, QuantisedWeight
from .._weights.weight import Weight
from .filtering import Filtering, lower_filters
from .operation import Lowering, Operation
from .windows import image_fields, images_of

# A transposed matrix is read in place, unless the rows are so many, or so short, that one transpose costs
# less than the dot driver loses.
_FEW_ROWS, _LEAST_DEPTH, _DEPTH_PER_ROW = 32, 16, 8
_DOT_TILE = 4  # `SIDE` in drivers/dot.c
_DOT_BLOCK = 64  # columns in an item: whole cache lines of results
# drivers/byte_dot.c takes whole quads, and its sums would drift in a greater depth. Fewer weights stay in a
# cache even as floats; many would take 32 MB.
_BYTE_DEPTHS, _FEWEST_BYTES, _MANY_BYTES, _FEW_BYTE_ROWS = range(64, 8193, 16), 2**16, 2**23, 4


def _is_narrow(depth: int, columns: int, output: View, machine: Machine) -> bool:
    """Whether columns would leave most lanes empty, while the depth pays for adding up a vector's lanes."""
    return output.dtype == FLOAT32 and columns <= max(3, machine.lanes // 2) and depth >= 16 * machine.lanes


@derived
def _dot_blocks(count: int, sizes: Shape, machine: Machine) -> tuple[int, int, int]:
    """The threads, and an item's rows and columns."""
    rows, columns, depth = sizes
    work = count * machine.vectors(depth) * max(rows * columns, READ_WEIGHT * (rows + columns))
    block_rows = even_block(rows, max(_FEW_ROWS, machine.l1 // 2 // depth), _DOT_TILE)
    return machine.for_work(work).threads, block_rows, even_block(columns, _DOT_BLOCK, _DOT_TILE)


def _dot_step(
    sizes: Shape, strides: Shape, loops: Sequence[Loop], operands: Operands, machine: Machine
) -> Step:
    """`sizes` are the rows, the columns and the depth. `strides` are those of A's rows and of B's."""
    rows, columns, depth = sizes
    threads, block_rows, block_columns = _dot_blocks(math.prod(loop.size for loop in loops), sizes, machine)
    plan = {
        "rows": rows,
        "columns": columns,
        "depth": depth,
        "a_stride": strides[0],
        "b_stride": strides[1],
        "block_rows": block_rows,
        "block_columns": block_columns,
        "biased": "bias" in operands,
        "batch": loop_fields(loops),
    }
    return Step("dot", plan, operands, threads)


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
        if _keeps_bytes(self.filters, inputs[0], output):
            self._lower_byte_dots(into, inputs, output)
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
            a=x,
            b=weights,
            bias=self.filters.padded_bias(0, FLOAT32),
            residual=residual[0] if residual else None,
            output=into.dense_output(output),
            **self.epilogue.operands(FLOAT32),
        )
        step = _dot_step(
            (x.size // depth, columns, depth), (depth, depth), [], operands, into.machine(output)
        )
        into.add(step._replace(epilogue=self.epilogue.fields))

    @quiet
    def _lower_byte_dots(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        x, *residual = map(into.dense_input, inputs)
        weight, scales = self.filters.weight, self.filters.as_integers()[1]
        assert isinstance(weight, QuantisedWeight)
        (columns, depth), is_signed = weight.shape[:2], weight.stored.dtype == INT8
        terms = np.empty((3, columns), FLOAT32)
        terms[0], terms[1], terms[2] = weight.zero_points.ravel() + 128 * is_signed, scales, self.filters.bias
        operands = Operands(
            input=x,
            weights=weight.form(
                "rows", lambda: Packed(weight.size, lambda: np.ascontiguousarray(weight.stored))
            ),
            bias=terms,
            residual=residual[0] if residual else None,
            output=into.dense_output(output),
            **self.epilogue.operands(FLOAT32),
        )
        plan = {"rows": x.size // depth, "columns": columns, "depth": depth, "is_signed": is_signed}
        into.add(Step("byte_dot", plan, operands, threads_for(weight.nbytes), epilogue=self.epilogue.fields))


def _keeps_bytes(filters: Filters, x: View, output: View) -> bool:
    """Whether quantised weights stay bytes in a float32 product: for speed with few rows, or for room."""
    size, depth = filters.weight.size, filters.weight.shape[1]
    if not (filters.is_quantised and x.dtype == output.dtype == FLOAT32 and size >= _FEWEST_BYTES):
        return False
    return depth in _BYTE_DEPTHS and (size >= _MANY_BYTES or x.size <= _FEW_BYTE_ROWS * depth)


def _as_row(view: View) -> View | None:
    return view.reshape((1, 1, math.prod(view.shape[:-1]), view.shape[-1]))


def _flipped(matrices: View) -> View:
    rank = len(matrices.shape)
    return matrices.transpose((*range(rank - 2), rank - 1, rank - 2))


def _has_dense_rows(matrices: View) -> bool:
    return matrices.strides[-1] == 1 or matrices.shape[-1] == 1


def _suits_dots(a: View, b: View, output: View, machine: Machine) -> bool:
    depth, columns = b.shape[-2:]
    if output.dtype == FLOAT32 and not _has_dense_rows(b) and b.strides[-2] == 1 and depth >= _LEAST_DEPTH:
        rows_per_b = math.prod(a.shape[:-1]) // math.prod(b.shape[:-2])
        if rows_per_b <= _FEW_ROWS and rows_per_b * _DEPTH_PER_ROW <= depth:
            return True
    return _is_narrow(depth, columns, output, machine)


class Product(Operation):
    name = "matmul"
    reads_any_strides = True  # but for negative ones

    def shape(self, *shapes: Shape) -> Shape:
        a, b = shapes
        if not a or not b or a[-1] != b[-2:][0]:
            raise ValueError(f"a and b must have shapes (..., M, K) and (..., K, N), got {a} and {b}")
        try:
            batch = broadcast_shapes(a[:-2], b[:-2])
        except ValueError:
            raise ValueError(f"the batch axes of a and b must broadcast, got shapes {a} and {b}") from None
        return *batch, *a[-2:-1], *b[1:][-1:]  # a vector gives no axis

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        a, b = inputs
        if a.shape[-1] == 0:
            into.add(NumpyStep(np.zeros, (), output, (output.shape, output.dtype)))
            return
        a = a._replace(shape=(1, *a.shape), strides=(0, *a.strides)) if len(a.shape) == 1 else a
        b = b._replace(shape=(*b.shape, 1), strides=(*b.strides, 1)) if len(b.shape) == 1 else b
        (rows, depth), columns, machine = a.shape[-2:], b.shape[-1], into.machine(output)
        if columns == 1 and not _has_dense_rows(a) and a.strides[-2] == 1 and depth >= _LEAST_DEPTH:
            a, b, rows, columns = _flipped(b), _flipped(a), 1, rows  # W.T @ x is x @ W
        # The GEMM serves any size well enough, so only the other choice has to stay true.
        by_dots = _suits_dots(*present((a, b, output)), machine) and _suits_dots(a, b, output, machine)
        a, b = (v if _has_dense_rows(v) else into.dense_input(v) for v in (a, _flipped(b) if by_dots else b))
        batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = a.broadcast((*batch, rows, depth)), b.broadcast((*batch, *b.shape[-2:]))
        loops = [Loop(size, (a.strides[i], b.strides[i])) for i, size in enumerate(batch) if size > 1]
        a_stride = a.strides[-2]
        while loops and loops[-1].strides[1] == 0 and (rows == 1 or loops[-1].strides[0] == rows * a_stride):
            size, (stride, _) = loops.pop()  # matrices that meet the same b are one tall matrix
            rows, a_stride = rows * size, stride if rows == 1 else a_stride
        if by_dots:
            operands = Operands(a=a, b=b, output=into.dense_output(output))
            into.add(_dot_step((rows, columns, depth), (a_stride, b.strides[-2]), loops, operands, machine))
            return
        right = Images(1, depth, 1, columns, 0, b.strides[-2], 0, 1)
        blocks, threads = plan_matmul(math.prod(loop.size for loop in loops), rows, right, machine)
        plan = {
            "rows": rows,
            "a_stride": a_stride,
            "b": image_fields(right),
            **blocks._asdict(),
            "biased": False,
            "batch": loop_fields(loops),
        }
        operands = Operands(a=a, b=b, output=into.dense_output(output))
        into.add(Step("matmul", plan, operands, threads, machine.element))
