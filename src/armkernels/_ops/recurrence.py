"""The recurrence of an RNN, a GRU or an LSTM. drivers/recurrent.c has the layouts."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from .._checks.arrays import FLOAT32, Floats, Shape
from .._planner import Machine
from .._planner.geometry import ceil_div, round_up
from .._planner.problem import even_block
from .._planner.tuning import READ_WEIGHT
from .._program import Operands, Step, View
from .._sizes import derived
from .._weights import packing
from .._weights.epilogue import parse_activation
from .._weights.filters import Filters
from .._weights.weight import Weight
from .operation import Lowering, Operation

RNN, GRU, LSTM = 1, 3, 4  # the cells, by their gates
STATES = 2  # h and c, which come before the steps in the result


@derived
def _blocks(steps: int, samples: int, weights: Shape, machine: Machine) -> tuple[int, int]:
    """The threads, and an item's samples. Each item reads all its weights at every step, so they are few."""
    directions, columns, units = weights
    work = directions * steps * max(samples, READ_WEIGHT) * machine.vectors(columns) * units
    threads = machine.for_work(work).threads
    share = ceil_div(samples, ceil_div(threads, directions))
    block = even_block(samples, min(share, max(machine.sum_rows, machine.l1 // 2 // columns)))
    return min(threads, directions * ceil_div(samples, block)), block


class Recurrence(Operation, eq=False):
    """Its inputs are the products of x, (steps, samples, directions, gates * units), and the `optional` ones.

    Its result is (STATES + steps, samples, directions, units).
    """

    name: ClassVar[str] = "recurrent"

    weight: Weight  # (directions, gates * units, units)
    terms: Floats | None  # an LSTM's peepholes, or the bias of a GRU's candidate
    optional: tuple[str, ...]  # among "lengths", "initial_h" and "initial_c"
    reversed: bool  # the last direction is
    clip: float = math.inf
    activation: str = "tanh"  # an RNN's may be "relu"
    input_forget: bool = False
    linear_before_reset: bool = False

    def shape(self, *shapes: Shape) -> Shape:
        steps, samples, directions, _ = shapes[0]
        return STATES + steps, samples, directions, self.weight.shape[2]

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        products, *optional = map(into.dense_input, inputs)
        (steps, samples, _, _), (directions, columns, units) = products.shape, self.weight.shape
        machine, gates = into.machine(output), columns // units
        groups = directions * (GRU if gates == GRU else 1)
        group_columns = directions * columns // groups
        width = packing.panel_width(group_columns, machine)
        filters = Filters(self.weight.reshape((directions * columns, units, 1, 1)), np.zeros(0, FLOAT32))
        nbytes = groups * round_up(group_columns, width) * units * machine.size
        threads, block = _blocks(steps, samples, self.weight.shape, machine)
        plan = {
            "gates": gates,
            "steps": steps,
            "samples": samples,
            "directions": directions,
            "units": units,
            "block_samples": block,
            "panel_width": width,
            "reversed": self.reversed,
            "has_terms": self.terms is not None,
            "input_forget": self.input_forget,
            "linear_before_reset": self.linear_before_reset,
        }
        operands = Operands(
            input=products,
            weights=filters.packed(nbytes, packing.pack_direct, FLOAT32.name, groups, width, units, 1),
            gate_terms=None if self.terms is None else np.pad(self.terms.ravel(), (0, machine.lanes)),
            output=into.dense_output(output),
            **dict(zip(self.optional, optional, strict=True)),
        )
        activation = parse_activation(self.activation, units).fields
        epilogue = activation._replace(clamp=(-self.clip, self.clip), last_clamp=activation.clamp)
        into.add(Step("recurrent", plan, operands, threads, epilogue=epilogue))
