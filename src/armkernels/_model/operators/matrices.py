"""Matrix products"""

import functools
import math
from collections.abc import Callable

import numpy as np

from ..._graph import is_traced
from ..._ops import linear, products
from ..._weights.weight import Weight
from .common import cast, fits_into, same_dtype
from .steps import numpy_step
from .sums import LONG_SUM, summing
from .table import Ints, Tensor, operator
from .weights import as_array, as_function, once


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    same_dtype(a, b)
    is_weight = isinstance(b, np.ndarray | Weight) and b.ndim == 2 and b.size
    if is_weight and is_traced(a) and a.dtype == np.float32:
        products.Product().shape(a.shape, b.shape)  # for its error
        return once(_dense, b)(a)
    b = as_array(b)
    is_long = a.dtype == np.float32 and a.ndim and a.shape[-1] > LONG_SUM
    if is_long and not (is_traced(a) or is_traced(b)):
        return linear.matmul(a, b)  # NumPy's sums drift where it has no tuned BLAS
    return a @ b


def dense_of(weight: Weight) -> products.Dense:
    return products.Dense.of(weight.transpose((1, 0)), np.zeros(weight.shape[1], np.float32))


def _dense(weight: Weight) -> Callable[[Tensor], Tensor]:
    return as_function(dense_of(weight))


@operator("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    if b.ndim != 2:
        raise ValueError("its second operand must be a matrix")
    if transA and a.ndim > 1:
        a = a.transpose((*range(a.ndim - 2), a.ndim - 1, a.ndim - 2))
    y = matmul(a, b.transpose((1, 0)) if transB else b)
    if alpha != 1:
        y = y * alpha
    if c is not None and beta != 0:
        y = y + fits_into(c if beta == 1 else c * np.float32(beta), y.shape)
    return cast(y, a.dtype)


@operator("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    """Runs in NumPy."""
    same_dtype(*operands)
    equation = equation.replace(" ", "")
    contract = functools.partial(np.einsum, equation, optimize=True)
    # NumPy checks the equation, on one element of each operand.
    np.einsum(equation, *(np.zeros((1,) * x.ndim) for x in operands))
    shape, terms = _contraction(equation, operands)
    return numpy_step(summing(contract, terms), *operands, shape=shape, dtype=operands[0].dtype)


def _contraction(equation: str, operands: tuple[Tensor, ...]) -> tuple[Ints, int]:
    """The result's shape, and how many products make each of its values."""
    given, arrow, kept = equation.partition("->")
    sizes: dict[str | int, int] = {}  # the axes of an ellipsis are labelled -1, -2... from its end
    for labels, x in zip(given.split(","), operands, strict=True):
        for label, size in zip(_labels(labels, x.ndim - len(labels) + 3), x.shape, strict=True):
            known = sizes.setdefault(label, size)
            if known is not size and known != size:
                if 1 not in (known, size):
                    raise ValueError(f"its equation gives one axis the sizes {known} and {size}")
                sizes[label] = known * size
    if not arrow:
        kept = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    result = _labels(kept, sum(isinstance(label, int) for label in sizes))
    summed = (size for label, size in sizes.items() if label not in result)
    return tuple(sizes[label] for label in result), math.prod(summed)


def _labels(term: str, ellipsis_axes: int) -> list[str | int]:
    first, ellipsis, last = term.partition("...")
    return [*first, *range(-ellipsis_axes if ellipsis else 0, 0), *last]
