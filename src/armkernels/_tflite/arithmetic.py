"""Arithmetic, activations and reductions"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._model.model import DTYPES, working_dtype
from .graph import NCHW, Call, translates

_FUSING = {"ADD": "Add", "SUB": "Sub", "MUL": "Mul", "DIV": "Div"}
_POINTWISE = {
    **{name.upper(): name for name in ("Abs", "Ceil", "Cos", "Elu", "Equal", "Exp", "Floor", "Greater")},
    **{name.upper(): name for name in ("Less", "Log", "Neg", "Pow", "Relu", "Round", "Sign", "Sin")},
    **{"SQRT": "Sqrt", "TANH": "Tanh", "LOGISTIC": "Sigmoid", "HARD_SWISH": "HardSwish", "PRELU": "PRelu"},
    **{"ADD_N": "Sum", "MAXIMUM": "Max", "MINIMUM": "Min", "SELECT_V2": "Where", "FLOOR_MOD": "Mod"},
    **{"GREATER_EQUAL": "GreaterOrEqual", "LESS_EQUAL": "LessOrEqual", "BITWISE_XOR": "BitwiseXor"},
    **{"LOGICAL_AND": "And", "LOGICAL_NOT": "Not", "LOGICAL_OR": "Or"},
}
_REDUCTIONS = {
    **{"MEAN": "ReduceMean", "SUM": "ReduceSum", "REDUCE_PROD": "ReduceProd", "REDUCE_MAX": "ReduceMax"},
    **{"REDUCE_MIN": "ReduceMin", "REDUCE_ANY": "ReduceMax", "REDUCE_ALL": "ReduceMin"},
}


def cast(call: Call, x: str, dtype: np.dtype[Any]) -> str:
    numbers = [number for number, one in DTYPES.items() if one == dtype]
    if not numbers:
        raise ValueError(f"it can't give {dtype}")
    return call.node("Cast", x, to=numbers[0])


def _square(call: Call, x: str) -> str:
    return call.node("Mul", x, x)


def _clamp(low: float, high: float) -> Callable[[Call, str], str]:
    return lambda call, x: call.node("Clip", x, np.float32(low), np.float32(high))


def _is_real(call: Call) -> bool:
    return call.result.dtype.kind == "f" or call.result.is_quantised


def _floor_div(call: Call, a: str, b: str) -> str:
    if _is_real(call):
        return call.node("Floor", call.node("Div", a, b))
    return call.node("Div", call.node("Sub", a, call.node("Mod", a, b)), b)


_FORMULAS: dict[str, Callable[..., str]] = {
    "FLOOR_DIV": _floor_div,
    "GELU": lambda call, x: call.node("Gelu", x, approximate="tanh" if call.options("?")[0] else "none"),
    "LEAKY_RELU": lambda call, x: call.node("LeakyRelu", x, alpha=call.options("f")[0]),
    "NOT_EQUAL": lambda call, a, b: call.node("Not", call.node("Equal", a, b)),
    "QUANTIZE": lambda call, x: x,
    "RELU6": _clamp(0, 6),
    "RELU_0_TO_1": _clamp(0, 1),
    "RELU_N1_TO_1": _clamp(-1, 1),
    "RIGHT_SHIFT": lambda call, a, b: call.node("BitShift", a, b, direction="RIGHT"),
    "RSQRT": lambda call, x: call.node("Reciprocal", call.node("Sqrt", x)),
    "SQUARE": _square,
    "SQUARED_DIFFERENCE": lambda call, a, b: _square(call, call.node("Sub", a, b)),
}


@translates(*_FUSING, *_POINTWISE, *_FORMULAS)
def pointwise(call: Call) -> None:
    name, order = call.operator.name, call.shared_order(call.positions)
    inputs = [call.real(position, order) for position in call.positions]
    if name in _FORMULAS:
        y = _FORMULAS[name](call, *inputs)
    else:
        y = call.node(_FUSING.get(name) or _POINTWISE[name], *inputs)
    call.give(y, order, call.options("b")[0] if name in _FUSING else 0)


@translates("DEQUANTIZE", "DENSIFY")
def expand_weights(call: Call) -> None:
    if call.is_constant(0):
        call.graph.copy(call.index(0), call.output(), is_real=call.operator.name == "DEQUANTIZE")
    else:
        order = call.shared_order([0])
        call.give(call.real(0, order), order)


@translates("SELECT")
def select(call: Call) -> None:
    condition, rank = call.stored(0), len(call.tensor(1).shape)
    if len(call.tensor(0).shape) == 1 and rank > 1:  # it picks rows
        condition = call.node("Unsqueeze", condition, range(1, rank))
    call.give(call.node("Where", condition, call.real(1), call.real(2)))


@translates("CAST")
def convert(call: Call) -> None:
    order = call.shared_order([0])
    x = _part(call, 0) if call.tensor(0).type == "complex64" else call.stored(0, order)
    if call.tensor(0).type in ("uint8", "int8") and call.result.type == "float32":  # this way has a kernel
        call.give_stored(call.node("DequantizeLinear", x, np.float32(1)), order=order)
    else:
        call.give_stored(cast(call, x, call.result.dtype), order=order)


@translates(*_REDUCTIONS)
def reduce(call: Call) -> None:
    (keeps_axes,), operator = call.options("?"), _REDUCTIONS[call.operator.name]
    if not call.is_constant(1):
        computed = call.node("Reshape", call.stored(1), [-1])
        call.give(
            call.node(operator, call.real(0), computed, keepdims=int(keeps_axes), noop_with_empty_axes=1)
        )
        return
    rank = len(call.tensor(0).shape)
    axes = sorted({axis + rank if axis < 0 else axis for axis in call.ints(1)})
    order = call.shared_order([0]) if keeps_axes or axes == [1, 2] else None
    axes = [NCHW.index(axis) for axis in axes] if order else axes
    # Quantised before it is squeezed, an average stays in integers.
    y = call.quantised(call.node(operator, call.real(0, order), axes, noop_with_empty_axes=1), order)
    if keeps_axes or not axes:
        call.give_stored(y, order=order)
    else:
        call.give_stored(call.node("Squeeze", y, axes))


@translates("ARG_MAX", "ARG_MIN")
def arg_extreme(call: Call) -> None:
    operator = "ArgMax" if call.operator.name == "ARG_MAX" else "ArgMin"
    y = call.node(operator, call.stored(0), axis=call.ints(1)[0], keepdims=0)
    call.give_stored(cast(call, y, call.result.dtype))


@translates("TOPK_V2")
def top_k(call: Call) -> None:
    values, indices = call.nodes(2, "TopK", call.stored(0), call.stored(1))
    call.give_stored(values, cast(call, indices, call.graph.tensors[call.output(1)].dtype))


@translates("CUMSUM")
def cumulative_sum(call: Call) -> None:
    exclusive, reverse = map(int, call.options("??"))
    call.give(call.node("CumSum", call.real(0), call.stored(1), exclusive=exclusive, reverse=reverse))


@translates("RFFT2D")
def real_fourier_transform(call: Call) -> None:
    """Its complex values may be reshaped, transposed and sliced, and must end as real ones."""
    (height, width), x = call.ints(1), call.node("Unsqueeze", call.real(0), [-1])
    y = call.node("DFT", x, width, -2, onesided=1)
    if height != 1 or call.tensor(0).shape_signature[-2:-1] != (1,):
        y = call.node("DFT", y, height, -3)
    call.give_stored(y)


def _part(call: Call, which: int) -> str:
    return call.node("Gather", call.graph.read(call.index(0)), which, axis=-1)


@translates("REAL", "IMAG", "COMPLEX_ABS")
def from_complex(call: Call) -> None:
    if call.tensor(0).type != "complex64":
        raise ValueError(f"its input must be complex64, got {call.tensor(0).type}")
    if call.operator.name == "COMPLEX_ABS":
        call.give(call.node("Sqrt", call.node("Add", *(_square(call, _part(call, i)) for i in (0, 1)))))
    else:
        call.give(_part(call, int(call.operator.name == "IMAG")))


@translates("ZEROS_LIKE")
def zeros_like(call: Call) -> None:
    zero = np.zeros((), working_dtype(call.result.dtype))
    call.give_stored(call.node("Expand", zero, call.node("Shape", call.stored(0))))
