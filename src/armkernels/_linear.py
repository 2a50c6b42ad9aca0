"""Matrix products."""

import functools
import itertools
import math

from numpy.typing import ArrayLike

from . import _core
from ._activations import IDENTITY, ActivationSpec, parse_activation, plain_activation
from ._arrays import Floats, Shape, deliver, dense, destination, floats, refuse_overlap
from ._filters import Filters, Step
from ._geometry import Images, Slide
from ._layer import Layer
from ._planner import Machine, Problem, plan_matmul, this_machine
from ._runtime import get_num_threads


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
        parsed = parse_activation(activation, len(self._weight))
        self._filters = Filters(self._weight[:, :, None, None], self._bias, 1, parsed)
        self._arguments = {"activation": plain_activation(activation)}

    def __call__(self, x: ArrayLike, *, out: Floats | None = None) -> Floats:
        """Apply the layer to `x` of shape (..., in)."""
        return self._run(x, None, out)

    def _steps(self, shape: Shape, machine: Machine) -> tuple[Shape, list[Step]]:
        outputs, inputs = self._weight.shape
        if shape[-1:] != (inputs,):
            raise ValueError(f"x must have shape (..., {inputs}), got {shape}")
        rows = math.prod(shape[:-1])
        source, out = (Images.dense(1, channels, 1, rows, True) for channels in (inputs, outputs))
        steps = (
            self._filters.steps(Problem(source, out, Slide(1), Slide(1)), "direct", machine) if rows else []
        )
        return (*shape[:-1], outputs), steps


def matmul(a: ArrayLike, b: ArrayLike, *, out: Floats | None = None) -> Floats:
    """Multiply (..., M, K) by (..., K, N), broadcasting as NumPy does. For a fixed `b`, `Linear` is faster.

    >>> import armkernels as ak
    >>> ak.matmul([[1, 2]], [[3], [4]])
    array([[11.]], dtype=float32)
    """
    a, b = floats(a, "a"), floats(b, "b")
    shape, plan = _plan_product(a.shape, b.shape, get_num_threads())
    result = destination(out, shape)
    refuse_overlap(out, "a", a)
    refuse_overlap(out, "b", b)
    if plan is None:
        result.fill(0)
    else:
        plan.run(dense(b), dense(a), None, IDENTITY, None, result)
    return deliver(result, out)


@functools.lru_cache(maxsize=256)
def _plan_product(a: Shape, b: Shape, threads: int) -> tuple[Shape, _core.MatmulPlan | None]:
    """The result's shape, and a plan unless there is nothing to multiply."""
    if not a or not b or a[-1] != b[-2:][0]:
        raise ValueError(f"a and b must have shapes (..., M, K) and (..., K, N), got {a} and {b}")
    pairs = list(itertools.zip_longest(a[-3::-1], b[-3::-1], fillvalue=1))[::-1]
    if any(m != n and 1 not in (m, n) for m, n in pairs):
        raise ValueError(f"the batch axes of a and b must broadcast, got shapes {a} and {b}")
    batch = [n if m == 1 else m for m, n in pairs]
    shape = (*batch, *a[-2:-1], *b[1:][-1:])  # a vector gives no axis
    rows, depth, columns = math.prod(a[-2:-1]), a[-1], math.prod(b[1:][-1:])
    if depth == 0 or 0 in shape:
        return shape, None

    def strides(own: Shape, matrix: int) -> list[int]:
        own = (1,) * (len(batch) - len(own)) + own
        return [0 if size == 1 else math.prod(own[axis + 1 :]) * matrix for axis, size in enumerate(own)]

    axes = list(zip(batch, strides(a[:-2], rows * depth), strides(b[:-2], depth * columns), strict=True))
    while axes and axes[-1][2] == 0:  # matrices that meet the same b are one tall matrix
        rows *= axes.pop()[0]
    return shape, plan_matmul(
        rows, depth, Images.dense(1, depth, 1, columns, False), axes, this_machine(threads)
    )
