"""The right answers, from float64 NumPy alone, and the check against them."""

from collections.abc import Callable, Iterator

import numpy as np

from bench.workloads.graphs import Add, Array, Concat, Conv, Gate, Graph, MaxPool, Mean, Node, Slice, Upsample

Ranges = list[tuple[float, float]]  # the least and the most of each value

# Of the largest output. float32's is ten times Winograd's error on the deepest layers; the others only
# catch a wrong answer.
TOLERANCES = {"float32": 1e-3, "float16": 0.05, "int8": 0.3}
LEAST_SCALE = 0.01  # a detector finds nothing in noise, and its scores are then all rounding error

_ACTIVATIONS: dict[str | None, Callable[[Array], Array]] = {
    None: lambda x: x,
    "relu": lambda x: x.clip(0, None),
    "relu6": lambda x: x.clip(0, 6),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
}


def evaluate(graph: Graph) -> Array:
    """The graph's output for its sample, in NCHW."""
    return np.asarray(_values(graph)[-1][None], np.float32)


def ranges(graph: Graph) -> Ranges:
    """For the graph's sample. Each holds zero, as a quantised value's must."""
    return [(min(float(value.min()), 0), max(float(value.max()), 0)) for value in _values(graph)]


def check(who: str, case: str, got: Array, want: Array, precision: str = "float32") -> None:
    if got.shape != want.shape:
        raise SystemExit(f"{who} is wrong on {case}: shape {got.shape}, expected {want.shape}")
    want = want.astype(np.float64)
    error = np.abs(got - want).max(initial=0)
    bound = TOLERANCES[precision] * np.abs(want).max(initial=LEAST_SCALE)
    if not error <= bound:  # NaN fails too
        raise SystemExit(f"{who} is wrong on {case}: error {error:.3g}, allowed {bound:.3g}")


def _values(graph: Graph) -> list[Array]:
    values: list[Array] = [graph.sample()[0].astype(np.float64)]
    for node in graph.nodes:
        values.append(_ACTIVATIONS[node.activation](_operate(node, [values[i] for i in node.inputs])))
    return values


def _operate(node: Node, inputs: list[Array]) -> Array:
    x = inputs[0]
    match node:
        case Conv():
            y = _conv(x, node)
        case Add():
            y = x + inputs[1]
        case Gate():
            y = x * inputs[1]
        case MaxPool():
            y = np.max(list(_taps(x, node, -np.inf)), axis=0)
        case Mean():
            y = x.mean((1, 2), keepdims=True)
        case Concat():
            y = np.concatenate(inputs)
        case Slice():
            y = x[node.start : node.stop]
        case Upsample():
            y = x.repeat(2, 1).repeat(2, 2)
    return y


def _conv(x: Array, node: Conv) -> Array:
    filters, per_group = node.weight.shape[:2]
    weight = node.weight.reshape(node.groups, -1, per_group, node.kernel**2)
    y = node.bias[:, None, None].astype(np.float64)
    for i, tap in enumerate(_taps(x, node, 0)):
        product = weight[..., i].astype(np.float64) @ tap.reshape(node.groups, per_group, -1)
        y = y + product.reshape(filters, *tap.shape[1:])
    return y


def _taps(x: Array, window: Conv | MaxPool, border: float) -> Iterator[Array]:
    """For each place in the window, row by row, the pixel that every output reads there."""
    _, height, width = x.shape
    padded = np.pad(x, [(0, 0), (window.pad,) * 2, (window.pad,) * 2], constant_values=border)
    for i, j in np.ndindex(window.kernel, window.kernel):
        yield padded[:, i : i + height : window.stride, j : j + width : window.stride]
