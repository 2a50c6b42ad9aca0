"""Recurrent layers"""

import functools
from collections.abc import Callable, Iterator
from typing import Literal, TypeAlias

import numpy as np

from ..._graph import is_traced
from ..._ops.recurrence import GRU, LSTM, RNN, STATES, Recurrence
from ..._weights.weight import Weight
from ..model import Array, ModelNode, check_size, quoted
from .cells import BACKWARDS, CURVES, USUAL_CURVES, Cell, recur
from .common import same_dtype
from .matrices import matmul
from .quantised import dequantise_weight
from .steps import numpy_step
from .table import Flag, Tensor, operator
from .weights import as_array, as_function, once

Direction: TypeAlias = Literal["forward", "reverse", "bidirectional"]


def _check(gates: int, node: ModelNode) -> Iterator[str]:
    names = node.attributes.get("activations", ())
    count = len(USUAL_CURVES[gates]) * len(BACKWARDS[node.attributes.get("direction", "forward")])
    if len(names) not in (0, count, 2 if gates == RNN else 0):
        yield f"needs {count} activations, got {len(names)}"
    yield from (f"does not support the activation {quoted(n)}" for n in names if n.lower() not in CURVES)
    if not node.attributes.get("clip", 1) > 0:
        yield "needs a positive clip"


@operator("RNN", results=2, check=functools.partial(_check, RNN))
def rnn(
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor = None,
    sequence_lens: Tensor = None,
    initial_h: Tensor = None,
    *,
    activation_alpha: tuple[float, ...] = (),
    activation_beta: tuple[float, ...] = (),
    activations: tuple[str, ...] = ("Tanh", "Tanh"),
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    layout: Flag = 0,
) -> Tensor:
    """Runs in NumPy with computed weights, or with activations other than Tanh and Relu."""
    cell = Cell(RNN, direction, activations, activation_alpha, activation_beta, clip)
    return _layer(cell, hidden_size, layout, x, weight, recurrence, bias, sequence_lens, initial_h)[:2]


@operator("GRU", results=2, check=functools.partial(_check, GRU))
def gru(
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor = None,
    sequence_lens: Tensor = None,
    initial_h: Tensor = None,
    *,
    activation_alpha: tuple[float, ...] = (),
    activation_beta: tuple[float, ...] = (),
    activations: tuple[str, ...] = (),
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    layout: Flag = 0,
    linear_before_reset: int = 0,
) -> Tensor:
    """Runs in NumPy with computed weights, or with activations other than the default."""
    cell = Cell(GRU, direction, activations, activation_alpha, activation_beta, clip)
    cell = cell._replace(linear_before_reset=bool(linear_before_reset))
    return _layer(cell, hidden_size, layout, x, weight, recurrence, bias, sequence_lens, initial_h)[:2]


@operator("LSTM", results=3, check=functools.partial(_check, LSTM))
def lstm(
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor = None,
    sequence_lens: Tensor = None,
    initial_h: Tensor = None,
    initial_c: Tensor = None,
    peepholes: Tensor = None,
    *,
    activation_alpha: tuple[float, ...] = (),
    activation_beta: tuple[float, ...] = (),
    activations: tuple[str, ...] = (),
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    input_forget: Flag = 0,
    layout: Flag = 0,
) -> Tensor:
    """Runs in NumPy with computed weights, or with activations other than the default."""
    cell = Cell(LSTM, direction, activations, activation_alpha, activation_beta, clip, bool(input_forget))
    return _layer(
        cell, hidden_size, layout, x, weight, recurrence, bias, sequence_lens, initial_h, initial_c, peepholes
    )


@operator("com.microsoft.DynamicQuantizeLSTM", results=3, check=functools.partial(_check, LSTM))
def dynamic_quantize_lstm(
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor = None,
    sequence_lens: Tensor = None,
    initial_h: Tensor = None,
    initial_c: Tensor = None,
    peepholes: Tensor = None,
    weight_scale: Tensor = None,
    weight_zero: Tensor = None,
    recurrence_scale: Tensor = None,
    recurrence_zero: Tensor = None,
    *,
    activation_alpha: tuple[float, ...] = (),
    activation_beta: tuple[float, ...] = (),
    activations: tuple[str, ...] = (),
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    input_forget: Flag = 0,
) -> Tensor:
    """Computes in float32 from the 8-bit weights. ONNX Runtime also rounds the input and each state."""
    cell = Cell(LSTM, direction, activations, activation_alpha, activation_beta, clip, bool(input_forget))
    weight = _dequantised(weight, weight_scale, weight_zero)
    recurrence = _dequantised(recurrence, recurrence_scale, recurrence_zero)
    return _layer(
        cell, hidden_size, 0, x, weight, recurrence, bias, sequence_lens, initial_h, initial_c, peepholes
    )


def _dequantised(weight: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
    """It is stored transposed, with a scale for each direction, or for each column of each."""
    if weight.ndim != 3 or scale is None or zero_point is None:
        raise ValueError("its weights must have 3 axes, a scale and a zero point")
    scale, zero_point = (values.reshape((weight.shape[0], 1, -1)) for values in (scale, zero_point))
    return dequantise_weight(weight, scale, zero_point).transpose((0, 2, 1))


def _layer(
    cell: Cell,
    hidden_size: int | None,
    layout: int,
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor,
    lengths: Tensor,
    initial_h: Tensor,
    initial_c: Tensor = None,
    peepholes: Tensor = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Y, and the last h and c. The products of x, for all steps at once, come before the recurrence."""
    if x.ndim != 3 or recurrence.ndim != 3:
        raise ValueError("its input and weights must have 3 axes")
    x = x.transpose(1, 0, 2) if layout else x
    (steps, batch, width), ways = x.shape, len(BACKWARDS[cell.direction])
    units = recurrence.shape[2] if hidden_size is None else hidden_size
    columns, state = cell.gates * units, (batch, ways, units) if layout else (ways, batch, units)
    operands = {
        "weight": (weight, (ways, columns, width)),
        "recurrence": (recurrence, (ways, columns, units)),
        "bias": (bias, (ways, 2 * columns)),
        "sequence_lens": (lengths, (batch,)),
        "initial_h": (initial_h, state),
        "initial_c": (initial_c, state),
        "peepholes": (peepholes, (ways, 3 * units)),
    }
    for name, (tensor, shape) in operands.items():
        if tensor is not None and tensor.shape != shape:
            raise ValueError(f"its {name} must have shape {shape}, got {tensor.shape}")
    same_dtype(x, *(t for t in (weight, recurrence, bias, initial_h, initial_c, peepholes) if t is not None))
    if x.dtype.kind != "f":
        raise TypeError(f"it takes floats, got {x.dtype}")

    check_size((steps, batch, ways * columns))
    matrix = weight.reshape((ways * columns, width)).transpose((1, 0))
    products, terms = matmul(x.reshape((steps * batch, width)), matrix), peepholes
    if bias is not None:
        own, recurrent = bias[:, :columns], bias[:, columns:]
        if cell.linear_before_reset:  # the reset gate scales the candidate's bias too
            terms = recurrent[:, 2 * units :]
            recurrent = np.concatenate([recurrent[:, : 2 * units], np.zeros((ways, units), x.dtype)], 1)
        products = products + (own + recurrent).reshape((ways * columns,))
    firsts = {"initial_h": initial_h, "initial_c": initial_c}
    optional = {name: t if layout else t.transpose(1, 0, 2) for name, t in firsts.items() if t is not None}
    if lengths is not None:
        optional["lengths"] = _lengths(lengths, steps)
    states = _states(cell, products.reshape((steps, batch, ways, columns)), recurrence, terms, optional)
    y, h, c = states[STATES:], states[0], states[1]
    if layout:
        return y.transpose(1, 0, 2, 3), h, c
    return y.transpose(0, 2, 1, 3), h.transpose(1, 0, 2), c.transpose(1, 0, 2)


def _states(
    cell: Cell, products: Tensor, weight: Tensor, terms: Tensor, optional: dict[str, Tensor]
) -> Tensor:
    names = set(cell.curve_names)
    is_usual = cell.curve_names == cell._replace(activations=()).curve_names
    has_kernel = (is_usual or (cell.gates == RNN and names == {"relu"})) and products.dtype == np.float32
    if has_kernel and products.size and not (is_traced(weight) or is_traced(terms)):
        return once(_kernel, cell, weight, terms, tuple(optional))(products, *optional.values())
    given = optional if terms is None else optional | {"terms": terms}
    keywords = tuple(given)

    def in_numpy(products: Array, weight: Array, *values: Array) -> Array:
        return recur(cell, products, weight, **dict(zip(keywords, values, strict=True)))

    shape = STATES + products.shape[0], *products.shape[1:3], weight.shape[2]
    return numpy_step(
        in_numpy, products, as_array(weight), *given.values(), shape=shape, dtype=products.dtype
    )


def _kernel(
    cell: Cell, weight: Weight, terms: Weight | None, optional: tuple[str, ...]
) -> Callable[..., Tensor]:
    operation = Recurrence(
        weight,
        None if terms is None else terms.stored,
        optional,
        BACKWARDS[cell.direction][-1],
        cell.limit,
        cell.curve_names[-1],
        cell.input_forget,
        cell.linear_before_reset,
    )
    return as_function(operation)


def _lengths(lengths: Tensor, steps: int) -> Tensor:
    """Checked, and as int32."""
    if lengths.dtype.kind != "i":
        raise TypeError(f"its sequence_lens must be integers, got {lengths.dtype}")
    return numpy_step(_checked_lengths, lengths, steps, shape=lengths.shape, dtype=np.int32)


def _checked_lengths(lengths: Array, steps: int) -> Array:
    if lengths.size and not 0 <= lengths.min() <= lengths.max() <= steps:
        raise ValueError(f"its sequence_lens must be from 0 to {steps}")
    return lengths.astype(np.int32)


@operator("ReverseSequence")
def reverse_sequence(
    x: Tensor, sequence_lens: Tensor, *, batch_axis: Flag = 1, time_axis: Flag = 0
) -> Tensor:
    """Runs in NumPy."""
    if x.ndim < 2 or batch_axis == time_axis:
        raise ValueError("its input needs a batch axis, and another for time")
    if sequence_lens.shape != (x.shape[batch_axis],):
        raise ValueError(
            f"its sequence_lens must have shape ({x.shape[batch_axis]},), got {sequence_lens.shape}"
        )

    def reverse(x: Array, lengths: Array) -> Tensor:
        x = x.swapaxes(0, time_axis)
        times = np.arange(len(x))[:, None]
        y = x[np.where(times < lengths, lengths - 1 - times, times), np.arange(len(lengths))]
        return y.swapaxes(0, time_axis)

    return numpy_step(reverse, x, _lengths(sequence_lens, x.shape[time_axis]), shape=x.shape, dtype=x.dtype)
