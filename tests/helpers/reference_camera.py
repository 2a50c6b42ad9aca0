"""`from_image` and `nms` in float64, from their definitions. Nothing here shares code with the package."""

from fractions import Fraction

import numpy as np

LUMA_SHARES = {"bt601": (0.299, 0.587, 0.114), "bt709": (0.2126, 0.7152, 0.0722)}
# Where the first Y, the U and the V are among the four bytes of two pixels.
PACKED = {"yuyv": (0, 1, 3), "uyvy": (1, 0, 2), "yvyu": (0, 3, 1), "vyuy": (1, 2, 0)}


def yuv_planes(frame, format):
    """Return (H, W, 3): each pixel's luma, and the chroma that it shares."""
    if format in PACKED:
        (y, u, v), rows = PACKED[format], frame.reshape(len(frame), -1)
        return np.dstack([rows[:, y::2], rows[:, u::4].repeat(2, 1), rows[:, v::4].repeat(2, 1)])
    height, width = len(frame) * 2 // 3, frame.shape[1]
    if format in ("nv12", "nv21"):
        chroma = frame[height:, 0::2], frame[height:, 1::2]
    else:
        chroma = frame[height:].reshape(2, height // 2, width // 2)
    chroma = chroma[::-1] if format in ("nv21", "yv12") else chroma
    return np.dstack([frame[:height], *(plane.repeat(2, 0).repeat(2, 1) for plane in chroma)])


def stored(y, u, v, format, rows, stride, padding):
    """Lay planes out as a driver does, with `rows` rows of `stride` bytes for the first."""

    def padded(plane, rows, stride):
        ends = (0, rows - len(plane)), (0, stride - plane.shape[1])
        return np.pad(plane, ends, constant_values=padding).ravel()

    def interleaved(*planes):
        return np.dstack(planes).reshape(len(planes[0]), -1)

    if format in PACKED:
        samples = {"y": [y[:, 1::2], y[:, 0::2]], "u": [u], "v": [v]}
        planes = [padded(interleaved(*(samples[name].pop() for name in format)), rows, stride)]
    else:
        chroma = (v, u) if format in ("nv21", "yv12") else (u, v)
        chroma = [interleaved(*chroma)] if format in ("nv12", "nv21") else chroma
        planes = [padded(y, rows, stride), *(padded(c, rows // 2, stride // len(chroma)) for c in chroma)]
    return np.concatenate(planes).reshape(-1, stride)


def yuv_to_rgb(pixels, yuv):
    """Invert the standard's encoding."""
    standard, _, full = yuv.partition("-")
    luma = np.array(LUMA_SHARES[standard])
    blue, red = np.array([0, 0, 1]) - luma, np.array([1, 0, 0]) - luma
    encoding = np.array([luma, blue / (2 * blue[2]), red / (2 * red[0])])
    black, spans = (0, [255, 255, 255]) if full else (16, [219, 224, 224])
    signal = (pixels.astype(np.float64) - [black, 128, 128]) / spans
    signal[..., 0] = np.maximum(signal[..., 0], 0)
    return np.clip(255 * signal @ np.linalg.inv(encoding).T, 0, 255)


def resize_axis(x, axis, size):
    old = x.shape[axis]
    positions = np.clip((np.arange(size) + 0.5) * old / size - 0.5, 0, old - 1)
    before = np.floor(positions).astype(np.intp)
    weights = (positions - before).reshape(-1, *[1] * (x.ndim - 1 - axis))
    return x.take(before, axis) * (1 - weights) + x.take(np.minimum(before + 1, old - 1), axis) * weights


def fitted(x, size, fit, fill):
    """Of (N, H, W, C)."""
    ratios = [Fraction(new, old) for new, old in zip(size, x.shape[1:3], strict=True)]
    if fit != "stretch":
        ratios = [min(ratios) if fit == "letterbox" else max(ratios)] * 2
    for axis in 1, 2:
        x = resize_axis(x, axis, max(1, round(x.shape[axis] * ratios[axis - 1])))
    top, left = (abs(new - old) // 2 for new, old in zip(size, x.shape[1:3], strict=True))
    if fit == "crop":
        return x[:, top : top + size[0], left : left + size[1]]
    canvas = np.full((len(x), *size, x.shape[3]), fill, np.float64)
    canvas[:, top : top + x.shape[1], left : left + x.shape[2]] = x
    return canvas


def from_image(
    frame, *, format=None, yuv="bt601", width=None, height=None, size=None, fit="stretch", fill=0,
    scale=1 / 255, mean=0, std=1, swap_rb=False, layout="NCHW",
):  # fmt: skip
    x = yuv_to_rgb(yuv_planes(frame, format)[:height, :width], yuv) if format else np.atleast_3d(frame)
    x = x.reshape(-1, *x.shape[-3:])[..., :3].astype(np.float64)
    x = fitted(x[..., ::-1] if swap_rb else x, size or x.shape[1:3], fit, fill)
    x = (x * scale - mean) / std
    return x.transpose(0, 3, 1, 2) if layout == "NCHW" else x


def nms(boxes, scores, iou_threshold, classes=None):
    """Let each kept box strike out the later ones."""
    boxes = np.asarray(boxes, np.float64)
    classes = np.zeros(len(boxes)) if classes is None else np.asarray(classes)
    areas = np.prod(boxes[:, 2:] - boxes[:, :2], 1)
    alive, kept = np.ones(len(boxes), bool), []
    for i in sorted(range(len(boxes)), key=lambda i: -float(scores[i])):
        if alive[i]:
            kept.append(i)
            with np.errstate(invalid="ignore", divide="ignore"):
                sides = np.minimum(boxes[i, 2:], boxes[:, 2:]) - np.maximum(boxes[i, :2], boxes[:, :2])
                both = np.prod(np.maximum(sides, 0), 1)
                alive &= ~((both / (areas[i] + areas - both) > iou_threshold) & (classes == classes[i]))
    return kept
