"""NumPy steps that belong to a node: they bear its operator's name, and their errors name it."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from numpy.typing import DTypeLike

from ... import _graph
from ..model import ModelNode, quoted
from .table import Ints, Tensor

current_node: ContextVar[ModelNode | None] = ContextVar(
    "current_node", default=None
)  # set by the interpreter


def numpy_step(
    function: Callable[..., Tensor],
    *arguments: Any,
    shape: Ints,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """`function(*arguments)`, now or whenever the network runs. See the tracer's `numpy_step`."""
    node = current_node.get()
    assert node is not None

    def step(*values: Any) -> Tensor:
        try:
            return function(*values)
        except (ArithmeticError, IndexError, TypeError, ValueError) as error:
            if current_node.get() is node:  # the interpreter is still at work, and will name it
                raise
            raise ValueError(f"node {quoted(node.name)} ({node.operator}) can't run: {error}") from error

    step.__name__ = node.operator
    return _graph.numpy_step(step, *arguments, shape=shape, dtype=dtype)
