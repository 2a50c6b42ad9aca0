"""Runs nodes, on arrays or on traced arrays."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from .._graph import named
from .model import MAX_ELEMENTS, Node, check_size, printable, quoted
from .operators import Operator, Tensor, current_node, find
from .operators.weights import keeping_weights


class Call(NamedTuple):
    """A node with its operator looked up and its attributes bound, so that tracing has little to do."""

    node: Node
    operator: Operator
    function: Callable[..., Any]
    step_name: str

    @classmethod
    def of(cls, node: Node, opset: int) -> "Call":
        operator = find(node.operator, opset)
        return cls(node, operator, keeping_weights(node.operator, operator.bind(node)), printable(node.name))


def run(calls: Iterable[Call], values: dict[str, Tensor]) -> None:
    """Add each call's results to `values`."""
    with np.errstate(all="ignore"):  # infinities and NaNs are results like any other
        for node, _, function, step_name in calls:
            arguments = [values[name] if name else None for name in node.inputs]
            token = current_node.set(node)
            try:
                with named(step_name):
                    results = function(*arguments)
                # An operator may give optional results that this node leaves out.
                for name, result in zip(
                    node.outputs, results if isinstance(results, tuple) else (results,), strict=False
                ):
                    if result.size > MAX_ELEMENTS:
                        check_size(result.shape)
                    values[name] = np.asarray(result) if isinstance(result, np.generic) else result
            except (ArithmeticError, IndexError, TypeError, ValueError) as error:
                raise ValueError(f"{_failure(node, arguments)}: {error}") from error
            except MemoryError as error:
                raise MemoryError(f"{_failure(node, arguments)}: {error}") from None
            finally:
                current_node.reset(token)


def _failure(node: Node, arguments: list[Tensor]) -> str:
    shown = [f"{x.dtype} {x.shape}" for x in arguments[:8] if x is not None]
    return f"node {quoted(node.name)} ({node.operator}) can't run on {', '.join(shown) or 'its attributes'}"
