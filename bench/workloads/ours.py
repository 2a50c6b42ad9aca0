"""A graph as a user would write it: a function of armkernels' prepared layers and NumPy."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import armkernels as ak
from bench.meter import note
from bench.workloads.cases import Layer
from bench.workloads.graphs import Add, Array, Concat, Conv, Gate, Graph, MaxPool, Mean, Node, Slice, Upsample

Function = Callable[..., Any]
Steps = dict[int, tuple[Function, tuple[int, ...]]]  # for each value that is computed: how, and from which


def start(threads: int) -> None:
    ak.set_num_threads(threads)
    note("armkernels", f"{ak.__version__} ({ak.info().backend})")


def layer(spec: Layer, layout: str, algorithm: str = "auto") -> ak.Conv2d:
    (node,) = spec.graph().nodes
    assert isinstance(node, Conv)
    return _convolution(node, layout, node.activation, algorithm)


def layer_by_layer(graph: Graph, layout: str) -> Function:
    """The function takes any size of image, and keeps no reference to the graph's weights."""
    steps = steps_of(graph, layout)
    last_reader = {value: result for result, (_, inputs) in steps.items() for value in inputs}
    program = [
        (result, step, inputs, {value for value in inputs if last_reader[value] == result})
        for result, (step, inputs) in steps.items()
    ]
    output = len(graph.nodes)

    def network(x: Array) -> Array:
        values = {0: x}
        for result, step, inputs, finished in program:
            values[result] = step(*[values[value] for value in inputs])
            for value in finished:
                del values[value]
        return values[output]

    return network


def compiled(graph: Graph, precision: str = "float32") -> ak.Network:
    return ak.compile(layer_by_layer(graph, "NCHW"), precision=precision)


def loaded(path: Path, precision: str = "float32") -> ak.Network:
    """As for the peers, what an int8 file leaves in floating point may be float16."""
    return ak.load(path, precision="float32" if precision == "float32" else "float16")


def steps_of(graph: Graph, layout: str) -> Steps:
    """A sum is fused into the convolution before it, unless that has an activation of its own."""
    sums = {node.inputs[0]: (i, node) for i, node in enumerate(graph.nodes, 1) if isinstance(node, Add)}
    steps: Steps = {}
    for i, node in enumerate(graph.nodes, 1):
        if isinstance(node, Conv) and not node.activation and i in sums:
            result, add = sums[i]
            conv = _convolution(node, layout, add.activation)
            steps[result] = partial(_with_residual, conv), (*node.inputs, add.inputs[1])
        elif i not in steps:
            steps[i] = _step(node, layout), node.inputs
    return steps


def _step(node: Node, layout: str) -> Function:
    axis = layout.index("C")
    match node:
        case Conv():
            return _convolution(node, layout, node.activation)
        case Add():
            return operator.add
        case Gate():
            return operator.mul
        case MaxPool(kernel=kernel, stride=stride, pad=pad):
            return partial(ak.max_pool2d, kernel_size=kernel, stride=stride, padding=pad, layout=layout)
        case Mean():
            return partial(ak.global_avg_pool2d, layout=layout)
        case Concat():
            return lambda *parts: np.concatenate(parts, axis)
        case Slice():
            return operator.itemgetter((*[slice(None)] * axis, slice(node.start, node.stop)))
        case Upsample():
            rows = layout.index("H")
            return lambda x: ak.resize2d(x, (2 * x.shape[rows], 2 * x.shape[rows + 1]), layout=layout)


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
