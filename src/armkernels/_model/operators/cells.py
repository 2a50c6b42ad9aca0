"""The recurrences in NumPy, for what the kernel lacks: float64, computed weights and unusual activations."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._checks.quiet import quiet
from ..._ops.recurrence import GRU, LSTM, RNN, STATES
from ..model import Array

_Curve: TypeAlias = Callable[[Array], Array]

# Each with the defaults of the alpha and beta that it takes.
CURVES: dict[str, tuple[Callable[..., Any], tuple[float, ...]]] = {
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
USUAL_CURVES = {RNN: ("tanh",), GRU: ("sigmoid", "tanh"), LSTM: ("sigmoid", "tanh", "tanh")}
BACKWARDS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}


class Cell(NamedTuple):
    """A layer's kind and attributes."""

    gates: int
    direction: str
    activations: tuple[str, ...]
    alphas: tuple[float, ...]
    betas: tuple[float, ...]
    clip: float | None
    input_forget: bool = False
    linear_before_reset: bool = False

    @property
    def curve_names(self) -> tuple[str, ...]:
        """Of all directions. An RNN may name two, though it has one direction."""
        usual = USUAL_CURVES[self.gates] * len(BACKWARDS[self.direction])
        return tuple(name.lower() for name in self.activations[: len(usual)]) or usual

    @property
    def limit(self) -> float:
        return math.inf if self.clip is None else self.clip

    def curves(self) -> Iterator[_Curve]:
        """Only a curve that takes an alpha or a beta uses one up."""
        given = iter(self.alphas), iter(self.betas)
        for name in self.curve_names:
            curve, defaults = CURVES[name]
            yield functools.partial(curve, *map(next, given, defaults))


def _advance(
    cell: Cell, curves: Sequence[_Curve], x: Array, weight: Array, terms: Array | None, h: Array, c: Array
) -> tuple[Array, Array]:
    """The next h and c, from one step's products of x."""

    def activated(curve: int, sums: Array) -> Array:
        return curves[curve](sums if cell.clip is None else np.clip(sums, -cell.clip, cell.clip))

    if cell.gates == RNN:
        return activated(0, x + h @ weight.T), c
    if cell.gates == GRU:
        n = 2 * h.shape[1]
        update, reset = np.split(activated(0, x[:, :n] + h @ weight[:n].T), 2, 1)
        if cell.linear_before_reset:
            past = reset * (h @ weight[n:].T + (0 if terms is None else terms))
        else:
            past = (reset * h) @ weight[n:].T
        return update * h + (1 - update) * activated(1, x[:, n:] + past), c
    i, o, f, z = np.split(x + h @ weight.T, LSTM, 1)
    peep = None if terms is None else np.split(terms, 3)
    if peep is not None:
        i, f = i + peep[0] * c, f + peep[2] * c
    i = activated(0, i)
    c = (1 - i if cell.input_forget else activated(0, f)) * c + i * activated(1, z)
    return activated(0, o if peep is None else o + peep[1] * c) * curves[2](c), c


@quiet
def recur(
    cell: Cell,
    products: Array,
    weight: Array,
    terms: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    initial_c: Array | None = None,
) -> Array:
    """What `Recurrence` gives."""
    (steps, batch, ways, _), units = products.shape, weight.shape[2]
    states = np.zeros((STATES + steps, batch, ways, units), products.dtype)
    curves, count = list(cell.curves()), len(USUAL_CURVES[cell.gates])
    for way, is_backwards in enumerate(BACKWARDS[cell.direction] if states.size else ()):
        h, c = ((states[0] if first is None else first)[:, way] for first in (initial_h, initial_c))
        its_curves, its_terms = curves[count * way :], None if terms is None else terms[way]
        for step in range(steps)[:: -1 if is_backwards else 1]:
            y, new_c = _advance(cell, its_curves, products[step, :, way], weight[way], its_terms, h, c)
            if lengths is None:
                h, c = y, new_c
            else:
                live = (step < lengths)[:, None]
                h, c, y = np.where(live, y, h), np.where(live, new_c, c), np.where(live, y, 0)
            states[STATES + step, :, way] = y
        states[:STATES, :, way] = h, c
    if lengths is not None:
        states[:STATES, lengths == 0] = 0  # as in ONNX Runtime
    return states
