"""A worker, `python -m bench.checks.sweep.heat THREADS SEED COUNT`: measures each algorithm and shape."""

import sys
from functools import partial
from itertools import islice

from bench.checks.sweep.shapes import ALGORITHMS, shapes
from bench.meter import MODELLED, measure, note
from bench.workloads import ours
from bench.workloads.reference import check

ROUNDS = 1 if MODELLED else 10  # many short ones, since a shared machine is slow in bursts
SECONDS = 0.005


def main(threads: int, seed: int, count: int) -> None:
    ours.start(threads)
    for name, layer, layout in islice(shapes(seed), count):
        x, algorithms = layer.graph().sample(layout), ["auto", *ALGORITHMS[layer.kernel]]
        convs = {algorithm: ours.layer(layer, layout, algorithm) for algorithm in algorithms}
        note(name, convs["auto"].plan(x.shape).algorithm)
        want = convs["direct"](x)  # float64 NumPy would take minutes under emulation
        for algorithm in algorithms * ROUNDS:
            got = measure(f"{name} {algorithm}", partial(convs[algorithm], x), SECONDS)
            check(algorithm, name, got, want)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
