"""What stands for an array while a function is traced, and how operations on it are recorded."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from .._checks.arrays import Array, Shape, Symbol
from .._checks.quiet import quiet
from .._checks.subclasses import refuse_own_arithmetic
from .._ops.fallback import Numpy
from .._ops.moves import Broadcast
from .._ops.operation import Operation
from .._sizes import Size, SizeArray, holds_sizes
from .._weights.frozen import frozen
from .graph import Node
from .memory import Memory, Path, Way, assign, follow
from .recording import Trace, current_name, refuse

_SMALL = 256  # elements: copying so few costs less than looking for an earlier copy
_LARGE = 2**16  # elements: a constant that repeats itself is not written out beyond this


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


def node_of_untraced(value: Any) -> Node:
    """Free sizes become an array at each call."""
    if type(value) is SizeArray or (type(value) is Size and holds_sizes(value)):
        return node_of_sizes(value, value.dtype if type(value) is SizeArray else np.dtype(int))
    if type(value) is np.ndarray and value.size > _LARGE and 0 in value.strides:
        once = constant_of(value[tuple([slice(None if stride else 1) for stride in value.strides])])
        if once.shape != value.shape:
            return Node(Broadcast(value.shape), [once], value.shape, value.dtype, current_name())
    return constant_of(pinned(value) if type(value) is Size else value)


def node_of_sizes(sizes: Any, dtype: np.dtype[Any]) -> Node:
    shape = sizes.shape if type(sizes) is SizeArray else ()
    operation = Numpy(np.asarray, np.asarray, shape, dtype, arguments=(sizes, dtype))
    return Node(operation, (), shape, dtype, current_name())


def pinned(value: Any) -> Any:
    """With plain numbers for its free sizes, which later calls must then repeat."""
    kind = type(value)
    if kind is slice:
        return slice(*pinned((value.start, value.stop, value.step)))
    if kind is tuple or kind is list:
        return kind(map(pinned, value))
    return int(value) if kind is Size else np.asarray(value) if kind is SizeArray else value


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
            return node_of_untraced(value)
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

    def as_view_of(self, base: "Value", way: Way | None = None) -> Any:
        """`way` makes the view from its base. Without one, it is a copy in some layouts."""
        self.is_scalar = self.is_dense = False
        if base.is_scalar:
            return self
        if way is None:
            self._memory = Memory(self._node, perhaps=base._memory)
        else:
            self._memory, self._path, self._whole = base._memory, (*base._path, way), base._whole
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
            operation = Numpy(assign, assign, shape, dtype, arguments=(out._path,))
            whole = Node(operation, [memory.node, whole], shape, dtype, current_name())
        memory.write(whole)
        out._node, out._whole = self._node, whole
        return out

    def step(
        self,
        function: Callable[..., Any],
        inputs: Sequence[Any],
        shape: Shape,
        dtype: np.dtype[Any],
        arguments: tuple[Any, ...] = (),
        origin: Any = None,
    ) -> Any:
        """Records `function(*inputs, *arguments)`, whose result's type is known by rule."""
        return self.record(Numpy(function, origin or function, shape, dtype, arguments=arguments), inputs)

    def in_numpy(self, function: Callable[..., Any], inputs: Sequence[Any], origin: Any = None) -> Any:
        """For a function without a rule: it is run on zeros, which pins its inputs' sizes."""
        stand_ins = [read_only_stand_in(x) for x in inputs]
        try:
            found = probe(function, stand_ins)
        except (ValueError, ZeroDivisionError) as error:
            if "read-only" in str(error):
                refuse(f"a function that writes into its argument can't be traced ({current_name()})")
            stand_ins = [read_only_stand_in(x, 1) for x in inputs]  # an average's weights can't all be 0
            found = probe(function, stand_ins)
        result = self.step(function, inputs, found.shape, found.dtype, origin=origin)
        result.is_scalar = isinstance(found, np.generic)
        for x, zeros in zip(inputs, stand_ins, strict=True):
            if isinstance(x, Value | np.ndarray) and np.may_share_memory(found, zeros):
                outside = Value(result._node, self.trace, is_writable=False)
                outside.is_scalar = False
                return result.as_view_of(x if isinstance(x, Value) else outside)
        return result


def stand_in(x: Any, rank: int | None = None) -> Any:
    """One element, which NumPy promotes as it would `x`."""
    if isinstance(x, Value) or (isinstance(x, np.ndarray) and x.ndim):
        return np.zeros((1,) * (x.ndim if rank is None else rank), x.dtype)
    return x


def read_only_stand_in(x: Any, fill: int = 0) -> Any:
    """A function that writes into an argument then fails, where it would change only a snapshot."""
    if isinstance(x, Value):
        return np.broadcast_to(np.full((), fill, x.dtype), x.shape)
    return np.broadcast_to(x, x.shape) if isinstance(x, np.ndarray) else x


@quiet
def probe(function: Callable[..., Any], stand_ins: Sequence[Any]) -> Array | np.generic:
    result = function(*stand_ins)
    if not isinstance(result, np.ndarray | np.generic):
        raise TypeError(
            f"{getattr(function, '__name__', 'a function')} can be traced only where it returns one array"
        )
    return result
