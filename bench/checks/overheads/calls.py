"""The calls that the overheads are measured on."""

import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from bench.export import onnx
from bench.workloads import ours
from bench.workloads.cases import Layer
from bench.workloads.graphs import Array, Graph

LAYOUTS = ["NHWC", "NCHW"]
TINY = Layer(4, 4, 4, 4, 3)
WAYS = ["layer by layer", "compiled", *["loaded"] * bool(find_spec("onnx"))]


def image(channels: int, height: int, width: int, layout: str = "NCHW") -> Array:
    shape = (1, channels, height, width) if layout == "NCHW" else (1, height, width, channels)
    return np.random.default_rng(0).random(shape, np.float32)


def layer_call(layer: Layer, layout: str) -> Callable[[], Array]:
    conv, x = ours.layer(layer, layout), image(layer.channels, layer.height, layer.width, layout)
    return partial(conv, x, out=np.ones(conv.plan(x.shape).output_shape, np.float32))


def chain(layer: Layer, length: int) -> Graph:
    graph = Graph([(layer.channels, layer.height, layer.width)])
    for x in range(length):
        graph.conv(x, layer.channels, layer.kernel, act="relu")
    return graph


def network(graph: Graph, way: str) -> ours.Function:
    """It takes NCHW images of any size."""
    if way != "loaded":
        return ours.compiled(graph) if way == "compiled" else ours.layer_by_layer(graph, "NCHW")
    with tempfile.TemporaryDirectory() as folder:
        onnx.write(graph, path := Path(folder, "model.onnx"), any_size=True)
        return ours.loaded(path)
