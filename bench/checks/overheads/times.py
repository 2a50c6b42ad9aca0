"""Planning, tiny calls, growth with size, and import."""

import compileall
import gc
import sys
import time
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import armkernels as ak
from bench.checks.overheads.calls import LAYOUTS, TINY, WAYS, chain, image, layer_call, network
from bench.harness.goals import Row
from bench.harness.process import output_of
from bench.meter import ratio
from bench.workloads import cases, ours
from bench.workloads.cases import Layer
from bench.workloads.graphs import Array

DETECTOR_SIZES = [(320, 256), (256, 320), (288, 288), (352, 192), (192, 352), (224, 384), (384, 224)]
IMPORTS = 15


def rows() -> Iterator[Row]:
    for way in WAYS:
        yield Row(
            f"yolo_stand_in at a new size, first frame less the next, ms: {way}", _new_size_ms(way), most=10
        )
    for way in WAYS:
        yield Row(f"Replannings of a size in use, among 100 new ones: {way}", _replannings(way), most=0)
    large, small = Layer(32, 32, 405, 405, 3), Layer(32, 32, 128, 128, 3)
    growth = max(ratio(layer_call(large, layout), layer_call(small, layout)) for layout in LAYOUTS)
    yield Row("Time at 405x405 over 128x128 (10x the pixels), 32 channels", growth, most=12)
    tiny = max(_microseconds(layer_call(TINY, layout), 1000) for layout in LAYOUTS)
    yield Row("A call on 4 channels at 4x4, microseconds", tiny, most=5)
    graph = chain(TINY, 100)
    hundred = _microseconds(partial(ours.compiled(graph), graph.sample()), 100)
    yield Row("A compiled chain of 100 such layers, microseconds", hundred, most=100)
    yield from _import_rows()


def _microseconds(call: ours.Function, number: int) -> float:
    return min(timeit.repeat(call, number=number)) / number * 1e6


def _cpu_ms(run: ours.Function, x: Array) -> float:
    """A first call can't be repeated, so time lost to other programs and to garbage is left out."""
    gc.disable()
    start = time.process_time()
    run(x)
    seconds = time.process_time() - start
    gc.enable()
    return seconds * 1e3


def _new_size_ms(way: str) -> float:
    graph = cases.graph("yolo_stand_in")
    run = network(graph, way)
    run(graph.sample())
    frames = (image(3, height, width) for height, width in DETECTOR_SIZES)
    return median(_cpu_ms(run, x) - _cpu_ms(run, x) for x in frames)


def _replannings(way: str) -> int:
    """Every other call has the same size. It was planned again if it takes half what a new size does."""
    graph = chain(TINY, 20)
    run, x = network(graph, way), graph.sample()
    run(x)
    others = [image(TINY.channels, height, width) for height in range(5, 15) for width in range(5, 15)]
    times = [(_cpu_ms(run, other), _cpu_ms(run, x)) for other in others]
    planning = median(new for new, _ in times)
    return sum(old > planning / 2 for _, old in times)


def _import_rows() -> Iterator[Row]:
    compileall.compile_dir(Path(ak.__file__).parent, quiet=2)  # as pip leaves an installed package
    script = "import numpy, time; t = time.perf_counter(); import armkernels; print(time.perf_counter() - t)"
    seconds = min(float(output_of(sys.executable, "-c", script)) for _ in range(IMPORTS))
    yield Row("Import after NumPy, ms", seconds * 1e3, most=30)
    script = "import sys, armkernels; print(sum(name.split('.')[0] == 'onnx' for name in sys.modules))"
    yield Row(
        "Modules of onnx that the import brings in", int(output_of(sys.executable, "-c", script)), most=0
    )
