"""Find objects with a YOLO model, in a picture or through a Raspberry Pi's own or USB camera.

    pip install 'armkernels[onnx]' pillow
    python detect.py MODEL IMAGE [--output FILE]
    python detect.py MODEL --camera

MODEL is an ONNX export of a detector like YOLOv8 or YOLO11, whose output is (1, 4 + classes, candidates).
--camera needs Picamera2. It has been tested with a stand-in only: no real camera has run it.
"""

import argparse
import itertools
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import armkernels as ak

FREE_SIZE = 640  # for a model that takes any
BARS = 114  # the grey that these models are trained with
IOU_THRESHOLD = 0.45
CAMERA_SIZE = 1280, 720  # width first, as Picamera2 has it

# Picamera2's formats, in `from_image`'s terms. The names of its RGB formats read backwards.
YUV_FORMATS = {"YUV420": "i420", "YVU420": "yv12"} | {
    name: name.lower() for name in ("NV12", "NV21", "YUYV", "UYVY", "YVYU", "VYUY")
}
IS_BLUE_FIRST = {"XBGR8888": False, "BGR888": False, "MJPEG": False, "XRGB8888": True, "RGB888": True}


class Detection(NamedTuple):
    label: int
    score: float
    box: list[float]  # left, top, right, bottom, in the frame's pixels


class Detector:
    def __init__(self, model: Path, least_score: float) -> None:
        self.net, self.least_score = ak.load(model), least_score
        shapes = [tensor.shape for tensor in self.net.inputs]
        shape = shapes[0] if len(shapes) == 1 else None
        if shape is None or len(shape) != 4 or shape[1] not in (3, None) or len(self.net.outputs) != 1:
            raise ValueError(
                f"{model} must have one input, (1, 3, H, W), and one output; its inputs are {shapes}"
            )
        self.size = shape[2] or FREE_SIZE, shape[3] or FREE_SIZE
        self.x = np.empty((1, 3, *self.size), np.float32)

    def __call__(
        self, frame: NDArray[np.uint8], frame_size: tuple[int, int], **format: Any
    ) -> list[Detection]:
        ak.from_image(frame, size=self.size, fit="letterbox", fill=BARS, out=self.x, **format)
        y = self.net(self.x)
        if y.ndim != 3 or not 4 < y.shape[1] < y.shape[2]:
            raise ValueError(f"the model's output must be (1, 4 + classes, candidates), got {y.shape}")

        # A candidate is a box's centre and size, and then a score for each class.
        likely = y[0][:, y[0, 4:].max(0) >= self.least_score].T
        centres, sizes, each_class = likely[:, :2], likely[:, 2:4], likely[:, 4:]
        boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
        scores, labels = each_class.max(1), each_class.argmax(1)
        kept = ak.nms(boxes, scores, IOU_THRESHOLD, classes=labels)

        placement = ak.image_placement(frame_size, self.size, fit="letterbox")
        boxes = placement.to_frame(boxes[kept]).clip(0, frame_size[::-1] * 2)
        return list(map(Detection, labels[kept].tolist(), scores[kept].tolist(), boxes.tolist()))


def mark_picture(detector: Detector, image: Path, output: Path) -> None:
    from PIL import Image, ImageDraw, ImageOps

    with Image.open(image) as file:
        picture = ImageOps.exif_transpose(file).convert("RGB")
    pen = ImageDraw.Draw(picture)
    for label, score, box in detector(np.asarray(picture), (picture.height, picture.width)):
        print(f"class {label:<3} {score:.2f}  {[round(side) for side in box]}")
        pen.rectangle(box, outline="red", width=2)
        pen.text((box[0] + 4, box[1] + 2), f"{label}: {score:.2f}", fill="red")
    picture.save(output)
    print(f"saved {output}")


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
    parser = argparse.ArgumentParser(description="Find objects with a YOLO model.")
    parser.add_argument("model", type=Path, help="an .onnx file")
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
    except (ImportError, OSError, ValueError) as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
