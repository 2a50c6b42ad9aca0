"""Dynamic int8: a tensor's grid is found from its values at each call, and layers read it as an operand.

Such a grid is an array, `struct grid` in C: the scale, int8's zero point, and two zeros.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._checks.arrays import FLOAT32, Array, Floats, Shape
from .._checks.quiet import quiet
from .._planner import Problem
from .._planner.blocked import plan_direct
from .._planner.geometry import Slide
from .._program import Operands, Order, Step, View
from .._runtime import threads_for
from .._weights.epilogue import NOTHING
from .._weights.filters import filter_sums
from .convolution import Convolution
from .filtering import filter_step
from .operation import Lowering, Operation
from .products import Dense
from .windows import images_of

GRID_SHAPE = (4,)
INT32 = np.dtype(np.int32)


def scale_of(grid: Floats) -> Any:
    return grid[0]


def zero_point_of(grid: Floats) -> Any:
    """As uint8."""
    return np.uint8(grid[1] + 128)


def grid_of_steps(zero_point: Array) -> Floats:
    """That of scale 1, for an int8 or uint8 zero point."""
    return np.array([1, zero_point.item() - 128 * (zero_point.dtype == np.uint8), 0, 0], FLOAT32)


class FindGrid(Operation):
    name = "range"

    def shape(self, *shapes: Shape) -> Shape:
        return GRID_SHAPE

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        x = into.dense_input(inputs[0], inputs[0].order)
        into.add(Step("grid", {"count": x.size}, Operands(input=x, output=output), threads_for(x.nbytes)))


class DynamicLayer(Operation, eq=False):
    """A layer with quantised filters, in integers. Its inputs are int8, their grid, and perhaps a residual.

    As float32 its result is the layer's. As int32 it is the bare sums.
    """

    layer: Convolution | Dense
    result: np.dtype[Any]

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.layer.name

    def shape(self, *shapes: Shape) -> Shape:
        return self.layer.shape(shapes[0], *shapes[2:])

    def dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        return self.result

    def order(self, inputs: Sequence[View], shape: Shape) -> Order | None:
        return self.layer.order(inputs, shape)

    @quiet
    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        layer, (x, grid, *residual), order = self.layer, inputs, self.order(inputs, output.shape)
        x = into.dense_input(x) if isinstance(layer, Dense) else x
        residual = [into.dense_input(view, order) for view in residual]
        sites = layer.sites(into, [x, *residual], into.dense_output(output, order))
        assert sites.input and sites.output
        images, machine = (images_of(sites.input), images_of(sites.output)), into.machine(x)
        problem = Problem(*images, Slide(1), Slide(1)) if isinstance(layer, Dense) else layer.problem(*images)

        filters, scales = layer.filters.as_integers()
        sums = filters._replace(bias=filter_sums(filters.weight))
        step = filter_step(sums, NOTHING, problem, plan_direct(problem, machine), sites, machine)
        # drivers/conv.h says what the operands hold. The first rows are as a static layer has them.
        bias, first = np.zeros((4, filters.count + machine.elements), FLOAT32), step.operands["bias"]
        assert isinstance(first, np.ndarray)
        bias.view(INT32).ravel()[: len(first)] = first
        bias[2:, : filters.count] = scales, filters.bias
        terms = layer.epilogue.operands(FLOAT32)
        late = np.array([terms["scales"], terms["shifts"]]) if "scales" in terms else None
        into.add(
            step._replace(
                plan=step.plan | {"int32_output": self.result == INT32},
                operands=Operands(
                    step.operands, bias=bias, slopes=terms.get("slopes"), scales=grid, shifts=late
                ),
                epilogue=layer.epilogue._replace(zero=0, has_lowest=step.epilogue.has_lowest).fields,
            )
        )
