"""The right answers, from float64 NumPy alone, and the check against them."""

from collections.abc import Iterator

import numpy as np

from bench.graphs import Add, Array, Conv, Graph, MaxPool, Mean

TOLERANCE = 1e-3  # of the largest output: ten times float32 Winograd's error on the deepest layers


def evaluate(graph: Graph) -> Array:
    """The graph's output for its sample, in NCHW."""
    values: list[Array] = [graph.sample()[0].astype(np.float64)]
    for node in graph.nodes:
        x = values[node.inputs[0]]
        match node:
            case Conv():
                y = _conv(x, node)
            case Add():
                y = x + values[node.inputs[1]]
            case MaxPool():
                y = np.max(list(_taps(x, node, -np.inf)), axis=0)
            case Mean():
                y = x.mean((1, 2), keepdims=True)
        values.append(y.clip(0, 6 if node.activation == "relu6" else None) if node.activation else y)
    return np.asarray(values[-1][None], np.float32)


def check(who: str, case: str, got: Array, want: Array) -> None:
    if got.shape != want.shape:
        raise SystemExit(f"{who} is wrong on {case}: shape {got.shape}, expected {want.shape}")
    error, bound = np.abs(got - want).max(), TOLERANCE * np.abs(want).max()
    if not error <= bound:  # NaN fails too
        raise SystemExit(f"{who} is wrong on {case}: error {error:.3g}, allowed {bound:.3g}")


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
