"""Transforms and windows, where ONNX's own cases leave off."""

import numpy as np
import pytest
from graphs import floats, model, node, refusal, runtime_outputs

import armkernels as ak


def check(proto, *shapes):
    network = ak.load(proto)
    for shape in shapes:
        x = np.random.default_rng(0).normal(size=shape).astype("f")
        np.testing.assert_allclose(network(x), runtime_outputs(proto, x)[0], atol=1e-4, strict=True)


@pytest.mark.parametrize("onesided", [0, 1])
@pytest.mark.parametrize("inputs", ["x step w", "x step - n", "x step w n"])
def test_stft_of_any_length(inputs, onesided):
    nodes = [node("HannWindow", "n", "w"), node("STFT", inputs, onesided=onesided)]
    proto = model(nodes, {"x": [2, "time", 1]}, opset=17, step=np.int64(5), n=np.int64(16))
    check(proto, (2, 47, 1), (2, 60, 1), (2, 16, 1))


@pytest.mark.parametrize("length", [4, 7, 16])
@pytest.mark.parametrize(("parts", "attributes"), [(1, {"onesided": 1}), (2, {}), (2, {"inverse": 1})])
def test_dft_cuts_or_pads(length, parts, attributes):
    proto = model(
        node("DFT", "x n", **attributes), {"x": [2, "time", 3, parts]}, opset=17, n=np.int64(length)
    )
    check(proto, (2, 7, 3, parts), (2, 9, 3, parts))


def test_a_steady_signal_has_a_phase_in_every_bin():
    proto = model(node("STFT", "x s - n"), {"x": [1, 40, 1]}, opset=17, s=np.int64(5), n=np.int64(20))
    network, x = ak.load(proto), np.ones((1, 40, 1), "f")
    assert network(x).any(-1).all()
    assert not network(0 * x).any()


def mel(*values):
    constants = dict(zip("abcde", [*map(np.int64, values[:3]), *map(np.float32, values[3:])], strict=True))
    return model(
        [node("MelWeightMatrix", "a b c d e", "m"), node("Mul", "m x")], {"x": [1]}, opset=17, **constants
    )


@pytest.mark.parametrize("values", [(80, 400, 16000, 0, 8000), (40, 512, 16000, 60, 3800)])
def test_mel_weights(values):
    check(mel(*values), (1,))


def test_bad_signals():
    def stft(shape, step=2, **weights):
        return refusal(model(node("STFT", "x s w"), {"x": shape}, opset=17, s=np.int64(step), **weights))

    assert "frame_step must be positive" in stft([1, 8, 1], 0, w=floats(1, 1))
    assert "frames of 3 don't fit a signal of 2" in stft([1, 2, 1], w=floats(1, 1, 1))
    assert "no onesided transform" in stft([1, 8, 2], w=floats(1, 1))
    assert "last one of 1 or 2" in stft([1, 8, 3], w=floats(1, 1))
    assert "too large" in refusal(model(node("DFT", "x n"), {"x": [1, 4, 1]}, opset=17, n=np.int64(2**40)))
    assert "half the sample_rate" in refusal(mel(8, 16, 8000, 0, 8000))
