"""Scratch, arenas, resident weights and the wheels' size."""

import math
from collections.abc import Iterator
from importlib import import_module

import armkernels as ak
from bench import export
from bench.checks.overheads.calls import LAYOUTS, TINY, WAYS, chain, image, layer_call, network
from bench.harness.folders import ROOT
from bench.harness.goals import Row
from bench.harness.memory import STATUS, in_new_process, peak_mb, resident_mb
from bench.harness.process import say
from bench.workloads import cases, ours
from bench.workloads.cases import Layer
from bench.workloads.graphs import Graph, Slice
from bench.workloads.models import Model


def rows() -> Iterator[Row]:
    layers = [*cases.LAYERS.values(), *(Layer(64, 64, 1080, 1920, kernel) for kernel in (1, 3, 5))]
    planned = max(_planned_scratch(layer, layout) for layer in layers for layout in LAYOUTS)
    yield Row("Planned scratch, MB: the most of the listed layers and of 1920x1080", planned / 1e6, most=8)
    for name in cases.NETWORKS:
        graph = cases.graph(name)
        arena = ours.compiled(graph).plan(graph.sample()).activation_bytes
        yield Row(f"Arena over the most bytes live at one step: {name}", arena / _most_live(graph), most=1.2)
    for wheel in sorted(ROOT.glob("wheelhouse/*_a*.whl")):
        yield Row(f"Wheel, MB: {wheel.name}", wheel.stat().st_size / 1e6, most=1)
    if STATUS.exists():
        yield from _resident_rows()
    else:
        say(f"skipping resident memory, which is read from {STATUS}")


def _resident_rows() -> Iterator[Row]:
    scratch = max(in_new_process(_scratch_mb, layout) for layout in LAYOUTS)
    yield Row("Resident scratch, MB: 32 channels at 960x540", scratch, most=8)
    if "loaded" in WAYS:
        export.update(["onnx"], ["resnet18"], "float32")
    for way in WAYS:
        yield Row(f"ResNet-18 resident, MB: {way}", in_new_process(_resnet18_mb, way), most=110)
    for way in WAYS:
        growth = in_new_process(_growth_over_weights, way)
        yield Row(f"Memory that ten more sizes add, over the weights': {way}", growth, most=0.25)


def _planned_scratch(layer: Layer, layout: str) -> int:
    c, h, w = layer.channels, layer.height, layer.width
    return ours.layer(layer, layout).plan((1, c, h, w) if layout == "NCHW" else (1, h, w, c)).scratch_bytes


def _most_live(graph: Graph) -> int:
    """When the graph runs layer by layer. A slice is a view, and the input is the caller's."""
    steps = ours.steps_of(graph, "NCHW")
    owners = {0: 0}
    born: dict[int, int] = {}
    last_read: dict[int, int] = {}
    for time, (value, (_, inputs)) in enumerate(steps.items()):
        owners[value] = owners[inputs[0]] if isinstance(graph.nodes[value - 1], Slice) else value
        born.setdefault(owners[value], time)
        last_read |= {owners[used]: time for used in (value, *inputs)}
    return max(
        sum(
            4 * math.prod(graph.shapes[v]) for v, first in born.items() if v and first <= time <= last_read[v]
        )
        for time in range(len(steps))
    )


def _scratch_mb(layout: str) -> float:
    """The growth of a first call, which counts the packed weights and the code's pages as well."""
    ak.set_num_threads(1)
    call = layer_call(Layer(32, 32, 540, 960, 3), layout)
    before = resident_mb()
    call()
    return peak_mb() - before


def _resnet18_mb(way: str) -> float:
    ak.set_num_threads(1)
    TINY.graph()  # loads numpy.random, which is no part of the network
    if way == "loaded":
        import_module("onnx")  # nor is this
    before = resident_mb()
    run: ours.Function
    run = (
        ours.loaded(Model("resnet18").path("onnx"))
        if way == "loaded"
        else network(cases.graph("resnet18"), way)
    )
    run(image(3, 224, 224))  # weights are packed on first use
    return resident_mb() - before


def _growth_over_weights(way: str) -> float:
    """These layers are nearly all weights, and every size can use the same packed form."""
    ak.set_num_threads(1)
    graph = chain(Layer(1024, 1024, 4, 4, 1), 4)
    run = network(graph, way)
    run(graph.sample())
    before = resident_mb()
    for width in range(5, 15):
        run(image(1024, 4, width))
    return (resident_mb() - before) / (graph.least_bytes / 1e6)
