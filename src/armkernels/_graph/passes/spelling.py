"""Finds the activations, softmax and normalisation that are spelled as arithmetic.

Exporters and people put the constants in many places, so the rules compare polynomials, not trees.
"""

import math
from collections.abc import Callable
from itertools import zip_longest

import numpy as np

from ..._ops.arithmetic import Arithmetic
from ..._ops.fallback import Numpy
from ..._ops.reductions import Maximum, Mean, Normalise, Sum
from ..._weights.epilogue import OPEN
from ..graph import Node
from .patterns import close, formula_of, is_tame

Polynomial = list[float]  # lowest power first

_DEPTH = 6  # of the arithmetic that is looked through; the tanh form of GELU takes five
_EXP = Arithmetic("copy", curve="exp")
_SQRT_2_OVER_PI = math.sqrt(2 / math.pi)
# Moving a constant beyond this, or its reciprocal, would move where values overflow, vanish or are rounded.
_MODERATE = 2.0**10


def is_moderate(factor: float) -> bool:
    return 1 / _MODERATE <= abs(factor) <= _MODERATE


def _linear(node: Node, stop: Node | None = None) -> tuple[Node, float, float]:
    """As `base * a + b`, looking through arithmetic with single numbers, but not through `stop`."""
    a, b = 1.0, 0.0
    for _ in range(_DEPTH):
        formula = formula_of(node)
        if node is stop or formula not in ("add", "subtract", "multiply", "divide"):
            break
        left, right = node.inputs
        base, k = (left, right.number) if right.values is not None else (right, left.number)
        if k is None or base.shape != node.shape or (formula == "divide" and base is right):
            break
        scales = formula in ("multiply", "divide")
        if not (is_moderate(k) if scales else abs(k) <= _MODERATE):
            break
        if scales:
            a *= k if formula == "multiply" else 1 / k
        elif formula == "add" or base is left:
            b += a * k if formula == "add" else -a * k
        else:
            a, b = -a, b + a * k
        node = base
    return node, a, b


def _polynomial(node: Node, x: Node, depth: int = _DEPTH) -> Polynomial | None:
    if node is x:
        return [0, 1]
    base, a, b = _linear(node, x)
    if base is x:
        return [b, a]
    formula = formula_of(base)
    if (
        depth == 0
        or formula not in ("add", "multiply")
        or not (p := _polynomial(base.inputs[0], x, depth - 1))
    ):
        return None
    if not (q := _polynomial(base.inputs[1], x, depth - 1)):
        return None
    terms = (
        np.convolve(p, q).tolist()
        if formula == "multiply"
        else [s + t for s, t in zip_longest(p, q, fillvalue=0)]
    )
    return [a * terms[0] + b, *(a * term for term in terms[1:])]


def _scaled(node: Node, like: Node, factor: float) -> Node:
    return (
        node
        if close(factor, 1)
        else like.but(Arithmetic("multiply"), node, Node.constant(np.array(factor, np.float32)))
    )


def _gate_curve(gate: Arithmetic, a: float, b: float, u: Polynomial) -> tuple[str, float, float] | None:
    """With x * (a * gate(u(x)) + b) = height * curve(width * x): the curve, the width and the height."""
    if gate.curve == "sigmoid" and b == 0 and u[:1] == [0] and len(u) == 2 and u[1]:
        return "silu", u[1], a / u[1]
    if gate.curve == "hardsigmoid" and b == 0 and u[:1] == [0] and len(u) == 2 and u[1]:
        return "hardswish", u[1], a / u[1]
    if gate.curve == "erf" and close(a, b) and u[:1] == [0] and len(u) == 2 and u[1]:
        return "gelu", u[1] * math.sqrt(2), a * math.sqrt(2) / u[1]
    if gate.curve == "tanh" and close(a, b) and len(u) == 4 and u[0] == u[2] == 0:
        matches = close(u[1], _SQRT_2_OVER_PI) and close(u[3], 0.044715 * _SQRT_2_OVER_PI)
        return ("gelu_tanh", 1, 2 * a) if matches else None
    if gate.curve == "none" and len(u) == 2 and u[1] > 0 and math.isfinite(sum(gate.clamp)):
        low, high = ((end - u[0]) / u[1] for end in gate.clamp)  # the corners, in x
        if high > 0 and close(-low, high) and close(a * gate.clamp[0], -b):
            return "hardswish", 3 / high, (a * gate.clamp[1] + b) * high / 3
    return None


def _gated(node: Node, value: Node, gate: Node) -> Node | None:
    """SiLU, hard-swish and GELU."""
    gate, a, b = _linear(gate)
    operation = gate.operation
    if not isinstance(operation, Arithmetic) or operation.formula != "copy" or value.shape != node.shape:
        return None
    if operation.curve != "none" and operation.clamp != OPEN:
        return None
    base, scale, shift = _linear(value)
    for x, factor in [(value, 1.0), *[(base, scale)] * (shift == 0)]:
        u = _polynomial(gate.inputs[0], x)
        if u and (found := _gate_curve(operation, a, b, u)):
            curve, width, height = found
            if not (is_moderate(width) and is_moderate(height * factor)):
                return None
            return _scaled(
                node.but(Arithmetic("copy", curve=curve), _scaled(x, node, width)), node, height * factor
            )
    return None


def _called(node: Node, function: object) -> bool:
    return (
        isinstance(node.operation, Numpy)
        and node.operation.origin is function
        and node.dtype == node.inputs[0].dtype
    )


def _logistic(node: Node, numerator: Node, denominator: Node) -> Node | None:
    """n / (a + a * exp(u)) is n / a * sigmoid(-u)."""
    power, a, b = _linear(denominator)
    if power.operation != _EXP or not is_moderate(a) or not close(a, b):
        return None
    base, scale, shift = _linear(power.inputs[0])
    argument = _scaled(base, power, -scale) if shift == 0 else _scaled(power.inputs[0], power, -1)
    sigmoid = _scaled(power.but(Arithmetic("copy", curve="sigmoid"), argument), power, 1 / a)
    if numerator.number == 1 and sigmoid.shape == node.shape:
        return sigmoid
    if numerator.values is None:  # any other could be as large as the power, where the sigmoid gives 0
        return _gated(node, numerator, sigmoid)
    return node.but(Arithmetic("multiply"), numerator, sigmoid) if is_tame(numerator.values) else None


def _centred(node: Node) -> tuple[Node, tuple[int, ...]] | None:
    """Of x - mean(x): x and the axes."""
    if formula_of(node) != "subtract":
        return None
    x, mean = node.inputs
    return (x, mean.operation.axes) if isinstance(mean.operation, Mean) and mean.inputs[0] is x else None


def _normalised(node: Node, value: Node, root: Node) -> Node | None:
    """value / sqrt(mean(value ** 2) + epsilon), where the value may be x - mean(x)."""
    if not _called(root, np.sqrt) or len(node.shape) != len(value.shape):
        return None
    variance, a, epsilon = _linear(root.inputs[0])
    if a != 1 or not isinstance(variance.operation, Mean) or formula_of(variance.inputs[0]) != "multiply":
        return None
    axes, factors, centred = variance.operation.axes, variance.inputs[0].inputs, _centred(value)
    if centred and centred[1] == axes and all(_centred(factor) == centred for factor in factors):
        return node.but(Normalise(axes, epsilon), centred[0])
    is_square = factors == (value, value)
    return node.but(Normalise(axes, epsilon, centres=False), value) if is_square else None


def _normalised_by_reciprocal(node: Node, value: Node, factor: Node) -> Node | None:
    is_reciprocal = formula_of(factor) == "divide" and factor.inputs[0].number == 1
    return _normalised(node, value, factor.inputs[1]) if is_reciprocal else None


def _softmax(node: Node, powers: Node, total: Node) -> Node | None:
    """exp(x - max(x)) / sum(exp(x - max(x)))"""
    if not (powers.operation == _EXP and isinstance(total.operation, Sum) and total.inputs[0] is powers):
        return None
    if formula_of(powers.inputs[0]) != "subtract":
        return None
    x, highest = powers.inputs[0].inputs
    if not isinstance(highest.operation, Maximum) or highest.inputs[0] is not x:
        return None
    axes = {getattr(reduction.operation, "axes", None) for reduction in (total, highest)}
    return node.but(Normalise(only), x) if len(axes) == 1 and (only := axes.pop()) else None


# By the formula of a spelling's last step. Each takes that node and its two operands, in both orders unless
# it is a quotient. The second is never a constant.
_RULES: dict[str | None, tuple[Callable[[Node, Node, Node], Node | None], ...]] = {
    "divide": (_logistic, _normalised, _softmax),
    "multiply": (_gated, _normalised_by_reciprocal),
}


def recognise(node: Node) -> Node | None:
    if (formula := formula_of(node)) not in _RULES:
        return None
    orders = [node.inputs] if formula == "divide" else [node.inputs, node.inputs[::-1]]
    if any(second.values is not None for _, second in orders):
        return None
    return next(filter(None, (rule(node, *pair) for rule in _RULES[formula] for pair in orders)), None)
