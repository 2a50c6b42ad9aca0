"""Clock threaded networks against one thread, while other processes keep half the cores busy, then all."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from statistics import median

import armkernels as ak
from bench.harness.goals import Row, judge
from bench.harness.process import Failure, say
from bench.workloads import cases, ours

NETWORKS = ["resnet18", "yolo_stand_in"]
MOST = 1.25
PAIRS = 5

# It ends with its parent, however that ends.
_SPINNER = """
import os, sys
os.sched_setaffinity(0, {int(sys.argv[1])})
print(flush=True)
while os.getppid() == int(sys.argv[2]):
    sum(range(100_000))
"""


@contextmanager
def _spinning(cpus: list[int]) -> Iterator[None]:
    with ExitStack() as stack:
        for cpu in cpus:
            command = [sys.executable, "-c", _SPINNER, str(cpu), str(os.getpid())]
            spinner = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(spinner.kill)
            assert spinner.stdout
            spinner.stdout.readline()
        yield


def _mean_seconds(call: Callable[[], object], threads: int, seconds: float) -> float:
    """Not the median, which would hide the frames that stall."""
    ak.set_num_threads(threads)
    call()
    start, calls = time.perf_counter(), 0
    while calls < 3 or time.perf_counter() < start + seconds:
        call()
        calls += 1
    return (time.perf_counter() - start) / calls


def _rows(name: str, cpus: list[int], threads: int, seconds: float) -> Iterator[Row]:
    graph = cases.graph(name)
    calls = {
        "compiled": partial(ours.compiled(graph), graph.sample()),
        "layer by layer": partial(ours.layer_by_layer(graph, "NHWC"), graph.sample("NHWC")),
    }
    for busy in (0, len(cpus) // 2, len(cpus)):
        with _spinning(cpus[:busy]):
            for way, call in calls.items():
                say(what := f"{name}, {way}, {busy} of {len(cpus)} cores busy")
                mean = partial(_mean_seconds, call, seconds=seconds)
                yield Row(what, median(mean(threads) / mean(1) for _ in range(PAIRS)), most=MOST)


def main(parser: argparse.ArgumentParser, arguments: list[str]) -> None:
    parser.add_argument("--network", action="append", choices=cases.NETWORKS, help=" and ".join(NETWORKS))
    parser.add_argument("--seconds", type=float, default=0.5, help="of each measurement")
    args = parser.parse_args(arguments)
    threads = ak.get_num_threads()
    if threads < 2 or not hasattr(os, "sched_getaffinity"):
        raise Failure("this needs Linux, OpenMP and two threads")
    if settings := [name for name in os.environ if name.startswith(("OMP_", "GOMP_", "KMP_"))]:
        say(f"the target is for default settings, but these are set: {', '.join(settings)}")
    cpus = sorted(os.sched_getaffinity(0))
    rows = [row for name in args.network or NETWORKS for row in _rows(name, cpus, threads, args.seconds)]
    judge(f"Time on {threads} threads over that on one, under the same load", rows)
