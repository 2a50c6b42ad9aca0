"""Models with free sizes, and those whose shapes and branches depend on values."""

import _thread
import signal
import threading
import tracemalloc

import numpy as np
import pytest
from graphs import floats, graph, ints, model, node, runtime_outputs
from onnx import TensorProto

import armkernels as ak
from armkernels._sizes import present

rng = np.random.default_rng(0)


def test_a_quotient_by_a_length_is_never_folded(builds):
    w = rng.standard_normal((1024, 1024), np.float32)
    nodes = [
        node("MatMul", "x w", "p"),
        node("Shape", "x", "s"),
        node("Gather", "s zero", "n"),
        node("Cast", "n", "f", to=TensorProto.FLOAT),
        node("Div", "p f"),
    ]
    network = ak.load(model(nodes, {"x": ["n", 1024]}, w=w, zero=np.int64(0)))
    network(w[:8])
    tracemalloc.start()
    for n in range(9, 41):
        np.testing.assert_allclose(network(w[:n]), w[:n] @ w / n, atol=1e-3)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < w.nbytes * 1.5 and len(builds) <= 3


def test_cast_like_a_tensor_is_a_constant():
    nodes = [node("CastLike", "one x", "c"), node("Pad", "x pads c", "p"), node("Conv", "p w")]
    weights = {"one": np.float64(1), "pads": ints(0, 0, 1, 1, 0, 0, 1, 1), "w": np.ones((2, 2, 3, 3), "f4")}
    proto, x = model(nodes, {"x": [1, 2, "h", "w"]}, opset=15, **weights), rng.random((1, 2, 5, 6), "f4")
    network = ak.load(proto)
    np.testing.assert_allclose(network(x), runtime_outputs(proto, x)[0], rtol=1e-5)
    assert "numpy" not in [step.algorithm for step in network.plan(x).steps]


def picked_rows():
    """A product, the rows of it that start above zero, and a second product."""
    nodes = [
        node("MatMul", "x a", "p"),
        node("Gather", "p zero", "first", axis=1),
        node("Greater", "first nought", "keep"),
        node("Compress", "p keep", "rows", axis=0),
        node("MatMul", "rows b", "q"),
        node("Relu", "q"),
    ]
    a, b = rng.standard_normal((2, 64, 64), np.float32)
    return model(nodes, {"x": ["n", 64]}, a=a, b=b, zero=np.int64(0), nought=np.float32(0))


def test_kernels_follow_a_shape_that_depends_on_values(builds):
    proto = picked_rows()
    network = ak.load(proto)
    for n in [*range(30, 50), 1, 0, 2]:
        x = rng.standard_normal((n, 64), np.float32)
        np.testing.assert_allclose(network(x), runtime_outputs(proto, x)[0], atol=1e-3)
        assert n < 30 or len(builds) <= 4


def test_plan_and_profile_cover_every_segment():
    network, x = ak.load(picked_rows()), rng.standard_normal((40, 64), np.float32)
    plan, profile = network.plan(x), network.profile(x)
    operations = [step.operation for step in plan.steps]
    assert operations.count("linear") == 2 and operations[-1] == "linear"  # with the ReLU in it
    assert plan.weight_bytes >= 2 * 64 * 64 * 4
    assert [step.operation for step in profile] == operations and all(step.seconds > 0 for step in profile)


def test_a_network_may_have_its_own_number_of_threads(builds, eager_threads):
    eager_threads(3)
    proto, x = model(node("Relu", "x"), {"x": ["n", 4096]}), rng.standard_normal((64, 4096), np.float32)
    for threads, used in (1, 1), (2, 2), (None, 3):
        np.testing.assert_array_equal(ak.load(proto, threads=threads)(x), np.maximum(x, 0))
        assert [present(step.threads) for step in builds[-1].program.steps] == [used]
    assert ak.get_num_threads() == 3
    with pytest.raises(ValueError, match="threads"):
        ak.load(proto, threads=0)


def test_ctrl_c_ends_an_endless_loop(request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    body = graph([node("Identity", "go", "again"), node("Neg", "v", "w")], "i go v", "again w")
    network = ak.load(model(node("Loop", "- go x", body=body), {"x": [1], "go": np.array(True)}))
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        network(floats(1), np.array(True))
    assert network(floats(1), np.array(False)) == 1


def test_a_repeated_call_notices_each_change():
    nodes = [node("Sub", "b a", "d"), node("Reshape", "d shape")]
    a, b = rng.standard_normal((2, 4, 4), np.float32)
    net = ak.load(model(nodes, {"shape": ints(2, 8), "a": [None, 4], "b": [None, 4]}))
    unaligned = np.frombuffer(b"\0" + a.tobytes(), np.float32, offset=1).reshape(4, 4)
    usual = ints(2, 8), a, b
    for shape, x, y in [(ints(8, 2), a, b), (ints(2, 8), a.T, b), (ints(2, 8), unaligned, b), ([2, 8], a, b)]:
        first, second = net(*usual), net(b=b, a=a, shape=ints(2, 8))
        np.testing.assert_array_equal(net(shape, x, y), (y - x).reshape(shape))
        np.testing.assert_array_equal([first, second], [(b - a).reshape(2, 8)] * 2)
        assert not np.shares_memory(first, second)
    net(*usual)
    np.testing.assert_array_equal(net(ints(2, 8), a[:1], b), (b - a[:1]).reshape(2, 8))
    for wrong in a.view(np.int32), np.ma.masked_less(a, 0):
        net(*usual)
        with pytest.raises(TypeError, match="input 'a'"):
            net(ints(2, 8), wrong, b)


def test_a_range_of_a_free_length():
    nodes = [node("Shape", "x", "s"), node("Gather", "s zero", "n"), node("Range", "zero n one")]
    net = ak.load(model(nodes, {"x": [None]}, zero=np.array(0, np.int64), one=np.array(1, np.int64)))
    for length in 5, 9, 2**13, 2**13 + 1, 3, 1, 0:
        counted = net(np.zeros(length, np.float32))
        np.testing.assert_array_equal(counted, np.arange(length, dtype=np.int64), strict=True)
        counted += 1  # it is the caller's own
