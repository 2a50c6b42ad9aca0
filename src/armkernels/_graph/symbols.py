"""What stands for an array while a function is traced, and how operations on it are recorded."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from .._checks.arrays import Array, Shape, Symbol
from .._checks.quiet import quiet
from .._checks.subclasses import refuse_own_arithmetic
from .._ops.fallback import Numpy
from .._ops.operation import Operation
from .._weights.frozen import frozen
from .graph import Node
from .memory import Memory, Path, assign, follow
from .recording import Trace, current_name, refuse

_SMALL = 256  # elements: copying so few costs less than looking for an earlier copy


def needs_values(what: str) -> NoReturn:
    refuse(
        f"{what} needs an array's values, which are not known while a function is traced "
        f"({current_name()}); use np.where for a choice, or do this outside the compiled function"
    )


def constant_of(value: Any) -> Node:
    """A snapshot, since the function may go on to change its own arrays."""
    refuse_own_arithmetic(value, "a constant")
    array = np.asarray(value)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"a compiled function works on arrays of numbers, got {type(value).__name__}")
    return Node.constant(array.copy() if array.size < _SMALL else frozen(array, array.dtype))


class Value(Symbol):
    """A name for a node. Writing to it or to a view of it, as `+=` does, makes it the name of another."""

    __slots__ = "_memory", "_node", "_path", "_whole", "is_dense", "is_scalar", "trace"

    def __init__(self, node: Node, trace: Trace, *, is_writable: bool = True) -> None:
        self._node, self.trace = node, trace
        self._memory = Memory(node, is_writable=is_writable)
        self._path: Path = ()
        self._whole = node  # the memory's value when `_node` was worked out
        self.is_scalar = not node.shape  # NumPy would give a scalar, and not an array without axes
        self.is_dense = len(node.shape) < 2  # NumPy's array would be C-contiguous for certain

    @property
    def shape(self) -> Shape:
        return self._node.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._node.dtype

    @property
    def ndim(self) -> int:
        return len(self._node.shape)

    @property
    def size(self) -> int:
        return math.prod(self._node.shape)

    def node_of(self, value: Any) -> Node:
        if not isinstance(value, Value):
            return constant_of(value)
        if value.trace is not self.trace or not self.trace.is_open:
            raise TypeError("a traced array was kept, and used outside the call that traced it")
        memory = value._memory
        if not memory.is_known:
            refuse(
                "this array may share its memory with one that was written, as the layout has it "
                f"({current_name()}); reshape a .copy(), or read only the array that was written"
            )
        if value._whole is not memory.node:
            view = follow(value._path, type(self)(memory.node, self.trace))
            value._node, value._whole = view._node, memory.node
        return value._node

    def copied(self, *, is_writable: bool = True) -> Any:
        """The same values, in a C-contiguous array of their own."""
        result = type(self)(self.node_of(self), self.trace, is_writable=is_writable)
        result.is_scalar, result.is_dense = self.is_scalar, True
        return result

    def record(self, operation: Operation, inputs: Sequence[Any], out: object = None) -> Any:
        nodes = [self.node_of(value) for value in inputs]
        shape, dtype = operation.shape(*[n.shape for n in nodes]), operation.dtype(*[n.dtype for n in nodes])
        result = type(self)(Node(operation, nodes, shape, dtype, current_name()), self.trace)
        return result if out is None else result.written_to(out)

    def as_view_of(self, base: "Value", step: Callable[[Any], Any] | None = None) -> Any:
        """`step` makes the view from its base. Without one, it is a copy in some layouts."""
        self.is_scalar = self.is_dense = False
        if base.is_scalar:
            return self
        if step is None:
            self._memory = Memory(self._node, perhaps=base._memory)
        else:
            self._memory, self._path, self._whole = base._memory, (*base._path, step), base._whole
        return self

    def written_to(self, out: object) -> Any:
        if not isinstance(out, Value):
            refuse("a compiled function can't write into an array from outside it; return the result")
        if (out.shape, out.dtype) != (self.shape, self.dtype):
            raise ValueError(f"out must be {self.dtype} of shape {self.shape}, got {out.dtype} {out.shape}")
        self.node_of(out)
        memory, whole = out._memory, self.node_of(self)
        if not memory.is_writable:
            refuse(
                "a compiled function can't write into its input, or into a view of an array from outside it "
                f"({current_name()}); write x = x + y for x += y, and leave out `out`"
            )
        if out._path:
            shape, dtype = memory.node.shape, memory.node.dtype
            operation = Numpy(partial(assign, out._path), assign, shape, dtype)
            whole = Node(operation, [memory.node, whole], shape, dtype, current_name())
        memory.write(whole)
        out._node, out._whole = self._node, whole
        return out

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
        result.is_scalar = isinstance(found, np.generic)
        for x, stand_in in zip(inputs, stand_ins, strict=True):
            if isinstance(x, Value | np.ndarray) and np.may_share_memory(found, stand_in):
                outside = Value(result._node, self.trace, is_writable=False)
                outside.is_scalar = False
                return result.as_view_of(x if isinstance(x, Value) else outside)
        return result


def read_only_stand_in(x: Any) -> Any:
    """A function that writes into an argument then fails, where it would change only a snapshot."""
    if isinstance(x, Value):
        return np.broadcast_to(np.zeros((), x.dtype), x.shape)
    return np.broadcast_to(x, x.shape) if isinstance(x, np.ndarray) else x


@quiet
def probe(function: Callable[..., Any], stand_ins: Sequence[Any]) -> Array | np.generic:
    result = function(*stand_ins)
    if not isinstance(result, np.ndarray | np.generic):
        raise TypeError(
            f"{getattr(function, '__name__', 'a function')} can be traced only where it returns one array"
        )
    return result
