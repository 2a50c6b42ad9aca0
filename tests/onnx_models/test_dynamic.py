"""Dynamically quantised files, as ONNX Runtime's quantiser and optimiser write them."""

import numpy as np
import onnx
import pytest
from graphs import model, node, runtime_outputs
from onnxruntime import quantization

import armkernels as ak


def assert_runs_in_integers(proto, x):
    network, (wanted,) = ak.load(proto), runtime_outputs(proto, x)
    assert np.abs(network(x) - wanted).max() < 1e-5 * np.abs(wanted).max()
    assert "numpy" not in [step.algorithm for step in network.plan(x).steps]


@pytest.mark.parametrize(
    ("layer", "shape", "bias"),
    [
        ([node("Conv", "x w b", pads=[1, 1, 1, 1])], (5, 6, 3, 3), 5),
        ([node("Conv", "x w b", group=6)], (6, 1, 3, 3), 6),
        ([node("MatMul", "x w", "p"), node("Add", "p b")], (9, 20), 20),
    ],
)
def test_the_quantisers_layers(layer, shape, bias, tmp_path):
    x, w, b = (np.random.default_rng(0).standard_normal(s, np.float32) for s in [(2, 6, 7, 9), shape, bias])
    # With uint8 weights, since on x86 the reference's products of uint8 and int8 saturate.
    quantization.quantize_dynamic(
        model(layer, {"x": x}, w=w, b=b), tmp_path / "q.onnx", weight_type=quantization.QuantType.QUInt8
    )
    assert_runs_in_integers(onnx.load(tmp_path / "q.onnx"), x)


@pytest.mark.parametrize(
    "nodes",
    [
        [node("DynamicQuantizeMatMul", "x w scales zeros b", domain="com.microsoft")],
        [
            node("DynamicQuantizeLinear", "x", "q scale zero"),
            node("MatMulIntegerToFloat", "q w scale scales zero zeros b", domain="com.microsoft"),
        ],
    ],
)
def test_the_optimisers_products(nodes):
    random = np.random.default_rng(0)
    x, scales, b = (random.random(shape, np.float32) for shape in [(2, 3, 40), 9, 9])
    w, zeros = (random.integers(0, 256, shape, np.uint8) for shape in [(40, 9), 9])
    proto = model(nodes, {"x": x}, w=w, scales=scales / 100, zeros=zeros, b=b)
    proto.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    assert_runs_in_integers(proto, x)
