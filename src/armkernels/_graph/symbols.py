"""What stands for an array while a function is traced, and how operations on it are recorded."""

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from .._checks.arrays import Array, Shape, Symbol
from .._ops.fallback import Numpy
from .._ops.operation import Operation
from .._weights.frozen import frozen
from .graph import Node
from .recording import Trace, current_name

_SMALL = 256  # elements: copying so few costs less than looking for an earlier copy


def needs_values(what: str) -> NoReturn:
    raise TypeError(
        f"{what} needs an array's values, which are not known while a function is traced "
        f"({current_name()}); use np.where for a choice, or do this outside the compiled function"
    )


def constant_of(value: Any) -> Node:
    """A snapshot, since the function may go on to change its own arrays."""
    array = np.asarray(value)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"a compiled function works on arrays of numbers, got {type(value).__name__}")
    return Node.constant(array.copy() if array.size < _SMALL else frozen(array, array.dtype))


class Value(Symbol):
    """A name for a node. Writing to it, as `+=` does, makes it the name of another."""

    __slots__ = "__weakref__", "_aliases", "_is_stale", "node", "trace"

    def __init__(self, node: Node, trace: Trace) -> None:
        self.node, self.trace, self._is_stale = node, trace, False
        # The values that would share its memory, itself included. An input's caller is one, for ever.
        self._aliases: list[Callable[[], object]] = (
            [weakref.ref(self)] if node.operation else [lambda: True] * 2
        )

    @property
    def shape(self) -> Shape:
        return self.node.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.node.dtype

    @property
    def ndim(self) -> int:
        return len(self.node.shape)

    @property
    def size(self) -> int:
        return math.prod(self.node.shape)

    def node_of(self, value: Any) -> Node:
        if not isinstance(value, Value):
            return constant_of(value)
        if value.trace is not self.trace or not self.trace.is_open:
            raise TypeError("a traced array was kept, and used outside the call that traced it")
        if value._is_stale:
            raise TypeError(
                "a single number was changed in place under one name, and is now read under another "
                f"({current_name()}); write a = a + b for a += b"
            )
        return value.node

    def record(self, operation: Operation, inputs: Sequence[Any], out: object = None) -> Any:
        nodes = [self.node_of(value) for value in inputs]
        shape, dtype = operation.shape(*[n.shape for n in nodes]), operation.dtype(*[n.dtype for n in nodes])
        result = type(self)(Node(operation, nodes, shape, dtype, current_name()), self.trace)
        return result if out is None else result.written_to(out)

    def as_view_of(self, base: "Value") -> Any:
        self._aliases = base._aliases
        self._aliases.append(weakref.ref(self))
        return self

    def written_to(self, out: object) -> Any:
        if not isinstance(out, Value):
            raise TypeError(
                "a compiled function can't write into an array from outside it; return the result"
            )
        if (out.shape, out.dtype) != (self.shape, self.dtype):
            raise ValueError(f"out must be {self.dtype} of shape {self.shape}, got {out.dtype} {out.shape}")
        self.node_of(out)
        if sum(alias() is not None for alias in out._aliases) > 1:
            raise TypeError(
                "a compiled function can't write into its input, or into an array that shares its memory "
                f"with another ({current_name()}); write x = x + y for x += y, and leave out `out`"
            )
        out.node = self.node
        return out

    def succeeding(self, old: "Value") -> Any:
        """The result of `old += ...`, where `old` has no axes.

        NumPy would change a 0-d array, but leave a scalar to its other names. A trace does not know which
        `old` is, so those names may not be read again.
        """
        if not self.shape:
            if self.dtype != old.dtype:
                raise TypeError(f"this makes a {old.dtype} number {self.dtype}; write a = a + b for a += b")
            self.written_to(old)
            old._is_stale = True
        return self

    def in_numpy(
        self,
        function: Callable[..., Any],
        inputs: Sequence[Any],
        origin: Any = None,
        axes: Shape | None = None,
    ) -> Any:
        """Records `function(*inputs)`. Its result's type is found by running it on zeros."""
        stand_ins = [read_only_stand_in(x) for x in inputs]
        found = probe(function, stand_ins)
        result = self.record(Numpy(function, origin or function, found.shape, found.dtype, axes), inputs)
        for x, stand_in in zip(inputs, stand_ins, strict=True):
            if isinstance(x, Value | np.ndarray) and np.may_share_memory(found, stand_in):
                return result.as_view_of(x if isinstance(x, Value) else Value(constant_of(0), self.trace))
        return result


def read_only_stand_in(x: Any) -> Any:
    """A function that writes into an argument then fails, where it would change only a snapshot."""
    if isinstance(x, Value):
        return np.broadcast_to(np.zeros((), x.dtype), x.shape)
    return np.broadcast_to(x, x.shape) if isinstance(x, np.ndarray) else x


def probe(function: Callable[..., Any], stand_ins: Sequence[Any]) -> Array:
    with np.errstate(all="ignore"):
        result = function(*stand_ins)
    if not isinstance(result, np.ndarray | np.generic):
        raise TypeError(
            f"{getattr(function, '__name__', 'a function')} can be traced only where it returns one array"
        )
    return np.asarray(result)
