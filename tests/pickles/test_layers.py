"""A pickled layer loads on any architecture, under any NumPy, and in any later release."""

import copy
import pickle
import pickletools

import numpy as np
import pytest
from calls import Call
from support import TESTS, assert_same_bits, noise

import armkernels as ak


def ramp(*shape):
    """Return values that are the same on every machine."""
    return (np.arange(np.prod(shape)) * 7 % 11 - 5).astype(np.float32).reshape(shape) / 8


# Never change these: tests/pickles/NAME-1.pkl holds `pickle.dumps(call.layer(), 4)` from format version 1.
CALLS = {
    "conv2d": Call(
        "conv2d", x=ramp(2, 6, 7, 4), weight=ramp(6, 2, 3, 2), bias=ramp(6), stride=(2, 1),
        padding=((1, 0), (2, 1)), dilation=(1, 2), groups=2, padding_mode="reflect",
        activation=("prelu", ramp(6)), algorithm="direct", layout="NHWC",
    ),
    "conv_transpose2d": Call(
        "conv_transpose2d", x=ramp(2, 3, 5, 4), weight=ramp(4, 3, 3, 2), bias=ramp(6), stride=(2, 3),
        padding=(1, 0), output_padding=(1, 2), dilation=(1, 2), groups=2, activation=("clip", -0.5, 0.75),
        layout="NHWC",
    ),
    "linear": Call("linear", x=ramp(2, 5), weight=ramp(3, 5), bias=ramp(3), activation="silu"),
}  # fmt: skip


@pytest.fixture(params=list(CALLS))
def call(request):
    return CALLS[request.param]


def restore(layer, state):
    restored = type(layer).__new__(type(layer))
    restored.__setstate__(state)
    return restored


@pytest.mark.quick
def test_the_first_release_s_pickles_load(call):
    layer = pickle.loads((TESTS / "pickles" / f"{call.name}-1.pkl").read_bytes())
    call.check(call.run(layer))


def test_copies_compute_the_same_bits(call):
    layer = call.layer()
    expected = call.run(layer)
    pickled = [pickle.loads(pickle.dumps(layer, protocol)) for protocol in range(pickle.HIGHEST_PROTOCOL + 1)]
    for twin in [*pickled, copy.copy(layer), copy.deepcopy(layer)]:
        assert_same_bits(call.run(twin), expected)


@pytest.mark.parametrize("algorithm", ["auto", "winograd6"])
def test_a_pickle_holds_only_the_plain_weights(algorithm):
    call = Call(
        "conv2d",
        x=noise(16, 9, 10),
        weight=noise(16, 16, 3, 3),
        padding="same",
        stride=1,
        algorithm=algorithm,
    )
    layer = call.layer()
    expected = call.run(layer)
    pickled = pickle.dumps(layer)
    assert len(pickled) < call["weight"].nbytes + 1000
    assert_same_bits(call.run(pickle.loads(pickled)), expected)


def test_a_pickle_names_nothing_private(call):
    """NumPy 2 pickles arrays through `numpy._core`, which NumPy 1.24 cannot import."""
    opcodes = pickletools.genops(pickle.dumps(call.layer(), 3))
    modules = [argument.split()[0] for opcode, argument, _ in opcodes if opcode.name == "GLOBAL"]
    assert modules[0].startswith("armkernels")
    assert [module for module in modules if "._" in module] == []


@pytest.mark.parametrize("version", [2, 0, None, "1"])
def test_another_version_is_refused(call, version):
    state = call.layer().__getstate__()
    assert type(state) is dict
    assert state["version"] == 1
    with pytest.raises((TypeError, ValueError), match="version"):
        restore(call.layer(), {**state, "version": version})


def test_a_damaged_state_is_refused(call):
    layer = call.layer()
    state = layer.__getstate__()
    damaged = [None, (), "state", {}, {"version": 1}, {k: v for k, v in state.items() if k != "version"}]
    damaged += [{**state, key: junk} for key in state for junk in ("junk", -1, [[1], [2, 3]], object())]
    for candidate in damaged:
        with pytest.raises((TypeError, ValueError)):
            restore(layer, candidate)
            pytest.fail(f"{candidate} was accepted")


def test_no_state_that_loads_can_crash_a_call(call):
    """Change each number and each run of bytes in turn, at any depth."""

    def variations(value):
        if isinstance(value, dict):
            yield from ({**value, k: changed} for k, v in value.items() for changed in variations(v))
            yield from ({k: v for k, v in value.items() if k != missing} for missing in value)
        elif isinstance(value, tuple | list):
            yield from (
                (*value[:i], new, *value[i + 1 :]) for i, v in enumerate(value) for new in variations(v)
            )
            yield value[:-1]
        elif isinstance(value, int):
            yield from (0, -1, value + 1, 2**31, 2**64)
        elif isinstance(value, bytes | np.ndarray):
            yield from (value[:-1], value[:-4], value[:0])

    layer, refused = call.layer(), 0
    for state in variations(layer.__getstate__()):
        try:
            y = call.run(restore(layer, state))
        except (TypeError, ValueError):
            refused += 1
        else:
            assert np.isfinite(y).all()
    assert refused > 0


def test_a_layer_copies_weights_that_were_unpickled():
    """NumPy makes those writable views of `bytes`."""
    weight, x = pickle.loads(pickle.dumps(np.ones((40, 40), np.float32), 4)), np.ones(40, np.float32)
    first = ak.Linear(weight)
    assert first(x)[0] == 40
    weight *= 2
    assert (first(x)[0], ak.Linear(weight)(x)[0]) == (40, 80)
