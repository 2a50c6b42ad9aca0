"""Find objects with a YOLO or SSD model, in a picture or through a Raspberry Pi's own or USB camera.

    pip install pillow
    python detect.py MODEL IMAGE [--output FILE]
    python detect.py MODEL --camera

MODEL is one of these, and any other is refused. Class names come from the file, if it has them.

- An ONNX export of YOLOv8, YOLO11 or the like, whose output is (1, 4 + classes, candidates).
- An end-to-end one, as of YOLO26 or `nms=True`, whose output is (1, detections, 6).
- A TFLite SSD or EfficientDet, whose outputs are boxes, classes, scores and their count.

--camera needs Picamera2. It has been tested with a stand-in only: no real camera has run it.
"""

import argparse
import ast
import itertools
import time
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import armkernels as ak

FREE_SIZE = 640  # for a model that takes any
BARS = 114  # the grey that these models are trained with
IOU_THRESHOLD = 0.45
HIGHEST_SCORE = 1.05  # int8 may round past 1
CAMERA_SIZE = 1280, 720  # width first, as Picamera2 has it

# Picamera2's formats, in `from_image`'s terms. The names of its RGB formats read backwards.
YUV_FORMATS = {"YUV420": "i420", "YVU420": "yv12"} | {
    name: name.lower() for name in ("NV12", "NV21", "YUYV", "UYVY", "YVYU", "VYUY")
}
IS_BLUE_FIRST = {"XBGR8888": False, "BGR888": False, "MJPEG": False, "XRGB8888": True, "RGB888": True}


Array = NDArray[Any]
Found = tuple[Array, Array, Array]  # labels, scores and boxes


class Detection(NamedTuple):
    label: int | str  # its name, if the file gives one
    score: float
    box: list[float]  # left, top, right, bottom, in the frame's pixels


class Yolo:
    def __init__(self, net: Any) -> None:
        kind = net.metadata.get("task", "detect"), net.metadata.get("head", "Detect")
        if kind[0] != "detect" or "RTDETR" in kind[1]:
            raise ValueError(f"the model's task and head are {kind}; only YOLO's detection is read")
        shape, dtype = net.inputs[0].shape, net.inputs[0].dtype
        is_image = len(shape or ()) == 4 and shape[1] in (3, None) and dtype.kind == "f"
        if not is_image or len(net.inputs) != 1 or len(net.outputs) != 1:
            raise ValueError(
                f"a YOLO model must have one input, of floats (1, 3, H, W), and one output: {net}"
            )
        self.net, self.size = net, (shape[2] or FREE_SIZE, shape[3] or FREE_SIZE)
        self.x = np.empty((1, 3, *self.size), np.float32)
        try:  # Ultralytics writes a dict, as Python prints it
            self.names = dict(ast.literal_eval(net.metadata.get("names", "{}")))
        except (SyntaxError, TypeError, ValueError):
            self.names = {}

    def find(self, frame: Array, frame_size: tuple[int, int], least_score: float, **format: Any) -> Found:
        ak.from_image(frame, size=self.size, fit="letterbox", fill=BARS, out=self.x, **format)
        y = self.net(self.x.astype(self.net.inputs[0].dtype, copy=False)).astype(np.float32, copy=False)
        if y.ndim == 3 and y.shape[2] == 6 and not (y[0, :, 5] % 1).any():
            rows = y[0][y[0, :, 4] >= least_score]  # each a box's corners, its score and its class
            labels, scores, boxes = rows[:, 5], rows[:, 4], rows[:, :4]
        elif y.ndim == 3 and 4 < y.shape[1] < y.shape[2] and len(self.names) in (0, y.shape[1] - 4):
            labels, scores, boxes = best_candidates(y[0], least_score)
        else:
            raise ValueError(f"the output must be (1, 4 + classes, candidates) or (1, N, 6), got {y.shape}")
        return labels, scores, ak.image_placement(frame_size, self.size, fit="letterbox").to_frame(boxes)


def best_candidates(y: Array, least_score: float) -> Found:
    """Each column is a box's centre and size, and then a score for each class."""
    likely = y[:, y[4:].max(0) >= least_score].T
    centres, sizes, each_class = likely[:, :2], likely[:, 2:4], likely[:, 4:]
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
    scores, labels = each_class.max(1), each_class.argmax(1)
    kept = ak.nms(boxes, scores, IOU_THRESHOLD, classes=labels)
    return labels[kept], scores[kept], boxes[kept]


class Ssd:
    def __init__(self, net: Any, file: Path) -> None:
        image, *states = net.inputs
        ranks = [len(tensor.shape or ()) for tensor in net.outputs[:4]]
        fed_back = [tensor.shape for tensor in states] == [tensor.shape for tensor in net.outputs[4:]]
        if ranks not in ([3, 2, 2, 1], [2, 3, 1, 2]) or (image.shape or ())[3:] != (3,) or not fed_back:
            raise ValueError(f"the model is neither a YOLO detector nor an SSD: {net}")
        # Where the boxes, classes, scores and count are. TensorFlow 2 shuffles them.
        self.order = (0, 1, 2, 3) if ranks[0] == 3 else (1, 3, 0, 2)
        self.net, self.size = net, (image.shape[1] or FREE_SIZE, image.shape[2] or FREE_SIZE)
        # Bytes are the pixels themselves, and floats go from -1 to 1.
        scale, mean = {"u": (1, 0), "i": (1, 128), "f": (2 / 255, 1)}[image.dtype.kind]
        self.pixels = {"layout": "NHWC", "scale": scale, "mean": mean, "dtype": image.dtype}
        # A detector for video remembers earlier frames.
        self.states = [np.full(each.shape, (each.quantization or (1, 0))[1], each.dtype) for each in states]
        self.names: dict[int, str] = {}
        if zipfile.is_zipfile(file):  # TFLite's metadata appends its label files as an archive
            with zipfile.ZipFile(file) as archive:
                for name in archive.namelist()[:1]:
                    self.names = dict(enumerate(archive.read(name).decode(errors="replace").splitlines()))

    def find(self, frame: Array, frame_size: tuple[int, int], least_score: float, **format: Any) -> Found:
        results = self.net(ak.from_image(frame, size=self.size, **self.pixels, **format), *self.states)
        self.states = results[4:]
        boxes, labels, scores, count = (results[i][0] for i in self.order)
        kept = np.flatnonzero(scores[: int(count)] >= least_score)
        # A box is its top, left, bottom and right, as fractions of the frame.
        return labels[kept], scores[kept], boxes[kept][:, [1, 0, 3, 2]] * (frame_size[::-1] * 2)


class Detector:
    def __init__(self, file: Path, least_score: float) -> None:
        net = ak.load(file)
        self.model = Yolo(net) if len(net.outputs) == 1 or "task" in net.metadata else Ssd(net, file)
        self.least_score = least_score

    def __call__(self, frame: Array, frame_size: tuple[int, int], **format: Any) -> list[Detection]:
        labels, scores, boxes = self.model.find(frame, frame_size, self.least_score, **format)
        if scores.max(initial=0) > HIGHEST_SCORE:
            raise ValueError(
                f"a score is {scores.max():.3g}, so the output holds something else, such as a pose"
            )
        boxes = np.sort(boxes.reshape(-1, 2, 2), 1).reshape(-1, 4)  # YOLO26's sizes can be negative
        names = [self.model.names.get(label, label) for label in labels.astype(int).tolist()]
        names = [name if str(name).isprintable() else ascii(name) for name in names]
        return list(map(Detection, names, scores.tolist(), boxes.clip(0, frame_size[::-1] * 2).tolist()))


def mark_picture(detector: Detector, image: Path, output: Path) -> None:
    from PIL import Image, ImageDraw, ImageOps

    with Image.open(image) as file:
        picture = ImageOps.exif_transpose(file).convert("RGB")
    pen = ImageDraw.Draw(picture)
    found = detector(np.asarray(picture), (picture.height, picture.width))
    for label, score, box in found:
        name = f"class {label}" if isinstance(label, int) else label
        print(f"{name:<9} {score:.2f}  {[round(side) for side in box]}")
        pen.rectangle(box, outline="red", width=2)
        pen.text((box[0] + 4, box[1] + 2), f"{label}: {score:.2f}", fill="red")
    picture.save(output)
    print(f"saved {output}: {len(found)} found with a score of {detector.least_score} or more")


def granted_yuv(camera: Any) -> str:
    # Picamera2 reports the nearest standard colour space, whose matrix and range may not be a USB camera's.
    # libcamera's configuration has the real one, though Picamera2 doesn't promise to show it.
    granted = getattr(camera, "libcamera_config", None)
    space = granted.at(0).color_space if granted else camera.camera_configuration()["colour_space"]
    if space is None:  # a USB camera may not say, and then has V4L2's default
        return "bt601"
    if "Rec2020" in str(space.ycbcrEncoding):
        raise ValueError(f"the camera's colour space, {space}, is not supported")
    matrix = "bt709" if "Rec709" in str(space.ycbcrEncoding) else "bt601"
    return f"{matrix}-full" if "Full" in str(space.range) else matrix


def granted_format(camera: Any, stream: str) -> dict[str, Any]:
    """`from_image`'s keywords for a configured stream. A camera may grant something else than was asked."""
    granted = camera.camera_configuration()[stream]
    name, width = granted["format"], granted["size"][0]
    if name in YUV_FORMATS:
        return {"format": YUV_FORMATS[name], "yuv": granted_yuv(camera), "width": width}
    if name in IS_BLUE_FIRST:
        return {"swap_rb": IS_BLUE_FIRST[name]}
    raise ValueError(f"the camera's format, {name}, is not supported")


def watch_camera(detector: Detector, frames: int | None) -> None:
    from picamera2 import Picamera2  # type: ignore[import-not-found]

    with Picamera2() as camera:
        camera.configure(camera.create_preview_configuration({"format": "YUV420", "size": CAMERA_SIZE}))
        width, height = camera.camera_configuration()["main"]["size"]
        format = granted_format(camera, "main")
        camera.start()
        start, count = time.perf_counter(), 0
        for number in itertools.islice(itertools.count(1), frames):
            found = detector(camera.capture_array(), (height, width), **format)
            now, count = time.perf_counter(), count + 1
            if now - start >= 1 or number == frames:
                print(
                    f"{count / (now - start):.1f} frames a second; classes {[each.label for each in found]}"
                )
                start, count = now, 0


def main() -> None:
    parser = argparse.ArgumentParser(description="Find objects with a YOLO or SSD model.")
    parser.add_argument("model", type=Path, help="an .onnx or .tflite file")
    parser.add_argument("image", nargs="?", type=Path, help="any picture")
    parser.add_argument(
        "--camera", action="store_true", help="read Picamera2 instead, and print frames a second"
    )
    parser.add_argument(
        "--frames", type=int, metavar="N", help="stop the camera after N (default: at Ctrl-C)"
    )
    parser.add_argument(
        "--output", type=Path, default="detections.png", metavar="FILE", help="default: %(default)s"
    )
    parser.add_argument(
        "--score", type=float, default=0.25, help="the least to report (default: %(default)s)"
    )
    args = parser.parse_args()
    if args.camera == bool(args.image):
        parser.error("give either an image or --camera")
    try:
        detector = Detector(args.model, args.score)
        if args.camera:
            watch_camera(detector, args.frames)
        else:
            mark_picture(detector, args.image, args.output)
    except (ImportError, OSError, TypeError, ValueError) as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
