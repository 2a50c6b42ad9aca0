"""The public matrix products."""

import numpy as np
from numpy.typing import ArrayLike

from .._checks.arrays import Floats, floats, refuse_overlap
from .._weights.epilogue import ActivationSpec, parse_activation, plain_activation
from .layer import Layer
from .operation import apply
from .products import Dense, Product


class Linear(Layer):
    """A prepared fully connected layer: `activation(x @ weight.T + bias)`.

    Parameters
    ----------
    weight : (out, in)
    bias : (out,), optional

    Examples
    --------
    >>> import armkernels as ak
    >>> ak.Linear([[1, 2], [3, 4]], [0, -100], activation="relu")([1, 10])
    array([21.,  0.], dtype=float32)
    """

    __module__ = "armkernels"  # the name that pickles keep

    def __init__(
        self, weight: ArrayLike, bias: ArrayLike | None = None, *, activation: ActivationSpec = None
    ) -> None:
        super().__init__(weight, bias, ("out", "in"))
        outputs = len(self._weight)
        self._operation = Dense.of(
            self._weight, self._bias_for(outputs), parse_activation(activation, outputs)
        )
        self._arguments = {"activation": plain_activation(activation)}

    def __call__(self, x: ArrayLike, *, out: Floats | None = None) -> Floats:
        """Apply the layer to `x` of shape (..., in)."""
        return self._run(x, None, out)


def matmul(a: ArrayLike, b: ArrayLike, *, out: Floats | None = None) -> Floats:
    """Multiply (..., M, K) by (..., K, N), broadcasting as NumPy does. For a fixed `b`, `Linear` is faster.

    >>> import armkernels as ak
    >>> ak.matmul([[1, 2]], [[3], [4]])
    array([[11.]], dtype=float32)
    """
    inputs = {"a": floats(a, "a"), "b": floats(b, "b")}
    for name, array in inputs.items():
        if isinstance(array, np.ndarray) and min(array.strides, default=0) < 0:
            refuse_overlap(out, name, array)
            inputs[name] = array.copy()
    result: Floats = apply(Product(), inputs, out)
    return result
