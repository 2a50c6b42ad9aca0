"""A weight: a constant with an identity, under which all that is made from it is kept."""

import math
import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from .._checks.arrays import Array, Shape
from .._checks.lazy import lazy
from .._core import address
from .._program import Recent
from .frozen import frozen

T = TypeVar("T")

_KEPT_FACTS = 16
_of_arrays: "weakref.WeakValueDictionary[Hashable, Weight]" = weakref.WeakValueDictionary()


class Weight:
    """Moving it the same way twice gives the same object, so programs for all shapes share packed forms."""

    def __init__(self, stored: Array, source: "Weight | None" = None) -> None:
        self.stored = stored
        self._source = source  # kept alive, since the way to this weight leads through it
        self._facts: Recent[tuple[Any]] = Recent(_KEPT_FACTS)

    @lazy
    def _forms(self) -> "weakref.WeakValueDictionary[Hashable, Any]":
        return weakref.WeakValueDictionary()

    @staticmethod
    def of(array: "Array | Weight") -> "Weight":
        """The array's present values. A traced function may make the same view anew at each trace."""
        if isinstance(array, Weight):
            return array
        array = frozen(array, array.dtype)
        return _of_arrays.setdefault((address(array), array.shape, array.strides, array.dtype), Weight(array))

    @property
    def shape(self) -> Shape:
        return self.stored.shape

    @property
    def ndim(self) -> int:
        return self.stored.ndim

    @property
    def size(self) -> int:
        return self.stored.size

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stored.dtype

    @property
    def nbytes(self) -> int:
        """Of its values."""
        return math.prod(self.shape) * self.dtype.itemsize

    def values(self) -> Array:
        return self.stored

    def form(self, key: Hashable, make: Callable[[], T]) -> T:
        """Something large that is made from it, and shared for as long as anything uses it."""
        form: T | None = self._forms.get(key)
        return self._forms.setdefault(key, make()) if form is None else form

    def fact(self, key: Hashable, find: Callable[[], T]) -> T:
        """Something small that takes a pass over it to find."""
        fact: T = (self._facts.get(key) or self._facts.put(key, (find(),)))[0]
        return fact

    def is_finite(self) -> bool:
        return self.fact("finite", lambda: bool(np.isfinite(self.values()).all()))

    def transpose(self, axes: Shape) -> "Weight":
        return self.form(("transpose", axes), lambda: self._moved(lambda array: array.transpose(axes)))

    def reshape(self, shape: Shape) -> "Weight":
        if shape == self.shape:
            return self
        return self.form(("reshape", shape), lambda: self._reshaped(self.stored.reshape(shape)))

    def contiguous(self) -> "Weight":
        if self.stored.flags.c_contiguous:
            return self
        return self.form("contiguous", lambda: self._moved(np.ascontiguousarray))

    def __getitem__(self, index: tuple[slice, ...]) -> "Weight":
        ranges = tuple(range(size)[part] for size, part in zip(self.shape, index, strict=False))
        return self.form(("slice", ranges), lambda: self._sliced(index))

    def _moved(self, move: Callable[[Array], Array]) -> "Weight":
        return Weight(move(self.stored), self)

    def _reshaped(self, stored: Array) -> "Weight":
        return Weight(stored, self)

    def _sliced(self, index: tuple[slice, ...]) -> "Weight":
        return Weight(self.stored[index], self)
