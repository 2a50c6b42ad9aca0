"""Operators that have kernels for the sake of their speed: against ONNX Runtime, and at changing lengths."""

import numpy as np
import pytest
from graphs import floats, ints, model, node, run, runtime_outputs

import armkernels as ak
from armkernels._graph.compiled import Compiled

pytestmark = pytest.mark.native


def data(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def assert_same(network, proto, *arrays):
    ours = network(*arrays)
    for y, expected in zip(
        ours if isinstance(ours, tuple) else [ours], runtime_outputs(proto, *arrays), strict=True
    ):
        assert (y.shape, y.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(y, expected, rtol=1e-5, atol=2e-5)


CASES = {
    "top": (node("TopK", "x c", "y i", axis=2), ints(3)),
    "sum": (node("ReduceSum", "x c"), ints(2)),
    "cumsum": (node("CumSum", "x c", exclusive=1, reverse=1), np.int64(3)),
    "gather": (node("Gather", "x c", axis=3), ints(0, -1, 5)),
    "flip": (node("Slice", "x minus c axis minus"), ints(-(2**62))),
    "pad": (node("Pad", "x c"), ints(1, 2, 0, 0, 0, 1, 0, 3)),
    "log_softmax": (node("LogSoftmax", "x", axis=3), ints()),
    "transposed": (node("ConvTranspose", "x c", strides=[2, 2], pads=[1, 1, 1, 1]), data(64, 1, 4, 4) / 8),
    "resize": (
        node("Resize", "x - c", mode="linear", coordinate_transformation_mode="asymmetric"),
        floats(1, 1, 2, 4),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_new_length_builds_nothing(name, monkeypatch):
    its_node, constant = CASES[name]
    proto = model(
        its_node, {"x": [1, 64, 24, "n"]}, " ".join(its_node.output), c=constant, minus=ints(-1), axis=ints(3)
    )
    network = ak.load(proto)
    for length in 40, 44:
        assert_same(network, proto, data(1, 64, 24, length))
    monkeypatch.delattr(Compiled, "_build")
    assert_same(network, proto, data(1, 64, 24, 53))


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_with_ties(largest):
    for length, count in (1, 1), (2, 2), (7, 3), (80, 1), (65, 65), (3001, 20):
        x = np.rint(3 * data(5, length))  # with zeros of both signs
        proto = model(node("TopK", "x k", "y i", largest=largest), {"x": x}, "y i", k=ints(count))
        assert_same(ak.load(proto), proto, x)


def test_top_k_takes_nan_for_the_largest():
    x = floats(-np.inf, -np.nan, np.inf, np.nan, 0)
    for largest, expected in (1, [1, 3, 2, 4, 0]), (0, [0, 4, 2, 1, 3]):
        assert run(node("TopK", "x k", "y i", largest=largest), x, "i", k=ints(5)).tolist() == expected


@pytest.mark.parametrize("centred", [0, 1])
def test_suppression(centred):
    boxes, scores = np.abs(data(2, 300, 4)), np.rint(8 * data(2, 3, 300))
    for most, inputs in (
        (0, "most"),
        (7, "most overlap least"),
        (2**62, "most overlap"),
        (300, "most overlap least"),
    ):
        suppress = node("NonMaxSuppression", f"b s {inputs}", center_point_box=centred)
        constants = {"most": ints(most), "overlap": floats(0.3), "least": floats(5)}
        proto = model(suppress, {"b": [2, "n", 4], "s": [2, 3, "n"]}, **constants)
        network = ak.load(proto)
        for count in 300, 1, 0:
            assert_same(network, proto, boxes[:, :count].copy(), scores[..., :count].copy())
