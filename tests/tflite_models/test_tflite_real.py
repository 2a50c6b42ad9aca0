"""Real files, against the results that LiteRT gave for them. It needs only NumPy, so it runs under QEMU."""

import pickle

import numpy as np
import pytest

import armkernels as ak

SMALL = "face_detection_short_range", "hand_recrop", "alexa", "okay_nabu"
LARGE = "face_detection_full_range_sparse", "face_landmark", "hand_landmark_lite", "palm_detection_lite"


def check(network, path):
    inputs, *wanted = np.load(path.with_suffix(".npz")).values()
    results = [y if isinstance(y, tuple) else [y] for y in map(network, inputs)]
    for info, ours, theirs in zip(network.outputs, zip(*results, strict=True), wanted, strict=True):
        assert (ours[0].shape, ours[0].dtype) == (theirs[0].shape, theirs.dtype)
        most = 1 if info.quantization else 1e-3 * np.abs(theirs).max()
        np.testing.assert_allclose(np.array(ours, float), theirs, rtol=0, atol=most)


@pytest.mark.parametrize(
    "name",
    [*SMALL, *(pytest.param(n, marks=pytest.mark.native) for n in (*LARGE, "selfie_segmentation_landscape"))],
)
def test_files(name, real_files):
    check(ak.load(real_files[name]), real_files[name])


@pytest.mark.parametrize("name", ["face_detection_short_range", "okay_nabu"])
def test_pickles(name, real_files):
    check(pickle.loads(real_files[name].with_suffix(".pkl").read_bytes()), real_files[name])


def steps_of(path):
    network = ak.load(path)
    return network.plan(np.zeros(network.inputs[0].shape, network.inputs[0].dtype)).steps


@pytest.mark.native
@pytest.mark.parametrize("name", ["face_detection_short_range", "face_landmark", "palm_detection_lite"])
def test_layouts_sums_and_activations_cost_no_step(name, real_files):
    """The concatenations are the detectors' heads, and the zeros of added channels."""
    operations = {part for step in steps_of(real_files[name]) for part in step.operation.split("+")}
    assert operations <= {"conv2d", "pool2d", "resize2d", "concatenate", "output"}


@pytest.mark.native
def test_a_quantised_model_stays_in_integers(real_files):
    assert {step.dtype.name for step in steps_of(real_files["okay_nabu"])} == {"int8"}
