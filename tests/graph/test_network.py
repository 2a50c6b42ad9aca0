"""What a `Network` promises its callers."""

import cProfile
import dataclasses
import pickle
import pstats
import threading
from concurrent.futures import ThreadPoolExecutor
from copy import copy as shallow_copy

import numpy as np
import pytest
from calls import filters
from compiled import check
from support import EMULATED, assert_same_bits, noise, run_script

import armkernels as ak
from armkernels._graph.compiled import Call
from armkernels._weights import packing

quick, native = pytest.mark.quick, pytest.mark.native


class Block:
    """Counts how often it is traced."""

    def __init__(self):
        self.conv, self.traces = ak.Conv2d(filters(4, 4, 3, 3), padding=1, algorithm="direct"), 0

    def __call__(self, x):
        self.traces += 1
        return np.cosh(np.maximum(self.conv(self.conv(x)) + x, 0))


@ak.compile
def decorated(x):
    """Doubles."""
    return x * 2


class Scaler:
    def __init__(self, factor):
        self.factor = factor

    @ak.compile(precision="float32")
    def scale(self, x):
        return x * self.factor


class Shifted(Scaler):
    def scale(self, x):
        return super().scale(x) + 100


class CompiledAgain(Scaler):
    @ak.compile
    def scale(self, x):
        return super().scale(x) + 100


def test_a_compiled_method_can_be_overridden_and_its_object_copied():
    x = np.ones(1, np.float32)
    for scaler in Shifted(2), CompiledAgain(2):
        assert [scaler.scale(x).item() for _ in range(2)] == [102, 102]
        twin = shallow_copy(scaler)
        twin.factor = 3
        assert (twin.scale(x).item(), scaler.scale(x).item()) == (103, 102)


@quick
def test_each_result_is_a_new_array_of_its_own():
    constant, x = noise(3), noise(2, 3)

    def function(x):
        y = x + 1
        return x, x, constant, y, y, y[0], y.T, y.reshape(-1), np.concatenate([y, y])

    check(function, x)
    network = ak.compile(function)
    first = network(x)
    kept = [y.copy() for y in first]
    arrays = [x, constant, *first, *network(x + 1)]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])
    for y, copy in zip(first, kept, strict=True):
        assert_same_bits(y, copy)
        y[...] = 0
    for y, copy in zip(network(x), kept, strict=True):
        assert_same_bits(y, copy)


@quick
def test_arrays_may_be_named():
    network, (a, b, c) = ak.compile(lambda a, self, c=2: a - self * c), noise(3, 4)
    for result in (network(a, b, c), network(a, c=c, self=b), network(c=c, self=b, a=a)):
        np.testing.assert_allclose(result, a - b * c, atol=1e-6)
    assert_same_bits(network(a, self=b), a - b * 2)
    assert_same_bits(network(b, self=a), b - a * 2)
    with pytest.raises(TypeError, match="'d'"):
        network(a, b, d=c)


@quick
def test_inputs_follow_the_conventions_of_every_function():
    network, x = ak.compile(lambda x: ak.scale_add(x, 2)), noise(4, 6)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    for given in (x.T, x[::-1, ::2], np.broadcast_to(x[0], x.shape), unaligned, x.tolist(), memoryview(x)):
        assert_same_bits(network(given), 2 * np.array(given, np.float32, order="C"))
    with pytest.raises(TypeError, match="float32, got float64"):
        network(x.astype(float))
    with pytest.raises(TypeError, match="argument 0"):
        network("text")


def test_bad_arguments_of_compile():
    with pytest.raises(TypeError, match="callable"):
        ak.compile(3)
    for arguments in ([], [abs]):
        with pytest.raises(ValueError, match="precision"):
            ak.compile(*arguments, precision="int8")


def test_functions_and_methods_may_be_decorated():
    x = noise(3)
    assert isinstance(decorated, ak.Network)
    assert (decorated.__name__, decorated.__doc__, decorated.precision) == (
        "decorated",
        "Doubles.",
        "float32",
    )
    two, three = Scaler(2), Scaler(3)
    assert_same_bits(two.scale(x), x * 2)
    assert_same_bits(three.scale(x), x * 3)
    assert two.scale is two.scale


def test_a_network_inside_another_becomes_part_of_it():
    assert len(check(lambda x: decorated(decorated(x) + 1), noise(5))) == 1


def test_a_failure_leaves_the_network_usable():
    network = ak.compile(lambda x, i: (x * 2)[i] + x[:2])
    with pytest.raises(IndexError):
        network(np.float32([1, 2]), np.array([0, 5]))
    with pytest.raises(ValueError, match="broadcast"):
        network(np.float32([1, 2]), np.array([0, 1, 1]))
    assert network(np.float32([1, 2]), np.array([1, 0])).tolist() == [5, 4]


@native
def test_the_most_recently_used_shapes_stay_prepared():
    traced = []
    network = ak.compile(lambda x: traced.append(x.size) or x + 1)
    for size in range(2, 42):
        network(noise(1))
        network(noise(size))
    assert traced == list(range(1, 42))
    for size in (41, 11, 1, 2):
        network(noise(size))
    assert traced[41:] == [2]


@pytest.fixture
def packs(monkeypatch):
    """The shapes of the weights that are packed."""
    shapes, pack = [], packing.pack_direct
    monkeypatch.setattr(packing, "pack_direct", lambda w, *rest: shapes.append(w.shape) or pack(w, *rest))
    return shapes


def test_weights_are_packed_once_for_all_shapes(packs):
    weight, matrix, k = filters(8, 8, 3, 3), filters(8, 40), noise(8)
    network = ak.compile(lambda x: (ak.conv2d(x, weight, algorithm="direct", layout="NHWC") * k) @ matrix)
    for side in (9, 12, 17):
        network(noise(1, side, side, 8))
    assert packs == [(8, 8, 3, 3), (40, 8, 1, 1)]


@quick
def test_a_plan_runs_nothing_and_serves_the_first_call(packs):
    block, x = Block(), noise(1, 4, 5, 6)
    network = ak.compile(block)
    plan = network.plan(x)
    assert not packs
    assert [(s.operation, s.algorithm) for s in plan.steps if s.algorithm != "transpose"] == [
        ("conv2d", "direct"),
        ("conv2d", "direct"),
        ("cosh", "numpy"),
    ]
    line = Block.__call__.__code__.co_firstlineno + 2
    assert {(s.name, s.dtype.name, s.output_shape) for s in plan.steps} == {
        (f"test_network.py:{line}", "float32", x.shape)
    }
    assert plan.weight_bytes >= 4 * 4 * 9 * 4 and plan.activation_bytes >= 2 * x.nbytes
    assert len(str(plan).splitlines()) == len(plan.steps) + 2
    for record, field in (plan, "steps"), (plan.steps[0], "name"):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(record, field, None)
    network(x)
    assert block.traces == 1 and network.plan(x) == plan


@quick
def test_a_profile_is_the_plan_with_times():
    network, x = ak.compile(Block()), noise(1, 4, 5, 6)
    profile = network.profile(x)
    assert [dataclasses.astuple(s)[:-1] for s in profile] == list(
        map(dataclasses.astuple, network.plan(x).steps)
    )
    assert all(step.seconds > 0 for step in profile)
    assert all(word in str(profile) for word in ("conv2d", "numpy", "1x4x5x6", "ms"))


@quick
def test_a_network_pickles_when_its_function_does():
    network, x = ak.compile(Block()), noise(1, 4, 5, 6)
    expected = network(x)
    assert_same_bits(pickle.loads(pickle.dumps(network))(x), expected)
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    with pytest.raises((pickle.PicklingError, AttributeError), match="lambda"):
        pickle.dumps(ak.compile(lambda x: x))


@native
def test_an_object_with_a_decorated_method_pickles_after_a_call():
    scaler, x = Scaler(3), noise(2)
    scaler.scale(x)
    assert_same_bits(pickle.loads(pickle.dumps(scaler)).scale(x), x * 3)


@quick
def test_threads_call_one_network_each_with_its_own_shapes(eager_threads):
    eager_threads(3)
    block, inputs = Block(), [noise(1, 4, 3 + 4 * (i % 3), 9) for i in range(4)]
    network, barrier = ak.compile(block), threading.Barrier(len(inputs))

    def work(x):
        barrier.wait()
        return [network(x) for _ in range(3 if EMULATED else 50)]

    with ThreadPoolExecutor(len(inputs)) as pool:
        results = list(pool.map(work, inputs))
    for x, repeats in zip(inputs, results, strict=True):
        np.testing.assert_allclose(repeats[0], block(x), rtol=2e-5)
        assert len({y.tobytes() for y in repeats}) == 1


@native
def test_a_network_survives_fork(best_back_end_only):
    code = """
        import os, signal, numpy as np, armkernels as ak
        from support import noise
        ak.set_num_threads(3)
        conv, x = ak.Conv2d(noise(32, 32, 3, 3), algorithm="direct"), noise(1, 32, 40, 40)
        network = ak.compile(lambda x: conv(conv(x)))
        expected = network(x)
        if os.fork() == 0:
            signal.alarm(60)  # a hung child must not outlive the test
            old_shape, new_shape = network(x), network(x[:, :, 1:])
            os._exit(int((old_shape != expected).any() or (new_shape != expected[:, :, 1:]).any()))
        print(os.wait()[1], np.array_equal(network(x), expected))
    """
    assert run_script(code) == ["0", "True"]


def most_live_bytes(steps):
    uses = {}
    for i, step in enumerate(steps):
        for view in step.views():
            if view.buffer.in_arena:
                uses.setdefault(view.buffer, []).append(i)
    return max(
        sum(b.readable * b.dtype.itemsize for b, at in uses.items() if at[0] <= i <= at[-1])
        for i in range(len(steps))
    )


@native
def test_the_arena_is_little_more_than_what_is_live(best_back_end_only):
    def conv(x, channels, stride=1):
        return ak.conv2d(x, np.ones((channels, x.shape[1], 3, 3)), stride=stride, padding=1)

    def residual(x):
        for channels in (16, 24, 48):
            x = conv(x, channels, 2)
            for _ in range(2):
                x = x + conv(conv(x, 4 * channels), channels)
        return x

    def u_net(x, depth=3):
        x = conv(conv(x, 64 >> depth), 64 >> depth)
        if depth == 0:
            return x
        below = ak.resize2d(u_net(ak.max_pool2d(x, 2), depth - 1), x.shape[2:])
        return conv(np.concatenate([x, below], 1), 64 >> depth)

    for function in (residual, u_net):
        network = ak.compile(function)
        plan = network.plan(x := noise(1, 3, 64, 64))
        prepared = network._compiled.prepared(Call([x]))
        assert plan.activation_bytes <= 1.2 * most_live_bytes(prepared.program.steps)


@native
def test_a_chain_of_ten_thousand_nodes_takes_linear_work(best_back_end_only):
    def run_chain(length):
        def chain(x):
            for _ in range(length // 2):
                x = np.minimum(x + x, x)  # nothing here fuses, and a positive x stays as it is
            return x

        x = np.float32([1, 2, 3])
        assert_same_bits(ak.compile(chain)(x), x)

    def python_calls(length):
        profile = cProfile.Profile(builtins=False)
        profile.runcall(run_chain, length)
        return pstats.Stats(profile).total_calls

    run_chain(10_000)
    assert python_calls(600) <= 6.1 * python_calls(100)
