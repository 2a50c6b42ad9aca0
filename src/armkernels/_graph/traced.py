"""The array that a traced function sees: NumPy's operators, methods and protocols."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .functions import call_function, call_in_numpy
from .graph import Graph, Node
from .indexing import get_item, set_item
from .recording import Trace
from .symbols import Value, constant_of, needs_values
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


class Traced(Value, NDArrayOperatorsMixin):
    __hash__ = None  # type: ignore[assignment]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "at" or ufunc.nout > 1:
            kind = ".at writes in place" if method == "at" else " has several results"
            raise TypeError(f"np.{ufunc.__name__}{kind}, so it can't be traced")
        (out,) = options.pop("out", (None,))
        traced = next((x for x in inputs if isinstance(x, Value)), None)
        if method == "reduce" and ufunc in _REDUCTIONS:
            result = _REDUCTIONS[ufunc](*inputs, **{"axis": 0} | options)
        elif method == "__call__" and "where" in options:
            raise TypeError(f"np.{ufunc.__name__} can't be traced with `where`; use np.where")
        elif method != "__call__" or traced is None:
            result = call_in_numpy(self, getattr(ufunc, method), inputs, options)
        else:
            result = call_ufunc(traced, ufunc, inputs, options)
        if out is None:
            return result
        if out is traced and out is inputs[0] and not out.shape:
            return result.succeeding(out)
        if result.dtype != out.dtype and not np.can_cast(result.dtype, out.dtype, "same_kind"):
            raise TypeError(
                f"np.{ufunc.__name__} gives {result.dtype}, which can't be written into {out.dtype}"
            )
        return result.astype(out.dtype).written_to(out)

    def __array_function__(
        self, function: Callable[..., Any], _: object, arguments: Any, options: Any
    ) -> Any:
        return call_function(self, function, arguments, options)

    __getitem__, __setitem__ = get_item, set_item
    __array__ = _refusal("np.asarray, or use as weights,")
    __bool__ = _refusal("a condition")
    __float__ = __int__ = __index__ = __complex__ = __round__ = item = tolist = _refusal("a Python number")
    __contains__ = nonzero = tobytes = _refusal("this")

    all, any, argmax, argmin, argsort = map(_method, (np.all, np.any, np.argmax, np.argmin, np.argsort))
    max, min, mean, std, var, sum, prod = map(
        _method, (np.max, np.min, np.mean, np.std, np.var, np.sum, np.prod)
    )
    clip, copy, cumsum, dot, round = map(_method, (np.clip, np.copy, np.cumsum, np.dot, np.round))
    ravel, repeat, squeeze, swapaxes, take = map(
        _method, (np.ravel, np.repeat, np.squeeze, np.swapaxes, np.take)
    )

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        return call_function(self, np.reshape, (self, _spread(shape)), {"order": order})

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

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def __copy__(self, _: object = None) -> Any:
        return self.copy()

    __deepcopy__ = __copy__

    def astype(self, dtype: Any, *, copy: bool = True) -> Any:
        if np.dtype(dtype) == self.dtype:
            return self.copy() if copy else self
        return self.in_numpy(lambda values: values.astype(dtype), [self], np.ndarray.astype)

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


def numpy_step(function: Callable[..., Any], *arrays: Any) -> Any:
    """`function(*arrays)`, as one step if some are traced. Its result's shape must not depend on values."""
    traced = next((x for x in arrays if isinstance(x, Value)), None)
    return function(*arrays) if traced is None else traced.in_numpy(function, arrays)


def trace(function: Callable[..., Any], inputs: Sequence[Node]) -> tuple[Graph, bool]:
    """The graph of `function(*inputs)`, and whether it returns a tuple."""
    ongoing = Trace()
    try:
        returned = function(*[Traced(node, ongoing) for node in inputs])
        several = isinstance(returned, tuple | list)
        results = returned if several else [returned]
        for result in results:
            if not isinstance(result, Value | np.ndarray | np.generic):
                raise TypeError(f"a compiled function must return arrays, got {type(result).__name__}")
        anchor = Value(constant_of(0), ongoing)
        return Graph(inputs, [anchor.node_of(result) for result in results]), several
    finally:
        ongoing.is_open = False
