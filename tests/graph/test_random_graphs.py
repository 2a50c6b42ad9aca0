"""Random networks give the same results compiled and plain, with every pass and without each."""

import numpy as np
import pytest
from fuzzing import fuzz
from random_cuts import cut_at_random
from random_graphs import QuantisedGraph, RandomGraph
from support import EMULATED, add_note

import armkernels as ak
from armkernels._graph import passes
from armkernels._ops import operation
from armkernels._program import View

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


# No random graph has a segmenter's tail. test_labels.py compares that pass with the plain calls.
# The other two find nothing in random graphs. Their own tests compare them with plain calls.
@pytest.mark.parametrize("name", [name for name in passes.PASSES if name not in ("label", "upsampling")])
def test_without_each_pass(name, monkeypatch):
    precision = "float16" if name == "halves" else "float32"
    if ak.compile(abs, precision=precision).precision != precision:
        pytest.skip("needs ARMv8.2")
    every, changed = passes.PASSES, 0
    for seed in range(1000, 1020):
        if changed and seed >= 1000 + COUNT // 2:
            break
        graph = QuantisedGraph(seed) if name == "integers" else RandomGraph(seed, chains=name == "chain")
        plans = []
        for chosen in every, {key: value for key, value in every.items() if key != name}:
            monkeypatch.setattr(passes, "PASSES", chosen)
            if name == "chain":  # the planner finds none worthwhile in images so small
                cut_at_random(monkeypatch, seed)
            network = ak.compile(graph, precision=precision)
            plans.append([(s.operation, s.algorithm, s.dtype) for s in network.plan(graph.x).steps])
        graph.check(network)
        changed += plans[0] != plans[1]
    assert changed, "the pass had nothing to do"


def test_eager_threads_reach_a_call_that_was_planned_before(set_threads, request):
    def threads_used():
        ak.max_pool2d(x, 3)
        last = max(operation._functions_programs._entries.values(), key=lambda entry: entry[0])[1][2]
        conv = operation.program_for(
            layer._operation, [View.new(x.shape, x.dtype, array=1)], x.shape, x.dtype
        )
        return [max(step.threads for step in program.steps) for program in (last, conv)]

    x, layer = np.ones((1, 4, 8, 8), np.float32), ak.Conv2d(np.ones((4, 4, 3, 3)), padding=1)
    set_threads(2)
    assert threads_used() == [1, 1]
    request.getfixturevalue("eager_threads")
    assert threads_used() == [2, 2]


def test_fuzz(eager_threads):
    def case(seed):
        eager_threads(1 + seed % 4)
        options = {"size": (5, 13, 40)[seed % 3], "steps": 4 + seed % 13}
        try:
            check(seed, **options)
        except AssertionError:
            if RandomGraph(seed, **options).is_ill_conditioned():
                return "ill-conditioned"
            raise
        return "right"

    assert fuzz(case, range(3))
