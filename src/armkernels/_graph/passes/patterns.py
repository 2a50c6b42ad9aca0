"""Questions that rules ask about nodes."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._checks.arrays import FLOAT32, Floats
from ..._ops.arithmetic import Arithmetic
from ..._ops.fallback import Numpy
from ..._ops.moves import Concatenate, Rearrangement
from ..._ops.pad import Pad
from ..._ops.pooling import Pool
from ..._ops.resize import Resize
from ..graph import Node

# A factor outside this range could overflow or vanish in a place where it didn't before.
_SMALLEST, _LARGEST = 2.0**-30, 2.0**30
_LARGEST_SHIFT = 2.0**10  # a larger one may be there to round, or to cancel exactly


def formula_of(node: Node) -> str | None:
    """That of arithmetic with no activation after it."""
    operation = node.operation
    return operation.formula if isinstance(operation, Arithmetic) and operation.is_bare else None


def origin_of(node: Node) -> object:
    """The function of a NumPy step."""
    return node.operation.origin if isinstance(node.operation, Numpy) else None


def is_square(node: Node) -> bool:
    """Whether it is arithmetic that starts by multiplying a value by itself."""
    multiplies = isinstance(node.operation, Arithmetic) and node.operation.formula.startswith("multiply")
    return multiplies and node.inputs[0] is node.inputs[1]


def is_exact(node: Node) -> bool:
    """Whether it only moves values, or picks among them."""
    operation = node.operation
    return (
        isinstance(operation, Rearrangement | Concatenate)
        or (isinstance(operation, Pad) and (operation.border != "constant" or not any(operation.fill)))
        or (isinstance(operation, Pool) and operation.kind == "max")
        or (isinstance(operation, Resize) and not operation.bilinear)
    )


def close(a: float, b: float) -> bool:
    """As two spellings of one constant are, after a few roundings to float32."""
    return math.isclose(a, b, rel_tol=4e-7, abs_tol=0)


def is_tame(factors: Floats) -> bool:
    sizes = np.abs(factors)
    return bool(sizes.max() <= _LARGEST and sizes.min(initial=1, where=sizes != 0) >= _SMALLEST)


def has_subnormal(values: ArrayLike) -> bool:
    """On armv7 only arithmetic of its own keeps such a constant. A layer would take it for 0."""
    sizes = np.abs(np.asarray(values))
    return bool(((sizes > 0) & (sizes < 2.0**-126)).any())


class Affine(NamedTuple):
    """`x * scales + shifts`, with constants that broadcast to the shape of `x`."""

    x: Node
    scales: Floats
    shifts: Floats


_ONE, _ZERO = np.ones((), FLOAT32), np.zeros((), FLOAT32)


def as_affine(node: Node, formula: str | None) -> Affine | None:
    """Of arithmetic by `formula`, whatever activation follows it."""
    if len(node.inputs) < 2:
        return None
    a, b, *c = node.inputs
    x, k = (a, b.values) if b.values is not None else (b, a.values)
    if k is None or x.values is not None or x.shape != node.shape:
        return None
    if formula == "multiply":
        affine = Affine(x, k, _ZERO)
    elif formula == "add":
        affine = Affine(x, _ONE, k)
    elif formula == "subtract":
        affine = Affine(x, _ONE, -k) if x is a else Affine(x, -_ONE, k)
    elif formula == "divide" and x is a and k.all() and is_tame(k):
        affine = Affine(x, np.reciprocal(k), _ZERO)
    elif formula == "multiply_add" and c[0].values is not None:
        affine = Affine(x, k, c[0].values)
    else:
        return None
    return affine if is_tame(affine.scales) and np.abs(affine.shifts).max() <= _LARGEST_SHIFT else None


def per_channel(values: Floats, shape: tuple[int, ...], axis: int) -> Floats | None:
    """A constant's value for each position along one axis of `shape`, if it varies along no other."""
    along = axis - (len(shape) - values.ndim)
    if values.size == 1:
        return np.full(shape[axis], values.item(), FLOAT32)
    return values.reshape(-1) if along >= 0 and values.shape[along] == values.size else None
