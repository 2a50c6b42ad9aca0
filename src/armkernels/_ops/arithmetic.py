"""Broadcast arithmetic, and activations on their own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._checks.arrays import Floats, Shape, floats
from .._checks.shapes import broadcast_shapes
from .._program import Loop, Operands, Order, Step, View, loop_fields, loops_over
from .._runtime import threads_for
from .._weights.epilogue import OPEN, ActivationSpec, Clamp, Epilogue, parse_activation
from .operation import Lowering, Operation, apply

# `enum formula` in C. "leak" is a if it is positive, else a * b.
_FORMULAS = (
    "copy",
    "narrow",
    "widen",
    "add",
    "subtract",
    "multiply",
    "divide",
    "maximum",
    "minimum",
    "leak",
    "multiply_add",
)
_CURVE_COST = 8  # sweeps over memory that a curve takes as long as


class Arithmetic(Operation):
    """`curve(clamp(formula(inputs)))`."""

    formula: str
    clamp: Clamp = OPEN
    curve: str = "none"

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.formula if self.formula != "copy" else "clip" if self.curve == "none" else self.curve

    @property
    def is_bare(self) -> bool:
        return self.clamp == OPEN and self.curve == "none"

    def shape(self, *shapes: Shape) -> Shape:
        plain = all([shape is shapes[0] or not shape for shape in shapes])
        return shapes[0] if plain else broadcast_shapes(*shapes)

    def order(self, inputs: Sequence[View], shape: Shape) -> Order | None:
        whole = [view for view in inputs if view.shape == shape and view.buffer.constant is None]
        return whole[0].order if whole else None

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        epilogue = Epilogue(self.clamp, self.curve).fields
        cost = 1 + len(inputs) + _CURVE_COST * (self.curve != "none")
        views = aligned_rows(into, inputs, output, self.order(inputs, output.shape))
        into.add(arithmetic_step(self.formula, views, output.dtype, cost)._replace(epilogue=epilogue))


class Convert(Operation):
    """Between float32 and float16."""

    name = "convert"

    result: np.dtype[Any]

    def shape(self, *shapes: Shape) -> Shape:
        return shapes[0]

    def dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        return self.result

    def order(self, inputs: Sequence[View], shape: Shape) -> Order | None:
        return inputs[0].order

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        views = aligned_rows(into, inputs, output, inputs[0].order)
        into.add(
            arithmetic_step(
                "narrow" if self.result.itemsize == 2 else "widen", views, np.dtype(np.float16), 2
            )
        )


def _runs_along(view: View, axis: int) -> bool:
    return view.strides[axis] in (0, 1)


def aligned_rows(into: Lowering, inputs: Sequence[View], output: View, order: Order | None) -> list[View]:
    """The broadcast inputs and then the output, all contiguous or constant along the same axis."""
    shape = output.shape
    order = order or output.order
    long = [axis for axis in order if shape[axis] > 1]
    if not long:
        return [*(view.broadcast(shape) for view in inputs), output]
    views = []
    for view in inputs:
        if not _runs_along(view.broadcast(shape), long[-1]):
            view = view._replace(
                shape=(1,) * (len(shape) - len(view.shape)) + view.shape,
                strides=view.broadcast(shape).strides,
            )
            view = into.laid_out(view, order)
        views.append(view.broadcast(shape))
    return [*views, output if output.strides[long[-1]] == 1 else into.dense_output(output, order)]


def arithmetic_step(formula: str, views: Sequence[View], element: np.dtype[Any], cost: int) -> Step:
    """`views` come from `aligned_rows`, and `cost` is in sweeps over the output."""
    *terms, output = views
    slots = [*terms, *[terms[0]] * (3 - len(terms)), output]
    sizes = tuple([view.dtype.itemsize for view in slots])
    strides = [
        tuple([stride * size for stride in view.strides]) for view, size in zip(slots, sizes, strict=True)
    ]
    loops = loops_over(output.shape, strides) or [Loop(1, sizes)]
    operands = Operands(zip(("first_term", "second_term", "third_term"), terms, strict=False), output=output)
    plan = {"formula": _FORMULAS.index(formula), "loops": loop_fields(loops, 2)}
    return Step("arithmetic", plan, operands, threads_for(cost * output.nbytes), element.name)


def leak(x: Any, slopes: Floats) -> Floats:
    """PReLU, with slopes that broadcast to `x`."""
    result: Floats = apply(Arithmetic("leak"), {"x": x, "slopes": slopes})
    return result


def activate(x: Any, spec: ActivationSpec) -> Floats:
    """An activation of any rank. Beside the public ones there are "gelu_tanh" and "erf"."""
    epilogue = Epilogue(curve=spec) if spec in ("gelu_tanh", "erf") else parse_activation(spec, 1)
    x = floats(np.asarray(x) if isinstance(x, np.generic) else x, "x")
    if epilogue.slopes is not None:
        return leak(x, epilogue.slopes.reshape(()))
    result: Floats = apply(Arithmetic("copy", epilogue.clamp, epilogue.curve), {"x": x})
    return result
