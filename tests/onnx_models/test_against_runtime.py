"""Attributes in combinations, and older opsets, that ONNX's node cases leave out."""

import itertools

import numpy as np
import onnx
import pytest
from graphs import declared, floats, ints, model, node, runtime_outputs
from support import bits, noise

import armkernels as ak


def compare(nodes, x, outputs="y", opset=13, **weights):
    proto = model(nodes, {"x": x}, outputs, opset, **weights)
    results, expected = ak.load(proto)(x), runtime_outputs(proto, x)
    for result, wanted in zip(results if len(expected) > 1 else [results], expected, strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype), nodes
        np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-4, err_msg=str(nodes))


def paddings(rank):
    yield from ({"auto_pad": name} for name in ("SAME_UPPER", "SAME_LOWER", "VALID"))
    yield {"pads": [1, 0, 1][:rank] + [0, 1, 1][:rank]}


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
def test_convolutions(operator, rank):
    x, kernel = noise(2, 4, *(7, 6, 5)[:rank]), (3, 2, 2)[:rank]
    for padding, stride, group in itertools.product(paddings(rank), [1, 2], [1, 2]):
        weight = noise(6, 4 // group, *kernel) if operator == "Conv" else noise(4, 6 // group, *kernel)
        options = {"strides": [stride] * rank, "group": group, **padding}
        if "pads" in padding:
            options["dilations"] = [2] * rank
            if operator == "ConvTranspose":
                options["output_padding"] = [stride - 1] * rank
        compare(node(operator, "x w b", **options), x, w=weight, b=noise(6))


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    ("operator", "outputs", "options"),
    [
        ("MaxPool", "y", {}),
        ("MaxPool", "y i", {}),
        ("AveragePool", "y", {}),
        ("AveragePool", "y", {"count_include_pad": 1}),
        ("LpPool", "y", {"p": 3}),
    ],
)
def test_pools(operator, outputs, options, rank):
    x = noise(2, 3, *(8, 7, 6)[:rank])
    for padding, stride, ceil in itertools.product(paddings(rank), [1, 2], [0, 1]):
        for dilation in [1, 2] if "pads" in padding else [1]:
            window = {
                "kernel_shape": [3, 2, 2][:rank],
                "strides": [stride] * rank,
                "dilations": [dilation] * rank,
            }
            compare(
                node(operator, "x", outputs, ceil_mode=ceil, **window, **padding, **options), x, outputs, 19
            )


@pytest.mark.parametrize("transform", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize(
    "mode", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil", "linear", "cubic"]
)
def test_resize(mode, transform):
    options = {"mode": mode} if mode in ("linear", "cubic") else {"nearest_mode": mode}
    options["coordinate_transformation_mode"] = transform
    x = noise(1, 2, 7, 10)
    for size in (14, 20), (21, 30), (9, 13), (3, 4), (7, 25), (19, 6):
        compare(node("Resize", "x - - sizes", **options), x, sizes=ints(1, 2, *size))
    for scales in (2, 2), (3, 4), (1.5, 1.7), (0.5, 0.7):
        compare(node("Resize", "x - scales", **options), x, scales=floats(1, 1, *scales))
    if mode != "cubic":
        compare(node("Resize", "x - scales", **options), x, scales=floats(1, 2, 3, 1))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_in_older_opsets(mode):
    x, scales = noise(1, 2, 5, 6), floats(1, 1, 2, 2.5)
    compare(node("Upsample", "x", mode=mode, scales=scales.tolist()), x, opset=7)
    compare(node("Upsample", "x scales", mode=mode), x, opset=9, scales=scales)
    for factors in scales, floats(1, 1, 0.6, 0.6), floats(1, 1, 0.6, 1.5):
        compare(node("Resize", "x scales", mode=mode), x, opset=10, scales=factors)
    compare(
        node("Resize", "x none none sizes", mode=mode), x, opset=11, none=floats(), sizes=ints(1, 2, 8, 9)
    )


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
@pytest.mark.parametrize(
    "pads", [(0, 0, 1, 2, 0, 0, 2, 0), (0, 1, 2, 0, 0, 2, 1, 0), (0, 1, -1, 2, 0, 0, 1, -2)]
)
def test_pad(mode, pads):
    compare(node("Pad", "x", mode=mode, pads=pads, value=1.5), noise(1, 3, 5, 6), opset=9)


OLDER = [
    node("Clip", "x", min=-0.5, max=0.25),
    node("Clip", "x", max=0.25),
    node("Slice", "x", starts=[1, -3], ends=[1000, -1], axes=[3, 2]),
    node("Split", "x", "y z", axis=1, split=[1, 3]),
    node("Squeeze", "x", axes=[0]),
    node("Squeeze", "x"),
    node("Unsqueeze", "x", axes=[0, 3]),
    node("TopK", "x", "y z", k=2, axis=2),
    node("ReduceSum", "x", axes=[1, 3], keepdims=0),
    node("ReduceMean", "x", axes=[2, 3]),
    node("ReduceMax", "x"),
    node("Dropout", "x", ratio=0.3),
    node("Softmax", "x", axis=2),
    node("LogSoftmax", "x"),
    node("Hardmax", "x", axis=2),
    node("GlobalLpPool", "x", p=3),
    node("GlobalMaxPool", "x"),
    node("LRN", "x", size=3, alpha=0.5),
    node("PRelu", "x slopes"),
]


@pytest.mark.parametrize("opset", [7, 9])
@pytest.mark.parametrize("older", OLDER, ids=lambda older: older.op_type)
def test_attributes_of_older_opsets(older, opset):
    compare(older, noise(1, 4, 5, 6), " ".join(older.output), opset, slopes=noise(4, 1, 1))


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_of_long_rows_with_ties(largest):
    compare(node("TopK", "x k", "y i", largest=largest), np.rint(noise(2, 3000) * 50), "y i", k=ints(100))


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("least_score", [0.5, 5])
def test_a_tail_that_suppresses_boxes(centred, least_score):
    nodes = [
        node("Sigmoid", "x", "scores"),
        node("NonMaxSuppression", "boxes scores most overlap least", "kept", center_point_box=centred),
        node("Gather", "kept two", "indices", axis=1),
        node("Gather", "boxes indices", "picked", axis=1),
        node("Sigmoid", "picked"),
    ]
    limits = {"most": ints(20), "overlap": floats(0.3), "least": floats(least_score), "two": np.int64(2)}
    compare(nodes, noise(2, 3, 200), "kept y", boxes=np.abs(noise(2, 200, 4)), **limits)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_what_the_quantiser_of_onnx_runtime_writes(tmp_path, form, per_channel):
    from onnxruntime import quantization

    nodes = [
        node("Conv", "x w b", "c", pads=[1, 1, 1, 1]),
        node("Sigmoid", "c", "s"),
        node("Mul", "c s", "m"),
        node("LeakyRelu", "c", "l", alpha=0.1),
        node("Add", "m l", "a"),
        node("MaxPool", "a", "p", kernel_shape=[2, 2], strides=[2, 2]),
        node("AveragePool", "c", "q", kernel_shape=[2, 2], strides=[2, 2]),
        node("Concat", "p q", "j", axis=1),
        node("GlobalAveragePool", "j", "g"),
        node("Flatten", "g", "f"),
        node("Gemm", "f fc b", "logits", transB=1),
        node("Softmax", "logits"),
    ]
    x, weights = noise(1, 3, 8, 8), {"w": noise(4, 3, 3, 3) / 4, "b": noise(4), "fc": noise(4, 8) / 4}
    onnx.save(model(nodes, {"x": x}, {"y": [1, 4]}, **weights), tmp_path / "float.onnx")

    class Samples(quantization.CalibrationDataReader):
        left = iter([{"x": x}])

        def get_next(self):
            return next(self.left, None)

    quantization.quantize_static(
        tmp_path / "float.onnx",
        tmp_path / "int8.onnx",
        Samples(),
        quant_format=quantization.QuantFormat[form],
        per_channel=per_channel,
        activation_type=quantization.QuantType.QUInt8,
        reduce_range=True,  # with AVX2, ONNX Runtime's own sums saturate on weights of all 8 bits
    )
    check_node_by_node(onnx.load(tmp_path / "int8.onnx"), x)


def check_node_by_node(proto, x):
    """A value at a tie may round either way, so each node starts from ONNX Runtime's values, not ours."""
    graph = proto.graph
    del graph.output[:]
    graph.output.extend(declared(each.output[0], None) for each in graph.node)
    values = {"x": x} | {o.name: y for o, y in zip(graph.output, runtime_outputs(proto, x), strict=True)}
    assert sum(value.dtype == np.uint8 for value in values.values()) >= 10
    for each in graph.node:
        inputs, wanted = {name: values[name] for name in each.input if name in values}, values[each.output[0]]
        alone = model(each, inputs, each.output[0])
        alone.graph.initializer.extend(graph.initializer)
        result = ak.load(alone)(**inputs)
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        step = 1 if wanted.dtype == np.uint8 else 1e-5
        np.testing.assert_allclose(result.astype(float), wanted, rtol=0, atol=step, err_msg=each.op_type)


def operations(nodes, x, **weights):
    """Of the steps that are no plain moves. The results are checked too."""
    compare(nodes, x, **weights)
    steps = ak.load(model(nodes, {"x": x}, **weights)).plan(x).steps
    return [(s.operation, s.dtype.name) for s in steps if s.algorithm not in ("transpose", "copy")]


def test_1d_convolutions_take_their_epilogues():
    nodes = [
        node("Conv", "x w b", "c", pads=[1, 1]),
        node("BatchNormalization", "c v b b v", "n"),
        node("PRelu", "n slopes", "p"),
        node("Conv", "p w", "d", pads=[1, 1]),
        node("Add", "p d", "sum"),
        node("Relu", "sum"),
    ]
    weights = {"w": noise(4, 4, 3), "b": noise(4), "v": np.abs(noise(4)), "slopes": noise(4, 1)}
    assert operations(nodes, noise(2, 4, 9), **weights) == [("conv2d", "float32")] * 2


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_bytes_stay_in_integer_kernels(dtype):
    nodes = [node("MaxPool", "x", "p", kernel_shape=[2, 2]), node("Resize", "p - scales")]
    found = operations(nodes, bits(1, 5, 4, 6, dtype=dtype), scales=floats(1, 1, 2, 2))
    assert [step for step in found if step[0] != "lookup"] == [("pool2d", "int8"), ("resize2d", "int8")]


def test_a_quantised_1d_convolution_runs_in_integers():
    weights = {
        "w": bits(5, 4, 3, dtype=np.int8),
        "one": np.float32(1),
        "zero": np.int8(0),
        "s": np.float32(256),
    }
    nodes = [
        node("DequantizeLinear", "x one zero", "real"),
        node("DequantizeLinear", "w one zero", "filters"),
        node("Conv", "real filters", "c"),
        node("Relu", "c", "r"),
        node("QuantizeLinear", "r s zero"),
    ]
    assert operations(nodes, bits(2, 4, 9, dtype=np.int8), **weights) == [("conv2d", "int8")]
