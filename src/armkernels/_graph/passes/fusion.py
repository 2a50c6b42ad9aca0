"""Joins pointwise work to the step before it, and padding and scaling to the step after."""

import math

import numpy as np

from ..._checks.arrays import FLOAT32
from ..._checks.records import replace
from ..._checks.shapes import always_same
from ..._ops.arithmetic import Arithmetic
from ..._ops.convolution import Convolution
from ..._ops.filtering import Filtering
from ..._ops.moves import Concatenate, Reshape, Slice, Transpose
from ..._ops.pad import Pad
from ..._ops.products import Dense
from ..._ops.reductions import Normalise
from ..._planner.geometry import Images
from ..._sizes import present
from ..._weights.epilogue import OPEN, Clamp
from ..graph import Node
from .patterns import Affine, as_affine, formula_of, has_subnormal, is_tame, per_channel

_SMALL_SHIFT = 16  # scaling a larger one, such as a mean, would spoil an exact cancellation
_ROUNDING = 2.0**-22  # of a product of two factors that were meant to cancel


def _both(first: Clamp, then: Clamp) -> Clamp:
    low, high = (min(max(end, then[0]), then[1]) for end in first)
    return low, high


def _filtering(node: Node, shape: tuple[int, ...]) -> Filtering | None:
    """The node's operation, if nothing else needs its result as it is."""
    fits = isinstance(node.operation, Filtering) and node.users == 1 and node.shape == shape
    return node.operation if fits else None  # type: ignore[return-value]


def _fused(producer: Node, operation: Filtering | Arithmetic, *more: Node) -> Node:
    return producer.but(operation, *producer.inputs, *more)


def _activation(node: Node, activation: Arithmetic) -> Node | None:
    (x,) = node.inputs
    if activation.is_bare:
        return x
    if isinstance(x.operation, Arithmetic) and x.users == 1 and x.operation.curve == "none":
        return _fused(
            x, Arithmetic(x.operation.formula, _both(x.operation.clamp, activation.clamp), activation.curve)
        )
    if not (operation := _filtering(x, node.shape)) or has_subnormal(activation.clamp):
        return None
    epilogue = operation.epilogue
    if epilogue.curve == "none" and not epilogue.has_late_terms:
        epilogue = epilogue._replace(clamp=_both(epilogue.clamp, activation.clamp), curve=activation.curve)
    elif activation.curve == "none":
        epilogue = epilogue._replace(last_clamp=_both(epilogue.last_clamp, activation.clamp))
    else:
        return None
    return _fused(x, replace(operation, epilogue=epilogue))


def _leak(node: Node) -> Node | None:
    x, slopes = node.inputs
    operation = _filtering(x, node.shape)
    if (
        not operation
        or slopes.values is None
        or operation.epilogue.curve != "none"
        or operation.epilogue.has_late_terms
    ):
        return None
    values = per_channel(slopes.values, x.shape, operation.channel_axis(len(x.shape)))
    if values is None:
        return None
    return _fused(x, replace(operation, epilogue=operation.epilogue._replace(curve="prelu", slopes=values)))


def _affine_into_filters(affine: Affine) -> Node | None:
    x = affine.x
    if not (operation := _filtering(x, x.shape)):
        return None
    axis, epilogue = operation.channel_axis(len(x.shape)), operation.epilogue
    scales, shifts = per_channel(affine.scales, x.shape, axis), per_channel(affine.shifts, x.shape, axis)
    if scales is None or shifts is None or has_subnormal(shifts):
        return None
    only_shifts, folded = bool((scales == 1).all()), operation.filters.output_factors
    if (
        epilogue.is_empty
        and (len(x.inputs) == 1 or only_shifts)
        and (folded is None or is_tame(folded * scales))
    ):
        return _fused(x, replace(operation, filters=operation.filters.then_affine(scales, shifts)))
    if epilogue.last_clamp != OPEN or (epilogue.residual_is_late and not only_shifts):
        return None
    if epilogue.scales is not None and epilogue.shifts is not None:
        scales, shifts = epilogue.scales * scales, epilogue.shifts * scales + shifts
    if not is_tame(scales):
        return None
    cancels = not shifts.any() and np.abs(scales - 1).max() <= _ROUNDING
    epilogue = epilogue._replace(scales=None if cancels else scales, shifts=None if cancels else shifts)
    return _fused(x, replace(operation, epilogue=epilogue))


def _affine_into_norm(affine: Affine) -> Node | None:
    norm, operation = affine.x, affine.x.operation
    if not isinstance(operation, Normalise) or operation.epsilon is None or norm.users > 1:
        return None
    x, *terms = norm.inputs
    for k in affine[1:]:
        if any(
            size > 1 and axis not in operation.axes
            for axis, size in enumerate(k.shape, len(x.shape) - k.ndim)
        ):
            return None
    if has_subnormal(affine.shifts):
        return None
    if not terms:
        return norm.but(
            operation, x, Node.constant(np.asarray(affine.scales)), Node.constant(np.asarray(affine.shifts))
        )
    if terms[1].values is not None and not terms[1].values.any() and (affine.scales == 1).all():
        return norm.but(operation, x, terms[0], Node.constant(np.asarray(affine.shifts)))
    return None


def _affine_into_affine(node: Node, affine: Affine) -> Node | None:
    before = as_affine(affine.x, formula_of(affine.x)) if affine.x.users == 1 else None
    if not before or np.broadcast(*before[1:], *affine[1:]).size > max(present(node.shape), default=1):
        return None
    if np.abs(before.shifts * np.maximum(np.abs(affine.scales), 1)).max() > _SMALL_SHIFT:
        return None
    scales, shifts = before.scales * affine.scales, before.shifts * affine.scales + affine.shifts
    if not is_tame(scales):
        return None
    if not shifts.any() and np.abs(scales - 1).max() <= _ROUNDING:
        return before.x
    return affine.x.but(
        Arithmetic("multiply_add"), before.x, *(Node.constant(np.asarray(k)) for k in (scales, shifts))
    )


def _sum(node: Node) -> Node | None:
    """A residual joins the later of two convolutions; a product and a sum become one pass."""
    pairs = sorted((node.inputs, node.inputs[::-1]), key=lambda pair: -pair[0].serial)
    for x, other in pairs:
        operation = _filtering(x, node.shape)
        if (
            operation
            and other.shape == node.shape
            and len(x.inputs) == 1
            and operation.epilogue.last_clamp == OPEN
        ):
            epilogue = operation.epilogue._replace(residual_is_late=not operation.epilogue.is_empty)
            return _fused(x, replace(operation, epilogue=epilogue), other)
    for x, other in pairs:
        if formula_of(x) == "multiply" and x.users == 1 and x.shape == node.shape:
            return _fused(x, Arithmetic("multiply_add"), other)
    return None


def _padding(node: Node, conv: Convolution) -> Node | None:
    padded = node.inputs[0]
    pad = padded.operation
    if not isinstance(pad, Pad) or pad.channels_last != conv.channels_last:
        return None
    own = [slide[3:] for slide in conv.slides(Images.of(padded.shape, conv.channels_last).size)]
    zeros = pad.border == "constant" and not any(pad.fill)
    if not (zeros and conv.border == "constant") and (
        any(map(any, own)) or (pad.border == "constant" and not zeros)
    ):
        return None
    (top, bottom), (left, right) = ((a + c, b + d) for (a, b), (c, d) in zip(pad.sides, own, strict=True))
    if math.prod(padded.inputs[0].shape) == 0:
        return None
    merged = replace(conv, padding=((top, bottom), (left, right)), border=pad.border)
    return node.but(merged, padded.inputs[0], *node.inputs[1:])


def _input_affine(node: Node, operation: Convolution | Dense) -> Node | None:
    scaled = node.inputs[0]
    affine = as_affine(scaled, formula_of(scaled)) if scaled.users == 1 else None
    if not affine:
        return None
    axis = operation.channel_axis(len(scaled.shape))
    scales, shifts = (
        per_channel(affine.scales, scaled.shape, axis),
        per_channel(affine.shifts, scaled.shape, axis),
    )
    # Padding comes after a shift. And a large shift, such as a mean, would cancel less exactly afterwards.
    if scales is None or shifts is None or shifts.any():
        return None
    return node.but(
        replace(operation, filters=operation.filters.after_scaling(scales)), affine.x, *node.inputs[1:]
    )


def _move(node: Node) -> Node | None:
    operation, (x,) = node.operation, node.inputs
    if isinstance(operation, Transpose) and isinstance(x.operation, Transpose):
        operation, x = Transpose(tuple(x.operation.axes[axis] for axis in operation.axes)), x.inputs[0]
        if operation.axes != tuple(range(len(x.shape))):
            return node.but(operation, x)
    elif (
        isinstance(operation, Reshape)
        and isinstance(x.operation, Reshape)
        and x.inputs[0].shape == node.shape
    ):
        x = x.inputs[0]
    elif isinstance(operation, Transpose) or x.shape != node.shape:
        return None
    if x is not node.inputs[0]:
        x.users += 1  # the first move may live on
    return x


def _before_squeezing(node: Node, operation: Arithmetic) -> Node | None:
    """A 1-D convolution is a 2-D one and then a reshape, which must not keep its epilogue away."""
    for x in node.inputs:
        if not isinstance(x.operation, Reshape) or x.users > 1 or x.shape != node.shape:
            continue
        (source,) = x.inputs
        if not isinstance(source.operation, Filtering) or source.shape != (*x.shape[:-1], 1, *x.shape[-1:]):
            continue
        terms = [source if term is x else _as_row(term) for term in node.inputs]
        if fused := fuse(source.but(operation, *terms)):
            return x.but(x.operation, fused)
    return None


def _before_unflattening(node: Node, operation: Arithmetic) -> Node | None:
    """Nor must the reshape after a product whose rows were flattened, as Gemm's are."""
    for x in node.inputs:
        if not isinstance(x.operation, Reshape) or x.users > 1 or x.shape != node.shape:
            continue
        (source,) = x.inputs
        if not isinstance(source.operation, Dense) or source.users > 1 or source.shape[-1:] != x.shape[-1:]:
            continue
        if any(len(term.shape) > 1 and term.shape != x.shape for term in node.inputs):
            continue
        terms = [source if term is x else _reshaped_like(term, source) for term in node.inputs]
        fused = fuse(source.but(operation, *terms))
        if fused and isinstance(fused.operation, Dense):
            return x.but(x.operation, fused)
    return None


def _reshaped_like(term: Node, other: Node) -> Node:
    return term if len(term.shape) < 2 else other.but(Reshape(other.shape), term, name=term.name)


def _as_row(node: Node) -> Node:
    shape = *node.shape[:-1], 1, *node.shape[-1:]
    if node.values is not None:
        return Node.constant(node.values.reshape(shape))
    return Node(Reshape(shape), [node], shape, node.dtype, node.name)


def _follows_on(first: Node, second: Node, axis: int) -> Node | None:
    """Two slices as one, if they were neighbours along `axis`."""
    a, b = first.operation, second.operation
    if not (isinstance(a, Slice) and isinstance(b, Slice) and first.inputs == second.inputs):
        return None
    left, right = a.runs[axis], b.runs[axis]
    both = left._replace(length=left.length + right.length)
    runs = *a.runs[:axis], both, *a.runs[axis + 1 :]
    others = all(always_same(a.runs[i], b.runs[i]) for i in range(len(runs)) if i != axis)
    if not (others and always_same((left.step, right.step, left.start + left.length), (1, 1, right.start))):
        return None
    (whole,), shape = first.inputs, tuple([run.length for run in runs])
    whole.users += 1
    is_whole = always_same(shape, whole.shape)
    return whole if is_whole else Node(Slice(runs), [whole], shape, whole.dtype, first.name)


def _rejoined(node: Node, operation: Concatenate) -> Node | None:
    """A value that is split and then joined, as in YOLO's blocks, can be written in place as a whole."""
    parts = [node.inputs[0]]
    for part in node.inputs[1:]:
        both = _follows_on(parts[-1], part, operation.axis)
        parts[-1:] = [both] if both else [parts[-1], part]
    return node.but(operation, *parts) if len(parts) < len(node.inputs) else None


def fuse(node: Node) -> Node | None:
    operation, formula = node.operation, formula_of(node)
    if isinstance(operation, Concatenate):
        return _rejoined(node, operation)
    if isinstance(operation, Reshape | Transpose):
        return _move(node)
    if isinstance(operation, Convolution | Dense):
        node = (isinstance(operation, Convolution) and _padding(node, operation)) or node
        assert isinstance(node.operation, Convolution | Dense)
        return _input_affine(node, node.operation) or node
    if not isinstance(operation, Arithmetic) or node.dtype != FLOAT32:
        return None
    if moved := _before_squeezing(node, operation) or _before_unflattening(node, operation):
        return moved
    if operation.formula == "copy":
        return _activation(node, operation)
    if formula == "leak":
        return _leak(node)
    affine = as_affine(node, formula)
    if affine and (
        fused := _affine_into_filters(affine)
        or _affine_into_norm(affine)
        or _affine_into_affine(node, affine)
    ):
        return fused
    return _sum(node) if formula == "add" else None
