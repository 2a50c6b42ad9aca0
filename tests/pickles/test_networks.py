"""Pickled networks, which need no onnx package. Every later release must load the files beside this one."""

import pickle
import pickletools
import runpy

import numpy as np
import pytest
import reference
from support import ROOT, TESTS, run_script

import armkernels as ak

pytestmark = pytest.mark.quick

# onnx_models/graphs.py's `small_detector`, as pickled in format version 1.
FIXTURE = TESTS / "pickles/network-1.pkl"
X = np.cos(np.arange(64, dtype=np.float32) ** 2).reshape(2, 2, 4, 4)
SCORES = [[0.139402, 0.312832, 0.547766], [0.123317, 0.307188, 0.569494]]  # from ONNX Runtime


def check(network):
    scores, found = network(X)
    np.testing.assert_allclose(scores, SCORES, rtol=1e-4)
    assert found.dtype == np.int64
    assert found.tolist() == np.argwhere(np.array(SCORES) > 0.3).T.tolist()


def test_the_first_format_loads():
    network = pickle.loads(FIXTURE.read_bytes())
    assert isinstance(network, ak.Network)
    assert [(i.name, i.shape, i.dtype) for i in network.inputs] == [("x", (None, 2, 4, 4), np.float32)]
    assert network.metadata == {}
    check(network)


def test_a_quantised_network_of_the_first_format_loads():
    """QuantizeLinear, QLinearConv and DequantizeLinear, loaded with precision="float16"."""
    network = pickle.loads((TESTS / "pickles/quantised-1.pkl").read_bytes())
    assert (network(X[:1]) * 32).ravel().tolist() == [-9, 79, -8, 32, 8, -3, -3, -10]  # from ONNX Runtime
    assert network.precision == ak.compile(abs, precision="float16").precision


def test_the_second_format_loads():
    """onnx_models/graphs.py's `small_chooser`, loaded with threads=2."""
    network = pickle.loads((TESTS / "pickles/network-2.pkl").read_bytes())
    assert (network.metadata, network._threads) == ({"names": "cat, dög"}, 2)
    assert network([[1, 3]], True).tolist() == [[5, 14]]
    assert network([[1, 3]], False).tolist() == [[-1, -3]]
    assert network([[1, 3]], True, gain=3).tolist() == [[10, 29]]


def test_a_compiled_layer_of_the_first_format_loads():
    network = pickle.loads((TESTS / "pickles/compiled-1.pkl").read_bytes())
    weight = (np.arange(36) * 7 % 11 - 5).reshape(2, 2, 3, 3) / 8
    expected = reference.conv2d(X, weight, [0.5, -0.5], activation="relu")
    np.testing.assert_allclose(network(X), expected, atol=1e-5)  # too few filters for halves
    assert network.precision == ak.compile(abs, precision="float16").precision


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_it_pickles_again_after_a_call(protocol):
    network = pickle.loads(FIXTURE.read_bytes())
    check(network)
    check(pickle.loads(pickle.dumps(network, protocol)))


def test_a_pickle_names_one_class_and_only_the_public_module():
    operations = list(pickletools.genops(pickle.dumps(pickle.loads(FIXTURE.read_bytes()), 3)))
    assert [name for code, name, _ in operations if code.name == "GLOBAL"] == ["armkernels _LoadedNetwork"]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda state: state.update(version=3), "format version 3.*upgrade"),
        (lambda state: state.update(version=None), "damaged"),
        (lambda state: state.update(version=0), "damaged"),
        (lambda state: state.pop("data"), "damaged"),
        (lambda state: state["graph"].update(opset=11), "checksum"),
        (lambda state: state["data"].reverse(), "checksum"),
    ],
)
def test_a_damaged_or_newer_pickle(damage, words):
    network = pickle.loads(FIXTURE.read_bytes())
    state = network.__reduce__()[2]
    damage(state)
    with pytest.raises(ValueError, match=words):
        type(network).__new__(type(network)).__setstate__(state)


@pytest.mark.native
def test_without_onnx():
    script = f"""
        import pickle, sys
        sys.modules["onnx"] = sys.modules["google"] = None
        import armkernels as ak
        print("armkernels._onnx" in sys.modules)
        print(pickle.load(open({str(FIXTURE)!r}, "rb"))([[[[0.0] * 4] * 4] * 2])[0].size)
    """
    assert run_script(script) == ["False", "3"]


def test_the_list_of_operators_is_current():
    writer = runpy.run_path(str(ROOT / "docs/write_operators.py"))
    assert writer["PAGE"].read_text(encoding="utf-8") == writer["page"](), "run `make docs`"
