"""What a second thread gains on large layers, and that it costs nothing on small ones."""

import math
from collections.abc import Iterator
from statistics import median

import armkernels as ak
from bench.checks.overheads.calls import LAYOUTS, TINY, layer_call
from bench.harness.goals import Row
from bench.harness.process import say
from bench.harness.target import Target, cores
from bench.meter import PAIR_SECONDS, PAIRS, clock
from bench.race import peak
from bench.workloads import cases, ours
from bench.workloads.cases import Layer

SMALL = [TINY, Layer(8, 8, 8, 8, 3), Layer(16, 16, 16, 16, 3), Layer(32, 32, 14, 14, 1)]
LARGE = ["3x3-64-56", "3x3-128-28", "3x3-32-128", "3x3-16-160"]
NOISE = 0.05


def rows() -> Iterator[Row]:
    if cores("host") < 2 or not ak.info().openmp:
        say("skipping threads, which need two CPUs and OpenMP")
        return
    product = peak.macs_per_s(Target(threads=2)) / peak.macs_per_s(Target(threads=1))
    yield Row("Speed-up of two threads: the fastest large matrix product", product)
    least = 1.7 if product >= 1.7 else -math.inf  # no target where the cores themselves do not scale
    for name in LARGE:
        yield Row(f"Speed-up of two threads: {name}", _speed_up(cases.LAYERS[name]), least)
    yield Row("Speed-up of two threads: the worst of small calls", min(map(_speed_up, SMALL)), 1 - NOISE)


def _speed_up(layer: Layer) -> float:
    calls = [layer_call(layer, layout) for layout in LAYOUTS]
    return min(median(_ms(call, 1) / _ms(call, 2) for _ in range(PAIRS)) for call in calls)


def _ms(call: ours.Function, threads: int) -> float:
    ak.set_num_threads(threads)
    return clock(call, PAIR_SECONDS)
