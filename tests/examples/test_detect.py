"""examples/detect.py, with a model that finds red and blue patches, and a stand-in for Picamera2."""

import re
import runpy
import sys
import types

import numpy as np
import pytest
from support import ROOT

pytestmark = pytest.mark.peers

SIDE, CELL, BOX = 64, 8, 32


@pytest.fixture
def model(tmp_path):
    """Each cell proposes a box about its centre, which scores its excess of red (class 0) or blue (1)."""
    from onnx import TensorProto, helper, numpy_helper, save

    cells = SIDE // CELL
    excess = np.float32([[1, -0.5, -0.5], [-0.5, -0.5, 1]]) / CELL**2
    rows, columns = (np.indices((cells, cells)).reshape(2, -1) + 0.5) * CELL
    constants = {
        "weight": np.tile(excess[..., None, None], (CELL, CELL)),
        "shape": np.int64([1, 2, -1]),
        "boxes": np.float32([[columns, rows, rows * 0 + BOX, rows * 0 + BOX]]),
    }
    graph = helper.make_graph(
        [
            helper.make_node("Conv", ["images", "weight"], ["maps"], strides=[CELL, CELL]),
            helper.make_node("Reshape", ["maps", "shape"], ["scores"]),
            helper.make_node("Concat", ["boxes", "scores"], ["output"], axis=1),
        ],
        "patches",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, SIDE, SIDE])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, [1, 6, cells**2])],
        [numpy_helper.from_array(values, name) for name, values in constants.items()],
    )
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "patches.onnx")
    return tmp_path / "patches.onnx"


@pytest.fixture
def detect(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["detect.py", *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples/detect.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_a_picture(detect, model, tmp_path):
    image = pytest.importorskip("PIL.Image")
    pixels = np.zeros((128, 256, 3), np.uint8)  # a cell is 32 pixels, and the bars are two cells high
    pixels[32:64, 96:128, 0] = 255
    pixels[32:64, 128:160, 0] = 200  # overlaps the better one
    pixels[64:96, 96:128, 2] = 153  # so does this, but it is of another class
    image.fromarray(pixels).save(tmp_path / "in.png")
    printed = detect(model, tmp_path / "in.png", "--output", tmp_path / "out.png").splitlines()
    assert printed[:-1] == ["class 0   1.00  [48, 0, 176, 112]", "class 1   0.60  [48, 16, 176, 128]"]
    with image.open(tmp_path / "out.png") as saved:
        assert (saved.size, saved.getpixel((48, 100))) == ((256, 128), (255, 0, 0))

    printed = detect(model, tmp_path / "in.png", "--output", tmp_path / "out.png", "--score", 2)
    assert printed.startswith("saved")


class StandIn:
    """A camera that settles on a size of its own, and pads its rows with red. It sees a blue patch."""

    WIDTH, HEIGHT, STRIDE = 160, 80, 256

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def create_preview_configuration(self, main):
        return {"main": main}

    def configure(self, configuration):
        assert configuration["main"]["format"] == "YUV420"

    def camera_configuration(self):
        return {"main": {"size": (self.WIDTH, self.HEIGHT), "stride": self.STRIDE}}

    def start(self):
        self.planes = np.empty((self.HEIGHT, self.STRIDE, 3), np.uint8)
        self.planes[:] = 76, 85, 255
        self.planes[:, : self.WIDTH] = 128
        self.planes[20:40, 60:80] = 29, 255, 107

    def capture_array(self):
        planes = self.planes[..., 0], self.planes[::2, ::2, 1], self.planes[::2, ::2, 2]
        return np.concatenate(planes, None).reshape(-1, self.STRIDE)


def test_a_camera(detect, model, monkeypatch):
    monkeypatch.setitem(sys.modules, "picamera2", types.SimpleNamespace(Picamera2=StandIn))
    assert re.fullmatch(
        r"([\d.]+ frames a second; classes \[1\]\n)+", detect(model, "--camera", "--frames", 3)
    )


def test_mistakes(detect, model, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "picamera2", None)
    for arguments, message in [
        ([model], "either an image or --camera"),
        ([model.with_name("missing.onnx"), "--camera"], "missing.onnx"),
        ([model, "--camera"], "picamera2"),
    ]:
        with pytest.raises(SystemExit):
            detect(*arguments)
        assert message in capsys.readouterr().err
