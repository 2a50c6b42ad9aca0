"""Graphs that other engines have got wrong. Each expected value is worked out by hand."""

import numpy as np
import onnx
import pytest
from graphs import floats, ints, model, node, run
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper

import armkernels as ak

ROW, TWO = floats(-1, 2, shape=(1, 1, 1, 2)), floats(2, shape=(1, 1, 1, 1))
CONV = node("Conv", "x w", "c")


def test_a_layer_and_its_activation_are_both_outputs():
    c, y = run([CONV, node("Relu", "c")], ROW, "c y", w=TWO)
    assert (c.ravel().tolist(), y.ravel().tolist()) == ([-2, 4], [0, 4])


@pytest.mark.parametrize("between", [node("Identity", "c", "d"), node("Reshape", "c shape", "d")])
def test_a_layer_plus_its_own_activation(between):
    nodes = [CONV, between, node("Relu", "d", "r"), node("Add", "c r")]
    assert run(nodes, ROW, w=TWO, shape=ints(2)).ravel().tolist() == [-2, 8]


def test_a_broadcast_operand_is_no_residual():
    nodes = [CONV, node("GlobalAveragePool", "x", "mean"), node("Add", "c mean")]
    assert run(nodes, floats(1, 3, shape=ROW.shape), w=TWO).ravel().tolist() == [4, 8]


@pytest.mark.parametrize("tail", ["", " found"])
def test_each_output_is_an_array_of_its_own(tail):
    nodes = [CONV, node("Flatten", "c", "view"), node("NonZero", "c", "found")]
    network = ak.load(model(nodes, {"x": ROW}, "x w c view c" + tail, w=TWO))
    arrays = [ROW, *network(ROW), *network(ROW)]
    assert [a.ravel().tolist() for a in arrays[1:6]] == [[-1, 2], [2], [-2, 4], [-2, 4], [-2, 4]]
    for i, a in enumerate(arrays):
        assert a.flags.writeable and a.flags.c_contiguous
        assert not any(np.shares_memory(a, b) for b in arrays[:i])


def test_a_shared_weight_survives_a_batch_norm():
    norm = node("BatchNormalization", "c three zero zero one", "n", epsilon=0.0)
    constants = {"three": floats(3), "zero": floats(0), "one": floats(1)}
    n, y = run([CONV, norm, node("Conv", "x w")], ROW, "n y", w=TWO, **constants)
    assert (n.ravel().tolist(), y.ravel().tolist()) == ([-6, 12], [-2, 4])


@pytest.mark.parametrize(("opset", "expected"), [(11, 0.25), (13, 0.5)])
def test_softmax_without_an_axis(opset, expected):
    y = run(node("Softmax", "x"), np.zeros((1, 2, 2), np.float32), opset=opset)
    assert_allclose(y, np.full((1, 2, 2), expected), rtol=1e-6)


@pytest.mark.parametrize(
    ("start", "end", "step", "expected"),
    [
        (3, 0, -1, [3, 2, 1]),
        (3, -(2**63), -1, [3, 2, 1, 0]),
        (-9, -(2**63), -1, [0]),
        (2**63 - 1, 1, -1, [3, 2]),
        (1, 2**63 - 1, 2**63 - 1, [1]),
        (2, 1, 1, []),
    ],
)
def test_slice(start, end, step, expected):
    bounds = {"start": ints(start), "end": ints(end), "step": ints(step)}
    assert run(node("Slice", "x start end - step"), floats(0, 1, 2, 3), **bounds).tolist() == expected


@pytest.mark.parametrize("shape", [(3,), (1, 1, 1, 3)])
@pytest.mark.parametrize(("mode", "expected"), [("floor", [1, 1, 1, 2, 2, 3]), ("ceil", [1, 2, 2, 3, 3, 3])])
def test_nearest_resize(shape, mode, expected):
    scales = floats(1, 1, 1, 2)[-len(shape) :]
    y = run(node("Resize", "x - scales", nearest_mode=mode), floats(1, 2, 3, shape=shape), scales=scales)
    assert y.ravel().tolist() == expected


def test_defaults_are_those_of_onnx():
    assert_allclose(run(node("HardSigmoid", "x"), floats(1, -3, 3)), [0.7, 0, 1], rtol=1e-6)
    x = floats(1, 3, 2, 0, shape=(1, 1, 1, 4))
    assert run(node("MaxPool", "x", kernel_shape=[1, 2]), x).ravel().tolist() == [3, 3, 2]


def test_weights_that_are_listed_as_inputs():
    network = ak.load(model(CONV, {"w": TWO, "x": ROW}, "c", w=TWO))
    assert [info.name for info in network.inputs] == ["x"]
    assert network(ROW).ravel().tolist() == [-2, 4]


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_weights_in_a_constant_node(dtype, raw):
    weight = numpy_helper.from_array(TWO.astype(dtype))
    if not raw:
        weight = helper.make_tensor("", weight.data_type, TWO.shape, np.array([2], dtype))
    y = run([node("Constant", "", "w", value=weight), CONV], ROW.astype(dtype), "c")
    assert y.ravel().tolist() == [-2, 4]


def test_a_model_in_float16_keeps_that_type_at_both_ends():
    x = ROW.astype(np.float16)
    network = ak.load(model(CONV, {"x": x}, {"c": x}, w=TWO.astype(np.float16)))
    assert network.inputs[0].dtype == network.outputs[0].dtype == network(x).dtype == np.float16
    assert network(x).ravel().tolist() == [-2, 4]


def test_weights_in_a_file_beside_the_model(tmp_path):
    proto = model(CONV, {"x": ROW}, "c", w=TWO)
    onnx.save(proto, str(tmp_path / "m.onnx"), save_as_external_data=True, location="w", size_threshold=0)
    assert (tmp_path / "w").stat().st_size == 4
    assert ak.load(tmp_path / "m.onnx")(ROW).ravel().tolist() == [-2, 4]


@pytest.mark.parametrize("free", ["width", -1, None])
def test_free_sizes(free):
    network = ak.load(model(CONV, {"x": [1, 1, 1, free]}, "c", w=TWO))
    assert network.inputs[0].shape == (1, 1, 1, None)
    for width in 2, 5, 2:
        assert_array_equal(network(np.ones((1, 1, 1, width), np.float32)), np.full((1, 1, 1, width), 2))


def test_padding_holds_the_zero_point():
    conv = node("QLinearConv", "x one middle w one zero one zero", pads=[1, 1, 1, 1])
    constants = {"one": np.float32(1), "middle": np.uint8(128), "zero": np.uint8(0)}
    y = run(conv, np.full((1, 1, 1, 1), 130, np.uint8), w=np.ones((1, 1, 3, 3), np.uint8), **constants)
    assert (y.dtype, y.item()) == (np.uint8, 2)


def test_quantising_rounds_to_even_and_saturates():
    x = floats(0.5, 1.5, 2.5, -2.5, -200, 200)
    y = run(node("QuantizeLinear", "x one zero"), x, one=np.float32(1), zero=np.int8(0))
    assert (y.dtype, y.tolist()) == (np.int8, [0, 2, 2, -2, -128, 127])


def test_a_bias_that_does_not_fit_int32():
    nodes = [
        node("DequantizeLinear", "x half zero", "real_x"),
        node("DequantizeLinear", "w tiny zero", "real_w"),
        node("Conv", "real_x real_w bias", "c"),
        node("QuantizeLinear", "c half zero"),
    ]
    one = np.ones((1, 1, 1, 1), np.int8)
    constants = {"half": np.float32(0.5), "tiny": np.float32(1e-9), "zero": np.int8(0), "bias": floats(5)}
    assert run(nodes, one, w=one, **constants).item() == 10


def test_integers_divide_towards_zero_and_keep_all_their_bits():
    y = run(node("Div", "x d"), ints(-7, 7, -7, 2**62 + 1), d=ints(2, -2, -2, 1))
    assert y.tolist() == [-3, -3, 3, 2**62 + 1]


def test_scalars_keep_their_type():
    nodes = [node("HardSigmoid", "x", "h"), node("Elu", "h", "e"), node("Cast", "e", to=TensorProto.INT32)]
    e, y = run(nodes, floats(5, shape=()), "e y")
    assert (e.dtype, e.shape, e.item(), y.dtype, y.item()) == (np.float32, (), 1, np.int32, 1)


HALF, UNROUNDED = np.ones(1, np.float16), floats(1.0001, 2049, 70000)


@pytest.mark.parametrize(
    "like",
    [
        [node("Identity", "half", "like")],
        [node("Constant", "", "like", value=numpy_helper.from_array(HALF))],
        [node("ConstantOfShape", "one", "like", value=numpy_helper.from_array(HALF))],
        [node("Cast", "x", "h", to=TensorProto.FLOAT16), node("Neg", "h", "like")],
        [node("Less", "x x", "no"), node("Where", "no half half", "like")],
    ],
)
def test_a_cast_like_float16_rounds(like):
    nodes = [*like, node("CastLike", "x like", "c"), node("Cast", "c", to=TensorProto.FLOAT)]
    assert run(nodes, UNROUNDED, opset=15, half=HALF, one=ints(1)).tolist() == [1, 2048, np.inf]


def test_what_comes_from_float16_need_not_be_float16():
    wide = [node("Cast", "half", "like", to=TensorProto.FLOAT), node("CastLike", "x like")]
    assert_array_equal(run(wide, UNROUNDED, opset=15, half=HALF), UNROUNDED)
    size = [node("Size", "x", "n"), node("Cast", "n", to=TensorProto.FLOAT16)]
    assert run(size, np.ones(2049, np.float16)) == 2048


def test_casts_that_narrow_nothing_cost_nothing():
    casts = [
        node("Cast", "c", "wide", to=TensorProto.FLOAT),
        node("Cast", "wide", "narrow", to=TensorProto.FLOAT16),
        node("CastLike", "narrow w", "same"),
    ]
    x = ROW.astype(np.float16)
    network = ak.load(model([CONV, *casts, node("Relu", "same")], {"x": x}, {"y": x}, 15, w=TWO.astype("f2")))
    assert [step.operation for step in network.plan(x).steps] == ["astype", "conv2d", "astype"]
    assert network(x).ravel().tolist() == [0, 4]


@pytest.mark.parametrize("versions", [(13, 11), (11, 13)])
def test_the_highest_import_of_a_domain_counts(versions):
    x = np.zeros((1, 2, 2), np.float32)
    proto = model(node("Softmax", "x"), {"x": x}, opset=versions[0])
    proto.opset_import.append(helper.make_opsetid("", versions[1]))
    assert_allclose(ak.load(proto)(x), np.full(x.shape, 0.5), rtol=1e-6)


def test_an_empty_tensor_is_quantised_by_steps_of_one():
    nothing = np.zeros((0, 3), np.float32)
    network = ak.load(
        model(node("DynamicQuantizeLinear", "x", "y scale zero"), {"x": ["n", 3]}, "y scale zero")
    )
    y, scale, zero = network(nothing)
    assert (y.shape, y.dtype, scale.dtype, scale, zero) == ((0, 3), np.uint8, np.float32, 1, 0)


@pytest.mark.parametrize(
    ("operator", "attributes", "expected"),
    [
        ("GlobalMaxPool", {}, 2**21),
        ("AveragePool", {"kernel_shape": [2**21]}, 1),
        ("MaxPool", {"kernel_shape": [4], "strides": [2**21]}, 2**21),
    ],
)
def test_a_pool_beyond_the_kernels_reach(operator, attributes, expected):
    x = np.zeros((1, 1, 2**21), np.float32)
    x[..., 3] = 2**21
    assert run(node(operator, "x", **attributes), x).tolist() == [[[expected]]]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (node("InstanceNormalization", "x x x"), "3 axes or more"),
        (node("GroupNormalization", "x x x", num_groups=1), "2 axes or more"),
        (node("LRN", "x", size=3), "2 axes or more"),
        (node("Reshape", "x zeros"), "2 axes or more"),
        (node("ScatterND", "x zero x"), "1 axes or more"),
        (node("DepthToSpace", "x", blocksize=1), "4 axes"),
        (node("SpaceToDepth", "x", blocksize=1), "4 axes"),
        (node("EyeLike", "x"), "2 axes"),
        (node("Range", "zeros zero zero"), "one value"),
        (node("OneHot", "x zeros x"), "one value"),
        (node("Clip", "x x"), "one value"),
        (node("Pad", "x zeros zeros"), "one value"),
    ],
)
def test_an_input_of_the_wrong_shape_is_named_as_the_cause(bad, cause):
    proto = model(bad, {"x": floats(1, 2)}, opset=21, zeros=ints(0, 0), zero=np.int64(0))
    with pytest.raises(ValueError, match=rf"\({bad.op_type}\) can't run on .*: expected {cause}, got shape"):
        ak.load(proto)
