"""What the later steps of a graph ask of each value, beyond being finite."""

import enum
from collections import defaultdict

from ..._ops.arithmetic import Arithmetic
from ..._ops.fallback import Numpy
from ..._ops.filtering import Filtering
from ..._ops.reductions import Mean, Normalise, Sum
from ..graph import Graph, Node
from .patterns import is_square
from .ranges import Range, Ranges, before_curve

_NEAR_ZERO = 2.0**-11  # one rounding of a half near 1

# The curves and ufuncs that are finite near any argument at which they are finite.
_WITHOUT_POLES = """
    none sigmoid tanh silu hardswish hardsigmoid gelu gelu_tanh erf prelu exp exp2 expm1
    absolute fabs negative positive sign copysign floor ceil rint trunc square cbrt sin cos arctan arctan2
    sinh cosh arcsinh hypot logaddexp add subtract multiply maximum minimum fmax fmin
    equal not_equal less less_equal greater greater_equal isnan isinf isfinite signbit
    logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor invert
""".split()  # noqa: SIM905


class Need(enum.IntEnum):
    NOTHING = 0
    SMALL_VALUES = 1  # they must not vanish on their way from a layer, as a sigmoid's do in halves
    DIGITS = 2  # it may pass close to a pole, which the layer's own rounding could then hit


def _of_argument(function: str, x: Range) -> Need:
    if function in _WITHOUT_POLES or (function == "sqrt" and x.low >= 0):
        return Need.NOTHING
    clearance = {"divide": x.least, "log": x.low, "log1p": x.low + 1}.get(function, 0)
    return Need.SMALL_VALUES if clearance >= _NEAR_ZERO else Need.DIGITS


def _of_operands(node: Node, ranges: Ranges) -> Need:
    operation = node.operation
    if isinstance(operation, Arithmetic):
        return _of_argument(operation.curve, before_curve(node, ranges))
    if isinstance(operation, Numpy) and operation.is_pointwise:
        return max(_of_argument(operation.name, ranges[x]) for x in node.inputs)
    return Need.DIGITS if isinstance(operation, Normalise) and operation.epsilon == 0 else Need.NOTHING


def _cannot_cancel(node: Node) -> bool:
    """No rounding of the operand takes a softmax or a sum of squares to zero."""
    if node.operation and node.operation.name == "softmax":
        return True
    return isinstance(node.operation, Mean | Sum) and is_square(node.inputs[0])


def needs(graph: Graph, ranges: Ranges) -> dict[Node, Need]:
    """A need passes back from a quotient, a logarithm or the like, as far as the layers before it."""
    found = defaultdict[Node, Need](lambda: Need.NOTHING)
    for node in reversed(graph.nodes):
        operation, operands = node.operation, node.inputs
        need = min(found[node], Need.SMALL_VALUES) if _cannot_cancel(node) else found[node]
        if isinstance(operation, Filtering):
            operands = operands[1:]
            if operation.epilogue.curve not in _WITHOUT_POLES:
                found[node] = need = Need.DIGITS
        need = max(need, _of_operands(node, ranges))
        for x in operands:
            found[x] = max(found[x], need)
        if isinstance(operation, Arithmetic) and operation.formula == "divide":
            divisor = operands[1]
            found[divisor] = max(found[divisor], _of_argument("divide", ranges[divisor]))
    return found
