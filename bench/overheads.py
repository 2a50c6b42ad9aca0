"""Measure on this machine what a race leaves out: memory, growth with size, small calls, import, threads."""

import argparse
import compileall
import gc
import math
import multiprocessing
import os
import re
import sys
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

import armkernels as ak
from bench import cases, ours, peak, table
from bench.cases import Layer
from bench.contestants import OURS
from bench.graphs import Array
from bench.meter import clock
from bench.process import Failure, output_of, say
from bench.target import Target, host_name

LAYOUTS = list(OURS.values())
STATUS = Path("/proc/self/status")
TINY = Layer(4, 4, 4, 4, 3)
SMALL = [TINY, Layer(8, 8, 8, 8, 3), Layer(16, 16, 16, 16, 3), Layer(32, 32, 14, 14, 1)]
LARGE = ["3x3-64-56", "3x3-128-28", "3x3-32-128", "3x3-16-160"]
ROUNDS = 15
NOISE = 0.05


class Row(NamedTuple):
    what: str
    value: float
    least: float = -math.inf
    most: float = math.inf

    @property
    def met(self) -> bool:
        return self.least <= self.value <= self.most

    def cells(self) -> list[str]:
        limits = [(">=", self.least), ("<=", self.most)]
        goal = " ".join(f"{sign} {limit:g}" for sign, limit in limits if math.isfinite(limit))
        return [self.what, f"{self.value:.2f}", goal, ("yes" if self.met else "NO") if goal else ""]


def memory() -> Iterator[Row]:
    layers = [*cases.LAYERS.values(), *(Layer(64, 64, 1080, 1920, kernel) for kernel in (1, 3, 5))]
    planned = max(_planned_scratch(layer, layout) for layer in layers for layout in LAYOUTS)
    yield Row("Planned scratch, MB: the most of the listed layers and of 1920x1080", planned / 1e6, most=8)
    if not STATUS.exists():
        say(f"skipping resident memory, which is read from {STATUS}")
        return
    yield Row("Resident scratch, MB: 32 channels at 960x540", _in_new_processes(_scratch_mb), most=8)
    yield Row("ResNet-18's prepared layers, resident MB", _in_new_processes(_resnet18_mb), most=150)


def times() -> Iterator[Row]:
    growth = [
        _ratio(_call(Layer(32, 32, 405, 405, 3), layout), _call(Layer(32, 32, 128, 128, 3), layout))
        for layout in LAYOUTS
    ]
    yield Row("Time at 405x405 over 128x128 (10x the pixels), 32 channels", max(growth), most=12)
    tiny = max(min(timeit.repeat(_call(TINY, layout), number=1000)) for layout in LAYOUTS)
    yield Row("A call on 4 channels at 4x4, microseconds", tiny * 1e3, most=5)
    compileall.compile_dir(Path(ak.__file__).parent, quiet=2)  # as pip leaves an installed package
    script = "import numpy, time; t = time.perf_counter(); import armkernels; print(time.perf_counter() - t)"
    seconds = min(float(output_of(sys.executable, "-c", script)) for _ in range(ROUNDS))
    yield Row("Import after NumPy, ms", seconds * 1e3, most=30)


def threads() -> Iterator[Row]:
    if (os.cpu_count() or 1) < 2 or not ak.info().openmp:
        say("skipping threads, which need two CPUs and OpenMP")
        return
    product = peak.macs_per_s(Target(threads=2)) / peak.macs_per_s(Target(threads=1))
    yield Row("Speed-up of two threads: the fastest large matrix product", product)
    least = 1.7 if product >= 1.7 else -math.inf  # no target where the cores themselves do not scale
    for name in LARGE:
        yield Row(f"Speed-up of two threads: {name}", _two_threads(cases.LAYERS[name]), least)
    yield Row("Speed-up of two threads: the worst of small calls", min(map(_two_threads, SMALL)), 1 - NOISE)


def _input_shape(layer: Layer, layout: str) -> tuple[int, ...]:
    c, h, w = layer.channels, layer.height, layer.width
    return (1, c, h, w) if layout == "NCHW" else (1, h, w, c)


def _call(layer: Layer, layout: str) -> Callable[[], Array]:
    conv = ours.layer(layer, layout)
    x = np.random.default_rng(0).random(_input_shape(layer, layout), np.float32)
    return partial(conv, x, out=np.ones(conv.plan(x.shape).output_shape, np.float32))


def _planned_scratch(layer: Layer, layout: str) -> int:
    return ours.layer(layer, layout).plan(_input_shape(layer, layout)).scratch_bytes


def _ratio(first: Callable[[], Array], second: Callable[[], Array], second_threads: int = 1) -> float:
    """The median of pairs clocked back to back, since a shared or warming machine changes its speed."""

    def ms(call: Callable[[], Array], count: int) -> float:
        ak.set_num_threads(count)
        return clock(call, 0.05)

    return median(ms(first, 1) / ms(second, second_threads) for _ in range(ROUNDS))


def _two_threads(layer: Layer) -> float:
    return min(_ratio(call, call, 2) for call in (_call(layer, layout) for layout in LAYOUTS))


def _in_new_processes(function: Callable[[str], float]) -> float:
    """The worse layout's figure, from processes that hold no freed memory or scratch to reuse."""
    spawn = multiprocessing.get_context("spawn")
    with spawn.Pool(1, ak.set_num_threads, (1,), maxtasksperchild=1) as pool:
        return max(pool.map(function, LAYOUTS, chunksize=1))


def _status_mb(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+) kB", STATUS.read_text())[0]) * 1024 / 1e6


def _scratch_mb(layout: str) -> float:
    """The growth of a first call, which counts the packed weights and the code's pages as well."""
    call = _call(Layer(32, 32, 540, 960, 3), layout)
    before = _status_mb("VmRSS")
    call()
    return _status_mb("VmHWM") - before


def _resnet18_mb(layout: str) -> float:
    TINY.graph()  # loads numpy.random, which is no part of the layers
    before = _status_mb("VmRSS")
    call = ours.network(cases.graph("resnet18"), layout)
    call()  # weights are packed on first use
    gc.collect()
    return _status_mb("VmRSS") - before


def main() -> None:
    argparse.ArgumentParser(prog="python -m bench.overheads", description=__doc__).parse_args()
    rows: list[Row] = []
    for section in (memory, times, threads):
        say(f"measuring {section.__name__}")
        ak.set_num_threads(1)
        rows += section()
    print(f"\n## {host_name()}, clocked\n\narmkernels {ak.__version__} ({ak.info().backend})")
    table.show(
        "The worse of NHWC and NCHW, with out=, on one thread unless stated",
        ["", "figure", "target", "met"],
        [r.cells() for r in rows],
    )
    if missed := sum(not row.met for row in rows):
        raise Failure(f"\ntargets missed: {missed}")


if __name__ == "__main__":
    main()
