"""The ResNet-18 example, on real weights."""

import os
import runpy

import numpy as np
import pytest
from support import ROOT, assert_same_bits, python

pytestmark = pytest.mark.model

EXAMPLE = ROOT / "examples" / "resnet18.py"
CAT = EXAMPLE.with_name("chelsea.png")


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(EXAMPLE))


@pytest.fixture(scope="module")
def exported():
    path = os.environ.get("ARMKERNELS_TEST_MODEL")
    assert path, "set ARMKERNELS_TEST_MODEL to a file written by export_model.py"
    with np.load(path) as file:
        return dict(file)


def test_the_cat_is_an_egyptian_cat(example, exported):
    probabilities = example["softmax"](example["ResNet18"](exported)(exported["frame"]))
    assert probabilities.argmax() == 285
    assert probabilities[285] == pytest.approx(0.961, abs=5e-4)  # as PyTorch has it


@pytest.mark.native
def test_reused_buffers_carry_nothing_over(example, exported):
    network, frame = example["ResNet18"](exported), exported["frame"]
    first = network(frame)
    assert not np.array_equal(network(frame[::-1]), first)
    assert_same_bits(network(frame), first)


@pytest.mark.native
def test_any_picture_becomes_an_upright_rgb_frame(example, exported, tmp_path):
    from PIL import Image

    cat, path, exif = Image.open(CAT), tmp_path / "picture.png", Image.Exif()
    exif[0x0112] = 6  # the orientation: turn clockwise to view
    cat.convert("RGBA").transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)
    assert_same_bits(example["load_frame"](path), exported["frame"])
    for picture in (cat.convert("L"), cat.convert("P"), cat.resize((3, 50))):
        picture.save(path)
        assert example["load_frame"](path).shape == (224, 224, 3)


@pytest.mark.native
def test_the_command_line_with_local_weights(exported, tmp_path):
    from safetensors.numpy import save_file

    save_file(exported, tmp_path / "weights.safetensors")
    process = python(EXAMPLE, CAT, "--weights", tmp_path / "weights.safetensors")
    assert process.returncode == 0, process.stderr
    assert process.stdout.split()[:2] == ["0.961", "285"]
    assert "ms per image" in process.stdout


@pytest.mark.native
@pytest.mark.parametrize(
    "arguments",
    [["missing.png"], [EXAMPLE], ["--weights", "missing.safetensors"], ["--weights", CAT]],
    ids=["no picture", "not a picture", "no weights", "not weights"],
)
def test_the_command_line_names_a_bad_file(arguments):
    process = python(EXAMPLE, *arguments)
    assert process.returncode == 2
    assert str(arguments[-1]) in process.stderr.splitlines()[-1]
