"""LSTM. ONNX's own cases cover `layout`, which ONNX Runtime lacks."""

import numpy as np
import pytest
from graphs import floats, model, node, refusal, run, runtime_outputs

import armkernels as ak


def test_the_order_of_the_gates():
    weights = {"w": floats(1, 2, -1, 0.5, shape=(1, 4, 1)), "r": np.zeros((1, 4, 1), "f")}
    y = run(node("LSTM", "x w r", hidden_size=1), np.ones((2, 1, 1), "f"), **weights)
    np.testing.assert_allclose(y.ravel(), [0.28674, 0.35604], atol=1e-5)


def lstm(inputs, **attributes):
    ways, rng = 1 + (attributes.get("direction") == "bidirectional"), np.random.default_rng(0)
    shapes = {"w": (12, 2), "r": (12, 3), "b": (24,), "h": (4, 3), "c": (4, 3), "p": (9,)}
    weights = {name: rng.uniform(-1, 1, (ways, *shape)).astype("f") for name, shape in shapes.items()}
    layer = node("LSTM", inputs, "y yh yc", **{"hidden_size": 3} | attributes)
    return model(layer, {"x": [5, 4, 2]}, "y yh yc", 14, n=np.array([5, 2, 0, 1], np.int32), **weights)


@pytest.mark.parametrize("inputs", ["x w r", "x w r b - h c", "x w r - n - c", "x w r b n h c p"])
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"direction": "reverse"},
        {"direction": "bidirectional"},
        {"clip": 0.4},
        {"input_forget": 1},
        {
            "activations": ["HardSigmoid", "Softsign", "Elu"],
            "activation_alpha": [0.3, 0.7],
            "activation_beta": [0.4],
        },
        {
            "activations": ["Sigmoid", "ScaledTanh", "Affine"],
            "activation_alpha": [0.3, 0.7],
            "activation_beta": [2.0, 0.1],
        },
        {"activations": ["Sigmoid", "LeakyRelu", "Relu"], "activation_alpha": [0.3]},
    ],
)
def test_against_the_runtime(inputs, attributes):
    proto, x = lstm(inputs, **attributes), np.random.default_rng(1).normal(size=(5, 4, 2)).astype("f")
    for result, wanted in zip(ak.load(proto)(x), runtime_outputs(proto, x), strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=2e-6, strict=True)


def test_bad_layers():
    assert "weight must have shape (1, 16, 2)" in refusal(lstm("x w r", hidden_size=4))
    assert "needs 3 activations" in refusal(lstm("x w r", activations=["Tanh"]))
    assert "activation 'Sin'" in refusal(lstm("x w r", activations=["Sin"] * 3))
