"""A network that has met other shapes gives what NumPy and a fresh one do, and mostly without a new trace."""

import operator
import random

import numpy as np
import pytest
import reference
from fuzzing import fuzz
from random_cuts import cut_at_random
from random_graphs import ResizableGraph
from support import EMULATED, add_note

import armkernels as ak
from armkernels._sizes import Size, StaleSize, Tape, derive, estimate, filler, larger, smaller

pytestmark = pytest.mark.filterwarnings("ignore:Mean of empty slice", "ignore:invalid value")

COUNT = 4 if EMULATED else 12  # graphs in each test
SHAPES = 10  # for each graph


def check(seed, builds, excuses_noise=False, **options):
    """Returns how many shapes it ran without a new template, or None if it excused a graph."""
    graph = ResizableGraph(seed, **options)
    network, reused = ak.compile(graph), 0
    for _ in range(SHAPES):
        try:
            try:
                graph(graph.x)
            except ValueError:  # such as a sum of two images whose sizes were equal only by chance
                with pytest.raises(ValueError):
                    network(graph.x)
            else:
                before = len(builds)
                graph.check(network)
                reused += len(builds) == before
                graph.check(network, against=ak.compile(graph))
                if graph.x.size:  # the references take no empty images
                    graph.check(network, against=graph.in_numpy)
        except Exception as error:
            if excuses_noise and isinstance(error, AssertionError) and graph.is_ill_conditioned():
                return None
            add_note(error, f"in ResizableGraph({seed}, {options}) at {graph.x.shape}")
            raise
        graph.resample()
    return reused


@pytest.mark.parametrize("threads", [pytest.param(1, marks=pytest.mark.quick), 2, 3])
def test_random_graphs(threads, eager_threads, builds):
    eager_threads(threads)
    assert sum(check(100 * threads + i, builds, steps=6) for i in range(COUNT)) >= COUNT // 2


def test_random_chains(monkeypatch, eager_threads, builds):
    for seed in range(COUNT):
        cut_at_random(monkeypatch, seed)
        check(seed, builds, steps=6, chains=True)


def test_fuzz(monkeypatch, eager_threads, builds):
    def case(seed):
        eager_threads(1 + seed % 4)
        builds.clear()
        chains = seed % 5 == 0
        with monkeypatch.context() as patch:
            if chains:
                cut_at_random(patch, seed)
            reused = check(seed, builds, excuses_noise=True, steps=3 + seed % 9, chains=chains)
        return "ill-conditioned" if reused is None else "reused a template" if reused else "rebuilt"

    assert fuzz(case, range(COUNT // 2))


def test_new_sizes_share_a_trace(builds):
    rng = np.random.default_rng(0)
    conv = ak.Conv2d(rng.standard_normal((8, 8, 3, 3)), padding=1, activation="relu")

    def function(x):
        return ak.softmax(conv(x).reshape(8, -1) / 8)

    network = ak.compile(function)
    for height, width in zip(range(20, 40), range(50, 30, -1), strict=True):
        x = rng.standard_normal((1, 8, height, width), np.float32)
        np.testing.assert_allclose(network(x), function(x), atol=1e-5)
    assert len(builds) <= 3


OPERATIONS = [
    *(operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.and_),
    *(min, max, smaller, larger),
    lambda a, b: a if a == b else b + 1,
    lambda a, b: abs(a) - ~b,
    lambda a, b: -(-a // b) * b,
    lambda a, b: len(range(a % 5)) + b,
    lambda a, b: derive(pow, a, 2, b),
]


def test_a_replay_gives_what_integers_do_or_nothing():
    rng, replayed = random.Random(0), 0
    for _ in range(300):
        steps = [(rng.choice(OPERATIONS), rng.randrange(n), rng.randrange(n)) for n in range(5, 9)]

        def work(*sizes, steps=steps):
            values = [*sizes, 2, 3]
            for operation, a, b in steps:
                values.append(operation(values[a], values[b]))
            return values

        def outcome(sizes):
            try:
                return work(*sizes)
            except (ValueError, ZeroDivisionError):
                return None

        first, *others = ([rng.randrange(-3, 12) for _ in range(3)] for _ in range(20))
        if outcome(first):
            tape = Tape(first)
            fill = filler(work(*(Size.at(tape, i) for i in range(3))))
            tape.close()
            assert fill(tape.replay(first)) == outcome(first)
            for sizes in others:
                if (values := tape.replay(sizes)) is not None:
                    assert fill(values) == outcome(sizes)
                    replayed += 1
    assert replayed > 1000


def test_an_estimate_holds_for_near_sizes():
    tape = Tape([100])
    assert estimate(Size.at(tape, 0)) == 100
    assert [tape.replay([n]) is not None for n in (24, 25, 400, 401)] == [False, True, True, False]


def test_a_size_ends_with_its_trace():
    tape = Tape([5])
    size = Size.at(tape, 0)
    tape.close()
    with pytest.raises(StaleSize):
        size + 1


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    "cut", [np.s_[:, 1:], np.s_[..., 1:], np.s_[:, ::-1, ::-1, ::-1], np.s_[1:, 9:, 9:, 9:]]
)
@pytest.mark.parametrize("shape", [(2, 3, 0, 3), (2, 3, 3, 0), (2, 0, 3, 3), (2, 3, 3, 3)])
def test_an_empty_view_under_padding(shape, cut, layout):
    """It has no elements, but its offset could still lie outside its array."""

    def function(x):
        return ak.pad2d(x[cut], 1, value=7, layout=layout), conv(x[cut])

    x = np.ones(shape, np.float32)
    channels = x[cut].shape[layout.index("C")]
    weight, options = np.ones((2, channels or 1, 1, 1)), {"padding": 1, "layout": layout}
    conv = ak.Conv2d(weight, [3, 4], **options) if channels else abs
    wanted = [reference.pad2d(x[cut], 1, value=7, layout=layout)]
    wanted.append(reference.conv2d(x[cut], weight, [3, 4], **options) if channels else x[cut])
    for results in function(x), ak.compile(function)(x):
        for y, expected in zip(results, wanted, strict=True):
            np.testing.assert_array_equal(y, expected)
