"""Real and exported models against ONNX Runtime's outputs, from the folder that prepare.py wrote.

The pickles need only NumPy, so they also run under emulation.
"""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import armkernels as ak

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
