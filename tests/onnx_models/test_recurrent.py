"""Recurrent layers. ONNX's own cases cover `layout`, which ONNX Runtime lacks."""

import numpy as np
import pytest
from graphs import floats, ints, model, node, refusal, run, runtime_outputs
from onnx import helper

import armkernels as ak
from armkernels._graph.compiled import Compiled

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
X = np.random.default_rng(1).normal(size=(5, 4, 2)).astype("f")


def test_the_order_of_the_gates():
    weights = {"w": floats(1, 2, -1, 0.5, shape=(1, 4, 1)), "r": np.zeros((1, 4, 1), "f")}
    y = run(node("LSTM", "x w r", hidden_size=1), np.ones((2, 1, 1), "f"), **weights)
    np.testing.assert_allclose(y.ravel(), [0.28674, 0.35604], atol=1e-5)


def test_a_short_sequence_runs_backwards_from_its_own_end():
    weights = {"w": floats(0, 0, 1, 0, 0, 1, shape=(2, 3, 1)), "r": np.zeros((2, 3, 1), "f")}
    gru = node("GRU", "x w r - n", hidden_size=1, direction="bidirectional")
    y = run(gru, floats(20, -20, 20, shape=(3, 1, 1)), n=np.array([2], np.int32), **weights)
    np.testing.assert_allclose(y.reshape(3, 2).T, [[0.5, -0.25, 0], [0.25, -0.5, 0]], atol=1e-6)


def weights_of(cell, ways, units):
    rng, n = np.random.default_rng(0), GATES[cell] * units
    shapes = {
        "w": (n, 2),
        "r": (n, units),
        "b": (2 * n,),
        "h": (4, units),
        "c": (4, units),
        "p": (3 * units,),
    }
    weights = {name: rng.uniform(-1, 1, (ways, *shape)).astype("f") for name, shape in shapes.items()}
    return weights | {"r": weights["r"] * np.float32(3 / units), "n": np.array([5, 2, 0, 1], np.int32)}


def layer(cell, inputs, units=3, given="", **attributes):
    """The model, and its inputs: X and the weights that are `given` at each call."""
    weights = weights_of(cell, 1 + (attributes.get("direction") == "bidirectional"), units)
    arrays = {"x": X} | {name: weights.pop(name) for name in given.split()}
    names, outputs = inputs.split()[: 8 if cell == "LSTM" else 6], "y yh yc" if cell == "LSTM" else "y yh"
    step = node(cell, " ".join(names), outputs, **{"hidden_size": units} | attributes)
    return model(step, arrays, outputs, 14, **weights), *arrays.values()


def check(proto, *arrays):
    network = ak.load(proto)
    for result, wanted in zip(network(*arrays), runtime_outputs(proto, *arrays), strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=2e-6, strict=True)
    return str(network.profile(*arrays))


@pytest.mark.parametrize("inputs", ["x w r", "x w r b - h c", "x w r - n - c", "x w r b n h c p"])
@pytest.mark.parametrize(
    ("cell", "attributes"),
    [
        *[(cell, {"direction": way}) for cell in GATES for way in ("forward", "reverse", "bidirectional")],
        *[(cell, {"clip": 0.4}) for cell in GATES],
        ("LSTM", {"input_forget": 1}),
        ("GRU", {"linear_before_reset": 1, "direction": "bidirectional"}),
        ("RNN", {"activations": ["Relu"], "clip": 0.9}),
    ],
)
def test_the_kernel_and_numpy_against_the_runtime(cell, inputs, attributes):
    assert "recurrent" in check(*layer(cell, inputs, **attributes))
    assert "recurrent" in check(
        *layer(cell, inputs, 37, "b n h c" * (cell == "RNN") or "n h c", **attributes)
    )
    assert "recurrent" not in check(*layer(cell, inputs, 3, "w r b p", **attributes))


@pytest.mark.parametrize("inputs", ["x w r", "x w r b - h c", "x w r - n - c", "x w r b n h c p"])
@pytest.mark.parametrize(
    ("cell", "names", "alphas", "betas"),
    [
        ("LSTM", "HardSigmoid Softsign Elu", [0.3, 0.7], [0.4]),
        ("LSTM", "Sigmoid ScaledTanh Affine", [0.3, 0.7], [2.0, 0.1]),
        ("LSTM", "Sigmoid LeakyRelu Relu", [0.3], [0.0]),
        ("GRU", "HardSigmoid Softsign", [0.3], [0.4]),
        ("RNN", "Sigmoid", [0.0], [0.0]),
    ],
)
def test_unusual_activations(cell, inputs, names, alphas, betas):
    check(*layer(cell, inputs, activations=names.split(), activation_alpha=alphas, activation_beta=betas))


@pytest.mark.parametrize("cell", GATES)
def test_a_stream_in_pieces_of_any_length_is_prepared_once(cell, monkeypatch):
    weights, states = weights_of(cell, 1, 3), "h c" if cell == "LSTM" else "h"
    state = [weights.pop(name) for name in states.split()]
    outputs = "y yh yc" if cell == "LSTM" else "y yh"
    inputs = {"x": ["time", 4, 2]} | dict(zip(states.split(), state, strict=True))
    proto = model(node(cell, f"x w r b - {states}", outputs, hidden_size=3), inputs, outputs, 14, **weights)
    x, builds, build = np.tile(X, (3, 1, 1)), [], Compiled._build
    wanted = runtime_outputs(proto, x, *state)[0]
    monkeypatch.setattr(Compiled, "_build", lambda *a, **k: builds.append(1) or build(*a, **k))
    network, counts = ak.load(proto), []
    for piece in slice(0, 4), slice(4, 9), slice(9, 15):
        y, *state = network(x[piece], *state)
        np.testing.assert_allclose(y, wanted[piece], rtol=1e-5, atol=2e-6)
        counts.append(len(builds))
    assert counts[0] == counts[-1] > 0
    y, *last = network(x[:0], *state)
    assert y.shape == (0, 1, 4, 3)
    np.testing.assert_array_equal(last, state)


@pytest.mark.parametrize("scales", [(2,), (2, 32)])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_8_bit_weights(scales, dtype):
    rng, stored, exact = np.random.default_rng(2), {}, weights_of("LSTM", 2, 8)
    for name, depth in ("w", 2), ("r", 8):
        steps, zero = rng.integers(-60, 60, (2, depth, 32)), 0 if dtype == np.int8 else 128
        scale = rng.uniform(0.002, 0.006, scales).astype("f")
        stored |= {
            name: (steps + zero).astype(dtype),
            f"{name}s": scale,
            f"{name}z": np.full(scales, zero, dtype),
        }
        exact[name] = (steps * scale.reshape(2, 1, -1)).astype("f").transpose(0, 2, 1)
    attributes = {"hidden_size": 8, "direction": "bidirectional"}
    step = node("DynamicQuantizeLSTM", "x w r b n h c p ws wz rs rz", domain="com.microsoft", **attributes)
    proto = model(step, {"x": X}, "y", 14, **exact | stored)
    proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    in_floats = model(node("LSTM", "x w r b n h c p", **attributes), {"x": X}, "y", 14, **exact)
    y = ak.load(proto)(X)
    np.testing.assert_allclose(y, runtime_outputs(in_floats, X)[0], rtol=1e-5, atol=2e-6)
    np.testing.assert_allclose(y, runtime_outputs(proto, X)[0], atol=0.01)  # it rounds x and h to 8 bits


def test_bad_layers():
    assert "weight must have shape (1, 16, 2)" in refusal(layer("LSTM", "x w r", hidden_size=4)[0])
    assert "needs 3 activations" in refusal(layer("LSTM", "x w r", activations=["Tanh"])[0])
    assert "activation 'Sin'" in refusal(layer("GRU", "x w r", activations=["Sin"] * 2)[0])
    proto, x, lengths = layer("GRU", "x w r b n", given="n")
    with pytest.raises(ValueError, match=r"GRU.*sequence_lens must be from 0 to 5"):
        ak.load(proto)(x, lengths + 1)
    with pytest.raises(ValueError, match=r"ReverseSequence.*sequence_lens must be from 0 to 5"):
        run(node("ReverseSequence", "x n"), X, n=ints(1, 2, 3, -1))
