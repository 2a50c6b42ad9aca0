"""What a node builds from its weights is built once, and serves every later trace."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from ..._checks.arrays import FLOAT32
from ..._ops.operation import Operation, Prepared, apply
from ..._program import Recent
from ..._weights.frozen import frozen
from ..._weights.weight import Weight
from .table import Tensor

T = TypeVar("T")

# The input at which an operator takes a quantised weight as it is. Anywhere else it is given floats.
_TAKES_WEIGHT = {
    **dict.fromkeys(("Conv", "ConvTranspose", "Gemm", "MatMul"), 1),
    **dict.fromkeys(("Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"), 0),
    **dict.fromkeys(("Gather", "Shape", "Size", "Slice", "Split"), 0),
}
_KEPT_PROGRAMS = 4  # of a node that runs on arrays

# What the running node built or used at its last run, and at this one. The rest is dropped.
_built: ContextVar[tuple[dict[Hashable, Any], dict[Hashable, Any]]] = ContextVar("built")


def keeping_weights(operator: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """One node's function, with a memory for `once`."""
    kept: dict[Hashable, Any] = {}
    position = _TAKES_WEIGHT.get(operator)

    def run(*inputs: Tensor, **bodies: Any) -> Any:
        nonlocal kept
        used: dict[Hashable, Any] = {}
        token = _built.set((kept, used))
        try:
            given = (
                x if not isinstance(x, Weight) or (i == position and x.size) else as_array(x)
                for i, x in enumerate(inputs)
            )
            return function(*given, **bodies)
        finally:
            _built.reset(token)
            kept = used

    return run


def once(build: Callable[..., T], *arguments: Any) -> T:
    """`build(*arguments)`, or what it gave this node last time. Arrays reach it as `Weight`s.

    No argument may be a size of the node's input.
    """
    given = [Weight.of(np.asarray(x)) if isinstance(x, np.ndarray | np.generic) else x for x in arguments]
    key, (kept, used) = (build, *given), _built.get(({}, {}))
    result: T = kept[key] if key in kept else build(*given)
    used[key] = result
    return result


def as_array(x: Tensor) -> Tensor:
    """A quantised weight's floats, which all shapes share. Anything else stays as it is."""
    return once(_floats, x) if isinstance(x, Weight) else x


def _floats(weight: Weight) -> Tensor:
    return frozen(weight.values(), FLOAT32)


def as_function(operation: Operation) -> Callable[..., Tensor]:
    """It has programs of its own, so that its packed weights go when the model does."""
    programs: Recent[Prepared] = Recent(_KEPT_PROGRAMS)
    return lambda *inputs: apply(operation, {f"x{i}": x for i, x in enumerate(inputs)}, None, programs)
