"""NumPy steps that belong to a node: they bear its operator's name, and their errors name it."""

from collections.abc import Callable
from contextvars import ContextVar

from ... import _graph
from ..model import Array, Node, quoted
from .table import Tensor

current_node: ContextVar[Node | None] = ContextVar("current_node", default=None)  # set by the interpreter


def numpy_step(function: Callable[..., Tensor], *arrays: Tensor) -> Tensor:
    """`function(*arrays)`, now or whenever the network runs. Its result's shape must not depend on values."""
    node = current_node.get()
    assert node is not None

    def step(*values: Array) -> Tensor:
        try:
            return function(*values)
        except ValueError as error:
            if current_node.get() is node:  # the interpreter is still at work, and will name it
                raise
            raise ValueError(f"node {quoted(node.name)} ({node.operator}) can't run: {error}") from error

    step.__name__ = node.operator
    return _graph.numpy_step(step, *arrays)
