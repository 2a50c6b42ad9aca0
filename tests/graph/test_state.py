"""A function that keeps state is refused, and what it closes over keeps its first values."""

import textwrap

import numpy as np
import pytest

import armkernels as ak

pytestmark = pytest.mark.quick

PRELUDE = """
import collections, functools, itertools, logging, random, time, types
import numpy as np, armkernels as ak
class Box: pass
class Slots: __slots__ = "n",
s, t, n, log, table, k = Box(), Slots(), 0, [], {"n": 0}, np.ones(1, "f4")
s.n = t.n = Box.shared = 0
s.total, s.tail, s.conv = np.zeros(1, "f4"), None, None
recent, rng, ticks = collections.deque(maxlen=3), np.random.default_rng(0), itertools.count()
def counter():
    n = 0
    def count():
        nonlocal n
        n += 1
        return n
    return count
count = counter()
def remember(value, seen=[]):
    seen.append(value)
    return seen
@functools.lru_cache
def layer(size): return ak.Linear(rng.standard_normal((size, size)))
"""


def module_of(source):
    names = {"__name__": "application"}
    exec(PRELUDE + source, names)
    return names


def function_of(statements):
    return module_of("def f(x):\n" + textwrap.indent(statements.replace(" | ", "\n"), "    "))["f"]


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


STATEFUL = lines("""
    s.total = s.total + x; return s.total
    old, s.tail = s.tail, x[-1:]; return x if old is None else x + old
    s.last = x * 2; return x
    global k; k = k + x; return k
    recent.append(x); return sum(recent)
    log.append(x); return x if len(log) < 5 else log[-5]
    table["h"] = table.get("h", 0) + x; return table["h"]
    return sum(remember(x))
    s.n += 1; return x * s.n
    s.n += 1; return x if s.n < 100 else -x
    t.n += 1; return x if t.n % 30 else -x
    Box.shared += 1; return x * (Box.shared > 9)
    global n; n += 1; return x if n != 50 else -x
    table["n"] += 1; return x * min(table["n"] // 9, 1)
    setattr(s, "c" + str(1), getattr(s, "c" + str(1), 0) + 1); return x * (vars(s)["c" + str(1)] > 9)
    return x * (count() > 9)
    return np.roll(x, count())
    return x * (next(ticks) > 9)
    log.append(1); return x * (len(log) > 9)
    first = s.n == 0; s.n = 1; return x * first
    k[...] += 1; return x * k
    k[...] += 1; return x * bool(k[0] > 9)
    return x + rng.standard_normal(1)
    return x + np.random.rand()
    return x * (np.random.rand() < 2)
    return x * (random.random() < 2)
    return x + np.random.default_rng().random()
    return x + time.perf_counter_ns() % 2**24
""")


@pytest.mark.parametrize("statements", STATEFUL)
def test_state_is_refused_at_every_call(statements):
    function = function_of(statements)
    for network in ak.compile(function), ak.compile(lambda x, inner=ak.compile(function): inner(x)):  # noqa: B008
        for _ in range(2):
            with pytest.raises(TypeError, match="pass the state in"):
                network(np.ones(1, np.float32))


def test_a_refusal_names_the_state_and_leaves_it_as_it_was():
    class Sum:
        total = 0

        def add(self, x):
            self.total = self.total + x
            return self.total

    running, x = Sum(), np.ones(1, np.float32)
    with pytest.raises(TypeError, match="`total`"):
        ak.compile(running.add)(x)
    assert [running.add(x).item() for _ in range(3)] == [1, 2, 3]


HARMLESS = lines("""
    if s.conv is None: s.conv = ak.Linear(rng.standard_normal((2, 1))) | return s.conv(x[:, None])
    if x.size not in table: table[x.size] = ak.Linear(rng.random((2, x.size))) | return table[x.size](x)
    if s.n != x.size: s.n, s.ramp = x.size, np.arange(x.size) | return x * s.ramp
    if not log: log.append(next(ticks) + 2) | return x * log[0]
    return layer(x.size)(x)
    s.conv = ak.Linear(np.ones((2, x.size))); return s.conv(x)
    s.n += 1; t.n += 1; table["n"] += 1; log.append(x.shape); count(); next(ticks); return x * 2
    s.n += 1; logging.getLogger("quiet").debug(f"call {s.n:3d}"); return x * 2
    k[0] = x.size; return x * k
    return x + np.random.default_rng(0).random(x.shape)
    return x * rng.standard_normal(0).size
""")


@pytest.mark.parametrize("statements", HARMLESS)
def test_caches_and_counts_that_steer_nothing_are_allowed(statements):
    plain, network = function_of(statements), ak.compile(function_of(statements))
    for size in 1, 3, 1, 2, 3:
        x = np.arange(1, size + 1, dtype=np.float32)
        np.testing.assert_allclose(network(x), plain(x), atol=2e-6)


def test_each_trace_is_counted_once():
    names = module_of("def f(x): s.n += 1; log.append(x.size); return x")
    network = ak.compile(names["f"])
    for size in 1, 2, 1, 3:
        network(np.ones(size))
    assert (names["s"].n, names["log"]) == (3, [1, 2, 3])


@pytest.mark.parametrize(
    ("source", "change"),
    [
        ("f = lambda x: x * k", "k[:] = 5"),
        ("f = lambda x: x * k", "k = k * 5"),
        ("f = lambda x: x * (k + 0).item()", "k *= 5"),
        ("f = lambda x, k=k: x * k", "k[:] = 5"),
        ("f = lambda x, *, view=k[:]: x * view", "k[:] = 5"),
        ("f = (lambda pair: lambda x: x * pair[1][0])((0, (k,)))", "k[:] = 5"),
        ("f = functools.partial(np.multiply, k)", "k[:] = 5"),
        ("f = lambda x: ak.Linear(k[None])(x[:, None])[:, 0]", "k[:] = 5"),
        ("big = np.ones(999, 'f4'); f = lambda x: x * big[7]", "big[7] = 5"),
        ("f = lambda x: x + s.total", "s.total += 5"),
        ("f = lambda x: x + s.n + t.n + Box.shared + n", "s.n = t.n = Box.shared = n = 5"),
        ("f = lambda x: x + sum(log) + sum(table.values())", "log.append(5); table['m'] = 5"),
    ],
)
def test_what_is_closed_over_keeps_its_first_values(source, change, set_threads):
    names = module_of(source)
    network = ak.compile(names["f"])
    assert network(np.ones(1, "f4")).tolist() == [1]
    exec(change, names)
    changed = names["f"](np.ones(1, "f4")).tolist()
    assert changed != [1]
    for size, threads in (1, 1), (2, 1), (3, 2), (1, 2):
        set_threads(threads)
        assert network(np.ones(size, "f4")).tolist() == [1] * size
    assert names["f"](np.ones(1, "f4")).tolist() == changed


@pytest.mark.parametrize("first", ["inner", "outer"])
def test_a_network_keeps_its_values_inside_another(first):
    names = module_of("inner = ak.compile(lambda x: x * k); outer = ak.compile(lambda x: inner(x))")
    names[first](np.ones(1, "f4"))
    names["k"][:] = 5
    for name, size in ("inner", 2), ("outer", 3):
        assert names[name](np.ones(size, "f4")).tolist() == [1] * size


def test_a_changed_array_that_can_not_be_replaced_is_refused():
    k = np.ones(1, np.float32)
    network = ak.compile(k.__mul__)
    network(np.ones(1, np.float32))
    k[:] = 5
    with pytest.raises(TypeError, match="has changed"):
        network(np.ones(2, np.float32))
