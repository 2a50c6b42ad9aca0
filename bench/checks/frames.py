"""Clock `from_image` and `nms` against OpenCV's fastest way to the same result, on one thread.

For a modelled board: python -m bench armcost --path SITE --path OPENCV bench/checks/frames.py
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

import armkernels as ak
from bench import meter

cv2: Any = find_spec("cv2") and import_module("cv2")  # PyPI has none for 32-bit ARM

HEIGHT, WIDTH, SIDE, BARS = 720, 1280, 320, 114
SHAPES = {
    "i420": (HEIGHT * 3 // 2, WIDTH),
    "nv12": (HEIGHT * 3 // 2, WIDTH),
    "yuyv": (HEIGHT, WIDTH, 2),
    "rgb": (HEIGHT, WIDTH, 3),
    "rgbx": (HEIGHT, WIDTH, 4),
}
YUV = "i420", "nv12", "yuyv"

Call = Callable[[], Any]
Case = tuple[str, Call, dict[str, Call]]  # its name, our call, and OpenCV's ways


def opencv_way(frame: NDArray[np.uint8], kind: str, fit: str, channels: int, blob: bool) -> Call:
    """It reuses every buffer that it can, and paints the bars only once."""
    placement = ak.image_placement((HEIGHT, WIDTH), SIDE, fit=fit)
    rows, top = placement.scaled_size[0], placement.offset[0]
    code = getattr(cv2, f"COLOR_YUV2{'RGBA'[:channels]}_{kind.upper()}") if kind in YUV else None
    rgb, small = (
        np.empty((HEIGHT, WIDTH, channels), np.uint8),
        np.full((SIDE, SIDE, channels), BARS, np.uint8),
    )
    shown, planes = small[top : top + rows], list(np.empty((channels, rows, SIDE), np.uint8))
    out = np.full((1, 3, SIDE, SIDE), BARS / 255, np.float32)

    def call() -> Any:
        cv2.resize(frame if code is None else cv2.cvtColor(frame, code, rgb), (SIDE, rows), shown)
        if blob:
            return cv2.dnn.blobFromImage(small, 1 / 255)[:, :3]
        cv2.split(shown, planes)
        for c in range(3):
            np.multiply(planes[c], np.float32(1 / 255), out=out[0, c, top : top + rows])
        return out

    return call


def opencv_ways(frame: NDArray[np.uint8], kind: str, fit: str) -> dict[str, Call]:
    """On ARM, OpenCV resizes four channels faster than three, so YUV goes both ways."""
    counts = (3, 4) if kind in YUV else frame.shape[2:]
    ways = {f"split {count}": opencv_way(frame, kind, fit, count, False) for count in counts}
    return ways | {"blobFromImage": opencv_way(frame, kind, fit, counts[0], True)}


def frame_cases() -> Iterator[Case]:
    for fit in "stretch", "letterbox":
        for kind, shape in SHAPES.items():
            frame = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
            format, out = kind if kind in YUV else None, np.empty((1, 3, SIDE, SIDE), np.float32)
            ours = partial(ak.from_image, frame, format=format, size=SIDE, fit=fit, fill=BARS, out=out)
            ways = opencv_ways(frame, kind, fit) if cv2 else {}
            for way in ways.values():
                np.testing.assert_allclose(way(), ours(), rtol=0, atol=2 / 255)
            yield f"{kind} {fit}", ours, ways


def nms_cases() -> Iterator[Case]:
    """Ten candidates crowd about each object, as a detector's do."""
    for count in 30, 100, 300, 3000:
        random = np.random.default_rng(0)
        objects = random.uniform((0, 0, 20, 20), (600, 600, 120, 120), (count // 10, 4))
        sized = objects.repeat(10, 0) + random.uniform(-5, 5, (count, 4))
        boxes = np.hstack([sized[:, :2], sized[:, :2] + sized[:, 2:]]).astype(np.float32)
        scores = random.uniform(0.25, 1, count).astype(np.float32)
        nms: Callable[..., Any] = cv2.dnn.NMSBoxes
        ours, theirs = partial(ak.nms, boxes, scores, 0.45), partial(nms, sized, scores, 0, 0.45)
        np.testing.assert_array_equal(ours(), theirs())
        yield f"nms {count}", ours, {"NMSBoxes": theirs}


def main(parser: argparse.ArgumentParser, arguments: list[str]) -> None:
    parser.parse_args(arguments)
    ak.set_num_threads(1)
    if cv2:
        cv2.setNumThreads(1)
    for name, ours, ways in (*frame_cases(), *(nms_cases() if cv2 else ())):
        if meter.MODELLED or not ways:
            for who, call in {"armkernels": ours, **ways}.items():
                meter.measure(f"{name}: {who}", call)
        else:
            best = min(ways, key=lambda way: meter.clock(ways[way]))
            speed = meter.ratio(ways[best], ours)
            print(f"{name:<16}{meter.clock(ours):8.3f} ms {speed:5.2f}x as fast as OpenCV ({best})")


if __name__ == "__main__":
    main(argparse.ArgumentParser(), [])
