"""ONNX's own node cases, wherever the API can express them. One-dimensional ones run as a single row."""

import warnings

import numpy as np
import pytest
import reference
from calls import Call

pytestmark = pytest.mark.peers


def padding(attributes, size, kernel):
    auto = attributes.get("auto_pad", b"NOTSET")
    if auto == b"SAME_LOWER":
        return tuple(
            p[::-1] for p in reference.sides("same", size, kernel, attributes.get("strides", (1, 1)))
        )
    pads = attributes.get("pads", (0, 0, 0, 0))
    return {b"SAME_UPPER": "same", b"VALID": "valid"}.get(auto, (pads[::2], pads[1::2]))


def convolution_options(attributes):
    names = {
        "strides": "stride",
        "dilations": "dilation",
        "group": "groups",
        "output_padding": "output_padding",
    }
    return {ours: attributes[theirs] for theirs, ours in names.items() if theirs in attributes}


# Each takes a node's attributes, output shape and inputs, and returns a Call, or None if there is none.


def conv(attributes, shape, x, weight):
    pads = padding(attributes, x.shape[2:], weight.shape[2:])
    return Call("conv2d", x=x, weight=weight, padding=pads, **convolution_options(attributes))


def conv_transpose(attributes, shape, x, weight):
    call = Call("conv_transpose2d", x=x, weight=weight, **convolution_options(attributes))
    if "output_shape" in attributes or "auto_pad" in attributes:
        excess = np.subtract(call.expected().shape[2:], shape[2:])
        if excess.min() < 0:
            return call.but(output_padding=tuple(-excess))
        return call.but(padding=tuple((n // 2, n - n // 2) for n in excess))
    return call.but(padding=padding(attributes, None, None))


def max_pool(attributes, shape, x, name="max_pool2d"):
    if "dilations" in attributes:
        return None
    kernel = attributes["kernel_shape"]
    options = {"stride": attributes.get("strides", 1), "ceil_mode": bool(attributes.get("ceil_mode"))}
    return Call(
        name,
        x=x.astype(np.float32),
        kernel_size=kernel,
        padding=padding(attributes, x.shape[2:], kernel),
        **options,
    )


def average_pool(attributes, shape, x):
    call = max_pool(attributes, shape, x, "avg_pool2d")
    return call and call.but(count_include_pad=bool(attributes.get("count_include_pad")))


def pad(attributes, shape, x, pads, value=0, axes=None):
    mode = attributes["mode"].decode()
    if x.ndim != 4 or mode == "wrap" or pads.min() < 0:
        return None
    sides = np.zeros((4, 2), int)
    sides[slice(None) if axes is None else axes] = pads.reshape(2, -1).T
    return None if sides[:2].any() else Call("pad2d", x=x, padding=sides[2:].tolist(), mode=mode, value=value)


def resize(attributes, shape, x, factors_or_sizes, *cropping):
    coordinates = attributes.get("coordinate_transformation_mode", b"half_pixel")
    whole = not np.remainder(shape, x.shape).any()  # then ONNX's conventions meet PyTorch's
    if cropping or not whole or "nearest_mode" in attributes or attributes["mode"] == b"cubic":
        return None
    if attributes["mode"] == b"nearest":
        return Call("resize2d", x=x, size=shape[2:])
    return Call(
        "resize2d", x=x, size=shape[2:], mode="bilinear", align_corners=coordinates == b"align_corners"
    )


def matmul(attributes, shape, a, b):
    return Call("matmul", a=a[None] if a.ndim == 1 else a, b=b[:, None] if b.ndim == 1 else b)


# operator: its translation, and how many of its cases in ONNX 1.24 that can express
OPERATORS = {
    "Conv": (conv, 6),
    "ConvTranspose": (conv_transpose, 10),
    "MaxPool": (max_pool, 14),
    "AveragePool": (average_pool, 13),
    "GlobalMaxPool": (lambda attributes, shape, x: Call("max_pool2d", x=x, kernel_size=x.shape[2:]), 3),
    "GlobalAveragePool": (lambda attributes, shape, x: Call("global_avg_pool2d", x=x), 2),
    "Pad": (pad, 5),
    "Resize": (resize, 6),
    "MatMul": (matmul, 7),
    "Transpose": (lambda attributes, shape, x: Call("transpose", x=x, axes=attributes.get("perm")), 7),
}


@pytest.fixture(scope="module")
def cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):  # other operators' cases overflow on purpose
        return [case for case in collect_testcases(None) if len(case.model.graph.node) == 1]


@pytest.mark.parametrize("operator", OPERATORS)
def test_node_cases(cases, operator):
    from onnx.helper import get_attribute_value

    translate, count = OPERATORS[operator]
    ran = 0
    for case in cases:
        (node,), (inputs, (expected, *_)) = case.model.graph.node, case.data_sets[0]
        if node.op_type != operator:
            continue
        attributes = {attribute.name: get_attribute_value(attribute) for attribute in node.attribute}
        if "Conv" in operator or "Pool" in operator:
            if expected.ndim == 5:
                continue
            if expected.ndim == 3:
                inputs, expected = [array[:, :, None] for array in inputs], expected[:, :, None]
                attributes = {k: [1, *v] if isinstance(v, list) else v for k, v in attributes.items()}
        if call := translate(attributes, expected.shape, *inputs):
            result = call.check()
            result = result.reshape(expected.shape) if operator == "MatMul" else result
            assert result.shape == expected.shape, case.name
            np.testing.assert_allclose(result, expected, rtol=case.rtol, atol=1e-6, err_msg=case.name)
            ran += 1
    assert ran >= count
