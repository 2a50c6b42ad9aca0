"""`from_image` with YUV formats and resizing, and `image_placement`."""

import dataclasses
import itertools

import numpy as np
import pytest
import reference_camera
from guards import guarded
from reference_camera import PACKED, stored
from support import EMULATED, WIDTHS, assert_same_bits, bits, noise

import armkernels as ak

YUV = ["i420", "yv12", "nv12", "nv21", *PACKED]
KINDS = ["i420", "nv12", "yuyv", "uyvy", "grey", "rgb", "rgbx"]
FITS = ["stretch", "letterbox", "crop"]
IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
# In grey levels. The matrix's sums reach 550, where a rounding is 3e-5, and a pixel meets about ten.
TOLERANCE = 3e-4


def frame_of(kind, height, width):
    """Return noise, which meets every clamp, and the keywords that describe it."""
    if kind not in YUV:
        return bits(height, width, {"grey": 1, "rgb": 3, "rgbx": 4}[kind]), {}
    height, width = height + height % 2, width + width % 2
    return bits(height, width, 2) if kind in PACKED else bits(height * 3 // 2, width), {"format": kind}


def check(frame, place=np.asarray, **options):
    expected = reference_camera.from_image(frame, **options)
    out = place(np.full(expected.shape, np.nan, np.float32))
    assert ak.from_image(frame, out=out, **options) is out
    level = np.max(np.abs(np.divide(options.get("scale", 1 / 255), options.get("std", 1))))
    np.testing.assert_allclose(
        out, expected, rtol=0, atol=TOLERANCE * level, err_msg=f"{frame.shape} {options}"
    )
    return out


@pytest.mark.quick
@pytest.mark.parametrize("kind", KINDS)
def test_every_fit(layout, kind):
    for fit, shape, swap_rb in zip(FITS * 2, [(14, 75), (43, 10)] * 3, [False] * 3 + [True] * 3, strict=True):
        frame, options = frame_of(kind, *shape)
        colours = {"fill": 114} if kind == "grey" else {"fill": (10, 114, 250), **IMAGENET}
        check(frame, size=(19, 37), fit=fit, swap_rb=swap_rb, layout=layout, **colours, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_widths(layout, kind):
    for width in [*WIDTHS, 257, 530]:
        frame, options = frame_of(kind, 4, width)
        check(frame, layout=layout, swap_rb=width % 2, **options)
        check(frame, size=(3, 21), layout=layout, **options)
        frame, options = frame_of(kind, 6, 46)
        check(frame, size=(7, width), layout=layout, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_bars_and_crops_of_a_frame_that_keeps_its_size(layout, kind):
    for width in 70, 300:
        frame, options = frame_of(kind, 6, width)
        for fit, size in [("letterbox", (9, width)), ("crop", (3, width))] + [
            (fit, (6, width + sign * change))
            for fit, sign in [("letterbox", 1), ("crop", -1)]
            for change in (1, 2, 4, 35)
        ]:
            check(frame, size=size, fit=fit, fill=7, swap_rb=size[1] % 2, layout=layout, **options)


@pytest.mark.parametrize("fit", FITS)
def test_extreme_proportions(layout, fit):
    for shape, size in itertools.product(
        [(1, 1), (1, 90), (90, 1), (5, 7)], [(1, 1), (1, 40), (270, 1), (3, 300)]
    ):
        check(bits(*shape, 3), size=size, fit=fit, fill=9, layout=layout)


@pytest.mark.parametrize("yuv", ["bt601", "bt709", "bt601-full", "bt709-full"])
def test_matrices(yuv):
    frame, options = frame_of("nv12", 32, 64)
    check(frame, yuv=yuv, **options)
    check(frame, yuv=yuv, size=(20, 20), **options)


@pytest.mark.parametrize(
    ("yuv", "black", "white", "red"),
    [
        ("bt601", 16, 235, (81, 90, 240)),
        ("bt709", 16, 235, (63, 102, 240)),
        ("bt601-full", 0, 255, (76, 85, 255)),
    ],
)
def test_the_standards_own_colours(yuv, black, white, red):
    frame = np.uint8([[[black, 128], [white, 128], red[:2], red[::2]]])
    pixels = ak.from_image(frame, format="yuyv", yuv=yuv, scale=1, layout="NHWC")[0, 0]
    assert pixels[0].tolist() == [0, 0, 0]
    np.testing.assert_allclose(pixels[1:3], [[255, 255, 255], [255, 0, 0]], atol=1.5)


def test_a_flat_frame_stays_flat_and_matches_its_bars():
    frame = np.full((7, 11, 3), 255, np.uint8)
    assert np.all(ak.from_image(frame, size=(30, 23), fit="letterbox", fill=255) == 1)


@pytest.mark.parametrize("format", YUV)
def test_which_byte_is_which(format):
    frame = np.uint8(
        {
            "i420": [[100, 100], [100, 100], [128, 178]],
            "nv12": [[100, 100], [100, 100], [128, 178]],
            "yv12": [[100, 100], [100, 100], [178, 128]],
            "nv21": [[100, 100], [100, 100], [178, 128]],
            "yuyv": [[100, 128, 100, 178]] * 2,
            "uyvy": [[128, 100, 178, 100]] * 2,
            "yvyu": [[100, 178, 100, 128]] * 2,
            "vyuy": [[178, 100, 128, 100]] * 2,
        }[format]
    )
    pixels = ak.from_image(frame, format=format, yuv="bt601-full", scale=1, layout="NHWC")
    np.testing.assert_allclose(pixels, np.broadcast_to([170.1, 64.3, 100], (1, 2, 2, 3)), atol=0.01)


def test_a_decoders_padding_rows_are_not_shown():
    frame = np.uint8([200, 200, 0, 0, 128, 0])[:, None].repeat(4, 1)
    pixels = ak.from_image(frame, format="nv12", yuv="bt601-full", height=2, scale=1)
    np.testing.assert_array_equal(pixels, np.full((1, 3, 2, 4), 200))


@pytest.mark.quick
@pytest.mark.parametrize("format", YUV)
def test_padding_changes_no_bit(format):
    """With 6 or 10 stored rows, the last plane of I420 starts in the middle of a row of the array."""
    width, packed = 70, format in PACKED
    row_bytes, odd = width * (1 + packed), format not in ("i420", "yv12")
    for height, rows, spare in (4, 4, 58), (6, 6, 58), (4, 6, 0), (6, 8, 2 + odd), (6 - packed, 10, 6):
        planes = bits(height, width), *bits(2, height if packed else height // 2, width // 2)
        frame = stored(*planes, format, rows, row_bytes + spare, 255)
        frames = [frame, frame.reshape(rows, -1, 2)] if packed and spare % 2 == 0 else [frame]
        for size in None, (9, 33):
            options = {"format": format, "size": size, "fit": "letterbox" if size else "stretch"}
            expected = check(stored(*planes, format, height, row_bytes, 0), **options)
            for frame in frames:
                actual = ak.from_image(guarded(frame, True), width=width, height=height, **options)
                assert_same_bits(actual, expected)


@pytest.mark.parametrize("format", YUV)
def test_padded_views_inside_compile(format):
    frame = bits(12, 160)

    def function(frame):
        return ak.from_image(frame[::-1, ::2], format=format, width=36, height=6)

    expected = check(frame[::-1, ::2], format=format, width=36, height=6)
    assert_same_bits(ak.compile(function)(frame), expected)


@pytest.mark.parametrize("format", PACKED)
def test_rows_of_bytes_against_unreadable_pages(format):
    for width, at_end in itertools.product([2, 32, 34, 66], [False, True]):
        frame = guarded(bits(3, 2 * width), at_end)
        check(frame, format=format)
        check(frame[::-1, ::-1], format=format, size=(4, 19))


@pytest.mark.quick
@pytest.mark.parametrize("kind", KINDS)
def test_views_against_unreadable_pages(layout, kind):
    for width, at_end in itertools.product([68] if EMULATED else [2, 32, 34, 64, 68, 292], [False, True]):
        frame, options = frame_of(kind, 6, width)
        frame = guarded(frame, at_end)
        views = [frame, frame[::-1], frame[:, ::-1], frame[:, -max(2, width - 2) :]]
        if kind in ("rgb", "rgbx"):
            views += [frame[..., ::-1], frame[..., -3:], frame[..., 2::-1], frame.swapaxes(0, 1)]
        for view in views:
            for size in (5, 19), (8, view.shape[1]):
                place = lambda out, at_end=at_end: guarded(out, at_end)  # noqa: E731
                check(view, place, size=size, fit="letterbox", layout=layout, **options)


def test_batches_planes_and_broadcasts(layout):
    frames = bits(3, 9, 21, 3)
    planar = bits(3, 9, 21).transpose(1, 2, 0)
    repeated = np.broadcast_to(frames[0, 0, 0], (4, 5, 3))
    for view in frames, frames[::-2, ::2, ::3], frames[..., 1:2], frames[0, ..., 0], planar, repeated:
        check(view, size=(12, 17), fit="letterbox", fill=3, swap_rb=True, layout=layout)
    assert ak.from_image(frames[:0], size=(4, 5)).shape == (0, 3, 4, 5)
    assert ak.from_image(np.zeros((0, 4), np.uint8), format="i420").shape == (1, 3, 0, 4)


def test_its_own_size_changes_no_bit():
    frame = bits(9, 21, 3)
    assert_same_bits(
        ak.from_image(frame, size=(9, 21), fit="crop", **IMAGENET), ak.from_image(frame, **IMAGENET)
    )


@pytest.mark.parametrize("kind", ["i420", "rgb"])
def test_threads_change_no_bit(eager_threads, layout, kind):
    frame, options = frame_of(kind, 50, 200)
    options |= {"size": (101, 270), "fit": "letterbox", "layout": layout}
    eager_threads(1)
    expected = check(frame, **options)
    eager_threads(3)
    assert_same_bits(check(frame, **options), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_inside_compile(layout, kind):
    frame, options = frame_of(kind, 22, 40)
    conv = ak.Conv2d(noise(4, 1 if kind == "grey" else 3, 3, 3), layout=layout)

    def function(frame):
        x = ak.from_image(frame, size=(16, 18), fit="letterbox", fill=114, layout=layout, **options)
        cropped = ak.from_image(frame[:, 4:], size=(16, 18), fit="crop", layout=layout, **options)
        return x, conv(cropped), np.concatenate([x, cropped], layout.index("C"))

    for actual, expected in zip(ak.compile(function)(frame), function(frame), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "options", "error", "message"),
    [
        ((6, 4), {"format": "YUV420"}, ValueError, "format must be one of 'i420'"),
        ((6, 4), {"format": 0}, TypeError, "format must be one of"),
        ((4, 4), {"format": "i420"}, ValueError, r"\(H \* 3 / 2, W\)"),
        ((6, 5), {"format": "nv12"}, ValueError, "even"),
        ((6, 4, 3), {"format": "nv12"}, ValueError, r"got \(6, 4, 3\)"),
        ((6, 4, 3), {"format": "yuyv"}, ValueError, r"\(H, W, 2\) or \(H, W \* 2\)"),
        ((24,), {"format": "uyvy"}, ValueError, r"got \(24,\)"),
        ((6, 6), {"format": "uyvy"}, ValueError, "even"),
        ((6, 8), {"format": "uyvy", "width": 8}, ValueError, "width must be from 2 to 4"),
        ((6, 8), {"format": "uyvy", "height": 7}, ValueError, "height must be from 1 to 6"),
        ((6, 5), {"format": "yv12", "width": 4}, ValueError, "even"),
        ((6, 4), {"format": "nv21", "height": 6}, ValueError, "height must be from 2 to 4"),
        ((6, 4), {"format": "nv21", "height": 3}, ValueError, "height must be even"),
        ((6, 4), {"format": "nv21", "height": 2.0}, TypeError, "height must be an integer"),
        ((6, 4), {"height": 2}, ValueError, "height is for YUV frames"),
        ((6, 3, 2), {"format": "yuyv"}, ValueError, "even"),
        ((6, 4), {"format": "i420", "yuv": "bt2020"}, ValueError, "yuv must be one of"),
        ((6, 4), {"format": "i420", "width": 6}, ValueError, "width must be from 2 to 4"),
        ((6, 4), {"format": "i420", "width": 3}, ValueError, "width must be even"),
        ((6, 4), {"yuv": "bt709"}, ValueError, "yuv is for YUV frames"),
        ((6, 4), {"width": 2}, ValueError, "width is for YUV frames"),
        ((6, 4), {"fit": "crop"}, ValueError, "needs a size"),
        ((6, 4), {"size": 2, "fit": "pad"}, ValueError, "fit must be one of"),
        ((6, 4), {"size": (0, 2)}, ValueError, "size must be from 1"),
        ((6, 4), {"size": (2, 2, 3)}, ValueError, "size must be an integer or two"),
        ((6, 4), {"size": (2.0, 2)}, TypeError, "size must be an integer"),
        ((0, 4), {"size": 2}, ValueError, "needs a frame with pixels"),
        ((6, 4), {"size": 2, "fill": 256}, ValueError, "fill must be a pixel value"),
        ((6, 4), {"size": 2, "fill": np.nan}, ValueError, "fill must be a pixel value"),
        ((6, 4), {"size": 2, "fill": (1, 2, 3)}, ValueError, r"fill must be a scalar or have shape \(1,\)"),
        ((6, 4), {"size": 3}, ValueError, "out must have shape"),
    ],
)
def test_bad_arguments(shape, options, error, message):
    out = np.ones((1, 1, 2, 2), np.float32)
    with pytest.raises(error, match=message):
        ak.from_image(bits(*shape), out=out, **options)
    assert np.all(out == 1)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("shape", [(90, 161), (161, 90), (20, 31)])
def test_placement_says_where_each_pixel_came_from(fit, shape):
    """The frame's values are its own coordinates, which bilinear resizing keeps."""
    rows, columns = np.indices(shape, np.uint8)
    frame = np.dstack([columns, rows, rows * 0])
    x = ak.from_image(frame, size=(47, 52), fit=fit, fill=255, scale=1, layout="NHWC")[0]
    points = ak.image_placement(shape, (47, 52), fit=fit).to_frame(
        np.dstack(np.indices((47, 52))[::-1]) + 0.5
    )
    inside = np.all((points > 0) & (points < shape[::-1]), -1)
    np.testing.assert_array_equal(inside, x[..., 2] == 0)
    expected = np.clip(points - 0.5, 0, np.subtract(shape[::-1], 1))
    np.testing.assert_allclose(x[inside, :2], expected[inside], rtol=0, atol=TOLERANCE)


def test_the_placement_record():
    placement = ak.image_placement((10, 20), (15, 20), fit="letterbox")
    assert dataclasses.astuple(placement) == ((10, 20), (15, 20), (10, 20), (2, 0))
    assert ak.image_placement((15, 20), (10, 20), fit="crop").offset == (-2, 0)
    with pytest.raises(dataclasses.FrozenInstanceError):
        placement.offset = 0, 0
    boxes = noise(2, 5, 4)
    assert_same_bits(placement.to_frame(boxes), boxes - np.float32([0, 2, 0, 2]))
    assert_same_bits(ak.compile(placement.to_frame)(boxes), placement.to_frame(boxes))
    assert placement.to_frame(np.uint8([1, 0])).tolist() == [1, -2]
    assert placement.to_frame(np.empty((0, 4))).shape == (0, 4)
    for points in 1, [1, 2, 3]:
        with pytest.raises(ValueError, match="x, y pairs"):
            placement.to_frame(points)
    with pytest.raises(ValueError, match="frame_size must be an integer or two"):
        ak.image_placement((720, 1280, 3), 320)


@pytest.mark.peers
@pytest.mark.parametrize("kind", [*KINDS, "yv12", "nv21", "yvyu"])  # OpenCV lacks VYUY
@pytest.mark.parametrize("size", [None, (320, 320), (360, 640), (811, 1400), (97, 131)])
def test_against_opencv(kind, size):
    import cv2

    frame, options = frame_of(kind, 720, 1280)
    expected = cv2.cvtColor(frame, getattr(cv2, f"COLOR_YUV2RGB_{kind.upper()}")) if options else frame
    expected = np.atleast_3d(cv2.resize(expected, size[::-1]) if size else expected)[..., :3]
    actual = ak.from_image(frame, size=size, scale=1, layout="NHWC", **options)[0]
    assert np.abs(actual - expected).max() <= 2


@pytest.mark.peers
def test_a_sliced_i420_frame_means_what_it_does_to_opencv():
    import cv2

    frame = bits(27, 64)[:, :40]
    actual = ak.from_image(frame, format="i420", swap_rb=True, scale=1, layout="NHWC")[0]
    assert np.abs(actual - cv2.cvtColor(frame, cv2.COLOR_YUV2BGR_I420)).max() <= 2
