"""Matrix products"""

import functools
import math
from collections.abc import Callable

import numpy as np

from ..._graph import is_traced
from ..._ops import products
from ..._weights.weight import Weight
from .common import cast, fits_into, same_dtype
from .steps import numpy_step
from .sums import LONG_SUM, summing
from .table import Tensor, operator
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
        return products.matmul(a, b)  # NumPy's sums drift where it has no tuned BLAS
    return a @ b


def _dense(weight: Weight) -> Callable[[Tensor], Tensor]:
    return as_function(products.Dense.of(weight.transpose((1, 0)), np.zeros(weight.shape[1], np.float32)))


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
    return numpy_step(summing(contract, _terms(equation, operands)), *operands)


def _terms(equation: str, operands: tuple[Tensor, ...]) -> int:
    """How many products make each result."""
    given, arrow, kept = equation.partition("->")
    sizes: dict[str, int] = {}
    for labels, x in zip(given.split(","), operands, strict=False):
        first, _, last = labels.partition("...")
        for label, size in *zip(first, x.shape, strict=False), *zip(last[::-1], x.shape[::-1], strict=False):
            sizes[label] = max(size, sizes.get(label, 0))
    summed = (label for label in sizes if (label not in kept if arrow else given.count(label) > 1))
    return math.prod(sizes[label] for label in summed)
