"""Small arrays that are worked out from free sizes, such as a model's shapes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .size import Real, Size


class SizeArray:
    """Its elements are Python's numbers, sizes and reals. Used as NumPy's array, it pins them all."""

    __slots__ = "dtype", "elements", "shape"

    def __init__(self, elements: Sequence[Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.elements, self.shape, self.dtype = tuple(elements), shape, dtype

    @classmethod
    def of(cls, elements: Sequence[Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        """A plain array, if no element is free."""
        elements = [x.value if type(x) is Size and x.is_pinned else x for x in elements]
        if any([type(x) is Size or type(x) is Real for x in elements]):
            return cls(elements, shape, dtype)
        return np.array(elements, dtype).reshape(shape)

    @property
    def size(self) -> int:
        return len(self.elements)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __array__(self, dtype: Any = None, copy: object = None) -> NDArray[Any]:
        numbers = [int(x) if type(x) is Size else float(x) if type(x) is Real else x for x in self.elements]
        return np.array(numbers, self.dtype).reshape(self.shape).astype(dtype or self.dtype, copy=False)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)
