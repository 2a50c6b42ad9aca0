"""Real and exported models against ONNX Runtime's outputs, from the folder that prepare.py wrote.

The pickles need only NumPy, so they also run under emulation.
"""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import armkernels as ak
from armkernels.__main__ import main

FOLDER = Path(os.environ["ARMKERNELS_TEST_ONNX"])
NAMES = sorted(path.stem for path in FOLDER.glob("*.npz"))


def check(network, name):
    with np.load(FOLDER / f"{name}.npz") as stored:
        x, expected = stored["x"], [stored[f"arr_{i}"] for i in range(len(stored) - 1)]
    results = network(x)
    for result, wanted in zip(results if len(expected) > 1 else [results], expected, strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        assert np.ptp(wanted) > 0.01  # a flat output would prove nothing
        assert np.abs(result - wanted).max() <= 1e-3 * np.ptp(wanted)


def test_all_are_there():
    assert len(NAMES) == 22


@pytest.mark.parametrize("name", NAMES)
def test_pickle(name):
    check(pickle.loads((FOLDER / f"{name}.pkl").read_bytes()), name)


@pytest.mark.native
@pytest.mark.parametrize("name", NAMES)
def test_file(name):
    check(ak.load(FOLDER / f"{name}.onnx"), name)


def quantised(name):
    """The network, an input, and ONNX Runtime's outputs from the float32 file and the quantised one."""
    with np.load(FOLDER / "int8" / f"{name}.npz") as stored:
        arrays = [stored[key] for key in ("x", "arr_0", "arr_1")]
    return pickle.loads((FOLDER / "int8" / f"{name}.pkl").read_bytes()), *arrays


def distance(a, b):
    return np.sqrt(np.mean(np.square(a - b)))


def test_int8_resnet_sees_the_cat():
    network, x, exact, theirs = quantised("resnet18")
    ours, plan = network(x), network.plan(x)
    assert ours.argmax() == exact.argmax() == 285
    # One value that rounds the other way changes the rest, so two right runs differ by chance.
    assert distance(ours, exact) <= 1.1 * distance(theirs, exact)
    assert {step.dtype.name for step in plan.steps if step.operation != "output"} == {"int8"}
    assert (
        plan.weight_bytes <= 0.4 * pickle.loads((FOLDER / "resnet18.pkl").read_bytes()).plan(x).weight_bytes
    )


def test_int8_detector_finds_the_same_text():
    network, x, exact, theirs = quantised("ppocr_det")
    assert (exact > 0.5).mean() > 0.1
    wrong = [((y > 0.5) != (exact > 0.5)).mean() for y in (network(x), theirs)]
    assert wrong[0] <= wrong[1] + 0.01 < 0.05


def in_float16(name):
    network = pickle.loads((FOLDER / f"{name}-float16.pkl").read_bytes())
    if network.precision != "float16":
        pytest.skip("needs ARMv8.2")
    return network


def test_float16_resnet_gives_the_same_five_classes():
    network, (_, x, exact, _) = in_float16("resnet18"), quantised("resnet18")
    ours, wanted = (np.argsort(-scores[0])[:5] for scores in (network(x), exact))
    assert ours[0] == 285 and set(ours) == set(wanted)  # the third and fourth are nearly tied
    half, single = network.plan(x), pickle.loads((FOLDER / "resnet18.pkl").read_bytes()).plan(x)
    assert half.weight_bytes <= 0.6 * single.weight_bytes
    assert half.activation_bytes <= 0.6 * single.activation_bytes


def test_float16_profile_says_whether_it_is_safe(tmp_path, monkeypatch, capsys):
    halves, (_, x, _, _) = in_float16("ppocr_det"), quantised("ppocr_det")
    networks = {"float16": halves, "float32": pickle.loads((FOLDER / "ppocr_det.pkl").read_bytes())}
    monkeypatch.setattr(ak, "load", lambda _, precision="float32": networks[precision])  # QEMU has no onnx
    x = x[..., 16:48, :32]
    reports = []
    for factor in 1, 1e5:
        np.save(tmp_path / "x.npy", x * factor)
        main(["profile", "model", "--precision", "float16", "--input", str(tmp_path / "x.npy")])
        reports.append(capsys.readouterr().out)
    assert "no step overflowed" in reports[0]
    exact = networks["float32"](x)
    assert f"{np.abs(halves(x) - exact).max() / exact.max():.2%} of its largest value" in reports[0]
    assert "first overflowed in p2o.Conv.0" in reports[1]
