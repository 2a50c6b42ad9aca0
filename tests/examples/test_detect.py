"""examples/detect.py, with a model that finds red and blue patches, and a stand-in for Picamera2."""

import enum
import re
import runpy
import sys
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
from reference_camera import PACKED, stored, yuv_to_rgb
from support import ROOT

import armkernels as ak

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


def fixed_model(path, rows, dtype=np.float32, **metadata):
    """Whatever the picture, it gives `rows`."""
    from onnx import helper, numpy_helper, save

    kind, rows = helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), np.array([rows], dtype)
    graph = helper.make_graph(
        [helper.make_node("Identity", ["rows"], ["output"])],
        "fixed",
        [helper.make_tensor_value_info("images", kind, [1, 3, SIDE, SIDE])],
        [helper.make_tensor_value_info("output", kind, rows.shape)],
        [numpy_helper.from_array(rows, "rows")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    helper.set_model_props(model, metadata)
    save(model, path)
    return path


@pytest.fixture
def found(detect, tmp_path):
    """What a model finds in a red picture of 256x128."""
    pytest.importorskip("PIL.Image").new("RGB", (256, 128), "red").save(tmp_path / "in.png")
    return lambda model: detect(model, tmp_path / "in.png", "--output", tmp_path / "out.png").splitlines()[
        :-1
    ]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_an_end_to_end_export_with_names(found, tmp_path, dtype):
    rows = [[8, 24, 16, 32, 0.75, 1], [8, 33, 16, 24, 0.5, 0], [0, 0, 9, 9, 0.1, 1], *[[0] * 6] * 297]
    model = fixed_model(tmp_path / "m.onnx", rows, dtype, task="detect", names="{0: 'a\\x1bb', 1: 'bicycle'}")
    assert found(model) == ["bicycle   0.75  [32, 32, 64, 64]", "'a\\x1bb'  0.50  [32, 32, 64, 68]"]


@pytest.mark.parametrize(
    ("rows", "metadata", "message"),
    [
        (np.full((56, 84), 0.5), {"task": "pose"}, "'pose'"),
        (np.full((56, 84), 30), {}, "a score is 30"),
        (np.full((56, 84), 0.5), {"names": "{0: 'person'}"}, "got (1, 56, 84)"),
        (np.full((252, 85), 0.5), {}, "got (1, 252, 85)"),  # YOLOv5
        (np.full((252, 6), 0.5), {}, "got (1, 252, 6)"),  # with one class
        (np.zeros((300, 6)), {"task": "detect", "head": "RTDETRDecoder"}, "RTDETR"),
        (np.zeros(1000), {}, "got (1, 1000)"),
    ],
)
def test_other_outputs_are_refused(found, tmp_path, capsys, rows, metadata, message):
    with pytest.raises(SystemExit):
        found(fixed_model(tmp_path / "m.onnx", rows, **metadata))
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 0, 3, 1)], ids=["TensorFlow 1", "TensorFlow 2"])
@pytest.mark.parametrize(
    ("dtype", "red"), [("uint8", [255, 0, 0]), ("int8", [127, -128, -128]), ("float32", [1, -1, -1])]
)
def test_an_ssd_with_its_labels(found, tmp_path, monkeypatch, order, dtype, red):
    boxes = [[[0.25, 0.5, 0.75, 1], [0, 0, 1, 1], [0, 0, 1, 1]]]
    results = [
        np.float32(x) for x in (boxes, [[1, 0, 0]], [[0.9, 0.1, 0.8]], [2])
    ]  # the last is past the count

    class StandInSsd:
        inputs = (SimpleNamespace(shape=(1, 30, 40, 3), dtype=np.dtype(dtype)),)
        outputs, metadata = [results[i] for i in order], {}

        def __call__(self, x):
            assert x.dtype == dtype
            np.testing.assert_allclose(x, np.tile(red, (1, 30, 40, 1)), atol=1e-6)
            return self.outputs

    monkeypatch.setattr(ak, "load", lambda _: StandInSsd())
    (tmp_path / "ssd.tflite").write_bytes(b"\0\0\0\0TFL3")
    with zipfile.ZipFile(tmp_path / "ssd.tflite", "a") as archive:
        archive.writestr("labelmap.txt", "person\nbicycle\n")
    assert found(tmp_path / "ssd.tflite") == ["bicycle   0.90  [128, 32, 256, 96]"]


Encoding, Range = enum.Enum("YcbcrEncoding", "Rec601 Rec709 Rec2020"), enum.Enum("Range", "Full Limited")
SYCC = SimpleNamespace(ycbcrEncoding=Encoding.Rec601, range=Range.Full)
REC709 = SimpleNamespace(ycbcrEncoding=Encoding.Rec709, range=Range.Limited)
USB = SimpleNamespace(ycbcrEncoding=Encoding.Rec601, range=Range.Limited)
REC2020 = SimpleNamespace(ycbcrEncoding=Encoding.Rec2020, range=Range.Limited)


class StandIn:
    """A camera that grants its own size, format and colour space, and pads its rows. It sees a blue patch."""

    WIDTH, HEIGHT, STRIDE = 160, 80, 384

    def __init__(self, format, space, yuv="bt601"):
        self.format = format
        self.libcamera_config = SimpleNamespace(at=lambda _: SimpleNamespace(color_space=space))
        self.pixels = np.full((self.HEIGHT, self.WIDTH, 3), 128, np.uint8)
        self.pixels[20:40, 60:80] = 60, 220, 110
        self.rgb = yuv_to_rgb(self.pixels, yuv)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def create_preview_configuration(self, main):
        return {"main": main}

    def configure(self, configuration):
        pass

    def camera_configuration(self):
        # Picamera2 calls any colour space Sycc that has its primaries and transfer function.
        return {"main": {"format": self.format, "size": (self.WIDTH, self.HEIGHT)}, "colour_space": SYCC}

    def start(self):
        pass

    def capture_array(self):
        orders = {"MJPEG": [0, 1, 2], "RGB888": [2, 1, 0], "XBGR8888": [0, 1, 2, 0]}
        if self.format in orders:
            return self.rgb.round().astype(np.uint8)[..., orders[self.format]]
        format = {"YUV420": "i420", "YVU420": "yv12"}.get(self.format, self.format.lower())
        chroma = self.pixels[:: 1 if format in PACKED else 2, ::2, 1:].transpose(2, 0, 1)
        frame = stored(self.pixels[..., 0], *chroma, format, self.HEIGHT, self.STRIDE, 255)
        if format in PACKED:
            return frame.reshape(self.HEIGHT, -1, 2)
        return frame[:, : self.WIDTH] if format.startswith("nv") else frame


@pytest.mark.parametrize(
    "granted",
    [
        ("YUV420", SYCC, "bt601-full"),
        ("YVU420", REC709, "bt709"),
        ("YUYV", USB),
        ("UYVY", None),
        ("NV21", USB),
        ("MJPEG", None),
        ("RGB888", SYCC),
        ("XBGR8888", SYCC),
    ],
    ids=lambda granted: granted[0],
)
def test_a_camera_is_read_as_it_was_granted(detect, model, monkeypatch, granted):
    camera, from_image, seen = StandIn(*granted), ak.from_image, []

    def watched(frame, *, size, fit, fill, out, **format):
        seen.append(from_image(frame, scale=1, layout="NHWC", **format)[0])
        return from_image(frame, size=size, fit=fit, fill=fill, out=out, **format)

    monkeypatch.setattr(ak, "from_image", watched)
    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=lambda: camera))
    assert re.fullmatch(
        r"([\d.]+ frames a second; classes \[1\]\n)+", detect(model, "--camera", "--frames", 3)
    )
    np.testing.assert_allclose(seen, [camera.rgb] * 3, atol=0.5)


@pytest.mark.parametrize(
    ("granted", "message"), [(("R10", None), "format, R10"), (("NV12", REC2020), "Rec2020")]
)
def test_a_camera_that_cannot_be_read(detect, model, monkeypatch, capsys, granted, message):
    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=lambda: StandIn(*granted)))
    with pytest.raises(SystemExit):
        detect(model, "--camera", "--frames", 1)
    assert message in capsys.readouterr().err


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
