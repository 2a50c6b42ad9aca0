"""Recurrent layers"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from ..._checks.quiet import quiet
from ..model import Array, Node, check_size, quoted
from .common import same_dtype
from .matrices import matmul
from .steps import numpy_step
from .table import Flag, Tensor, operator

_Curve: TypeAlias = Callable[[Array], Array]

# Each with the defaults of the alpha and beta that it takes.
_CURVES: dict[str, tuple[Callable[..., Any], tuple[float, ...]]] = {
    "affine": (lambda a, b, x: a * x + b, (1, 0)),
    "elu": (lambda a, x: np.where(x < 0, a * np.expm1(x), x), (1,)),
    "hardsigmoid": (lambda a, b, x: np.clip(a * x + b, 0, 1), (0.2, 0.5)),
    "leakyrelu": (lambda a, x: np.where(x < 0, a * x, x), (0.01,)),
    "relu": (lambda x: np.maximum(x, 0), ()),
    "scaledtanh": (lambda a, b, x: a * np.tanh(b * x), (1, 1)),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), ()),
    "softplus": (lambda x: np.logaddexp(x, 0), ()),
    "softsign": (lambda x: x / (1 + abs(x)), ()),
    "tanh": (np.tanh, ()),
    "thresholdedrelu": (lambda a, x: np.where(x > a, x, 0), (1,)),
}
_BACKWARDS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}


def _curves(names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]) -> Iterator[_Curve]:
    """Only a curve that takes an alpha or a beta uses one up."""
    given = iter(alphas), iter(betas)
    for name in names:
        curve, defaults = _CURVES[name.lower()]
        yield functools.partial(curve, *map(next, given, defaults))


def _check_lstm(node: Node) -> Iterator[str]:
    names = node.attributes.get("activations", ())
    count = 3 * len(_BACKWARDS[node.attributes.get("direction", "forward")])
    if len(names) not in (0, count):
        yield f"needs {count} activations, got {len(names)}"
    yield from (f"does not support the activation {quoted(n)}" for n in names if n.lower() not in _CURVES)
    if not node.attributes.get("clip", 1) > 0:
        yield "needs a positive clip"


@operator("LSTM", results=3, check=_check_lstm)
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
    direction: Literal["forward", "reverse", "bidirectional"] = "forward",
    hidden_size: int | None = None,
    input_forget: Flag = 0,
    layout: Flag = 0,
) -> Tensor:
    """The recurrence runs in NumPy."""
    if x.ndim != 3 or recurrence.ndim != 3:
        raise ValueError("its input and weights must have 3 axes")
    if layout:
        x, initial_h, initial_c = (
            t if t is None else t.transpose(1, 0, 2) for t in (x, initial_h, initial_c)
        )
    backwards = _BACKWARDS[direction]
    (steps, batch, width), ways = x.shape, len(backwards)
    units = recurrence.shape[2] if hidden_size is None else hidden_size
    operands = {
        "weight": (weight, (ways, 4 * units, width)),
        "recurrence": (recurrence, (ways, 4 * units, units)),
        "bias": (bias, (ways, 8 * units)),
        "sequence_lens": (sequence_lens, (batch,)),
        "initial_h": (initial_h, (ways, batch, units)),
        "initial_c": (initial_c, (ways, batch, units)),
        "peepholes": (peepholes, (ways, 3 * units)),
    }
    for name, (tensor, shape) in operands.items():
        if tensor is not None and tensor.shape != shape:
            raise ValueError(f"its {name} must have shape {shape}, got {tensor.shape}")
    same_dtype(x, *(t for t in (weight, recurrence, bias, initial_h, initial_c, peepholes) if t is not None))
    if x.dtype.kind != "f" or (sequence_lens is not None and sequence_lens.dtype.kind != "i"):
        raise TypeError("it takes floats, and integers for sequence_lens")

    columns = ways * 4 * units
    check_size((steps, batch, columns))
    gates = matmul(x.reshape((steps * batch, width)), weight.reshape((columns, width)).transpose(1, 0))
    if bias is not None:
        gates = gates + (bias[:, : 4 * units] + bias[:, 4 * units :]).reshape((columns,))
    curves = list(
        _curves(activations or ("sigmoid", "tanh", "tanh") * ways, activation_alpha, activation_beta)
    )
    optional = {
        "lengths": sequence_lens,
        "initial_h": initial_h,
        "initial_c": initial_c,
        "peepholes": peepholes,
    }
    names = [name for name, tensor in optional.items() if tensor is not None]

    def recur(gates: Array, recurrence: Array, *given: Array) -> Array:
        named = dict(zip(names, given, strict=True))
        return _states(gates, recurrence, backwards, curves, clip, input_forget, **named)

    gates = gates.reshape((steps, batch, ways, 4 * units))
    given = (optional[name] for name in names)
    states = numpy_step(
        recur, gates, recurrence, *given, shape=(steps + 2, ways, batch, units), dtype=x.dtype
    )
    y, h, c = states[2:], states[0], states[1]
    return (y.transpose(2, 0, 1, 3), h.transpose(1, 0, 2), c.transpose(1, 0, 2)) if layout else (y, h, c)


@quiet
def _states(
    gates: Array,
    recurrence: Array,
    backwards: Sequence[bool],
    curves: Sequence[_Curve],
    clip: float | None,
    input_forget: int,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    initial_c: Array | None = None,
    peepholes: Array | None = None,
) -> Array:
    """(2 + steps, directions, batch, units): the last hidden state, the last cell, and each step's output."""
    (steps, batch, ways, _), units = gates.shape, recurrence.shape[2]
    if lengths is not None and ((lengths < 0) | (lengths > steps)).any():
        raise ValueError(f"its sequence_lens must be from 0 to {steps}")

    def clipped(x: Array) -> Array:
        return x if clip is None else np.clip(x, -clip, clip)

    states = np.zeros((2 + steps, ways, batch, units), gates.dtype)
    for way, is_backwards in enumerate(backwards):
        gate, candidate, output = curves[3 * way : 3 * way + 3]
        h, c = (states[0, way] if first is None else first[way] for first in (initial_h, initial_c))
        peep = None if peepholes is None else peepholes[way].reshape(3, units)
        for step in range(steps)[:: -1 if is_backwards else 1]:
            sums = gates[step, :, way] + h @ recurrence[way].T
            i, o, f, z = sums.reshape(batch, 4, units).transpose(1, 0, 2)
            if peep is not None:
                i, f = i + peep[0] * c, f + peep[2] * c
            i = gate(clipped(i))
            new_c = (1 - i if input_forget else gate(clipped(f))) * c + i * candidate(clipped(z))
            y = gate(clipped(o if peep is None else o + peep[1] * new_c)) * output(new_c)
            if lengths is None:
                h, c = y, new_c
            else:
                live = (step < lengths)[:, None]
                h, c, y = np.where(live, y, h), np.where(live, new_c, c), np.where(live, y, 0)
            states[2 + step, way] = y
        states[:2, way] = h, c
    if lengths is not None:
        states[:2, :, lengths == 0] = 0  # as in ONNX Runtime
    return states
