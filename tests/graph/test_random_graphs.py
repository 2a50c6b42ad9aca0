"""Random networks give the same results compiled and plain, with every pass and without each."""

import itertools
import os
import time

import pytest
from random_graphs import RandomGraph
from support import EMULATED, add_note

import armkernels as ak
from armkernels._graph import passes

COUNT = 6 if EMULATED else 40  # of each test


def check(seed, **options):
    graph = RandomGraph(seed, **options)
    network = ak.compile(graph)
    try:
        graph.check(network)
    except Exception as error:
        add_note(error, f"in RandomGraph({seed}, {options}):\n{network.plan(graph.x)}")
        raise


@pytest.mark.parametrize("batch", [pytest.param(0, marks=pytest.mark.quick), 1, 2, 3])
def test_compiled_equals_plain(batch, eager_threads):
    eager_threads(1 + batch % 3)
    for seed in range(batch * COUNT, (batch + 1) * COUNT):
        check(seed)


@pytest.mark.parametrize("name", passes.PASSES)
def test_without_each_pass(name, monkeypatch):
    monkeypatch.setattr(passes, "PASSES", {key: value for key, value in passes.PASSES.items() if key != name})
    for seed in range(1000, 1000 + COUNT // 2):
        check(seed)


@pytest.mark.skipif("ARMKERNELS_FUZZ_SECONDS" not in os.environ, reason="`make fuzz` runs it")
def test_for_a_long_time(eager_threads):
    end, first = (
        time.monotonic() + float(os.environ["ARMKERNELS_FUZZ_SECONDS"]),
        int(os.environ.get("ARMKERNELS_FUZZ_SEED", 10_000)),
    )
    for seed in itertools.count(first):
        eager_threads(1 + seed % 4)
        check(seed, size=(5, 13, 40)[seed % 3], steps=4 + seed % 13)
        if time.monotonic() > end:
            break
    print(f"{seed - first + 1} graphs from seed {first}")
