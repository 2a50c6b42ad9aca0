"""Runs a graph with armkernels, as a user would: prepared layers, and a new array from each."""

from collections.abc import Callable
from functools import partial

import armkernels as ak
from bench.cases import Layer
from bench.graphs import Add, Array, Conv, Graph, MaxPool, Mean
from bench.meter import note

Step = Callable[..., Array]


def start(threads: int) -> None:
    ak.set_num_threads(threads)
    note("armkernels", f"{ak.__version__} ({ak.info().backend})")


def layer(spec: Layer, layout: str, algorithm: str = "auto") -> ak.Conv2d:
    (node,) = spec.graph().nodes
    assert isinstance(node, Conv)
    return _convolution(node, layout, node.activation, algorithm)


def network(graph: Graph, layout: str) -> Callable[[], Array]:
    """The returned call keeps no reference to the graph's weights."""
    steps = _steps(graph, layout)
    last_reader = {value: result for result, (_, inputs) in steps.items() for value in inputs}
    program = [
        (result, step, inputs, [value for value in inputs if last_reader[value] == result])
        for result, (step, inputs) in steps.items()
    ]
    x, output = graph.sample(layout), len(graph.nodes)

    def call() -> Array:
        values = {0: x}
        for result, step, inputs, finished in program:
            values[result] = step(*[values[value] for value in inputs])
            for value in finished:
                del values[value]
        return values[output]

    return call


def _steps(graph: Graph, layout: str) -> dict[int, tuple[Step, tuple[int, ...]]]:
    """For each value that is computed, its function and inputs. A sum is fused into its convolution."""
    sums = {node.inputs[0]: (i, node) for i, node in enumerate(graph.nodes, 1) if isinstance(node, Add)}
    steps: dict[int, tuple[Step, tuple[int, ...]]] = {}
    for i, node in enumerate(graph.nodes, 1):
        match node:
            case Conv() if i in sums:
                result, add = sums[i]
                conv = _convolution(node, layout, add.activation)
                steps[result] = partial(_with_residual, conv), (*node.inputs, add.inputs[1])
            case Conv():
                steps[i] = _convolution(node, layout, node.activation), node.inputs
            case MaxPool(kernel=kernel, stride=stride, pad=pad):
                pool = partial(ak.max_pool2d, kernel_size=kernel, stride=stride, padding=pad, layout=layout)
                steps[i] = pool, node.inputs
            case Mean():
                steps[i] = partial(ak.global_avg_pool2d, layout=layout), node.inputs
    return steps


def _convolution(node: Conv, layout: str, activation: str | None, algorithm: str = "auto") -> ak.Conv2d:
    return ak.Conv2d(
        node.weight,
        node.bias,
        stride=node.stride,
        padding=node.pad,
        groups=node.groups,
        activation=activation,
        algorithm=algorithm,
        layout=layout,
    )


def _with_residual(conv: ak.Conv2d, x: Array, residual: Array) -> Array:
    return conv(x, residual=residual)
