"""Subgraphs, functions, sequences, defaults, sparse weights, and what else a file says."""

import io
import pickle
import zipfile

import numpy as np
import onnx
import pytest
from graphs import floats, graph, ints, model, node, refusal, runtime_outputs, small_chooser
from onnx import helper, numpy_helper
from support import noise

import armkernels as ak
from armkernels._model.model import MAX_NESTING, every_node
from armkernels._model.operators import control

YES, NO = np.array(True), np.array(False)
CHOICE = {"x": [2], "c": YES}


def check(proto, *arrays):
    """Compares the network and its pickle with ONNX Runtime, and returns the first output."""
    network, expected = ak.load(proto), runtime_outputs(proto, *arrays)
    for one in network, pickle.loads(pickle.dumps(network)):
        results = one(*arrays)
        for result, wanted in zip(results if len(expected) > 1 else [results], expected, strict=True):
            np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-6, strict=True)
    return expected[0].tolist()


def choose(then, otherwise, output="y", condition="c"):
    return node("If", condition, output, then_branch=then, else_branch=otherwise)


def branch(operator, inputs, **weights):
    return graph(node(operator, inputs, "t"), "", "t", **weights)


def test_a_squeeze_of_a_free_axis():
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape one", "size"),
        node("Equal", "size one", "c"),
        choose(branch("Squeeze", "x one"), branch("Identity", "x")),
    ]
    proto = model(nodes, {"x": ["n", "m"]}, one=ints(1))
    assert check(proto, floats(3, 4, shape=(2, 1))) == [3, 4]
    assert check(proto, floats(3, 4, shape=(1, 2))) == [[3, 4]]


def test_branches_read_outer_tensors_and_repeat_names():
    inner = choose(branch("Identity", "b"), branch("Add", "a w", w=floats(5)), "u", "d")
    nodes = [
        choose(graph(inner, "", "u"), branch("Mul", "a w", w=floats(7))),
        node("Neg", "x", "a"),
        node("Exp", "x", "b"),
    ]
    for c in YES, NO:
        for d in YES, NO:
            check(model(nodes, CHOICE | {"d": YES}), floats(1, 2), c, d)


def test_a_branch_may_return_an_outer_tensor_or_a_constant():
    network = ak.load(model(choose(graph([], "", "x"), graph([], "", "w", w=floats(7))), CHOICE))
    assert [network([1, 2], c).tolist() for c in (YES, NO)] == [[1, 2], [7]]


def test_a_merged_decoder_holds_its_weights_once():
    def decoder(name, *last):
        nodes = [
            node("Transpose", name, "wt"),
            node("MatMul", "x wt", "h"),
            node("MatMul", "h v", "k"),
            *last,
        ]
        return graph(nodes, "", "t", **{name: weight})

    weight = noise(64, 64) / 64
    choice = choose(
        decoder("w1", node("Concat", "past k", "t", axis=0)), decoder("w2", node("Identity", "k", "t"))
    )
    proto = model(choice, {"x": [1, 64], "past": ["n", 64], "c": YES}, v=np.eye(64, dtype="f"))
    for length, c in (0, NO), (0, YES), (3, YES):
        check(proto, noise(1, 64), noise(length, 64), c)
    assert len(ak.load(proto)._model.constants) == 2


def test_subgraphs_are_ordered_pruned_and_folded():
    nodes = [node("Add", "x n", "t"), node("Unknown", "x", "dead"), node("Neg", "w", "n")]
    network = ak.load(
        model(choose(graph(nodes, "", "t"), branch("Reshape", "w bad")), CHOICE, w=floats(1), bad=ints(5))
    )
    assert sorted(n.operator for n in every_node(network._model.nodes)) == ["Add", "If", "Reshape"]
    assert network([1, 2], YES).tolist() == [0, 1]
    with pytest.raises(ValueError, match="Reshape"):
        network([1, 2], NO)


def test_casts_round_inside_branches():
    half = graph(node("CastLike", "x h", "t"), "", "t", h=np.float16(0))
    nodes = [
        choose(half, half, "a"),
        node("CastLike", "x a", "b"),
        node("Add", "a b", "s"),
        node("Cast", "s", to=1),
    ]
    assert ak.load(model(nodes, CHOICE, opset=15))([2049, 1], YES).tolist() == [4096, 2]


def counting_loop(inputs, index_shape=()):
    nodes = [node("Add", "s x", "next"), node("Less", "i two", "more"), node("Cast", "next", "seen", to=6)]
    go = np.ones(index_shape, bool)
    given = {"i": np.zeros(index_shape, np.int64), "go": go, "s": [2]}
    body = graph(nodes, given, {"more": go, "next": [2], "seen": np.zeros(2, np.int32)}, two=np.int64(2))
    return model(node("Loop", inputs, "y all", body=body), {"x": [2], "c": go, "n": np.array(0)}, "y all")


@pytest.mark.parametrize("inputs", ["n c x", "n - x", "- c x"])
@pytest.mark.parametrize("index_shape", [(), (1,)])
def test_loops(inputs, index_shape):
    for c, trips in (YES, 0), (YES, 2), (YES, 9), (NO, 2):
        check(counting_loop(inputs, index_shape), floats(1, 2), c.reshape(index_shape), np.array(trips))


def test_scan_outputs_are_limited(monkeypatch):
    monkeypatch.setattr(control, "MAX_ELEMENTS", 3)
    monkeypatch.setattr("armkernels._model.model.MAX_ELEMENTS", 3)
    with pytest.raises(ValueError, match=r"\(2, 2\) is too large"):
        ak.load(counting_loop("n c x"))([1, 2], YES, 9)


def running_sum(**attributes):
    nodes = [node("Add", "s a", "u"), node("Mul", "u b", "next"), node("Neg", "u", "seen")]
    body = graph(nodes, {"s": [3], "a": [3], "b": [3]}, {"next": [3], "seen": [3]})
    scan = node("Scan", "first x x", "y all", body=body, **{"num_scan_inputs": 2} | attributes)
    return model(scan, {"x": ["n", 3]}, "y all", first=floats(1, 2, 3))


def test_scans():
    check(running_sum(), noise(4, 3))
    check(running_sum(scan_input_axes=[0, -1], scan_input_directions=[1, 0]), noise(3, 3))
    check(running_sum(scan_output_axes=[-1], scan_output_directions=[1]), noise(4, 3))
    last, every = ak.load(running_sum(scan_output_axes=[1]))(noise(0, 3))
    assert (last.tolist(), every.shape, every.dtype) == ([1, 2, 3], (3, 0), np.float32)


def nested(depth):
    inner = node("Neg", "x", "y0")
    for level in range(depth):
        inner = choose(graph(inner, "", f"y{level}"), branch("Identity", "x"), f"y{level + 1}")
    return model(inner, CHOICE, f"y{depth}")


def test_nesting():
    assert check(nested(MAX_NESTING), floats(1, 2), YES) == [-1, -2]
    assert "nested 30 deep at most" in refusal(nested(MAX_NESTING + 1))


@pytest.mark.parametrize(
    ("then", "words"),
    [
        (branch("Neg", "t"), "cycle through node 't'"),
        (branch("Neg", "y"), "cycle through node 'y'"),
        (branch("Neg", "ghost"), "'ghost', which is missing"),
        (branch("Neg", "secret"), "which is missing"),
        (graph([], "", "ghost"), "'ghost', which is missing"),
        (graph([], "", ""), "1 output(s) in its then_branch, got 0 and 0"),
        (graph([], "a", "a"), "0 input(s)"),
        (graph([node("Neg", "x", "u")] * 2, "", "u"), "defined twice"),
        (graph(node("Neg", "x", "u"), "", "u", u=floats(1)), "defined twice"),
        (3, "does not support the attribute then_branch=3"),
    ],
)
def test_damaged_branches(then, words):
    assert words in refusal(model(choose(then, graph([], "", "secret", secret=floats(1))), CHOICE))


def test_damaged_loops():
    assert "needs 2 input(s)" in refusal(counting_loop("n c"))
    assert "can't scan 4 of 3" in refusal(running_sum(num_scan_inputs=4))
    assert "2 value(s) in scan_input_axes" in refusal(running_sum(scan_input_axes=[0]))


def function(name, nodes, inputs="a", outputs="b", opset=13, **more):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("own", 1)]
    return helper.make_function("own", name, inputs.split(), outputs.split(), nodes, opsets, **more)


def call(name, inputs, outputs, **more):
    return node(name, inputs, outputs, domain="own", **more)


def with_functions(nodes, *functions, inputs=None):
    proto = model(nodes, inputs or {"x": [2]}, {"y": [2]})
    proto.ir_version = 10
    proto.functions.extend(functions)
    proto.opset_import.append(helper.make_opsetid("own", 1))
    return proto


def referring(message, name, argument):
    message.attribute.add(name=name, ref_attr_name=argument, type=onnx.AttributeProto.FLOAT)
    return message


def test_a_function_called_twice():
    f = function("f", [node("Relu", "a", "x"), node("Add", "x a", "b")])
    assert check(with_functions([call("f", "x", "a"), call("f", "a", "y")], f), floats(-1, 2)) == [-1, 8]


@pytest.mark.parametrize(("given", "slope"), [({}, 0.5), ({"k": 3.0}, 3)])
def test_attributes_defaults_and_overloads(given, slope):
    leaky = referring(node("LeakyRelu", "a", "b"), "alpha", "slope")
    functions = (
        function("f", [leaky], attributes=["slope"], overload="leaky"),
        function("f", [node("Neg", "a", "b")]),
        function(
            "g",
            [referring(call("f", "a", "t", overload="leaky"), "slope", "k"), call("f", "t", "b")],
            attribute_protos=[helper.make_attribute("k", 0.5)],
        ),
    )
    # ONNX Runtime overlooks the overload of a call inside a function.
    assert ak.load(with_functions(call("g", "x", "y", **given), *functions))([-1, 2]).tolist() == [slope, -2]


def test_a_function_with_a_branch_and_an_absent_input():
    f = function("f", [choose(branch("Clip", "a low high"), branch("Neg", "a"), "b")], "a c low high")
    one = node("Constant", "", "one", value_float=1.0)
    for c in YES, NO:
        check(with_functions([one, call("f", "x c - one", "y")], f, inputs=CHOICE), floats(-1, 2), c)


def test_bad_functions():
    def refused(*functions):
        return refusal(with_functions(call("0", "x", "y"), *functions))

    def chain(length, *calls):
        links = [function(str(i), [call(str(i + 1), *names) for names in calls]) for i in range(length)]
        return *links, function(str(length), [node("Neg", "a", "b")])

    assert "calls itself" in refused(
        function("0", [call("1", "a", "b")]), function("1", [call("0", "a", "b")])
    )
    assert "expand to more than" in refused(*chain(28, "at", "tb"))
    assert "nested 30 deep" in refused(*chain(2000, "ab"))
    assert "which is missing" in refused(function("0", [node("Neg", "x", "b")]))
    assert "never makes its output" in refused(function("0", []))
    assert "Softmax differs" in refused(function("0", [node("Softmax", "a", "b")], opset=11))
    assert "operator Unknown" in refused(function("0", [node("Unknown", "a", "b")]))


def test_the_last_part_less_the_first():
    nodes = [
        node("SplitToSequence", "x two", "s"),
        node("SequenceAt", "s last", "a"),
        node("SequenceAt", "s first", "b"),
        node("Sub", "a b"),
    ]
    proto = model(nodes, {"x": [4]}, two=np.int64(2), last=np.int64(-1), first=np.int64(0))
    assert check(proto, floats(1, 2, 10, 30)) == [9, 28]


@pytest.mark.parametrize(("inputs", "keepdims"), [("x", 0), ("x", 1), ("x two", 1), ("x sizes", 1)])
def test_splits(inputs, keepdims):
    nodes = [
        node("SplitToSequence", inputs, "s", axis=-1, keepdims=keepdims),
        node("SequenceErase", "s zero", "rest"),
        node("ConcatFromSequence", "rest", axis=-1, new_axis=1 - keepdims),
        node("SequenceLength", "s", "n"),
    ]
    check(
        model(nodes, {"x": [2, 5]}, "y n", two=np.int64(2), sizes=ints(1, 0, 4), zero=np.int64(0)),
        noise(2, 5),
    )


def test_sequences_are_built_and_mapped():
    nodes = [
        node("SequenceConstruct", "x w", "a"),
        node("Neg", "x", "n"),
        node("SequenceInsert", "a n last", "b"),
        node(
            "SequenceMap", "b x", "c", body=graph(node("Mul", "p q", "r"), {"p": [2], "q": [2]}, {"r": [2]})
        ),
        node("SequenceErase", "c", "d"),
        node("ConcatFromSequence", "d", axis=0),
        node("ConcatFromSequence", "a", "z", axis=0),
    ]
    check(model(nodes, {"x": [2]}, "y z", 17, w=floats(5, 6), last=np.int64(-1)), floats(1, 2))


def test_a_loop_carries_a_sequence():
    nodes = [node("SequenceInsert", "s x", "next"), node("Identity", "go", "more")]
    body = graph(nodes, {"i": np.array(0), "go": YES, "s": None}, "more next")
    nodes = [
        node("SequenceEmpty", "", "e"),
        node("Loop", "n - e", "all", body=body),
        node("ConcatFromSequence", "all", axis=0),
    ]
    assert check(model(nodes, {"x": [2], "n": np.array(0)}), floats(1, 2), np.array(2)) == [1, 2, 1, 2]


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (node("Identity", "s"), "output 'y': it is not a tensor"),
        (node("Neg", "s"), "given a sequence for a tensor"),
        (node("N\x1bg", "s"), "N\\x1bg is given a sequence"),
        (choose(graph([], "", "s"), graph([], "", "x"), condition="two"), "If has a subgraph that gives"),
        (node("Loop", "two - x", body=graph([], "i go a", "go s")), "Loop has a subgraph that gives"),
        (node("Loop", "two - s", body=graph([], "i go a", "go x")), "Loop has a subgraph that gives"),
        (node("Loop", "two - x", body=graph([], "i go a", "s a")), "Loop has a subgraph that gives"),
        (node("Loop", "two -", body=graph([], "i go", "go s")), "Loop has a subgraph that gives"),
        (node("Scan", "x", body=graph([], "a", "s"), num_scan_inputs=1), "Scan has a subgraph that gives"),
        (node("SequenceMap", "s", body=graph([], "a", "s")), "SequenceMap has a subgraph that gives"),
        (node("SequenceAt", "x two"), "takes a sequence"),
        (node("SequenceAt", "s two"), "outside a sequence of 2"),
    ],
)
def test_misused_sequences(last, words):
    assert words in refusal(model([node("SplitToSequence", "x", "s"), last], {"x": [2]}, two=np.int64(2)))


def test_a_sequence_is_no_input():
    proto = model(node("SequenceLength", "s"), {})
    proto.graph.input.append(helper.make_tensor_sequence_value_info("s", 1, None))
    assert "input 's': it is not a tensor" in refusal(proto)


def test_an_input_with_a_default():
    network = ak.load(model(node("Mul", "x gain"), {"gain": [], "x": [2]}, gain=np.float32(2)))
    assert [info.name for info in network.inputs] == ["x"]
    assert [network([1, 3], **named).tolist() for named in ({}, {"gain": 10}, {})] == [
        [2, 6],
        [10, 30],
        [2, 6],
    ]
    assert network.plan([1, 3], gain=10).steps and network.profile([1, 3], gain=10)
    with pytest.raises(TypeError, match="got 2 arrays"):
        network([1, 3], 10)
    with pytest.raises(ValueError, match="'gain' must have shape"):
        network([1, 3], gain=[1, 2])


def test_a_default_that_was_folded():
    network = ak.load(small_chooser())
    assert [n.operator for n in network._model.nodes] == ["If"]
    assert network([[1, 3]], YES).tolist() == [[5, 14]]
    assert network([[1, 3]], YES, gain=3).tolist() == [[10, 29]]


def test_listed_weights_are_not_held_twice():
    nodes, w = [node("Transpose", "w", "t"), node("MatMul", "x t")], noise(100, 100)
    assert len(pickle.dumps(ak.load(model(nodes, {"x": [1, 100], "w": w}, w=w)))) < 1.1 * w.nbytes


def with_sparse_weight(indices):
    proto = model(node("Add", "x w"), {"x": [2, 3]})
    parts = numpy_helper.from_array(floats(5, 7), "w"), numpy_helper.from_array(np.array(indices))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    return proto


def test_sparse_weights():
    for indices in [1, 5], [[0, 1], [1, 2]]:
        assert check(with_sparse_weight(indices), np.zeros((2, 3), "f")) == [[0, 5, 0], [0, 0, 7]]
    for indices in [1, 6], [-1, 2], [[0, 3], [1, 2]], [1], [0.5, 1.5]:
        assert "indices" in refusal(with_sparse_weight(indices))


def test_what_the_file_says_of_itself():
    network = pickle.loads(pickle.dumps(ak.load(small_chooser(), threads=3)))
    network.metadata.clear()
    assert (network.metadata, network._threads) == ({"names": "cat, dög"}, 3)
    assert network._model.size_names == {"x": ("batch", None)}
    assert network._model.provenance.items() >= {"producer_name": "hand", "version": 7}.items()


def test_file_objects(tmp_path, monkeypatch):
    proto, path = model(node("Add", "x w"), {"x": [1]}, w=floats(4)), tmp_path / "m.onnx"
    assert ak.load(io.BytesIO(proto.SerializeToString()))([1]) == 5
    onnx.save(proto, path, save_as_external_data=True, size_threshold=0)
    with path.open("rb") as file:
        assert ak.load(file)([1]) == 5 and not file.closed
    with path.open() as file, pytest.raises(TypeError, match="'rb'"):
        ak.load(file)
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile(io.BytesIO(), "w") as archive:
        archive.write("m.onnx")
        assert "loaded by its path" in refusal(archive.open("m.onnx"))
