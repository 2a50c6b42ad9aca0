"""Runs nodes, on arrays or on traced arrays."""

from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._graph import is_traced, lifted, step_name
from .._sizes import SizeArray
from .model import MAX_ELEMENTS, ModelNode, check_size, printable, quoted
from .operators import Operator, Tensor, current_node, find
from .operators.weights import keeping_weights
from .shape_arithmetic import on_sizes


class Bound(NamedTuple):
    """A node with its operator looked up and its attributes bound, so that tracing has little to do."""

    node: ModelNode
    operator: Operator
    function: Callable[..., Any]
    step_name: str

    @classmethod
    def of(cls, node: ModelNode, opset: int) -> "Bound":
        operator = find(node.operator, opset)
        return cls(node, operator, keeping_weights(node.operator, operator.bind(node)), printable(node.name))

    def needs_values(self, values: Mapping[str, Tensor]) -> bool:
        """Whether it wants to know an input that is traced."""
        inputs = self.node.inputs
        return any([is_traced(values.get(inputs[i])) for i in self.operator.known if i < len(inputs)])


def run(nodes: Iterable[Bound], values: MutableMapping[str, Tensor]) -> None:
    """Add each node's results to `values`."""
    for bound in nodes:
        store(bound.node, evaluate(bound, values), values)


def store(node: ModelNode, results: Sequence[Tensor], values: MutableMapping[str, Tensor]) -> None:
    """An operator may give optional results that this node leaves out."""
    values.update(zip(node.outputs, results, strict=False))


def evaluate(bound: Bound, values: Mapping[str, Tensor], **bodies: Any) -> tuple[Tensor, ...]:
    node = bound.node
    arguments = [values[name] if name else None for name in node.inputs]
    node_token, name_token = current_node.set(node), step_name.set(bound.step_name)
    try:
        results = _results(bound, arguments, bodies)
        return tuple(map(_checked, results if isinstance(results, tuple) else (results,)))
    except (ArithmeticError, IndexError, TypeError, ValueError) as error:
        reason = "".join(map(printable, str(error)))  # NumPy may quote an attribute
        raise ValueError(f"{_failure(node, arguments)}: {reason}") from error
    except MemoryError as error:
        raise MemoryError(f"{_failure(node, arguments)}: {error}") from None
    finally:
        current_node.reset(node_token)
        step_name.reset(name_token)


def _results(bound: Bound, arguments: list[Tensor], bodies: dict[str, Any]) -> Any:
    node, operator = bound.node, bound.operator
    sized = [i for i, x in enumerate(arguments) if type(x) is SizeArray]
    if sized and operator.reads_values:
        is_sized_by_them = not set(sized).isdisjoint(operator.known)
        if operator.folds and not is_sized_by_them and (results := on_sizes(node, bound.function, arguments)):
            return results
        # What comes from a free size is an operand at run time, and so is a constant that it cuts or spreads.
        for i in {*sized, *[0] * is_sized_by_them}.difference(operator.known):
            arguments = [*arguments[:i], _lifted(arguments[i]), *arguments[i + 1 :]]
    return bound.function(*arguments, **bodies)


def _lifted(x: Tensor) -> Tensor:
    return x if type(x) is list or x is None else lifted(x)


def _checked(result: Tensor) -> Tensor:
    if type(result) is not list and result.size > MAX_ELEMENTS:
        check_size(result.shape)
    return np.asarray(result) if isinstance(result, np.generic) else result


def _failure(node: ModelNode, arguments: list[Tensor]) -> str:
    shown = [
        f"a sequence of {len(x)}" if type(x) is list else f"{x.dtype} {x.shape}"
        for x in arguments[:8]
        if x is not None
    ]
    return f"node {quoted(node.name)} ({node.operator}) can't run on {', '.join(shown) or 'its attributes'}"
