"""Matrix products"""

import functools

import numpy as np

from .common import cast, fits_into, same_dtype
from .steps import numpy_step
from .table import Tensor, operator


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    same_dtype(a, b)
    return a @ b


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
    y = matmul(a, b.transpose(1, 0) if transB else b)
    if alpha != 1:
        y = y * alpha
    if c is not None and beta != 0:
        y = y + fits_into(c if beta == 1 else c * np.float32(beta), y.shape)
    return cast(y, a.dtype)


@operator("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    """Runs in NumPy."""
    same_dtype(*operands)
    return numpy_step(functools.partial(np.einsum, equation.replace(" ", ""), optimize=True), *operands)
