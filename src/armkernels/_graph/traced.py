"""The array that a traced function sees: NumPy's operators, methods and protocols."""

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .._checks.arrays import Shape
from .._checks.subclasses import refuse_own_arithmetic
from .._sizes import Size, SizeArray, holds_sizes, present
from .calls import call_flat
from .functions import call_function
from .graph import Graph, Node
from .indexing import get_item, set_item
from .nesting import ARRAY, SCALAR, Form, leaves, put_together
from .numpy_calls import call_in_numpy
from .recording import current_name, current_trace, recording, refuse
from .symbols import Value, needs_values, node_of_untraced
from .ufuncs import call_ufunc

_REDUCTIONS: dict[Any, Callable[..., Any]] = {
    np.add: np.sum,
    np.maximum: np.max,
    np.minimum: np.min,
    np.multiply: np.prod,
}


def _method(function: Any) -> Callable[..., Any]:
    return lambda self, *arguments, **options: function(self, *arguments, **options)


def _refusal(what: str) -> Callable[..., NoReturn]:
    return lambda *_, **__: needs_values(what)


def _spread(arguments: tuple[Any, ...]) -> Any:
    """Methods take both `(2, 3)` and `((2, 3),)`."""
    return (
        arguments[0] if len(arguments) == 1 and not isinstance(arguments[0], int | np.integer) else arguments
    )


def _check_operands(operands: Any) -> None:
    for operand in operands:
        if isinstance(operand, list | tuple):
            _check_operands(operand)
        elif not isinstance(operand, Value | type | Size | SizeArray):
            refuse_own_arithmetic(operand, "an operand")


def _cast(values: Any, dtype: np.dtype[Any]) -> Any:
    return values.astype(dtype)


def _is_our_own(frame: FrameType) -> bool:
    return bool(frame.f_globals.get("__name__", "").startswith("armkernels."))


class Traced(Value, NDArrayOperatorsMixin):
    __hash__ = None  # type: ignore[assignment]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` and `np.isscalar` see. Our own code has to tell it from a real array."""
        if _is_our_own(sys._getframe(1)):
            return Traced
        return self.dtype.type if self.is_scalar else np.ndarray

    def __getattr__(self, name: str) -> NoReturn:
        """An `AttributeError` would tell `hasattr` that an array lacks it."""
        if not name.startswith("_") and hasattr(np.ndarray, name) and not _is_our_own(sys._getframe(1)):
            refuse(f"an array's `{name}` can't be traced ({current_name()})")
        raise AttributeError(f"a traced array has no attribute {name!r}")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        _check_operands(inputs)
        if method == "at" or ufunc.nout > 1:
            kind = ".at writes in place" if method == "at" else " has several results"
            refuse(f"np.{ufunc.__name__}{kind}, so it can't be traced")
        (out,) = options.pop("out", (None,))
        traced = next((x for x in inputs if isinstance(x, Value)), None)
        if method == "reduce" and ufunc in _REDUCTIONS:
            result = _REDUCTIONS[ufunc](*inputs, **{"axis": 0} | options)
        elif method == "__call__" and "where" in options:
            refuse(f"np.{ufunc.__name__} can't be traced with `where`; use np.where")
        elif method != "__call__" or traced is None:
            result = call_in_numpy(self, getattr(ufunc, method), inputs, options)
        else:
            result = call_ufunc(traced, ufunc, inputs, options)
        if out is None:
            return result
        if out is traced and out is inputs[0] and out.is_scalar:
            return result  # `+=` makes a new scalar, and leaves the old one to its other names
        if result.dtype != out.dtype and not np.can_cast(result.dtype, out.dtype, "same_kind"):
            raise TypeError(
                f"np.{ufunc.__name__} gives {result.dtype}, which can't be written into {out.dtype}"
            )
        return result.astype(out.dtype).written_to(out)

    def __array_function__(
        self, function: Callable[..., Any], _: object, arguments: Any, options: Any
    ) -> Any:
        _check_operands([arguments, *options.values()])
        return call_function(self, function, arguments, options)

    __getitem__, __setitem__ = get_item, set_item
    __array__ = _refusal("np.asarray, use as weights, or an index into a constant (see ak.embedding)")
    __bool__ = _refusal("a condition")
    __float__ = __int__ = __index__ = __complex__ = __round__ = item = tolist = _refusal("a Python number")
    __contains__ = nonzero = tobytes = _refusal("this")

    all, any, argmax, argmin, argsort = map(_method, (np.all, np.any, np.argmax, np.argmin, np.argsort))
    max, min, mean, std, var, sum, prod = map(
        _method, (np.max, np.min, np.mean, np.std, np.var, np.sum, np.prod)
    )
    clip, cumsum, dot, round = map(_method, (np.clip, np.cumsum, np.dot, np.round))
    ravel, repeat, squeeze, swapaxes, take = map(
        _method, (np.ravel, np.repeat, np.squeeze, np.swapaxes, np.take)
    )

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return call_function(self, np.reshape, (self, _spread(shape)), options)

    def transpose(self, *axes: Any) -> Any:
        return call_function(self, np.transpose, (self, _spread(axes) if axes else None), {})

    @property
    def T(self) -> Any:
        return self.transpose()

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def copy(self, order: str = "C") -> Any:
        result = self.copied()
        result.is_dense = order == "C" or self.ndim < 2
        return result

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def __copy__(self, _: object = None) -> Any:
        return self.copy("K")

    __deepcopy__ = __copy__

    def astype(self, dtype: Any, order: str = "K", casting: Any = "unsafe", *, copy: bool = True) -> Any:
        if not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(f"Cannot cast {self.dtype} to {np.dtype(dtype)} by the rule {casting!r}")
        if np.dtype(dtype) == self.dtype:
            if not copy and order != "K":
                refuse(f"whether astype copies for order {order!r} depends on the layout ({current_name()})")
            return self.copy(order) if copy else self
        result = self.step(_cast, [self], self.shape, np.dtype(dtype), (np.dtype(dtype),), np.ndarray.astype)
        result.is_scalar = self.is_scalar
        return result

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of an array without axes")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"<traced {self.dtype} array of shape {self.shape}>"


def is_traced(value: object) -> bool:
    return isinstance(value, Value)


def lifted(array: Any) -> Any:
    """A constant or sizes as a traced array, during a trace. What is done with it then runs at each call."""
    ongoing = current_trace()
    return array if ongoing is None or isinstance(array, Value) else Traced(node_of_untraced(array), ongoing)


def numpy_step(function: Callable[..., Any], *arguments: Any, shape: Shape, dtype: Any = None) -> Any:
    """`function(*arguments)`, as one step if an array is traced or a size is free.

    The arrays come first. Free sizes in what follows reach the function as each call's own numbers, and it
    must keep none itself. `shape` and `dtype` are the result's; the latter defaults to the first array's.
    """
    arrays = list(itertools.takewhile(lambda x: isinstance(x, Value | np.ndarray | np.generic), arguments))
    rest = arguments[len(arrays) :]
    traced = next((x for x in arrays if isinstance(x, Value)), None)
    if traced is None and not holds_sizes((rest, shape)):
        return function(*arrays, *present(rest))
    traced = lifted(0) if traced is None else traced
    dtype = arrays[0].dtype if dtype is None else np.dtype(dtype)
    return traced.step(function, arrays, tuple(shape), dtype, rest)


@contextlib.contextmanager
def tracing(inputs: Sequence[Node]) -> Iterator[list[Any]]:
    """Gives the inputs as traced arrays."""
    with recording() as ongoing:
        yield [Traced(node, ongoing, is_writable=False) for node in inputs]


def graph_of(inputs: Sequence[Node], results: Sequence[Any]) -> Graph:
    anchor = lifted(0)
    return Graph(inputs, [anchor.node_of(result) for result in results])


def trace(function: Callable[..., Any], arguments: Form | None, inputs: Sequence[Node]) -> tuple[Graph, Form]:
    """The function's graph, and the form of its results."""
    with tracing(inputs) as values:
        for value, leaf in zip(
            values, leaves(arguments) if arguments else [ARRAY] * len(inputs), strict=True
        ):
            value.is_scalar, value.is_dense = leaf is SCALAR, False
        results, form = call_flat(function, arguments, values)
        return graph_of(inputs, results), form


def trace_inside(function: Callable[..., Any], arguments: Form | None, inputs: Sequence[Any]) -> Any:
    """A network's call as part of another's trace. It still leaves its inputs alone, and gives new arrays."""
    given = [x.copied(is_writable=False) if isinstance(x, Value) else x.copy() for x in inputs]
    results, form = call_flat(function, arguments, given)
    copies = [x.copied() if isinstance(x, Value) else np.array(x, order="C", subok=True) for x in results]
    for x in copies:
        if isinstance(x, Value):
            x.is_scalar = False
    return put_together(form, iter(copies))
