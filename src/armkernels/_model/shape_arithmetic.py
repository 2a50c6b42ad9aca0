"""A file's arithmetic on shapes, where some sizes are free. It goes on the tape, and makes no step."""

import operator
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from .._sizes import SizeArray, derive
from .model import DTYPES, Array, ModelNode
from .operators import Tensor, current_node
from .operators.common import elements

SMALL = 64  # elements

# Operators that only move elements, and the inputs that they take them from.
_MOVES = {
    **dict.fromkeys(("Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split"), slice(1)),
    **dict.fromkeys(("Squeeze", "Transpose", "Unsqueeze"), slice(1)),
    "Concat": slice(None),
    "Where": slice(1, None),
}
# Their results may be large, however small their inputs are.
_ENLARGING = (
    *("Expand", "MaxUnpool", "OneHot", "Pad", "Resize", "Tile", "Upsample"),
    *("SequenceConstruct", "SplitToSequence"),
)


def _quotient(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": _quotient,
    "Neg": operator.neg,
    "Equal": operator.eq,
    "Greater": operator.gt,
    "Less": operator.lt,
    "GreaterOrEqual": operator.ge,
    "LessOrEqual": operator.le,
}
_WIDE_INTEGERS = np.dtype(np.int32), np.dtype(np.int64)
_NO_OVERFLOW = 2**31


def _moved(function: Callable[..., Any], arguments: list[Tensor], sources: range) -> tuple[Tensor, ...]:
    """The operator shows where each element goes by moving their numbers."""
    pool: list[Any] = []
    numbered = list(arguments)
    for i in sources:
        numbered[i] = np.arange(len(pool), len(pool) + arguments[i].size).reshape(arguments[i].shape)
        pool += elements(arguments[i])
    results, dtype = function(*numbered), arguments[sources[0]].dtype
    return tuple(
        SizeArray.of([pool[i] for i in np.ravel(numbers).tolist()], np.shape(numbers), dtype)
        for numbers in (results if isinstance(results, tuple) else [results])
    )


def _exactly(function: Callable[..., Any], arguments: list[Tensor], dtype: np.dtype[Any]) -> Tensor:
    """In Python's integers, which keeps equal sizes recognisable. None if NumPy's might wrap round."""
    grids = np.broadcast_arrays(*[np.arange(x.size).reshape(x.shape) for x in arguments])
    terms = [
        [elements(x)[i] for i in grid.ravel().tolist()] for x, grid in zip(arguments, grids, strict=True)
    ]
    if function is _quotient and 0 in terms[1]:
        return None
    results = list(map(function, *terms))
    if results and type(results[0]) is bool:
        return np.array(results).reshape(grids[0].shape)
    fits = all([-_NO_OVERFLOW <= x < _NO_OVERFLOW for x in results])
    return SizeArray.of(results, grids[0].shape, dtype) if fits else None


class _Plainly:
    """A node's function, of plain arrays. Nodes that do the same are equal, and share a tape's entry."""

    def __init__(self, node: ModelNode, function: Callable[..., Any]) -> None:
        self._node, self._function = node, function
        plain = not any(isinstance(value, np.ndarray) for value in node.attributes.values())
        self._key: Hashable = (node.operator, len(node.outputs), repr(node.attributes)) if plain else id(node)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Plainly) and self._key == other._key

    def __call__(self, *arrays: Array | None) -> tuple[Array, ...]:
        token = current_node.set(self._node)
        try:
            results = self._function(*arrays)
        finally:
            current_node.reset(token)
        return tuple(map(np.asarray, results if isinstance(results, tuple) else [results]))


def on_sizes(
    node: ModelNode, function: Callable[..., Any], arguments: list[Tensor]
) -> tuple[Tensor, ...] | None:
    """The node's results, unless it needs a step."""
    if node.operator == "CastLike":
        arguments = [arguments[0], np.zeros((), arguments[1].dtype)]
    given = [x for x in arguments if x is not None]
    if not all([type(x) in (SizeArray, np.ndarray) and x.size <= SMALL for x in given]):
        return None
    sized = {i for i, x in enumerate(arguments) if type(x) is SizeArray}
    sources = range(len(arguments))[_MOVES.get(node.operator, slice(0))]
    if sources and sized.issubset(sources) and len({arguments[i].dtype for i in sources}) == 1:
        return (
            None
            if node.operator == "Expand" and np.prod(arguments[1]) > SMALL
            else _moved(function, arguments, sources)
        )

    exact, dtype = _ON_INTEGERS.get(node.operator), given[0].dtype
    if dtype in _WIDE_INTEGERS and all([x.dtype == dtype for x in given]):
        if node.operator == "Cast" and DTYPES[node.attributes["to"]] in _WIDE_INTEGERS:
            exact, dtype = operator.pos, DTYPES[node.attributes["to"]]
        if exact and (result := _exactly(exact, given, dtype)) is not None:
            return (result,)
    return None if node.operator in _ENLARGING else derive(_Plainly(node, function), *arguments)
