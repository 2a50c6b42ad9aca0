"""Recurrent layers"""

from collections.abc import Callable, Sequence

import numpy as np

from .graph import Call, translates

_TANH = 4  # of ActivationFunctionType
_INPUT, _FORGET, _CELL, _OUTPUT = range(4)  # the gates, in the file's order
_PEEPHOLES = {_INPUT: 8, _FORGET: 9, _OUTPUT: 10}
_WEIGHTS, _RECURRENCES, _BIASES, _PROJECTION = 0, 4, 11, 15  # from the start of a direction's 17 inputs
_NORM_EPSILON = 1e-8


def _keep(call: Call, position: int, value: str) -> None:
    """A state's last value is its variable's next."""
    tensor = call.tensor(position)
    if not tensor.is_variable or tensor.is_quantised:
        raise ValueError(f"its input {position} must be a variable of floats")
    call.builder.assign(id(tensor), tensor, value)


def _scanned(
    call: Call, step: Callable[..., list[str]], states: Sequence[str], inputs: Sequence[str], backwards: int
) -> tuple[str, ...]:
    """The last states, and the outputs. Time is the first axis."""
    return call.nodes(
        len(states) + 1,
        "Scan",
        *states,
        *inputs,
        body=call.builder.subgraph(len(states) + len(inputs), step),
        num_scan_inputs=len(inputs),
        scan_input_directions=(backwards,) * len(inputs),
        scan_output_directions=(backwards,),
        output_types=((0,),) * (len(states) + 1),
    )


def _clipped(call: Call, x: str, limit: float) -> str:
    return call.node("Clip", x, np.float32(-limit), np.float32(limit)) if limit > 0 else x


def _lstm(call: Call, x: str, first: int, state: int, norms: int | None = None, backwards: int = 0) -> str:
    """One direction. The integers are the positions of its first weight, state and layer norm."""
    activation, cell_clip, projection_clip = call.options("bff")
    if call.tensor(0).is_quantised:
        raise ValueError("it is supported with floating-point activations only")
    given = {i: call.real(first + i) for i in range(17) if call.has(first + i)}
    gates = range(_INPUT if _WEIGHTS in given else _FORGET, 4)  # without the first, it is 1 - forget
    if missing := {start + gate for start in (_WEIGHTS, _RECURRENCES, _BIASES) for gate in gates} - {*given}:
        raise ValueError(f"it lacks its input {first + min(missing)}")
    factors = {gate: call.real(norms + gate) for gate in gates if norms and call.has(norms + gate)}
    if 0 < len(factors) < len(gates):
        raise ValueError("it must have a layer norm for each gate, or none")
    states = [call.real(state + i) for i in (0, 1)]

    if activation == _TANH and len(given) == 12 and len(gates) == 4 and not factors and cell_clip <= 0:
        weights, recurrences, biases = (
            call.node("Concat", *(given[start + g] for g in (_INPUT, _OUTPUT, _FORGET, _CELL)), axis=0)
            for start in (_WEIGHTS, _RECURRENCES, _BIASES)
        )
        biases = call.node("Pad", biases, [0, 4 * call.shape(first, 2)[0]])
        w, r, b, h, c = (call.node("Unsqueeze", t, [0]) for t in (weights, recurrences, biases, *states))
        y, h, c = call.nodes(3, "LSTM", x, w, r, b, "", h, c, direction="reverse" if backwards else "forward")
        y = call.node("Squeeze", y, [1])
    else:  # ONNX's LSTM has no projection or norms, and can't clip its cell

        def step(h: str, c: str, *from_input: str) -> list[str]:
            def total(gate: int, cell: str) -> str:
                y = call.node("Gemm", h, given[_RECURRENCES + gate], from_input[gates.index(gate)], transB=1)
                if _PEEPHOLES.get(gate) in given:
                    y = call.node("Add", y, call.node("Mul", cell, given[_PEEPHOLES[gate]]))
                if gate in factors:
                    y = call.node("LayerNormalization", y, factors[gate], epsilon=_NORM_EPSILON)
                return call.node("Add", y, given[_BIASES + gate])

            forget = call.node("Sigmoid", total(_FORGET, c))
            if _INPUT in gates:
                admit = call.node("Sigmoid", total(_INPUT, c))
            else:
                admit = call.node("Sub", np.float32(1), forget)
            new = call.node("Mul", admit, call.activated(total(_CELL, c), activation))
            c = _clipped(call, call.node("Add", call.node("Mul", forget, c), new), cell_clip)
            y = call.node("Mul", call.node("Sigmoid", total(_OUTPUT, c)), call.activated(c, activation))
            if _PROJECTION in given:
                y = call.node("Gemm", y, given[_PROJECTION], given.get(_PROJECTION + 1, ""), transB=1)
                y = _clipped(call, y, projection_clip)
            return [y, c, y]

        products = [call.node("Gemm", x, given[_WEIGHTS + gate], transB=1) for gate in gates]
        h, c, y = _scanned(call, step, states, products, backwards)
    _keep(call, state, h)
    _keep(call, state + 1, c)
    return y


def _swapped(call: Call, x: str, is_time_major: bool) -> str:
    return x if is_time_major else call.node("Transpose", x, perm=(1, 0, 2))


@translates("UNIDIRECTIONAL_SEQUENCE_LSTM")
def sequence_lstm(call: Call) -> None:
    """With floating-point activations. Its states are variables."""
    is_time_major, _, is_diagonal = call.options("bff???")[3:]
    if is_diagonal:
        raise ValueError("diagonal recurrent weights are not supported")
    y = _lstm(call, _swapped(call, call.real(0), is_time_major), 1, 18, 20)
    call.give(_swapped(call, y, is_time_major))


@translates("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(call: Call) -> None:
    """With floating-point activations, and no auxiliary input."""
    merges, is_time_major = call.options("bff??", ones=(4,))[3:]
    if call.has(39):
        raise ValueError("an auxiliary input is not supported")
    x = _swapped(call, call.real(0), is_time_major)
    both = [_swapped(call, _lstm(call, x, 1 + 17 * i, 35 + 2 * i, None, i), is_time_major) for i in (0, 1)]
    call.give_stored(*([call.node("Concat", *both, axis=2)] if merges else both))


@translates("UNIDIRECTIONAL_SEQUENCE_RNN")
def sequence_rnn(call: Call) -> None:
    is_time_major, activation = call.options("?b")
    x, weights, recurrence, bias, state = map(call.real, range(5))

    def step(h: str, from_input: str) -> list[str]:
        return [call.activated(call.node("Gemm", h, recurrence, from_input, transB=1), activation)] * 2

    products = call.node("Gemm", _swapped(call, x, is_time_major), weights, bias, transB=1)
    h, y = _scanned(call, step, [state], [products], 0)
    _keep(call, 4, h)
    call.give(_swapped(call, y, is_time_major))
