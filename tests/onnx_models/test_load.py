"""`load`'s arguments, and calls of the network that it returns."""

import concurrent.futures
import dataclasses
import pickle
import sys

import numpy as np
import pytest
from graphs import floats, ints, model, node, small_detector
from support import assert_same_bits, noise, python, run_script

import armkernels as ak
from armkernels._graph.reports import Profile, TimedStep
from armkernels._profile_command import _print_slowest


@pytest.fixture
def path(tmp_path):
    (tmp_path / "m.onnx").write_bytes(small_detector().SerializeToString())
    return tmp_path / "m.onnx"


def test_every_kind_of_source(path):
    x, proto = noise(2, 2, 4, 4), small_detector()
    expected = ak.load(proto)(x)[0]
    assert proto == small_detector()
    for source in path, str(path), path.read_bytes(), bytearray(path.read_bytes()):
        network = ak.load(source)
        assert isinstance(network, ak.Network)
        assert_same_bits(network(x)[0], expected)


def test_inputs_and_outputs_are_frozen_records(path):
    network = ak.load(path)
    assert [dataclasses.astuple(info) for info in network.inputs + network.outputs] == [
        ("x", (None, 2, 4, 4), np.float32),
        ("y", (None, 3), np.float32),
        ("found", (2, None), np.int64),
    ]
    with pytest.raises(dataclasses.FrozenInstanceError):
        network.inputs[0].name = "z"


def test_outputs_picks_any_tensors_and_drops_the_rest():
    nodes = [node("Relu", "x", "r"), node("ArgMax", "r", "best"), node("Unknown", "r")]
    network = ak.load(model(nodes, {"x": [2]}), outputs=["best", "r"])
    assert [dataclasses.astuple(info) for info in network.outputs] == [
        ("best", (1,), np.int64),
        ("r", (2,), np.float32),
    ]
    assert [result.tolist() for result in network(floats(-1, 2))] == [[1], [0, 2]]


def test_an_inner_output_of_a_float16_model():
    x = np.ones(2, np.float16)
    assert ak.load(model([node("Neg", "x", "n"), node("Neg", "n")], {"x": x}), outputs=["n"])(x).dtype == "f2"


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"outputs": ["nothing"]}, ValueError, "'nothing' is no tensor"),
        ({"outputs": []}, ValueError, "outputs must name"),
        ({"outputs": [0]}, TypeError, "outputs must be a list"),
        ({"threads": 0}, ValueError, "threads"),
        ({"threads": 1.5}, TypeError, "threads"),
        ({"precision": "int8"}, ValueError, "precision"),
    ],
)
def test_bad_arguments(path, options, error, words):
    with pytest.raises(error, match=words):
        ak.load(path, **options)


def test_inputs_by_position_and_by_name():
    network = ak.load(model(node("Sub", "self input.1"), {"self": ints(0), "input.1": ints(0)}))
    assert network([5], ints(3)) == network([5], **{"input.1": [3]}) == 2
    assert network(**{"input.1": [3], "self": [5]}) == 2
    for arrays, named, words in [
        ([[5]], {}, "'input.1' is missing; the model's inputs are 'self', 'input.1'"),
        ([[5]] * 3, {}, "got 3 arrays"),
        ([[5]], {"self": [5]}, "'self' is given twice"),
        ([[5], [3]], {"z": [1]}, "'z' does not exist"),
        ([[5.5], [3]], {}, "'self' must be int64, got float64"),
        ([{"self": [5]}, [3]], {}, "a dict of inputs"),
    ]:
        with pytest.raises(TypeError, match=words):
            network(*arrays, **named)


@pytest.mark.parametrize(
    ("wanted", "shape", "ending"),
    [
        ([1, 3, 8, 9], (1, 3, 8, 8), "must have shape (1, 3, 8, 9), got (1, 3, 8, 8)"),
        (["n", 3, "h", "w"], (1, 4, 8, 8), "must have shape (?, 3, ?, ?), got (1, 4, 8, 8)"),
        (
            ["n", 3, "h", "w"],
            (1, 8, 9, 3),
            "transposed (NHWC, not NCHW), which x.transpose(0, 3, 1, 2) mends",
        ),
        ([1, 8, 9, 3], (1, 3, 8, 9), "transposed (NCHW, not NHWC), which x.transpose(0, 2, 3, 1) mends"),
        ([1, 3, 8, 9], (1, 3, 9, 8), "it looks transposed"),
        ([1, 3, 8, 9], (3, 8, 9), "it lacks the batch axis, which x[None] adds"),
    ],
)
def test_a_wrong_shape(wanted, shape, ending):
    network = ak.load(model(node("Relu", "image"), {"image": wanted}))
    for method in network, network.plan, network.profile:
        with pytest.raises(ValueError, match="input 'image' must have shape") as caught:
            method(np.zeros(shape, np.float32))
        assert str(caught.value).endswith(ending)


def test_only_data_sizes_a_result_outside_the_programs(path):
    network, x = ak.load(path), noise(1, 2, 4, 4)
    for steps in network.profile(x), network.plan(x).steps:
        assert [(step.name, step.operation) for step in steps if step.algorithm == "numpy"] == [
            ("passes", "greater"),
            ("found", "NonZero"),
        ]


def test_threads_share_a_network_with_a_tail(path):
    network, inputs = ak.load(path), [noise(n, 2, 4, 4) for n in (1, 2, 3)]
    expected = [network(x) for x in inputs]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for results, wanted in zip(pool.map(network, inputs * 20), expected * 20, strict=True):
            np.testing.assert_allclose(results[0], wanted[0], rtol=1e-5)
            assert_same_bits(results[1], wanted[1])


def test_a_pickle_keeps_integer_weights_as_integers():
    nodes = [node("DequantizeLinear", "w scale", "real"), node("MatMul", "x real")]
    network = ak.load(model(nodes, {"x": [1, 200]}, w=np.ones((200, 200), np.int8), scale=np.float32(2)))
    data = pickle.dumps(network)
    assert len(data) < 42_000
    assert (pickle.loads(data)(np.ones((1, 200), np.float32)) == 400).all()


def calls_to_run_a_chain(length):
    """A count, since a clock is too noisy to tell linear from worse."""
    operators = "Add", "Relu", "Mul", "Identity"
    nodes = [node(operators[i % 4], f"t{i} {'one' * (1 - i % 2)}", f"t{i + 1}") for i in range(length)]
    proto, count = model(nodes[::-1], {"t0": [2]}, f"t{length}", one=floats(1)), 0

    def counter(*_):
        nonlocal count
        count += 1

    sys.setprofile(counter)
    try:
        y = ak.load(proto)(floats(0, 1))
    finally:
        sys.setprofile(None)
    assert y.tolist() == [length / 4, length / 4 + 1]
    return count


def test_ten_thousand_nodes_in_reverse_order():
    assert calls_to_run_a_chain(10_000) < 11 * calls_to_run_a_chain(1000)


def test_reading_imports_only_the_schema_and_leaves_onnx_usable(path):
    script = f"""
        import sys, armkernels as ak
        print("google.protobuf" in sys.modules)
        ak.load({str(path)!r})
        print("onnx" in sys.modules)
        import onnx
        proto = onnx.load({str(path)!r})
        print(isinstance(proto.graph, onnx.GraphProto), len(ak.load(proto).outputs))
    """
    assert run_script(script) == ["False", "False", "True", "2"]


def test_the_profile_command(path):
    done = python("-m", "armkernels", "profile", path, "--shape", "2,2,4,4", "--threads", 1)
    assert done.returncode == 0, done.stderr
    for words in "x float32 (2, 2, 4, 4)", "found int64", "1 thread", "weights", "frames a second", "slowest":
        assert words in " ".join(done.stdout.split())


def test_the_profile_command_with_several_inputs(tmp_path, capsys):
    from armkernels.__main__ import main

    file, sample = str(tmp_path / "m"), str(tmp_path / "sample.npz")
    (tmp_path / "m").write_bytes(
        model(node("Add", "a b"), {"a": [1, "n"], "b": [1, "n"]}).SerializeToString()
    )
    with pytest.raises(SystemExit):
        main(["profile", file])
    assert "'a' (1, ?), 'b' (1, ?)" in capsys.readouterr().err
    np.savez(sample, b=noise(1, 7), a=noise(1, 7))
    assert main(["profile", file, "--input", sample]) == 0
    assert "a  float32 (1, 7)" in capsys.readouterr().out


def test_long_cells_of_the_profile_stay_apart(capsys):
    cells = ["+".join(4 * ["conv2d"]), "+".join(4 * ["depthwise"])]
    _print_slowest(Profile([TimedStep("a", *cells, np.dtype("f"), (1, 8), 0.001)]))
    assert capsys.readouterr().out.splitlines()[2].split() == ["1.000", "ms", "100.0%", *cells, "1x8", "a"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "--shape"),
        (["--shape", "1x3"], "must have shape (?, 3, ?, ?)"),
        (["--shape", "z=1,3,4,4"], "no input 'z'"),
        (["--shape", "1,3,four,4"], "--shape"),
        (["--shape", "1,3,999999,999999"], "too large"),
        (["--shape", "1,3,4,4", "--threads", "0"], "from 1 to"),
    ],
)
def test_mistakes_in_the_profile_command(tmp_path, capsys, arguments, words):
    from armkernels.__main__ import main

    (tmp_path / "m").write_bytes(model(node("Relu", "x"), {"x": ["n", 3, "h", "w"]}).SerializeToString())
    with pytest.raises(SystemExit) as caught:
        main(["profile", str(tmp_path / "m"), *arguments])
    assert caught.value.code == 2
    assert words in capsys.readouterr().err


def test_a_compiled_function_may_call_a_loaded_network(path):
    x, body = noise(1, 2, 4, 4), ak.load(path, outputs=["y"])
    np.testing.assert_allclose(ak.compile(lambda x: body(x * 2) + 1)(x), body(x * 2) + 1, rtol=1e-5)
    with pytest.raises(TypeError, match="shapes depend on values"):
        ak.compile(ak.load(path))(x)


def test_a_numpy_step_is_named_after_its_node():
    network = ak.load(model(node("Gather", "table x", name="look-up"), {"x": ints(0)}, table=floats(4, 5)))
    assert [(step.name, step.operation) for step in network.plan([0]).steps] == [("look-up", "Gather")]
    with pytest.raises(ValueError, match=r"^node 'look-up' \(Gather\) can't run: indices from 2 to 2"):
        network([2])
    assert network([-1]).tolist() == [5]
