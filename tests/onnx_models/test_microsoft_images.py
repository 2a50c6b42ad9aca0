"""FusedConv, ImageScaler and ONNX Runtime's own quantise pair."""

import numpy as np
import pytest
from graphs import floats, model, node, refusal, run, runtime_outputs
from onnx import helper

import armkernels as ak

MICROSOFT = {"domain": "com.microsoft"}


def with_microsoft(nodes, x, **weights):
    proto = model(nodes, {"x": x}, **weights)
    proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return proto


@pytest.mark.parametrize("inputs", ["x w b", "x w b x"])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("Relu", []),
        ("Tanh", []),
        ("Sigmoid", []),
        ("LeakyRelu", [0.2]),
        ("Clip", [0.0, 6.0]),
        ("HardSigmoid", [0.1, 0.4]),
    ],
)
def test_fused_conv(inputs, name, parameters):
    x = floats(-1, 2, 4, shape=(1, 1, 1, 3))
    conv = node("FusedConv", inputs, activation=name, activation_params=parameters or None, **MICROSOFT)
    proto = with_microsoft(conv, x, w=floats(2, shape=(1, 1, 1, 1)), b=floats(1))
    np.testing.assert_allclose(ak.load(proto)(x), runtime_outputs(proto, x)[0], atol=1e-6, strict=True)


def test_bad_activations():
    for name, words in ("Sin", "the activation 'Sin'"), ("Clip", "needs 2 activation_params"):
        assert words in refusal(
            with_microsoft(node("FusedConv", "x x", activation=name, **MICROSOFT), [1] * 4)
        )


def test_image_scaler():
    y = run(node("ImageScaler", "x", scale=0.5, bias=[1.0, -1.0]), floats(4, 8, shape=(1, 2, 1, 1)), opset=7)
    assert y.ravel().tolist() == [3, 3]


def test_the_quantise_pair_takes_int16():
    pair = [node("QuantizeLinear", "x s z", "q", **MICROSOFT), node("DequantizeLinear", "q s z", **MICROSOFT)]
    proto = with_microsoft(pair, [3], s=np.float32(0.5), z=np.int16(0))
    assert ak.load(proto)(floats(1.3, 300, 20000)).tolist() == [1.5, 300, 16383.5]
